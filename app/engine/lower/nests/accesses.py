"""Gathers what the loops really touch, and checks it against the caller's buffers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import TypeVar

from ....base.errors import HalideError
from ....base.source import Span
from ...ir.build import ZERO, add, le, sub
from ...ir.expr import Expr
from ...ir.intervals import Interval, IntervalScope, intersection, never_positive
from ...ir.ranges import bounds, may_wrap
from ...ir.stmt import Shift, Storage, params_in, variables_in
from ...ir.types import I32
from ..model.arguments import BoundArguments, NeedsValues
from ..model.funcs import Box, Buffer, StoredFunc
from .regions import Footprint, Ranges, ends, is_empty, join, narrow, unbounded_access
from .sliding import OpenLoop
from .splits import StageLoops

Key = TypeVar("Key")
Limits = tuple[tuple[int, int], ...]  # the lowest and highest coordinate in each dimension


def widened(nest: StageLoops, frames: Sequence[OpenLoop]) -> Ranges:
    """The ranges of a stage's variables over the given loops, which end with its innermost."""
    own = len(nest.stage.loops)
    scope = IntervalScope(_counters(frames[-own:]))
    ranges = {symbol: scope.interval(value) for symbol, value in nest.clipped.items()}
    if outer := _counters(frames[:-own]):
        ranges = _over_each(ranges, outer)
        for symbol, reach in _over_each(nest.reach, outer).items():
            ranges[symbol] = intersection(ranges[symbol], reach)
    return ranges


def where_it_runs(nest: StageLoops, frames: Sequence[OpenLoop]) -> Ranges:
    """Like `widened`, less the iterations of outer loops in which the predicate cannot hold."""
    own, ranges = len(nest.stage.loops), widened(nest, frames)
    conditions = [c for c in nest.stage.conditions if not c.reads]
    if not conditions or len(frames) <= own:
        return ranges
    inside, loops = widened(nest, frames[-own:]), _counters(frames[:-own])
    for limit in (limit for c in conditions for limit in never_positive(c)):
        if (least := IntervalScope(inside).interval(limit).low) and not may_wrap(least):
            narrow(loops, least)
    return {s: intersection(ranges[s], each) for s, each in _over_each(inside, loops).items()}


def _over_each(ranges: dict[Key, Interval], loops: Ranges) -> dict[Key, Interval]:
    """One loop at a time, as each one's extent may depend on the next."""
    for var, counted in reversed(loops.items()):
        if any(end and var in end.free for each in ranges.values() for end in each):
            scope = IntervalScope({var: counted})
            ranges = {
                symbol: Interval(
                    low and scope.interval(low).low, high and scope.interval(high).high
                )
                for symbol, (low, high) in ranges.items()
            }
    return ranges


def _counters(frames: Sequence[OpenLoop]) -> Ranges:
    return {frame.var: Interval(ZERO, sub(frame.extent, 1)) for frame in frames}


def touched_by(footprint: Footprint, buffer: Buffer) -> list[Box]:
    boxes = [footprint.reads(buffer)] if buffer in footprint.stage.reads else []
    if buffer is footprint.stage.func:
        boxes.append(footprint.writes())
    return [box for box in boxes if not is_empty(box)]


def _correlated(nest: StageLoops, frames: Sequence[OpenLoop], buffer: Buffer, box: Box) -> Box:
    """Tighter where outer loops move two coordinates together, as `in[x - y]` at `[r, r]`."""
    own = len(nest.stage.loops)
    outer = _counters(frames[:-own])
    boxes = touched_by(Footprint(nest.stage, widened(nest, frames[-own:])), buffer) if outer else []
    if not boxes:
        return box
    inside = dict(enumerate(reduce(join, boxes)))
    return tuple(map(intersection, box, _over_each(inside, outer).values()))


def has_limits(box: Box) -> bool:
    return all(
        end and bounds(end)[1] - bounds(end)[0] <= I32.highest for each in box for end in each
    )


