"""Fills a chain of sliding windows a row at a time, rather than all in the first iteration.

In a chain of n stencils the first stage needs about 2n rows to start with, but only three at once.
So the first iteration runs the producers' steady step several times, as if the loop had begun
earlier, and each Func's storage folds to what one step keeps alive. A Func that does not slide
can be part of the chain, if each step reads only the rows of it that the same step computes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...ir.build import ONE, ZERO, add, eq, index, maximum, select, sub, substitute
from ...ir.expr import Expr, const
from ...ir.intervals import Interval
from ...ir.linear import greatest_difference, highest, lowest, terms_of
from ...ir.pipeline import Loop
from ...ir.stmt import Variable
from ...ir.types import I32
from ..model.funcs import Box, LoopSlot, StoredFunc
from .regions import Footprint, Regions, ends, extent_of, stage_ranges
from .sliding import OpenLoop, SlidingWindow

_WORTHWHILE = 0.75  # of the rows that the windows would otherwise hold


class _Motion(NamedTuple):
    """How a Func's region follows the loop."""

    dimension: int
    start: Expr  # its lowest coordinate in the first iteration
    last: Expr  # its highest in each
    step: int

    def fresh(self, var: Variable, time: Expr) -> Interval:
        last = substitute(self.last, {var: time})
        return Interval(add(last, 1 - self.step), last)


def warm_up(
    windows: Mapping[StoredFunc, SlidingWindow],
    regions: Regions,
    readers: Sequence[Footprint],
    frames: Sequence[OpenLoop],
) -> tuple[OpenLoop, dict[StoredFunc, SlidingWindow]] | None:
    """A loop to put around the producers, and their windows in it. `readers` own the level."""
    var = frames[-1].var
    motions: dict[StoredFunc, _Motion] = {}
    for func, box in regions.required.items():
        motion = _motion(func, box, windows.get(func), frames)
        if motion is None:
            return None
        motions[func] = motion
    steps = max(
        -(-highest(add(sub(substitute(each.last, {var: ZERO}), each.start), 1)) // each.step)
        for each in motions.values()
    )
    live = _live_rows(motions, regions, readers, var, steps) if steps > 1 else None
    if live is None:
        return None
    held = {func: window.fold[1] for func, window in windows.items() if window.fold}
    if any(live[func] > motion.step for func, motion in motions.items() if func not in held):
        return None  # it would have to slide, which its schedule does not ask for
    if sum(live[func] for func in held) > _WORTHWHILE * sum(held.values()):
        return None
    stage = readers[0].stage
    place = LoopSlot([(stage, Loop("warm_up"))])
    extent = select(eq(index(var), 0), const(I32, steps), ONE)
    frame = OpenLoop(place, Variable(f"{stage.func.name}.warm_up", 0, steps - 1), extent)
    time = add(index(var), sub(add(index(frame.var), 1), extent))
    warmed = {}
    for func, motion in motions.items():
        low, high = ends(motion.fresh(var, time))
        box = _with(windows[func].box, motion, Interval(maximum(low, motion.start), high))
        exact, fold = {motion.dimension, *windows[func].exact}, (motion.dimension, live[func])
        warmed[func] = replace(windows[func], box=box, exact=exact, fold=fold)
    return frame, warmed


def _motion(
    func: StoredFunc, box: Box, window: SlidingWindow | None, frames: Sequence[OpenLoop]
) -> _Motion | None:
    """None unless the Func moves by whole rows, at a constant pace, with the innermost loop."""
    var = frames[-1].var
    moving = [d for d, each in enumerate(box) if any(var in end.free for end in ends(each))]
    if window is None or len(moving) != 1 or window.depth != len(frames) - bool(window.fold):
        return None
    (d,) = moving
    if not window.fold and (_has_rules_for(func, d) or any(d not in s.pure for s in func.stages)):
        return None
    low, high = ends(box[d])
    terms = terms_of(high)[1]
    step = terms.pop(index(var), 0)
    is_row = func.source.args[d] != func.source.storage[0].var
    if step <= 0 or not is_row or any(var in atom.free for atom in terms):
        return None
    if lowest(extent_of(box[d])) < step:  # it skips rows
        return None
    return _Motion(d, substitute(low, {var: ZERO}), high, step)


def _has_rules_for(func: StoredFunc, d: int) -> bool:
    """Whether its schedule says how much of a dimension is computed or stored."""
    source, name = func.source, func.source.args[d]
    return any(bound.var == name for bound in source.bounds) or any(
        dim.var == name and (dim.fold or dim.bound) for dim in source.storage
    )


def _live_rows(
    motions: Mapping[StoredFunc, _Motion],
    regions: Regions,
    readers: Sequence[Footprint],
    var: Variable,
    steps: int,
) -> dict[StoredFunc, int] | None:
    """None if, before the loop's true start, a consumer could run ahead of its producer."""
    time = index(Variable("time", 1 - steps, var.high))
    moments = [(footprint, index(var)) for footprint in readers]
    for func, motion in motions.items():
        for stage in func.stages:
            box = _with(regions.stages[stage], motion, motion.fresh(var, time))
            moments.append((Footprint(stage, stage_ranges(stage, box)), time))
    live = {func: motion.step for func, motion in motions.items()}
    for footprint, now in moments:
        for func, motion in () if footprint.is_empty else motions.items():
            if func in footprint.stage.reads:
                low, high = footprint.reads(func)[motion.dimension]
                _, newest = ends(motion.fresh(var, now))
                if low is None or high is None or greatest_difference(high, newest) > 0:
                    return None
                live[func] = max(live[func], greatest_difference(newest, low) + 1)
    return live


def _with(box: Box, motion: _Motion, interval: Interval) -> Box:
    return tuple(interval if d == motion.dimension else each for d, each in enumerate(box))
