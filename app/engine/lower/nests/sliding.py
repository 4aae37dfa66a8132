"""Sliding windows: reuse what earlier iterations computed.

Where `f` is stored outside a serial loop over y and needs rows [y - 1, y + 1], the first iteration
computes all three and each later one computes row y + 1. A loop is given up on, with a remark,
unless exactly one pure dimension moves with it, always the same way.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from ...ir.build import add, eq, index, le, maximum, minimum, select, sub, substitute
from ...ir.expr import Expr
from ...ir.intervals import Interval
from ...ir.linear import greatest_difference, highest
from ...ir.program import Remark
from ...ir.stmt import Variable
from ..model.funcs import Box, LoopSlot, StoredFunc
from .regions import ends, extent_of


class OpenLoop(NamedTuple):
    """A loop around the code that is being built."""

    place: LoopSlot
    var: Variable
    extent: Expr
    start: int = 0  # the first iteration that gets this far


@dataclass
class SlidingWindow:
    box: Box  # what this iteration must compute
    depth: int  # how many loops lie around its storage
    exact: set[int] = field(default_factory=set)  # dimensions where a tail would hit live values
    fold: tuple[int, int] | None = None  # a dimension, and how much of it is ever live
    lead: int = 0  # by how many batches it may be computed early
    batch: int = 1  # iterations


def slide(
    func: StoredFunc,
    box: Box,
    frames: Sequence[OpenLoop],
    stored: int,
    conditions: Sequence[Expr],
    padded: Set[Variable],
    remarks: list[Remark],
) -> SlidingWindow:
    """`frames[stored:]` are the loops between the Func's storage and its computation.

    It is computed only in the iterations where all the `conditions` hold. Part of the box may get
    no true values, and `padded` holds the variables that this part moves with.
    """
    window = SlidingWindow(box, len(frames))
    moves = [{var for end in ends(interval) for var in end.free} for interval in box]
    between = {frame.var for frame in frames[stored:]}
    varying = {d for d, variables in enumerate(moves) if variables & between}
    reasons = []
    for depth in reversed(range(stored, len(frames))):
        var, inner = frames[depth].var, frames[depth + 1 :]
        moving = [d for d in varying if var in moves[d]]
        if not moving:
            continue
        d = moving[0]
        slid = _slide_interval(box[d], var, frames[depth].start)
        if len(moving) > 1:
            reason = "more than one of its dimensions moves with that loop"
        elif any(each not in stage.pure for each in varying for stage in func.stages):
            reason = "an update scatters or scans along a dimension that moves"
        elif any(frame.var in moves[d] or var in frame.extent.free for frame in inner):
            reason = "an inner loop moves it along the same dimension"
        elif any(var in condition.free for condition in conditions):
            reason = "its consumer skips some iterations"
        elif padded & between:
            reason = "`bound_extent` adds points that a producer further out does not supply"
        elif slid is None:
            reason = "its region does not always move the same way"
        else:
            window.box = (*window.box[:d], slid, *window.box[d + 1 :])
            window.depth, window.exact = depth, varying
            window.fold = d, highest(extent_of(box[d]))
            continue
        reasons.append(f"`{func.name}` does not slide over `{var.name}`: {reason}")
    if reasons and window.fold is None:
        level = func.source.store_at
        remarks.append(Remark("no-sliding", reasons[0], func.site(level.span if level else None)))
    return window


def _slide_interval(interval: Interval, var: Variable, start: int) -> Interval | None:
    low, high = ends(interval)
    after = {var: add(index(var), 1)}
    steps = [(end, substitute(end, after)) for end in (low, high)]
    is_first = le(index(var), start) if start else eq(index(var), 0)
    if all(greatest_difference(now, then) <= 0 for now, then in steps):
        fresh = maximum(add(_previous(high, var), 1), low)
        return Interval(select(is_first, low, fresh), high)
    if all(greatest_difference(then, now) <= 0 for now, then in steps):
        fresh = minimum(sub(_previous(low, var), 1), high)
        return Interval(low, select(is_first, high, fresh))
    return None


def _previous(end: Expr, var: Variable) -> Expr:
    return substitute(end, {var: sub(index(var), 1)})
