"""Applies a stage's splits and fuses to its box: the extent of each loop, and each coordinate.

Every loop counts from zero, so that indices into a tile's own storage become constants.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from ....base.errors import HalideError
from ....base.source import Site
from ...ir.build import ONE, TRUE, ZERO, add, as_int, div, le, lt, maximum, minimum, mod, mul, sub
from ...ir.expr import Expr
from ...ir.intervals import Interval
from ...ir.pipeline import OUTERMOST, Fuse, Rename, Split, Tail
from ...ir.stmt import Variable
from ..model.arguments import BoundArguments
from ..model.funcs import StoredStage
from .regions import Ranges, ends, extent_of


class _Range(NamedTuple):
    first: Expr
    extent: Expr
    is_exact: bool = False  # nothing outside it may be computed


class _Overrun(NamedTuple):
    """How far outside its range the tails may take a variable."""

    below: int = 0
    above: int = 0


class Guard(NamedTuple):
    condition: Expr
    site: Site
    # Of a loop that `compute_with` makes longer than the stage's own:
    start: int = 0  # the iterations that it skips first
    is_ragged: bool = False  # those that it skips last vary with the outer loops


class Share(NamedTuple):
    """A stage's part in a loop, which `compute_with` may make longer than its own."""

    counter: Expr
    extent: Expr
    offset: int  # the iterations before its first


class StageLoops:
    """The loops of one stage over one box."""

    def __init__(
        self,
        stage: StoredStage,
        ranges: Ranges,
        exact: Collection[Variable],
        arguments: BoundArguments,
    ) -> None:
        self.stage, self._ranges = stage, ranges
        self._loops = {OUTERMOST: _Range(ZERO, ONE)}
        for name, symbol in stage.symbols.items():
            interval = ranges[symbol]
            assert interval.low is not None
            self._loops[name] = _Range(interval.low, extent_of(interval), symbol in exact)
        self._steps: list[tuple[Split | Fuse | Rename, int, tuple[_Range, ...]]] = []
        for step in stage.definition.splits:
            self._apply(step, arguments)
        self.values: dict[Variable, Expr] = {}
        self.clipped: dict[Variable, Expr] = {}  # the same wherever the guards hold
        self.guards: list[Guard] = []
        # The box with room for any tail, where it may say more than `clipped` does.
        self.reach: Ranges = {}

    @property
    def has_ragged_fuse(self) -> bool:
        steps = [olds for step, _, olds in self._steps if isinstance(step, Fuse)]
        return any(as_int(old.extent) is None for olds in steps for old in olds)

    def extent(self, loop: str) -> Expr:
        return self._loops[loop].extent

    def offset_from(self, other: StageLoops, loop: str, others: str) -> int:
        """How many iterations after another stage's loop this one starts, where they are fused."""
        mine, theirs = self._loops[loop], other._loops[others]
        how = self.stage.definition.alignments.get(loop, "NoAlign")
        if how == "AlignStart":
            return 0
        gap = (
            sub(theirs.extent, mine.extent) if how == "AlignEnd" else sub(mine.first, theirs.first)
        )
        return as_int(gap) or 0

    def _apply(self, step: Split | Fuse | Rename, arguments: BoundArguments) -> None:
        loops = self._loops
        if isinstance(step, Rename):
            loops[step.new] = loops.pop(step.old)
            self._steps.append((step, 0, ()))
        elif isinstance(step, Fuse):
            inner, outer = loops.pop(step.inner), loops.pop(step.outer)
            extent = mul(maximum(inner.extent, 0), maximum(outer.extent, 0))
            loops[step.fused] = _Range(ZERO, extent, inner.is_exact or outer.is_exact)
            self._steps.append((step, 0, (inner, outer)))
        else:
            factor = arguments.number(step.factor, step.span)
            if factor < 1:
                cause = f"`{step.old}` is split by {factor}, and a factor must be positive"
                raise HalideError(cause, step.span)
            old = loops.pop(step.old)
            count = div(add(old.extent, factor - 1), factor)
            loops[step.outer] = _Range(ZERO, count, old.is_exact)
            loops[step.inner] = _Range(ZERO, add(ZERO, factor), old.is_exact)
            self._steps.append((step, factor, (old,)))

    def bind(self, shares: Mapping[str, Share]) -> None:
        """Gives each loop its counter."""
        values, clipped = {}, {}
        for name, loop in self._loops.items():
            counter, extent, offset = shares[name]
            count = sub(counter, offset)
            values[name] = clipped[name] = add(loop.first, count)
            if offset:
                self.guards.append(Guard(le(0, count), self.stage.site, start=offset))
                clipped[name] = maximum(clipped[name], loop.first)
            if extent is not add(loop.extent, offset):
                is_ragged = as_int(loop.extent) is None
                self.guards.append(Guard(lt(count, loop.extent), self.stage.site, 0, is_ragged))
                clipped[name] = minimum(clipped[name], add(loop.first, sub(loop.extent, 1)))
        overruns = dict.fromkeys(self._loops, _Overrun())
        # Intervals lose track of a varying extent that the steps use more than once.
        is_blurred = any(as_int(old.extent) is None for *_, olds in self._steps for old in olds)
        for step, factor, olds in reversed(self._steps):
            for each in (values, clipped):
                _undo(step, factor, olds, each)
            _undo_overrun(step, factor, olds, overruns)
            if isinstance(step, Fuse) and as_int(olds[0].extent) is None:
                # Intervals cannot tell that (width * height - 1) / width is below height.
                last = add(add(olds[1].first, olds[1].extent), overruns[step.outer].above - 1)
                clipped[step.outer] = minimum(clipped[step.outer], last)
            if isinstance(step, Split) and _tail(step, olds[0]) is Tail.GUARD:
                end = add(olds[0].first, olds[0].extent)
                self.guards.append(
                    Guard(lt(values[step.old], end), self.stage.func.site(step.span))
                )
                clipped[step.old] = minimum(clipped[step.old], sub(end, 1))
        self.guards = [guard for guard in self.guards if guard.condition is not TRUE]
        for name, symbol in self.stage.symbols.items():
            self.values[symbol], self.clipped[symbol] = values[name], clipped[name]
            if is_blurred:
                (low, high), (below, above) = ends(self._ranges[symbol]), overruns[name]
                self.reach[symbol] = Interval(sub(low, below), add(high, above))


