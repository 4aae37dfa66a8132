"""Repeats each call that a script makes of Halide in our language, where it makes a twin.

Halide keeps no source locations, and its Python shows little of a pipeline. The twins give both.
What our language cannot repeat has no twin, and the script goes on under Halide all the same.
"""

from __future__ import annotations

import contextlib
import re
import warnings
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from types import BuiltinFunctionType, ModuleType
from typing import NamedTuple

from .... import halide as ours
from ....base.errors import LanescopeError
from ....base.phases import COPYING, DEFINING, SCRIPT
from ....base.source import Span
from ....engine.ir.pipeline import PipelineDef
from ....halide.api.schedule_source import apply_source
from ....halide.expressions.locations import calling_span
from ....halide.funcs.function import Function
from ....halide.funcs.graph import producers_first
from ....libhalide.recipes import HalideObject
from ....libhalide.serializing import listed_funcs
from ....schedule.registry import DIRECTIVES
from .arrays import host_array, our_type
from .patching import Attached, Hook, Patches

_CLASSES = """
    Derivative Dimension EvictionKey Expr Func FuncRef FuncTupleElementRef ImageParam LoopLevel
    OutputImageParam Param Parameter Pipeline RDom RVar Range Stage Tuple Var VarOrRVar
"""
# These neither build nor change a pipeline. Buffers are bound by asking Halide at each call.
_LEFT_ALONE = re.compile(
    r"compile_.*|infer_.*|realize|print_loop_nest|invalidate_cache|reset|get|(set_)?buffer|name"
    r"|__(repr|str|hash|bool|nonzero|len)__|_(?!_).*"
)
_CHANGES = ("set", "where", "add_", "store_in")


class Lost(NamedTuple):
    """In place of a twin."""

    reason: str

    @classmethod
    def through(cls, error: Exception) -> Lost:
        if isinstance(error, LanescopeError):
            return cls(f"{error.span}: {error.cause}" if error.span else error.cause)
        return cls(str(error) if isinstance(error, _NoTwin) else f"{calling_span()}: {error}")


class _NoTwin(Exception):
    pass


