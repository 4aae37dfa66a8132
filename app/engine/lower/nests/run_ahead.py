"""Decides how far ahead of a loop each `async_` producer in it runs.

A producer can run ahead where its storage outlives one iteration: it slides, or has a ring buffer.
What it reads must then run ahead too. `overlap.py` turns these leads into threads.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence

from ...ir.build import add, index, substitute
from ...ir.intervals import Interval, hull
from ...ir.linear import highest
from ...ir.pipeline import OUTERMOST, LoopKind
from ...ir.program import Remark
from ..model.arguments import BoundArguments
from ..model.funcs import StoredFunc
from .placement import depends, depth_of
from .regions import Regions, ends, extent_of
from .sliding import OpenLoop, SlidingWindow

# Threads meet after each batch of iterations. Large ones meet less often, and overlap less.
_LARGEST_BATCH = 8
_FEWEST_BATCHES = 4
_MANY_BATCHES = 32  # the first and the last, which run alone, then cost little


def plan_leads(
    windows: Mapping[StoredFunc, SlidingWindow],
    regions: Regions,
    frames: Sequence[OpenLoop],
    arguments: BoundArguments,
    remarks: list[Remark],
) -> None:
    """Sets the lead of each window of the innermost frame, and widens its fold to match."""
    eager = [func for func in windows if _may_run_ahead(func, frames, arguments)]
    if not eager:
        return
    leads: dict[StoredFunc, int] = {}
    for func in reversed(list(windows)):
        readers = [lead for reader, lead in leads.items() if depends(reader, func)]
        leads[func] = max(readers, default=0) + (func in eager)
    if reason := _obstacle([func for func in windows if leads[func]], windows, frames):
        func = eager[0]
        message = f"`{func.name}` does not run ahead of its consumer: {reason}"
        remarks.append(Remark("async_", message, func.directive_site("async_")))
        return
    gaps = {}
    for func in (each for each in windows if leads[each]):
        readers = [leads.get(each, 0) for each in regions.required if _reads(each, func)]
        readers += [0 for stage, _ in frames[-1].place.owners if func in stage.reads]
        gaps[func] = leads[func] - min(readers, default=0)

    def held(func: StoredFunc, batch: int) -> int:
        """The rows of a fold, or else the slots of a ring, that are in use at once."""
        iterations, fold = (gaps[func] + 1) * batch, windows[func].fold
        if fold is None:
            return iterations
        now, var = regions.required[func][fold[0]], frames[-1].var
        later = [substitute(end, {var: add(index(var), iterations - 1)}) for end in ends(now)]
        return highest(extent_of(hull(now, Interval(*later))))

    extent, rooms = highest(frames[-1].extent), {f: _room(f, windows[f], arguments) for f in gaps}
    most = min(_LARGEST_BATCH, extent // _FEWEST_BATCHES)
    if max(rooms.values()) < math.inf:  # a deep fold or ring is there to even out uneven work
        most = max(most, extent // _MANY_BATCHES)

    def is_too_large(batch: int) -> bool:
        return any(held(func, batch) > room for func, room in rooms.items())

    batch = 1 + bisect_left(range(2, most + 1), True, key=is_too_large)
    for func in gaps:
        window = windows[func]
        window.fold = window.fold and (window.fold[0], held(func, batch))
        window.lead, window.batch = leads[func], batch


def _room(func: StoredFunc, window: SlidingWindow, arguments: BoundArguments) -> float:
    """What the schedule's own fold or ring allows."""
    source, size = func.source, func.source.ring_buffer
    if window.fold:
        size = next(dim.fold for dim in source.storage if dim.var == source.args[window.fold[0]])
    return math.inf if size is None else arguments.number(size)


def _reads(consumer: StoredFunc, producer: StoredFunc) -> bool:
    return consumer is not producer and any(producer in stage.reads for stage in consumer.stages)


def _may_run_ahead(func: StoredFunc, frames: Sequence[OpenLoop], arguments: BoundArguments) -> bool:
    source = func.source
    if not source.is_async:
        return False
    is_ring = source.ring_buffer is not None and arguments.number(source.ring_buffer) > 1
    level = source.hoist_at if is_ring else source.store_at
    depth = depth_of(level, [frame.place for frame in frames]) if level else None
    return depth is not None and depth < len(frames)


def _obstacle(
    ahead: Sequence[StoredFunc],
    windows: Mapping[StoredFunc, SlidingWindow],
    frames: Sequence[OpenLoop],
) -> str | None:
    loop = frames[-1].place.loop
    if loop.kind is not LoopKind.SERIAL or loop.name == OUTERMOST:
        return "it is not computed in a serial loop"
    for func in ahead:
        if windows[func].depth < len(frames) - 1:
            return f"`{func.name}` slides over a loop outside `{loop.name}`"
        if any(len(stage.loops[0].owners) > 1 for stage in func.stages):
            return f"`{func.name}` shares its loops with another Func"
    return None