def fused_offsets(names: Mapping[StageLoops, str]) -> dict[StageLoops, int]:
    """Where each stage starts in a loop that they share, under the given names."""

    def offset(nest: StageLoops, seen: tuple[StageLoops, ...]) -> int:
        level = nest.stage.definition.compute_with
        for parent in names if level else ():
            stage = parent.stage
            is_parent = level and (stage.func.source, stage.index) == (level.func, level.stage or 0)
            if is_parent and parent not in seen:
                own = nest.offset_from(parent, names[nest], names[parent])
                return own + offset(parent, (*seen, nest))
        return 0

    offsets = {nest: offset(nest, ()) for nest in names}
    return {nest: each - min(offsets.values()) for nest, each in offsets.items()}


def _tail(split: Split, old: _Range) -> Tail:
    """Predicated and blended tails write the same elements as a guard."""
    overcomputes = split.tail in (Tail.ROUND_UP, Tail.SHIFT_INWARDS)
    return split.tail if overcomputes and not old.is_exact else Tail.GUARD


def _undo(
    step: Split | Fuse | Rename, factor: int, olds: tuple[_Range, ...], values: dict[str, Expr]
) -> None:
    if isinstance(step, Rename):
        values[step.old] = values.pop(step.new)
    elif isinstance(step, Fuse):
        fused, width = values.pop(step.fused), maximum(olds[0].extent, 1)
        values[step.inner] = add(olds[0].first, mod(fused, width))
        values[step.outer] = add(olds[1].first, div(fused, width))
    else:
        old, inner = olds[0], values.pop(step.inner)
        start = add(old.first, mul(values.pop(step.outer), factor))
        if _tail(step, old) is Tail.SHIFT_INWARDS:
            start = minimum(start, add(old.first, sub(old.extent, factor)))
        values[step.old] = add(start, inner)


def _undo_overrun(
    step: Split | Fuse | Rename,
    factor: int,
    olds: tuple[_Range, ...],
    overruns: dict[str, _Overrun],
) -> None:
    if isinstance(step, Rename):
        overruns[step.old] = overruns.pop(step.new)
    elif isinstance(step, Fuse):
        overruns[step.outer], overruns[step.inner] = overruns.pop(step.fused), _Overrun()
    else:
        outer, inner, tail = (
            overruns.pop(step.outer),
            overruns.pop(step.inner),
            _tail(step, olds[0]),
        )
        below = outer.below * factor + inner.below + (factor - 1) * (tail is Tail.SHIFT_INWARDS)
        above = outer.above * factor + inner.above + factor - 1
        overruns[step.old] = _Overrun(below, 0 if tail is Tail.GUARD else above)
