"""Directives worth offering for a Func. Some may be illegal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from ...engine.ir.pipeline import LoopKind
from ...halide.funcs.function import Function, StageState
from ...halide.funcs.graph import producers_first
from ...profiler.findings.fixes import Steps
from ...schedule.directive import Directive, EnumArg, ExprArg, LoopArg, ParamArg
from .context import MenuContext
from .loops import StageOffers, arg_of

_NEAREST_CONSUMERS, _MOST_CONSUMERS = 2, 8
_Offer: TypeAlias = tuple[str, Steps]  # under a heading, such as "Loop x"; "" for the most wanted


class _Level(NamedTuple):
    consumer: Function
    loop: LoopArg


def candidates_for(
    context: MenuContext, function: Function, loop: str
) -> list[tuple[str, tuple[Directive, ...]]]:
    """Each under its heading: for the Func's loop of that name, or else for all of the Func."""
    offers = _Offers(context)
    listed = list(offers.for_loop(function, loop)) or list(offers.for_func(function))
    plain = ((group, map(context.unguarded_where_safe, s.directives)) for group, s in listed)
    return list(dict.fromkeys((group, tuple(directives)) for group, directives in plain))


def _under(group: str, offers: Iterable[Steps]) -> Iterator[_Offer]:
    return ((group, each) for each in offers)