class Mirror:
    def __init__(self, hl: ModuleType) -> None:
        self._hl = hl
        self._kinds = tuple(getattr(hl, name) for name in _CLASSES.split())
        self._twinned = (*self._kinds, hl.halide_._UnevaluatedFuncRefExpr)
        self._twins: Attached[HalideObject] = Attached()
        self._bound: Attached[object] = Attached()
        self._buffer_spans: Attached[Span] = Attached()
        self._buffers: weakref.WeakValueDictionary[int, ours.Buffer] = weakref.WeakValueDictionary()
        self._refusals: weakref.WeakKeyDictionary[Function, str] = weakref.WeakKeyDictionary()
        self._refusal: str | None = None  # of all pipelines, where we cannot tell which it touches
        # For our Funcs, Params and ImageParams, Halide's name. For our Buffers, Halide's own.
        self.originals: weakref.WeakKeyDictionary[object, HalideObject] = (
            weakref.WeakKeyDictionary()
        )
        self.loops: dict[str, str] = {}  # Halide's name for each of ours, where they differ
        self._edited: Attached[int] = Attached()
        self.definitions: dict[str, list[Span]] = defaultdict(list)  # by Halide's names
        self.edits = 0  # grows whenever a pipeline may have changed

    def install(self, patches: Patches) -> None:
        hl = self._hl
        for kind in self._kinds:
            for name, member in list(vars(kind).items()):
                is_code = callable(member) or isinstance(member, property)
                is_binding = (kind, name) == (hl.ImageParam, "set")
                if is_code and not is_binding and not _LEFT_ALONE.fullmatch(name):
                    phase = SCRIPT if name in ("set", "set_scalar") else DEFINING
                    patches.around(kind, name, partial(self._on_call, kind.__name__, name), phase)
        for module, owner in ((hl, ""), (hl.BoundaryConditions, "BoundaryConditions")):
            for name, member in list(vars(module).items()):
                if isinstance(member, BuiltinFunctionType) and not name.startswith(
                    ("_", "create_", "main")
                ):
                    patches.around(module, name, partial(self._on_function, owner, name))
        on_read = partial(self._on_call, "Buffer", "__getitem__")
        patches.around(hl.Buffer, "__getitem__", on_read, SCRIPT)
        patches.around(hl.ImageParam, "set", self._on_set, SCRIPT)
        patches.around(hl.Buffer, "__init__", self._on_new_buffer, SCRIPT)
        patches.around(hl.Buffer, "copy", self._on_new_buffer, COPYING)

    def pipeline_of(self, subject: HalideObject) -> ours.Pipeline | Lost:
        """The twin of a Func or a Pipeline, if each of its Funcs has all that Halide's has."""
        try:
            pipeline = self.twin(subject)._pipeline()
        except (_NoTwin, LanescopeError) as error:
            return Lost.through(error)
        reasons = map(self._refusals.get, producers_first(pipeline._functions))
        reason = self._refusal or next(filter(None, reasons), None)
        return Lost(reason) if reason else pipeline

    def is_edited(self, subject: object, since: int) -> bool:
        """Whether Halide has dropped the code of a Func since `edits` had that value."""
        return (self._edited.get(subject) or 0) > since

    def halide_names(
        self, pipeline: HalideObject, twins: Iterable[Function]
    ) -> dict[Function, str]:
        """The script never sees the Funcs that `sum` and the like make. Both sides number those
        in the order of their making, but need not start from the same number.
        """
        functions = list(twins)
        everyone = producers_first(functions)
        names = {each: self.originals[each] for each in everyone if each in self.originals}
        listed = {func.name() for func in listed_funcs(self._hl, pipeline)}
        unseen: dict[str, list[str]] = defaultdict(list)
        for name in sorted(listed - set(names.values()), key=_numbers):
            unseen[_family(name)].append(name)
        for function in sorted(everyone, key=lambda each: _numbers(each.name)):
            if function not in names and (family := unseen[_family(function.name)]):
                names[function] = family.pop(0)
        return {function: names[function] for function in functions if function in names}

    def loops_of(self, pipeline: PipelineDef) -> tuple[tuple[str, str], ...]:
        """Halide's name and ours, for each of its loops that goes by two."""
        stages = [stage for func in pipeline.funcs for stage in func.stages]
        used = {loop.name for stage in stages for loop in stage.loops}
        used |= {name for func in pipeline.funcs for name in func.args}
        used |= {rvar.name for stage in stages for rvar in stage.rvars}
        return tuple((self.loops[name], name) for name in sorted(used & self.loops.keys()))

    def _on_new_buffer(
        self, original: Hook, buffer: object, *args: object, **named: object
    ) -> object:
        made = original(buffer, *args, **named)
        self._buffer_spans.set(buffer if made is None else made, calling_span())
        return made

    def _on_set(self, original: Hook, image: object, *args: object, **named: object) -> None:
        """Halide lets the array of `image.set(hl.Buffer(array))` be freed, and then reads it."""
        original(image, *args, **named)
        twin = self._twins.get(image)
        self._bound.set(twin._slot if isinstance(twin, ours.ImageParam) else image, (args, named))

    def _on_function(
        self, owner: str, name: str, original: Hook, /, *args: object, **named: object
    ) -> object:
        result = original(*args, **named)
        if self._needs_twin(result):
            self.pair(result, self._repeat(owner, name, args, named))
        return result

    def _on_call(
        self, owner: str, name: str, original: Hook, /, *args: HalideObject, **named: object
    ) -> object:
        if name == "apply_autoscheduler":
            return self._autoschedule(original, *args, **named)
        result = original(*args, **named)
        is_edit = name.startswith(_CHANGES) or (
            owner in ("Func", "Stage") and name != "__getitem__"
        )
        if name == "__setitem__":
            self.definitions[args[0].name()].append(calling_span())
        if name == "__init__":
            self.pair(args[0], self._repeat("", owner, args[1:], named))
        elif name == "get_func":
            self.pair(result, self._func_called(result.name(), args[0]))
        elif self._needs_twin(result) or result is None:
            twin = self._repeat(owner, name, args, named)
            if is_edit and isinstance(twin, Lost):
                self._refuse(args[0], twin.reason)
            elif result is not None and not (args and result is args[0]):
                self.pair(result, twin)
            if is_edit and name not in ("set", "set_scalar"):
                self.edits += 1
                if name in ("__setitem__", "update", *DIRECTIVES):
                    self._edited.set(args[0], self.edits)
        return result

    def _repeat(
        self, owner: str, name: str, args: tuple[object, ...], named: dict[str, object]
    ) -> HalideObject:
        try:
            values = [self.twin(arg) for arg in args]
            keywords = {key: self.twin(value) for key, value in named.items()}
            is_static = not args or owner in ("", "BoundaryConditions") or _is_static(owner, name)
            holder = (getattr(ours, owner) if owner else ours) if is_static else values.pop(0)
            member = getattr(holder, name)
            with warnings.catch_warnings(action="ignore"):  # Halide gives its own
                return member(*values, **keywords) if callable(member) else member
        except Exception as error:
            return Lost.through(error)

    def twin(self, value: HalideObject) -> HalideObject:
        hl = self._hl
        if isinstance(value, self._twinned):
            twin = self._twins.get(value)
            if twin is None and isinstance(value, hl.Var):
                return ours.Var(value.name())
            if twin is None or isinstance(twin, Lost):
                raise _NoTwin(twin.reason if twin else "it was built before profiling began")
            if isinstance(twin, ours.Func) and (reason := self._refusals.get(twin._function)):
                raise _NoTwin(reason)
            return twin
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(self.twin, value))
        if isinstance(value, hl.Buffer):
            return self._buffer(value)
        if isinstance(value, hl.Type):
            return our_type(value)
        if isinstance(value, hl.Target):
            return ours.Target(value.to_string())
        if type(value).__module__.startswith("halide.") and hasattr(value, "__members__"):
            return getattr(ours, type(value).__name__)[value.name]
        return value

    def known_twin(self, value: object) -> object:
        """None for all but a Func, a variable or an argument that has one."""
        hl = self._hl
        if isinstance(value, hl.Func | hl.Var | hl.RVar | hl.RDom | hl.Param | hl.ImageParam):
            with contextlib.suppress(_NoTwin):
                return self.twin(value)
        return None

    def _buffer(self, buffer: HalideObject) -> ours.Buffer:
        key = buffer._get_raw_halide_buffer_t()
        twin = self._buffers.get(key)
        if twin is None:
            name = "" if re.fullmatch(r"b\d+", buffer.name()) else buffer.name()
            twin = self._buffers[key] = ours.Buffer._of(host_array(buffer), name)
            twin._span = self._buffer_spans.get(buffer) or twin._span
            self.originals[twin] = buffer
        twin._array = host_array(buffer)  # it may have been cropped since
        return twin

    def _needs_twin(self, value: object) -> bool:
        if isinstance(value, list | tuple):
            return any(map(self._needs_twin, value))
        return isinstance(value, self._twinned)

    def pair(self, made: HalideObject, twin: HalideObject) -> None:
        if isinstance(made, list | tuple):
            twins = [twin] * len(made) if isinstance(twin, Lost) else twin
            for pair in zip(made, twins, strict=False):
                self.pair(*pair)
        elif isinstance(made, self._twinned):
            self._twins.set(made, twin)
            if isinstance(twin, ours.Param | ours.ImageParam | ours.Parameter) and _has_slot(twin):
                self.originals[twin._slot] = made.name()
            elif isinstance(twin, ours.Func):
                self.originals[twin._function] = made.name()
            elif isinstance(twin, ours.RDom):
                for d in range(made.dimensions()):
                    self.pair(made[d], twin[d])
            elif isinstance(twin, ours.Var | ours.RVar) and made.name() != twin.name():
                self.loops[twin.name()] = made.name()

    def _refuse(self, changed: object, reason: str) -> None:
        twin = self._twins.get(changed)
        if isinstance(twin, ours.Func | ours.Stage):
            self._refusals.setdefault(twin._function, reason)
        elif isinstance(twin, ours.Pipeline):
            self._twins.set(changed, Lost(reason))
        elif twin is not None and not isinstance(twin, Lost):
            self._refusal = self._refusal or reason

    def _funcs_of(self, pipeline: HalideObject) -> dict[str, ours.Func]:
        """By Halide's names, in the order of its `get_func`."""
        listed = [func.name() for func in listed_funcs(self._hl, pipeline)]
        names = self.halide_names(pipeline, producers_first(self.twin(pipeline)._functions))
        twins = {name: ours.Func._of(function) for function, name in names.items()}
        if twins.keys() != set(listed):
            raise _NoTwin("Halide has Funcs in it that our language does not make")
        return {name: twins[name] for name in listed}

    def _func_called(self, name: str, pipeline: HalideObject) -> ours.Func | Lost:
        try:
            return self._funcs_of(pipeline)[name]
        except _NoTwin as error:
            self._twins.set(pipeline, lost := Lost(str(error)))
            return lost

    def _autoschedule(
        self, original: Hook, pipeline: HalideObject, /, *args: object, **named: object
    ) -> object:
        """Takes the schedule that Halide found, since another search might find another."""
        self.edits += 1
        try:
            funcs = self._funcs_of(pipeline)  # first, as the search may inline some for good
        except _NoTwin as error:
            self._refuse(pipeline, str(error))
            return original(pipeline, *args, **named)
        result = original(pipeline, *args, **named)
        variables = {self.loops.get(name, name): (name, is_rvar) for name, is_rvar in _loops(funcs)}
        try:
            with warnings.catch_warnings(action="ignore"):
                apply_source(result.schedule_source, funcs, variables)
        except LanescopeError as error:
            self._refuse(pipeline, Lost.through(error).reason)
        return result


def _family(name: str) -> str:
    return re.sub(r"\$?\d+", "", name)


def _numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]


def _loops(funcs: dict[str, ours.Func]) -> Iterator[tuple[str, bool]]:
    for func in funcs.values():
        yield from ((name, False) for name in func._function.args)
        yield from ((r.name, True) for stage in func._function.stages for r in stage.rvars)


def _is_static(owner: str, name: str) -> bool:
    return isinstance(vars(getattr(ours, owner)).get(name), staticmethod)


def _has_slot(twin: HalideObject) -> bool:
    return getattr(twin, "_held", True) is not None
