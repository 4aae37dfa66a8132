"""What a pipeline's Funcs and loops are called at one spot of the script."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeGuard

from .. import halide as hl
from ..base.errors import LanescopeError
from ..engine.ir.pipeline import Loop
from ..halide.funcs.function import Function, StageState
from ..halide.funcs.graph import producers_first
from .insertion import Spot, conditions_around, with_lines_after
from .inspection import Inspection

_MOST_ITEMS = 64  # looked at in each list or dict that might hold a Func


class Scope:
    """What the pipeline's parts are called at one spot."""

    def __init__(self, spot: Spot, inspection: Inspection) -> None:
        self.spot, self._inspection = spot, inspection
        self.funcs: dict[Function, str] = {}
        self._loops: dict[str, str] = {}
        self.params: dict[str, hl.Param] = {}
        self.module = next((name for name, value in spot.names.items() if value is hl), "")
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
        if loop.name.isidentifier() and not re.fullmatch(r"[vr]\d+", loop.name) and self.module:
            return self._declared(loop.name, loop.is_reduction)
        if loop.name in function.args:
            return f"{owner}.args()[{function.args.index(loop.name)}]"
        return None

    def dimension(self, function: Function, name: str) -> str:
        return (
            self._loops.get(name) or f"{self.funcs[function]}.args()[{function.args.index(name)}]"
        )

    def new_loop(self, stage: StageState, source: Loop) -> str:
        """For the inner half of a split of `source`. Empty where the script cannot make one."""
        name = re.sub(r"\W", "", self._loops.get(source.name, source.name)) + "i"
        return self.unused_loop(stage, name, source.is_reduction)

    def unused_loop(self, stage: StageState, name: str, is_reduction: bool) -> str:
        # The name of a loop that was split or fused away cannot be used again either.
        steps = (part for step in stage.splits for part in vars(step).values())
        taken = {loop.name for loop in stage.loops} | {n for n in steps if isinstance(n, str)}
        while name in taken:
            name += "i"
        return self._loops.get(name) or (self.module and self._declared(name, is_reduction))

    def text_with(self, lines: Sequence[str], functions: Sequence[Function]) -> tuple[str, int]:
        """The file with lines that schedule the Funcs added, and the number of the last one."""
        text, after = self._inspection.text, self.spot.after
        inside = [
            span.line
            for function in functions
            for span in (each.span for each in function.directives)
            if span.file == self._inspection.file
            and after.lineno < span.line <= (after.end_lineno or 0)
        ]
        conditions = conditions_around(text, after, max(inside)) if inside else []
        return with_lines_after(text, after, lines, conditions)

    def _declared(self, name: str, is_reduction: bool) -> str:
        return f'{self.module}.{"RVar" if is_reduction else "Var"}("{name}")'

    def _note(self, text: str, value: object) -> None:
        if _is_func(value):
            self.funcs.setdefault(value._function, text)
        elif isinstance(value, hl.Var | hl.RVar):
            self._loops.setdefault(value.name(), text)
        elif isinstance(value, hl.Param):
            self.params[text] = value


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
