"""The directives that a program has called, as values; and those values called again."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from .. import halide as hl
from ..base.source import Span
from ..engine.ir.expr import Expr as Node
from ..engine.ir.expr import Op, node
from ..engine.ir.pipeline import Image, Parameter
from ..schedule.apply import Objects, apply
from ..schedule.directive import (
    ONLY,
    Argument,
    BufferArg,
    Directive,
    EnumArg,
    ExprArg,
    FuncArg,
    FuncSignature,
    LevelArg,
    LoopArg,
    ParamArg,
    ShapeArg,
    Value,
)
from ..schedule.expressions import argument_of, constant
from .api.func import Func
from .api.images import OutputImageParam
from .buffers.slots import BufferSlot
from .expressions.expr import Expr, ExprLike, to_node, wrap
from .expressions.locations import attributed_to
from .expressions.target_queries import TargetQuery
from .expressions.variables import to_coordinates
from .funcs.function import DirectiveCall, Function
from .funcs.graph import algorithm_of, schedule_keys
from .funcs.loop_level import LoopLevel
from .pipelines.elements import image_read
from .pipelines.snapshot import Snapshot

_AT_ROOT = {
    "compute_at": "compute_root",
    "store_at": "store_root",
    "hoist_storage": "hoist_storage_root",
}


class _Foreign(Exception):
    """A directive names something that only another pipeline has, so it has no effect here."""


class _Input(OutputImageParam):
    """Stands for an ImageParam or a Buffer of a program that may have ended."""

    def __init__(self, slot: BufferSlot) -> None:
        self._held = slot

    def __getitem__(self, point: Sequence[ExprLike]) -> Expr:
        return wrap(self._slot.access(to_coordinates(point, self._slot)))


def signatures_of(outputs: Sequence[Function]) -> dict[str, FuncSignature]:
    """The Funcs of the algorithm by key, producers first."""
    keys = schedule_keys(outputs)
    return {
        keys[function]: FuncSignature(
            function.label,
            function.args,
            tuple(tuple(rvar.name for rvar in stage.rvars) for stage in function.written[1:]),
        )
        for function in algorithm_of(outputs)
    }


def schedule_of(snapshot: Snapshot) -> tuple[Directive, ...]:
    """All that has been called on the pipeline's Funcs, in the program's order."""
    reader = _Converter(snapshot)
    calls = [(call, function) for function in reader.keys for call in function.directives]
    calls.sort(key=lambda pair: pair[0].order)
    return tuple(filter(None, (reader.directive(function, call) for call, function in calls)))


def replay(
    directives: Iterable[Directive], snapshot: Snapshot, without: Container[Span | None] = ()
) -> Objects:
    """Replaces the schedule of the Funcs that the snapshot was taken of, and gives its objects.

    A `bound` stays, unless it was called from one of the places in `without`.
    """
    functions, keys = algorithm_of(snapshot.outputs), schedule_keys(snapshot.outputs)
    arguments = {name: _object_for(slot) for slot, name in _argument_names(snapshot).items()}
    for function in functions:
        function.clear_schedule()
        function.bounds = [each for each in function.bounds if each.span not in without]
        function.directives = [each for each in function.directives if each.span not in without]
    funcs = {keys[function]: Func._of(function) for function in functions}
    return Objects(hl, apply(directives, funcs, hl, arguments, located=attributed_to), arguments)


def _object_for(slot: Parameter | Image) -> _Input | Expr:
    if isinstance(slot, BufferSlot):
        return _Input(slot)
    return wrap(node(Op.PARAM, slot.type, (), slot))


def _argument_names(snapshot: Snapshot) -> dict[Parameter | Image, str]:
    names: dict[Parameter | Image, str] = {s: param.name for s, param in snapshot.scalars.items()}
    return names | {slot: snapshot.images[slot].name for slot in snapshot.inputs}


class _Converter:
    def __init__(self, snapshot: Snapshot) -> None:
        self.keys, self._target = schedule_keys(snapshot.outputs), snapshot.target
        self._reached = set(algorithm_of(snapshot.outputs))
        self._names = _argument_names(snapshot)
        self._results: dict[Image, BufferArg] = {
            slot: BufferArg(self.keys[function], index if len(function.types) > 1 else ONLY)
            for function in snapshot.outputs
            for index, slot in enumerate(function.output_slots)
        }

    def directive(self, function: Function, call: DirectiveCall) -> Directive | None:
        if call.made in self._reached:  # asked for again, or called by a definition
            return None
        try:
            args = call.args
            if call.made and call.name != "rfactor" and args:
                args = self._consumers(args)
            directive = Directive(
                call.name,
                self._func(function).key,
                call.stage,
                tuple(map(self._argument, args)),
                call.span,
                tuple(map(self._value, call.conditions)),
                self.keys[call.made] if call.made else "",
            )
        except _Foreign:
            return None
        if call.made:
            self._reached.add(call.made)
        return _plainest(directive)

    def _consumers(self, group: Sequence[object]) -> tuple[object, ...]:
        inside = [each for each in group if each in self._reached]
        if not inside:
            raise _Foreign
        return (inside if len(inside) > 1 else inside[0],)

    def _func(self, function: Function) -> FuncArg:
        if function not in self._reached:
            raise _Foreign
        return FuncArg(self.keys[function])

    def _argument(self, given: object) -> Argument:
        if not isinstance(given, list | tuple):
            return self._value(given)
        return tuple(
            (self._value(item[0]), self._value(item[1]))
            if isinstance(item, list | tuple)
            else self._value(item)
            for item in given
        )

    def _value(self, given: object) -> Value:
        match given:
            case bool() | str() | EnumArg() | LoopArg():
                return given
            case Function():
                return self._func(given)
            case BufferSlot():
                return self._buffer(given)
            case LoopLevel():
                place = given._place
                if place.function is None:
                    return LevelArg(is_inlined=place.kind != "root")
                loop = LoopArg(place.var, place.is_reduction)
                return LevelArg(self._func(place.function), loop, place.stage)
        return argument_of(given if isinstance(given, Node) else to_node(given), self._leaf)

    def _buffer(self, slot: Image) -> BufferArg:
        return self._results.get(slot) or BufferArg(self._name(slot))

    def _name(self, slot: Parameter | Image) -> str:
        if slot not in self._names:
            raise _Foreign
        return self._names[slot]

    def _leaf(self, expr: Node) -> Value:
        if expr.op is Op.PARAM and isinstance(expr.param, TargetQuery):
            return constant(expr.type, expr.param.answer(self._target))
        if expr.op is Op.PARAM:
            return ParamArg(self._name(expr.param))
        if expr.op is Op.SHAPE:
            return ShapeArg(self._buffer(expr.shape.image), expr.shape.dimension, expr.shape.field)
        read = image_read(expr)
        if read.op is not Op.IMAGE:
            raise _Foreign
        return ExprArg("read", (self._buffer(read.image), *map(self._value, expr.args)))


def _plainest(directive: Directive) -> Directive:
    """`compute_at(f, x)` and `compute_root()`, where a LoopLevel says no more than those."""
    level = directive.args[0] if directive.args else None
    if not isinstance(level, LevelArg) or level.is_inlined:
        return directive
    if level.func is None or level.loop is None:
        root = _AT_ROOT.get(directive.name)
        return replace(directive, name=root, args=()) if root else directive
    if directive.name == "compute_with":
        stage = FuncArg(level.func.key, max(level.stage, 0))
        return replace(directive, args=(stage, level.loop, *directive.args[1:]))
    return directive if level.stage >= 0 else replace(directive, args=(level.func, level.loop))
