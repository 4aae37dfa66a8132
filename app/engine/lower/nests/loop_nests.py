"""Builds the loops of every stage, from the root inwards, with each producer at its level."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from graphlib import CycleError, TopologicalSorter

from ....base.errors import HalideError
from ...ir.build import TRUE, ZERO, Args, add, all_of, index, le, maximum, minimum, rebuild
from ...ir.expr import Expr, Op, node, rewrite
from ...ir.intervals import Interval
from ...ir.linear import lowest
from ...ir.pipeline import OUTERMOST, LoopKind, Prefetch
from ...ir.program import Message, Remark
from ...ir.specialize import counter
from ...ir.stmt import (
    NOTHING,
    Allocate,
    For,
    If,
    Produce,
    Stmt,
    Storage,
    Store,
    Variable,
    Write,
    block,
)
from ..model.arguments import BoundArguments
from ..model.funcs import Box, LoopSlot, StoredFunc, StoredStage
from .accesses import ExternalAccesses, has_limits, touched_by, where_it_runs, widened
from .effects import take_effect
from .layout import Realization, lay_out
from .placement import depends, storage_depth
from .prefetch import prefetch
from .regions import (
    Adjust,
    Footprint,
    Regions,
    ends,
    extent_of,
    has_false_ends,
    join,
    stage_ranges,
    unbounded_access,
)
from .run_ahead import plan_leads
from .sliding import OpenLoop, SlidingWindow, slide
from .splits import Guard, Share, StageLoops, fused_offsets
from .warm_up import warm_up

_CONCURRENT = (LoopKind.PARALLEL, LoopKind.GPU_BLOCK, LoopKind.GPU_THREAD, LoopKind.GPU_LANE)


class NestBuilder:
    def __init__(self, funcs: Sequence[StoredFunc], arguments: BoundArguments) -> None:
        self.funcs, self.arguments = funcs, arguments
        self.whole = Regions(funcs, arguments)
        self.external = ExternalAccesses(arguments)
        self.messages: list[Message] = []
        self.remarks: list[Remark] = []
        self.promised: set[Storage] = set()  # read under `unsafe_promise_clamped`
        self._frames: list[OpenLoop] = []
        self._conditions: list[Expr] = []  # which skip iterations that a window would count on
        self._ahead: dict[LoopSlot, OpenLoop] = {}  # also the inner loops of the stages being built
        self._live: dict[StoredFunc, Realization] = {}
        self._to_allocate: dict[int, list[Realization]] = {}

    def build(self, outputs: Mapping[StoredFunc, Box]) -> Stmt:
        self.whole.required.update(outputs)
        self.whole.propagate()
        here = [func for func in self.funcs if func in self.whole.required and not func.places]
        windows = {func: SlidingWindow(self.whole.required[func], 0) for func in here}
        for func in here:
            if not func.is_output:
                self._realize(func, windows[func], self.whole.required[func])
        return self._produce(here, self.whole, windows)

    def _realize(self, func: StoredFunc, window: SlidingWindow, read: Box | None) -> None:
        storages = tuple(replace(storage) for storage in func.storages)
        self._live[func] = Realization(func, storages, window, read, self._live.get(func))
        self._to_allocate.setdefault(window.depth, []).append(self._live[func])

    def _allocate(self, body: Stmt, depth: int) -> Stmt:
        for realization in reversed(self._to_allocate.pop(depth, [])):
            lay_out(realization, self.arguments, self.remarks)
            if self._live.get(realization.func) is realization:
                del self._live[realization.func]
                if realization.outer:
                    self._live[realization.func] = realization.outer
            source = realization.func.source
            level = source.store_at or source.compute_at
            for storage in reversed(realization.storages):
                body = Allocate(storage, body, realization.func.site(level.span if level else None))
        return body

    def _produce(
        self, funcs: list[StoredFunc], regions: Regions, windows: Mapping[StoredFunc, SlidingWindow]
    ) -> Stmt:
        """The stages of the Funcs that are computed at the current level."""
        produced: list[Stmt] = []
        for group in _in_order(funcs):
            nests = []
            for stage in group:
                exact = {stage.pure[d] for d in windows[stage.func].exact}
                ranges = stage_ranges(
                    stage, regions.stages[stage] if not exact else _slid(stage, regions, windows)
                )
                if not Footprint(stage, ranges).is_empty:
                    nests.append(StageLoops(stage, ranges, exact, self.arguments))
            if not nests:
                continue
            self._bind(nests)
            func = nests[0].stage.func
            window = windows[func]
            is_needed = all_of(le(*ends(window.box[d])) for d in window.exact if len(nests) == 1)
            self._conditions.append(is_needed)
            body = self._loops(nests, 0)
            self._conditions.pop()
            body = body if is_needed is TRUE else If(is_needed, body, NOTHING, func.site())
            last = produced[-1] if produced else None
            if isinstance(last, Produce) and last.func == func.name:
                produced[-1] = replace(last, body=block([last.body, body]))
            else:
                produced.append(_production(func, body, window))
        body = block(produced)
        return body if self._frames else self._allocate(body, 0)

    def _bind(self, nests: list[StageLoops]) -> None:
        """Gives each loop a counter; stages that are computed together share the outer ones."""
        users: dict[LoopSlot, dict[StageLoops, str]] = {}
        for nest in nests:
            loops = reversed(nest.stage.definition.loops)
            for place, loop in zip(nest.stage.loops, loops, strict=True):
                users.setdefault(place, {})[nest] = loop.name
        shares: dict[StageLoops, dict[str, Share]] = {nest: {} for nest in nests}
        for place, names in users.items():
            offsets = fused_offsets(names)
            extent = reduce(maximum, [add(n.extent(names[n]), offsets[n]) for n in names])
            var = counter(f"{place.owners[0][0].func.name}.{place.loop.name}", ZERO, extent)
            if lowest(extent) < 1:  # as a constant 0, it would seem to touch a point when empty
                var.high = max(var.high, 1)
            self._ahead[place] = OpenLoop(place, var, extent)
            for nest, name in names.items():
                shares[nest][name] = Share(index(var), extent, offsets[nest])
        for nest in nests:
            nest.bind(shares[nest])

    def _loops(self, nests: list[StageLoops], position: int) -> Stmt:
        """The loop at `position` that these stages share, and all inside it."""
        frame = self._ahead[nests[0].stage.loops[position]]
        depth = len(self._frames)
        self._frames.append(frame)
        # A guard goes as far out as its variables allow, but never around another stage.
        guards = []
        if len(nests) == 1:
            inner = {self._ahead[place].var for place in nests[0].stage.loops[position + 1 :]}
            guards = [g for g in nests[0].guards if g.condition.free.isdisjoint(inner)]
            nests[0].guards = [g for g in nests[0].guards if g not in guards]
        frames, conditions = self._frames, self._conditions
        self._frames = [_entered(each, guards) for each in frames]
        self._conditions = conditions + [guard.condition for guard in guards if guard.is_ragged]
        body = self._allocate(self._level(nests, position), depth + 1)
        self._frames, self._conditions = frames, conditions
        for guard in guards:
            body = If(guard.condition, body, NOTHING, guard.site)
        self._frames.pop()
        loop, stage = frame.place.loop, frame.place.owners[0][0]
        if loop.name == OUTERMOST:
            return body
        site = stage.func.site(loop.span or stage.definition.span)
        return For(
            frame.var, ZERO, frame.extent, loop.kind, body, site, loop.partition, loop.is_reduction
        )

    def _level(self, nests: list[StageLoops], position: int) -> Stmt:
        """Just inside a loop: the producers computed there, then the stages' inner loops."""
        place = self._frames[-1].place
        parts = (
            [self._producers(nests, position)] if any(place in f.places for f in self.funcs) else []
        )
        for nest in nests:
            for request in nest.stage.definition.prefetches:
                if request.at == nest.stage.definition.loops[-1 - position].name:
                    parts.append(self._prefetch(nest, position, request))
        groups: dict[LoopSlot | StageLoops, list[StageLoops]] = {}
        for nest in nests:
            inner = nest.stage.loops[position + 1 :]
            groups.setdefault(inner[0] if inner else nest, []).append(nest)
        for key, group in groups.items():
            part = (
                self._store(key)
                if isinstance(key, StageLoops)
                else self._loops(group, position + 1)
            )
            func = group[0].stage.func
            parts.append(part if group[0] is nests[0] else Produce(func.name, part, func.site()))
        return block(parts)

    def _regions(
        self,
        nests: list[StageLoops],
        position: int,
        funcs: list[StoredFunc],
        adjust: Adjust | None = None,
    ) -> Regions:
        is_confined = any(nest.has_ragged_fuse or has_false_ends(nest.stage) for nest in nests)
        place = self._frames[-1].place
        regions = Regions(funcs, self.arguments, self.whole, place, adjust, is_confined)
        for nest in nests:
            inner = [self._ahead[place] for place in nest.stage.loops[position + 1 :]]
            regions.add_reads(nest.stage, widened(nest, inner))
        regions.propagate()
        return regions

    def _producers(self, nests: list[StageLoops], position: int) -> Stmt:
        place, path = self._frames[-1].place, [frame.place for frame in self._frames]
        inside = [func for func in self.funcs if place in func.inside]
        regions = self._regions(nests, position, inside)
        here = [func for func in inside if place in func.places and func in regions.required]
        windows = {}
        for func in here:
            depth = storage_depth(func, path)
            limits = self._conditions, self._unsupplied(func, regions, inside)
            windows[func] = slide(
                func, regions.required[func], self._frames, depth, *limits, self.remarks
            )
        plan_leads(windows, regions, self._frames, self.arguments, self.remarks)
        is_sliding = any(window.exact for window in windows.values())
        is_chain = is_sliding and len(here) > 1 and not any(w.lead for w in windows.values())
        if is_chain and (warm := self._warmed(nests, position, regions, windows)):
            return warm
        if is_sliding:
            # Other producers need to supply only the part that the sliding ones still compute.
            def only_new(func: StoredFunc, box: Box) -> Box:
                window = windows.get(func)
                if window is None or not window.exact:
                    return box
                return tuple(Interval(minimum(*ends(each)), each.high) for each in window.box)

            regions = self._regions(nests, position, inside, only_new)
            here = [func for func in here if func in regions.required]
        for func in here:
            if not windows[func].exact:
                windows[func].box = regions.required[func]
            self._realize(func, windows[func], regions.required[func])
        return self._produce(here, regions, windows)

    def _unsupplied(
        self, func: StoredFunc, regions: Regions, inside: list[StoredFunc]
    ) -> set[Variable]:
        """Only the producers inside this loop supply the points that `bound_extent` adds."""
        padded = [v for each, v in regions.padded.items() if depends(each, func)]
        if padded and any(depends(func, each) for each in self.funcs if each not in inside):
            return set().union(*padded)
        return set()

    def _readers(self, nests: list[StageLoops], position: int) -> list[Footprint]:
        """What the stages that own a loop touch in one iteration of it."""
        return [
            Footprint(
                nest.stage,
                widened(nest, [self._ahead[p] for p in nest.stage.loops[position + 1 :]]),
            )
            for nest in nests
        ]

    def _warmed(
        self,
        nests: list[StageLoops],
        position: int,
        regions: Regions,
        windows: dict[StoredFunc, SlidingWindow],
    ) -> Stmt | None:
        if any(len(stage.loops[0].owners) > 1 for func in windows for stage in func.stages):
            return None
        plan = warm_up(windows, regions, self._readers(nests, position), self._frames)
        if plan is None:
            return None
        frame, warmed = plan
        for func in windows:
            self._realize(func, warmed[func], None)
        self._frames.append(frame)
        body = self._produce(list(windows), regions, warmed)
        self._frames.pop()
        site = nests[0].stage.site._replace(approximate=True)
        return For(frame.var, ZERO, frame.extent, LoopKind.SERIAL, body, site, "never")

    def _prefetch(self, nest: StageLoops, position: int, request: Prefetch) -> Stmt:
        place = self._frames[-1].place
        inside = [func for func in self.funcs if place in func.inside]
        regions = self._regions([nest], position, inside)
        footprints = self._readers([nest], position)
        footprints += [
            Footprint(stage, stage_ranges(stage, box)) for stage, box in regions.stages.items()
        ]
        storages = {func: each.storages for func, each in self._live.items() if func not in inside}
        return prefetch(request, nest.stage, footprints, self._frames, storages, self.arguments)

    def _store(self, nest: StageLoops) -> Stmt:
        stage = nest.stage
        if not self._note_accesses(nest):
            return NOTHING
        buffers = [stage.func, *stage.reads]
        placed: dict[Storage, Storage] = {}
        for func in buffers:
            if isinstance(func, StoredFunc) and func in self._live:
                placed.update(zip(func.storages, self._live[func].storages, strict=True))
        effects: list[Stmt] = []
        done: dict[Expr, Expr] = {}

        def visit(e: Expr, args: Args) -> Expr:
            if e.op is Op.INDEX:
                return nest.values[e.var]
            if e.op is Op.LOAD:
                return node(Op.LOAD, e.type, args, placed.get(e.storage, e.storage), e.site)
            if e.op is Op.PRINT or e.op is Op.REQUIRE:
                effects.append(take_effect(e, args, self.messages, stage.site))
                return args[1]
            if e.op is Op.PROMISE:
                if e.args[1] is not e.args[2]:  # else it holds whatever was loaded
                    self.promised |= args[0].reads
                settled = rebuild(e, args)
                return args[0] if settled.op is Op.PROMISE else settled
            return rebuild(e, args)

        def here(e: Expr) -> Expr:
            return rewrite(e, visit, done)

        # Conditions that load nothing go first, since they may keep the other loads in bounds.
        conditions = [here(c) for c in sorted(stage.conditions, key=lambda c: bool(c.reads))]
        before_conditions, effects[:] = list(effects), []
        writes = [
            Write(placed.get(s, s), tuple(map(here, at)), here(v)) for s, at, v in stage.writes
        ]
        is_shared = any(
            place.loop.is_reduction and place.loop.kind in _CONCURRENT for place in stage.loops
        )
        store = Store(tuple(writes), stage.site, stage.index, stage.definition.atomic and is_shared)
        body = block([*effects, store])
        for condition in reversed(conditions):
            body = If(condition, body, NOTHING, condition.site or stage.site)
        body = block([*before_conditions, body])
        for guard in nest.guards:
            body = If(guard.condition, body, NOTHING, guard.site)
        return body

    def _note_accesses(self, nest: StageLoops) -> bool:
        """Adds what the stage touches to each buffer's region. False if it never runs."""
        stage = nest.stage
        lanes = {f.var for f in self._frames if f.place.loop.kind is LoopKind.VECTORIZED}
        footprints: dict[int, Footprint] = {}

        def footprint(depth: int) -> Footprint:
            if depth not in footprints:
                footprints[depth] = Footprint(stage, widened(nest, self._frames[depth:]))
            return footprints[depth]

        if footprint(0).is_empty:
            return False
        running = Footprint(stage, where_it_runs(nest, self._frames)) if stage.conditions else None
        for buffer in dict.fromkeys([stage.func, *stage.reads]):
            if not isinstance(buffer, StoredFunc) or buffer.is_output:
                if not (running and running.is_empty):
                    self.external.add(running or footprint(0), buffer, nest, self._frames)
                continue
            if buffer not in self._live:  # only rounded-up iterations read it, so it holds nothing
                self._realize(buffer, SlidingWindow((), len(self._frames)), ())
            realization = self._live[buffer]
            realization.is_vectorized |= bool(lanes)
            if buffer is stage.func and stage.index:
                along = [d for d, symbol in stage.pure.items() if lanes & nest.values[symbol].free]
                if len(along) == 1:
                    realization.updated_along = buffer.source.args[along[0]]
            boxes = touched_by(footprint(realization.window.depth), buffer)
            if not all(map(has_limits, boxes)):
                boxes = touched_by(footprint(0), buffer)
            for box in boxes:
                if not has_limits(box):
                    raise unbounded_access(footprint(0), buffer, box)
                realization.touched = join(realization.touched, box)
        return True


