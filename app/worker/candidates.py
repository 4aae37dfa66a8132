"""Directives worth offering for a Func, written in the script's own names. Some may be illegal."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeGuard

from .. import halide as hl
from ..engine.errors import LanescopeError
from ..engine.ir.pipeline import OUTERMOST, Loop, LoopKind, Split
from ..halide import nodes
from ..halide.datatypes import public_type
from ..halide.function import Function, StageState
from ..halide.graph import producers_first
from .insertion import Spot
from .inspection import Inspection

_MOST_ITEMS = 64  # looked at in each list or dict that might hold a Func
_MOST_CONSUMERS = 3
_LONGEST_UNROLL, _LONGEST_VECTOR = 16, 64


class Candidate(NamedTuple):
    group: str  # a heading, such as "Loop x"
    line: str
    changed: Function


class Scope:
    """What the pipeline's parts are called at one spot."""

    def __init__(self, spot: Spot, inspection: Inspection) -> None:
        self.spot = spot
        self.funcs: dict[Function, str] = {}
        self._loops: dict[str, str] = {}
        self._module = next((name for name, value in spot.names.items() if value is hl), None)
        values = [(name, value) for name, value in spot.names.items() if name.isidentifier()]
        # Plain names come first, and of those the ones that match what they hold.
        values.sort(key=lambda named: not _is_named_after(*named))
        for _ in range(3):
            for text, value in values:
                self._note(text, value)
            values = [part for text, value in values for part in _parts(text, value)]
        self.direct = set(self.funcs)
        for name, value in spot.names.items():
            if (
                isinstance(value, hl.Pipeline)
                and value._functions == inspection.pipeline._functions
            ):
                for index, function in enumerate(producers_first(value._functions)):
                    self.funcs.setdefault(function, f"{name}.get_func({index})")

    def loop(self, function: Function, index: int, loop: Loop) -> str | None:
        """None for a loop that has no name that a script could use."""
        if loop.name in self._loops:
            return self._loops[loop.name]
        owner, rvars = self.funcs[function], [rvar.name for rvar in function.stages[index].rvars]
        if loop.name in rvars:
            return f"{owner}.rvars({index - 1})[{rvars.index(loop.name)}]"
        if loop.name.isidentifier() and not re.fullmatch(r"[vr]\d+", loop.name) and self._module:
            return self._declared(loop.name, loop)
        if loop.name in function.args:
            return f"{owner}.args()[{function.args.index(loop.name)}]"
        return None

    def new_loop(self, stage: StageState, source: Loop) -> str | None:
        """For the inner half of a split of `source`."""
        name = re.sub(r"\W", "", self._loops.get(source.name, source.name)) + "i"
        while any(loop.name == name for loop in stage.loops):
            name += "i"
        return self._loops.get(name) or (self._module and self._declared(name, source))

    def _declared(self, name: str, like: Loop) -> str:
        return f'{self._module}.{"RVar" if like.is_reduction else "Var"}("{name}")'

    def _note(self, text: str, value: object) -> None:
        if _is_func(value):
            self.funcs.setdefault(value._function, text)
        elif isinstance(value, hl.Var | hl.RVar):
            self._loops.setdefault(value.name(), text)


def _is_func(value: object) -> TypeGuard[hl.Func]:
    """A generator's declaration of an output is a Func by its class, but stands for none."""
    return isinstance(value, hl.Func) and hasattr(value, "_function")


def _is_named_after(name: str, value: object) -> bool:
    if _is_func(value):
        return value._function.label == name
    return isinstance(value, hl.Var) and value.name() == name


def _parts(text: str, value: Any) -> Iterator[tuple[str, object]]:
    if isinstance(value, hl.RDom):
        yield from ((f"{text}.{axis}", rvar) for axis, rvar in zip("xyzw", value, strict=False))
    elif type(value) in (list, tuple):
        yield from ((f"{text}[{index}]", item) for index, item in enumerate(value[:_MOST_ITEMS]))
    elif isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, hl.Func) and (
                type(key) is int or (type(key) is str and '"' not in key)
            ):
                yield f"{text}[{key!r}]".replace("'", '"'), item
    elif hasattr(type(value), "generate") and not isinstance(value, type):
        yield from (
            (f"{text}.{name}", item) for name, item in getattr(value, "__dict__", {}).items()
        )


def scope_for(function: Function, inspection: Inspection) -> Scope:
    """The place for a Func's next directive: after all of its others, and where it has a name."""
    spots = [spot for spot in inspection.spots if spot.revision >= function.revision]
    scopes = [Scope(spot, inspection) for spot in spots]
    named = [scope for scope in scopes if function in scope.direct]
    named = named or [scope for scope in scopes if function in scope.funcs]
    if not named:
        raise LanescopeError(
            f"{function.label} has no name in the script where a directive could go",
            remedy="Assign it to a variable, or use a named schedule.",
        )
    return named[0]