class _Offers:
    def __init__(self, context: MenuContext) -> None:
        self._context, self._outputs = context, context.pipeline.outputs
        self._functions = [f for f in context.pipeline.snapshot.funcs if f in context.pipeline.keys]

    def for_func(self, function: Function) -> Iterator[_Offer]:
        is_output, consumers = function in self._outputs, self._consumers(function)
        if not is_output:
            yield from _under("", self._computing(function, consumers[:_NEAREST_CONSUMERS]))
            further = self._levels(consumers[_NEAREST_CONSUMERS:])
            yield from _under("Compute further out", self._at(function, "compute_at", further))
        for stage in self._stages(function):
            yield from _under(stage.heading("Tile"), stage.tilings())
            for loop in stage.loops():
                yield from _under(stage.heading(f"Loop {stage.title(loop)}"), stage.on_loop(loop))
            yield from _under(stage.heading("Reduction"), stage.reductions())
            yield from _under(stage.heading("Compute with"), self._fusions(function, stage))
        if not is_output and not function.is_inline:
            yield from _under("Store", self._storing(function, consumers))
            yield from _under("Layout", self._layouts(function))
            yield from _under("Overlap with its consumer", self._overlaps(function))
        if not is_output:
            yield from _under("Copy or clone", self._stand_ins(function))
        if self._stages(function):
            yield from _under("Specialize", self._specializations(function))

    def for_loop(self, function: Function, name: str) -> Iterator[_Offer]:
        for stage in self._stages(function):
            for loop in (loop for loop in stage.loops() if loop.name == name):
                yield from _under("", stage.on_loop(loop))
        here = [level for level in self._levels([function]) if level.loop.name == name]
        for producer in reversed(producers_first([function])[:-1]):
            if producer in self._functions:
                yield from _under("Compute here", self._at(producer, "compute_at", here))
                yield from _under("Store here", self._at(producer, "store_at", here))

    def _stages(self, function: Function) -> list[StageOffers]:
        """Those that have loops."""
        if function.is_inline and len(function.stages) == 1 and function not in self._outputs:
            return []
        return [StageOffers(self._context, function, n) for n in range(len(function.stages))]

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
            _Level(consumer, arg_of(loop))
            for consumer in consumers
            for stage in self._stages(consumer)
            for loop in stage.loops()
            if loop.kind is not LoopKind.VECTORIZED
        ]

    def _at(self, function: Function, directive: str, levels: list[_Level]) -> Iterator[Steps]:
        """Leaves out where the Func is already."""
        if directive != "compute_at" and function.is_inline:
            return
        field = "hoist_at" if directive == "hoist_storage" else directive
        present = _place(function, "compute_at"), _place(function, field)
        place = getattr(self._context.steps(function), directive)
        for consumer, loop in levels:
            if (consumer, loop.name) not in present:
                yield place(self._context.arg(consumer), loop)

    def _computing(self, function: Function, consumers: list[Function]) -> Iterator[Steps]:
        steps = self._context.steps(function)
        if _place(function, "compute_at") != "root":
            is_stored_within = _place(function, "store_at") not in (None, "root")
            yield (steps.store_root() if is_stored_within else steps).compute_root()
        if not function.is_inline:
            yield steps.compute_inline()
        yield from self._at(function, "compute_at", self._levels(consumers))

    def _storing(self, function: Function, consumers: list[Function]) -> Iterator[Steps]:
        steps = self._context.steps(function)
        if _place(function, "compute_at") != "root":
            if _place(function, "store_at") != "root":
                yield steps.store_root()
            yield from self._at(function, "store_at", self._levels(consumers))
            if _place(function, "hoist_at") != "root":
                yield steps.hoist_storage_root()
            yield from self._at(function, "hoist_storage", self._levels(consumers))
        near = (
            "VTCM" if self._context.uses_npu else "GPUShared" if self._context.uses_gpu else "Stack"
        )
        for memory in (near, "Heap"):
            if memory != function.memory:
                yield steps.store_in(EnumArg("MemoryType", memory))

    def _layouts(self, function: Function) -> Iterator[Steps]:
        steps, dims = self._context.steps(function), [LoopArg(dim.var) for dim in function.storage]
        lanes = self._context.vector_lanes(function)
        for index in range(1, len(dims)):
            yield steps.reorder_storage(dims[index], *dims[:index], *dims[index + 1 :])
        for dim in dims[:1]:
            yield steps.align_storage(dim, lanes)
            yield steps.align_bounds(dim, lanes)
        if _place(function, "store_at") not in (None, _place(function, "compute_at")):
            yield from (steps.fold_storage(dim, n) for dim in dims for n in (4, 8, 16))

    def _overlaps(self, function: Function) -> Iterator[Steps]:
        steps, offers = self._context.steps(function), []
        if _place(function, "compute_at") != "root":
            hoisted = steps if "hoist_at" in function.levels else steps.hoist_storage_root()
            offers = [hoisted.ring_buffer(n) for n in (2, 3)]
        yield from offers if function.is_async else (each.async_() for each in (*offers, steps))

    def _stand_ins(self, function: Function) -> Iterator[Steps]:
        """A copy that is computed near one consumer, or a clone that it has to itself."""
        steps, name = self._context.steps(function), function.label
        callers = [each for each in self._functions if function in each.callees()]
        if None not in function.wrappers:
            yield steps.making(f"{name}_copy", "in_").compute_root()
        for caller in callers[:_MOST_CONSUMERS]:
            reader = self._context.arg(caller)
            if caller not in function.wrappers:
                copy = steps.making(f"{name}_in_{caller.label}", "in_", reader)
                yield from (copy.compute_at(reader, level.loop) for level in self._levels([caller]))
                if len(callers) > 1:
                    yield steps.making(f"{name}_for_{caller.label}", "clone_in", reader)

    def _fusions(self, function: Function, stage: StageOffers) -> Iterator[Steps]:
        """With Funcs that are computed at the same place."""
        if stage.index or stage.state.fuse_level or _is_fused_into(function, self._functions):
            return
        for other in self._functions:
            places = {self._computed_at(each) for each in (function, other)}
            if other is not function and len(places) == 1 and self._stages(other):
                for loop in (
                    each for each in stage.loops() if each.kind is not LoopKind.VECTORIZED
                ):
                    if _has_loop(other.stages[0], loop.name):
                        yield stage.steps.compute_with(self._context.arg(other), arg_of(loop))

    def _computed_at(self, function: Function) -> object:
        return "root" if function in self._outputs else _place(function, "compute_at")

    def _specializations(self, function: Function) -> Iterator[Steps]:
        pipeline = self._context.pipeline
        values = dict(zip(pipeline.call.signature.params, pipeline.call.values, strict=True))
        for param in (
            each for each in pipeline.snapshot.scalars.values() if not each.type.is_float
        ):
            test = ExprArg("eq", (ParamArg(param.name), values[param.name]))
            yield self._context.steps(function).specialize(
                test.operands[0] if param.type.is_bool else test
            )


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
