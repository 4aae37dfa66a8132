"""Directives worth offering for a Func, written in the script's own names. Some may be illegal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...engine.ir.pipeline import LoopKind
from ...halide.funcs.function import Function, StageState
from ...halide.funcs.graph import producers_first
from ..inspection import Inspection
from ..scope import Scope
from .loop_directives import StageOffers, vector_lanes

_NEAREST_CONSUMERS, _MOST_CONSUMERS = 2, 8


class Candidate(NamedTuple):
    group: str  # a heading, such as "Loop x"; "" for what is wanted most
    line: str
    changed: Function


class _Level(NamedTuple):
    consumer: Function
    loop: str
    text: str  # as the arguments of `compute_at`


def candidates_for(inspection: Inspection, scope: Scope, loop: str) -> list[Candidate]:
    """For the inspected Func's loop of that name, or else for all of the Func."""
    offers, function = _Offers(inspection, scope), inspection.function
    listed = list(offers.for_loop(function, loop)) or list(offers.for_func(function))
    return list(dict.fromkeys(listed))


class _Offers:
    def __init__(self, inspection: Inspection, scope: Scope) -> None:
        self._inspection, self._scope = inspection, scope
        self._outputs = inspection.pipeline._functions
        self._functions = [each for each in inspection.functions.values() if each in scope.funcs]

    def for_func(self, function: Function) -> Iterator[Candidate]:
        def offer(group: str, directives: Iterator[str]) -> Iterator[Candidate]:
            name = self._scope.funcs[function]
            return (Candidate(group, f"{name}.{each}", function) for each in directives)

        is_output, consumers = function in self._outputs, self._consumers(function)
        if not is_output:
            yield from offer("", self._computing(function, consumers[:_NEAREST_CONSUMERS]))
            further = self._levels(consumers[_NEAREST_CONSUMERS:])
            yield from offer("Compute further out", _at(function, "compute_at", further))
        for stage in self._stages(function):
            yield from offer(stage.heading("Tile"), stage.tilings())
            for loop in stage.loops():
                yield from offer(stage.heading(f"Loop {stage.title(loop)}"), stage.on_loop(loop))
            yield from offer(stage.heading("Reduction"), stage.reductions())
            yield from offer(stage.heading("Compute with"), self._fusions(function, stage))
        if not is_output and not function.is_inline:
            yield from offer("Store", self._storing(function, consumers))
            yield from offer("Layout", self._layouts(function))
            yield from offer("Overlap with its consumer", self._overlaps(function))
        if not is_output:
            yield from offer("Copy or clone", self._stand_ins(function))
        if self._stages(function):
            yield from offer("Specialize", self._specializations())

    def for_loop(self, function: Function, name: str) -> Iterator[Candidate]:
        owner = self._scope.funcs[function]
        for stage in self._stages(function):
            for loop in (loop for loop in stage.loops() if loop.name == name):
                yield from (Candidate("", f"{owner}.{d}", function) for d in stage.on_loop(loop))
        here = [level for level in self._levels([function]) if level.loop == name]
        for producer in reversed(producers_first([function])[:-1]):
            if producer in self._functions:
                called = self._scope.funcs[producer]
                for group, directive in (
                    ("Compute here", "compute_at"),
                    ("Store here", "store_at"),
                ):
                    for each in _at(producer, directive, here):
                        yield Candidate(group, f"{called}.{each}", producer)

    def _stages(self, function: Function) -> list[StageOffers]:
        """Those that have loops."""
        if function.is_inline and len(function.stages) == 1 and function not in self._outputs:
            return []
        indices = range(len(function.stages))
        return [StageOffers(self._inspection, self._scope, function, index) for index in indices]

    def _consumers(self, function: Function) -> list[Function]:
        """Those that have loops, the nearest first."""
        found = [
            consumer
            for consumer in self._functions
            if self._stages(consumer) and function in producers_first([consumer])[:-1]
        ]
        return list(dict.fromkeys([*found[: _MOST_CONSUMERS - 1], *found[-1:]]))

    def _levels(self, consumers: list[Function]) -> list[_Level]:
        return [
            _Level(consumer, loop.name, f"{self._scope.funcs[consumer]}, {stage.name(loop)}")
            for consumer in consumers
            for stage in self._stages(consumer)
            for loop in stage.loops()
            if loop.kind is not LoopKind.VECTORIZED
        ]

    def _computing(self, function: Function, consumers: list[Function]) -> Iterator[str]:
        if _place(function, "compute_at") != "root":
            is_stored_within = _place(function, "store_at") not in (None, "root")
            yield "store_root()." * is_stored_within + "compute_root()"
        if not function.is_inline:
            yield "compute_inline()"
        yield from _at(function, "compute_at", self._levels(consumers))

    def _storing(self, function: Function, consumers: list[Function]) -> Iterator[str]:
        if _place(function, "compute_at") != "root":
            if _place(function, "store_at") != "root":
                yield "store_root()"
            yield from _at(function, "store_at", self._levels(consumers))
            if _place(function, "hoist_at") != "root":
                yield "hoist_storage_root()"
            yield from _at(function, "hoist_storage", self._levels(consumers))
        memories = ["Stack", "Heap"]
        if self._inspection.uses_npu:
            memories = ["VTCM", "Heap"]
        elif self._inspection.uses_gpu:
            memories = ["GPUShared", "Heap"]
        for memory in memories if self._scope.module else ():
            if memory != function.memory:
                yield f"store_in({self._scope.module}.MemoryType.{memory})"

    def _layouts(self, function: Function) -> Iterator[str]:
        dims = [self._scope.dimension(function, dim.var) for dim in function.storage]
        lanes = vector_lanes(self._inspection, function)
        for index in range(1, len(dims)):
            order = [dims[index], *dims[:index], *dims[index + 1 :]]
            yield f"reorder_storage({', '.join(order)})"
        for dim in dims[:1]:
            yield f"align_storage({dim}, {lanes})"
            yield f"align_bounds({dim}, {lanes})"
        if _place(function, "store_at") not in (None, _place(function, "compute_at")):
            yield from (f"fold_storage({dim}, {n})" for dim in dims for n in (4, 8, 16))

    def _overlaps(self, function: Function) -> Iterator[str]:
        asynchronous = "" if function.is_async else ".async_()"
        if _place(function, "compute_at") != "root":
            hoisting = "" if "hoist_at" in function.levels else "hoist_storage_root()."
            yield from (f"{hoisting}ring_buffer({n}){asynchronous}" for n in (2, 3))
        if asynchronous:
            yield "async_()"

    def _stand_ins(self, function: Function) -> Iterator[str]:
        """A copy that is computed near one consumer, or a clone that it has to itself."""
        callers = [each for each in self._functions if function in each.callees()]
        if None not in function.wrappers:
            yield "in_().compute_root()"
        for caller in callers[:_MOST_CONSUMERS]:
            name = self._scope.funcs[caller]
            if caller not in function.wrappers:
                levels = self._levels([caller])
                yield from (f"in_({name}).compute_at({level.text})" for level in levels)
                if len(callers) > 1:
                    yield f"clone_in({name})"

    def _fusions(self, function: Function, stage: StageOffers) -> Iterator[str]:
        """With Funcs that are computed at the same place."""
        if stage.index or stage.state.fuse_level or _is_fused_into(function, self._functions):
            return
        for other in self._functions:
            places = {self._computed_at(each) for each in (function, other)}
            if other is not function and len(places) == 1 and self._stages(other):
                for loop in stage.loops():
                    if (
                        _has_loop(other.stages[0], loop.name)
                        and loop.kind is not LoopKind.VECTORIZED
                    ):
                        yield f"compute_with({self._scope.funcs[other]}, {stage.name(loop)})"

    def _computed_at(self, function: Function) -> object:
        return "root" if function in self._outputs else _place(function, "compute_at")

    def _specializations(self) -> Iterator[str]:
        for name, param in self._scope.params.items():
            if param._slot in self._inspection.snapshot.scalars and not param._slot.type.is_float:
                value = self._inspection.value_of(param._as_node())
                test = name if param._slot.type.is_bool else f"{name} == {value}"
                yield f"specialize({test})"


def _at(function: Function, directive: str, levels: list[_Level]) -> Iterator[str]:
    """Leaves out where the Func is already."""
    if directive != "compute_at" and function.is_inline:
        return
    field = "hoist_at" if directive == "hoist_storage" else directive
    present = _place(function, "compute_at"), _place(function, field)
    for level in levels:
        if (level.consumer, level.loop) not in present:
            yield f"{directive}({level.text})"


def _place(function: Function, field: str) -> object:
    """The kind of a level that is no loop, or else its Func and loop."""
    if field not in function.levels:
        return None
    place = function.levels[field][0]._place
    return (place.function, place.var) if place.function else place.kind


def _has_loop(stage: StageState, name: str) -> bool:
    return any(loop.name == name for loop in stage.loops)


def _is_fused_into(function: Function, others: list[Function]) -> bool:
    levels = (stage.fuse_level for other in others for stage in other.stages)
    return any(level and level._place.function is function for level in levels)