class Candidates:
    def __init__(self, inspection: Inspection, scope: Scope) -> None:
        self._inspection, self._scope = inspection, scope
        self._functions = [each for each in inspection.functions.values() if each in scope.funcs]

    def for_func(self, function: Function) -> Iterator[Candidate]:
        if function not in self._inspection.pipeline._functions:
            yield from self._placements(function)
        for index, stage in _stages_with_loops(function, self._inspection):
            yield from self._tilings(function, index, stage)
            for loop in reversed(stage.loops[:-1]):
                yield from self._on_loop(function, index, loop)

    def for_loop(self, function: Function, name: str) -> Iterator[Candidate]:
        places = [
            (index, loop)
            for index, stage in _stages_with_loops(function, self._inspection)
            for loop in stage.loops
            if loop.name == name
        ]
        for index, loop in places:
            yield from self._on_loop(function, index, loop)
        for producer in reversed(producers_first([function])[:-1]) if places else ():
            if producer in self._functions:
                for line in self._at(producer, function, *places[-1]):
                    yield Candidate("Compute or store here", line, producer)

    def _placements(self, function: Function) -> Iterator[Candidate]:
        name = self._scope.funcs[function]
        if _place(function, "compute_at") != "root":
            yield Candidate("Compute", f"{name}.compute_root()", function)
        if not function.is_inline:
            yield Candidate("Compute", f"{name}.compute_inline()", function)
        if not function.is_inline and "root" not in (
            _place(function, "compute_at"),
            _place(function, "store_at"),
        ):
            yield Candidate("Store", f"{name}.store_root()", function)
        consumers = [
            consumer
            for consumer in self._functions
            if _stages_with_loops(consumer, self._inspection)
            and function in producers_first([consumer])[:-1]
        ]
        lines: dict[str, None] = {}
        for consumer in dict.fromkeys([*consumers[:_MOST_CONSUMERS], *consumers[-1:]]):
            for index, stage in _stages_with_loops(consumer, self._inspection):
                for loop in reversed(stage.loops[:-1]):
                    lines.update(dict.fromkeys(self._at(function, consumer, index, loop)))
        for line in lines:
            yield Candidate("Store" if ".store_at(" in line else "Compute", line, function)

    def _at(self, producer: Function, consumer: Function, index: int, loop: Loop) -> Iterator[str]:
        var, names = self._scope.loop(consumer, index, loop), self._scope.funcs
        here = consumer, loop.name
        if (
            var is None
            or loop.kind is LoopKind.VECTORIZED
            or _place(producer, "compute_at") == here
        ):
            return
        yield f"{names[producer]}.compute_at({names[consumer]}, {var})"
        if not producer.is_inline and _place(producer, "store_at") != here:
            yield f"{names[producer]}.store_at({names[consumer]}, {var})"

    def _tilings(self, function: Function, index: int, stage: StageState) -> Iterator[Candidate]:
        pair = [loop for name in function.args[:2] for loop in stage.loops if loop.name == name]
        if len(pair) < 2 or any(loop.kind is not LoopKind.SERIAL for loop in pair):
            return
        old = [self._scope.loop(function, index, loop) for loop in pair]
        loops = [*old, *(self._scope.new_loop(stage, loop) for loop in pair)]
        forms = ["tile({}, 64, 32)", "tile({}, 8, 8)"]
        forms += ["gpu_tile({}, 32, 8)", "gpu_tile({}, 16, 16)"] * self._inspection.uses_gpu
        for form in forms if all(loops) else ():
            line = f"{self._subject(function, index)}.{form.format(', '.join(filter(None, loops)))}"
            yield Candidate(_heading("Tile", index), line, function)

    def _on_loop(self, function: Function, index: int, loop: Loop) -> Iterator[Candidate]:
        if (var := self._scope.loop(function, index, loop)) is None or loop.name == OUTERMOST:
            return
        heading = _heading(f"Loop {var if len(var) < 12 and '(' not in var else loop.name}", index)
        for directive in self._loop_directives(function, index, loop, var):
            yield Candidate(heading, f"{self._subject(function, index)}.{directive}", function)

    def _loop_directives(
        self, function: Function, index: int, loop: Loop, var: str
    ) -> Iterator[str]:
        stage = function.stages[index]
        extent, position = _fixed_extent(stage, loop), stage.loops.index(loop)
        if loop.kind is not LoopKind.SERIAL:
            yield f"serial({var})"
        else:
            yield f"parallel({var})"
            if extent and extent <= _LONGEST_VECTOR:
                yield f"vectorize({var})"
            lanes = self._inspection.target.natural_vector_size(public_type(function.types[0]))
            yield from (
                f"vectorize({var}, {n})" for n in (lanes, 2 * lanes) if not extent or n < extent
            )
            if extent and extent <= _LONGEST_UNROLL:
                yield f"unroll({var})"
            yield from (f"unroll({var}, {n})" for n in (2, 4) if not extent or n < extent)
        if loop.kind in (LoopKind.SERIAL, LoopKind.PARALLEL) and (
            inner := self._scope.new_loop(stage, loop)
        ):
            yield from (
                f"split({var}, {var}, {inner}, {n})" for n in (8, 32) if not extent or n < extent
            )
        if position and (within := self._scope.loop(function, index, stage.loops[position - 1])):
            yield f"reorder({var}, {within})"

    def _subject(self, function: Function, index: int) -> str:
        return self._scope.funcs[function] + (f".update({index - 1})" if index else "")


def _heading(text: str, index: int) -> str:
    return f"Update {index - 1}: {text[0].lower()}{text[1:]}" if index else text


def _stages_with_loops(function: Function, inspection: Inspection) -> list[tuple[int, StageState]]:
    is_output = function in inspection.pipeline._functions
    is_substituted = function.is_inline and len(function.stages) == 1 and not is_output
    return [] if is_substituted else list(enumerate(function.stages))


def _place(function: Function, field: str) -> object:
    """The kind of a level that is no loop, or else its Func and loop."""
    if field not in function.levels:
        return None
    place = function.levels[field][0]._place
    return (place.function, place.var) if place.function else place.kind


def _fixed_extent(stage: StageState, loop: Loop) -> int | None:
    """Only what Halide too would know: we specialise to the buffers' sizes, and it does not."""
    for step in reversed(stage.splits):
        if loop.name in vars(step).values():
            if isinstance(step, Split) and step.inner == loop.name:
                return nodes.constant_int(step.factor)
            return None
    rvar = next((rvar for rvar in stage.rvars if rvar.name == loop.name), None)
    return nodes.constant_int(rvar.extent) if rvar else None