class ExternalAccesses:
    """The regions of the inputs and outputs that are touched."""

    def __init__(self, arguments: BoundArguments) -> None:
        self._arguments = arguments
        self.limits: dict[Storage, Limits] = {}
        self._culprits: dict[Storage, Span | None] = {}

    def add(
        self, footprint: Footprint, buffer: Buffer, nest: StageLoops, frames: Sequence[OpenLoop]
    ) -> None:
        storages = buffer.storages if isinstance(buffer, StoredFunc) else (buffer,)
        for box in touched_by(footprint, buffer):
            if any(None in interval for interval in box):
                _try_with_values(footprint, buffer)
                raise unbounded_access(footprint, buffer, box)
            if not all(self._holds(storage, box) for storage in storages):
                box = _correlated(nest, frames, buffer, box)
            found = _limits(box)
            for storage in storages:
                pairs = zip(self.limits.get(storage, found), found, strict=True)
                self.limits[storage] = tuple((min(a[0], b[0]), max(a[1], b[1])) for a, b in pairs)
                if not self._holds(storage, box):
                    _try_with_values(footprint, buffer)
                    _try_with_switches(frames)
                    self._culprits.setdefault(storage, _culprit(footprint, buffer, storage))

    def _holds(self, storage: Storage, box: Box) -> bool:
        return _covers(storage, _limits(box)) or self._arguments.require(_inside(storage, box))

    @property
    def is_exceeded(self) -> bool:
        return bool(self._culprits)

    def check(self) -> None:
        for storage, span in self._culprits.items():
            needed, held = (
                " x ".join(f"[{low}, {high}]" for low, high in limits)
                for limits in (self.limits[storage], _own_limits(storage))
            )
            if storage.func is None:
                role, remedy = (
                    "Input",
                    "Add a boundary condition, pass a larger input, or realize a smaller region.",
                )
            else:
                role, remedy = (
                    "Output",
                    "Pass a larger buffer, or split with `hl.TailStrategy.GuardWithIf`.",
                )
            cause = f"{role} buffer `{storage.name}` is accessed over {needed}, but holds {held}"
            raise HalideError(cause, span, remedy)


def _try_with_values(footprint: Footprint, buffer: Buffer) -> None:
    stage = footprint.stage
    used = [at for e in stage.reads.get(buffer, ()) for at in e.args] + stage.conditions
    needed = NeedsValues(var for e in used for var in e.free)
    if needed.params:
        raise needed


def _try_with_switches(frames: Sequence[OpenLoop]) -> None:
    """As in Halide, nothing is needed for what lies inside an update that a Param turns off."""
    conditions = (c for frame in frames for c in frame.place.owners[0][0].conditions)
    switches = (c for c in conditions if not (c.reads or variables_in(c)))
    if params := [p for c in switches for p in params_in(c) if not isinstance(p, Shift)]:
        raise NeedsValues(params)


def _limits(box: Box) -> Limits:
    return tuple((bounds(low)[0], bounds(high)[1]) for low, high in map(ends, box))


def _own_limits(storage: Storage) -> Limits:
    dims = zip(storage.mins, storage.extents, strict=True)
    return tuple((bounds(first)[1], bounds(first)[0] + extent - 1) for first, extent in dims)


def _inside(storage: Storage, box: Box) -> Iterator[Expr]:
    for first, extent, interval in zip(storage.mins, storage.extents, box, strict=True):
        low, high = ends(interval)
        yield from (le(first, low), le(high, add(first, extent - 1)))


def _covers(storage: Storage, limits: Limits) -> bool:
    own = _own_limits(storage)
    return len(own) == len(limits) and all(
        first <= low and high <= last
        for (first, last), (low, high) in zip(own, limits, strict=True)
    )


def _culprit(footprint: Footprint, buffer: Buffer, storage: Storage) -> Span | None:
    stage = footprint.stage
    for e in stage.reads.get(buffer, ()):
        if e.site and not _covers(storage, _limits(footprint.cover([e.args]))):
            return e.site.span
    splits = stage.definition.splits if buffer is stage.func else []
    return (splits[0].span if splits else None) or stage.site.span