def _entered(frame: OpenLoop, guards: Sequence[Guard]) -> OpenLoop:
    """The loop as it looks inside guards that may skip its first iterations."""
    starts = [guard.start for guard in guards if frame.var in guard.condition.free]
    return frame._replace(start=max([frame.start, *starts]))


def _production(func: StoredFunc, body: Stmt, window: SlidingWindow) -> Produce:
    region = tuple((ends(each)[0], extent_of(each)) for each in window.box)
    return Produce(
        func.name,
        body,
        func.site(),
        region,
        is_async=func.source.is_async,
        lead=window.lead,
        batch=window.batch,
        is_memoized=func.source.memoize,
    )


def _slid(stage: StoredStage, regions: Regions, windows: Mapping[StoredFunc, SlidingWindow]) -> Box:
    window = windows[stage.func]
    box = regions.stages[stage]
    return tuple(window.box[d] if d in window.exact else each for d, each in enumerate(box))


def _in_order(funcs: list[StoredFunc]) -> list[list[StoredStage]]:
    """Groups of stages that share loops, each after all that it reads."""
    stages = [stage for func in funcs for stage in func.stages]
    groups = {
        stage.loops[0]: [owner for owner, _ in stage.loops[0].owners if owner in stages]
        for stage in stages
    }
    if len(groups) == len(stages):
        return list(groups.values())
    sorter: TopologicalSorter[LoopSlot] = TopologicalSorter()
    for stage in stages:
        earlier = [
            func.stages[-1]
            for func in funcs
            if func is not stage.func and depends(stage.func, func)
        ]
        earlier += stage.func.stages[: stage.index]
        sorter.add(stage.loops[0], *(each.loops[0] for each in earlier))
    try:
        return [groups[place] for place in sorter.static_order()]
    except CycleError:
        levels = [stage.definition.compute_with for stage in stages]
        raise HalideError(
            "these compute_with directives leave no order in which each stage follows its inputs",
            next(level.span for level in levels if level),
        ) from None
