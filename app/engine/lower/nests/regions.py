"""Bounds inference: the box of each Func that its consumers need.

Three regions differ. A Func is *required* where its consumers' required boxes read it. It is
*computed* over that, plus what its splits round up. It is *allocated* wherever anything touches
it, so a rounded-up iteration reads memory that exists, though nobody may have written it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from ....base.errors import HalideError
from ...ir.build import FALSE, add, as_int, clamp, div, le, maximum, minimum, mul, sub, substitute
from ...ir.expr import Expr, Op, const
from ...ir.intervals import Interval, IntervalScope, hull, intersection, never_positive
from ...ir.linear import combine, from_terms, greatest_difference, lowest, terms_of
from ...ir.pipeline import Bound
from ...ir.ranges import bounds
from ...ir.stmt import Variable, has_known_ranges, variables_in
from ...ir.types import I32
from ..model.arguments import BoundArguments
from ..model.funcs import Box, Buffer, Coordinates, LoopSlot, StoredFunc, StoredStage

_MOST_ENDS_TRIED = 16
Ranges = dict[Variable, Interval]
Adjust = Callable[[StoredFunc, Box], Box]  # narrows a Func's required box to what it computes


def ends(interval: Interval) -> tuple[Expr, Expr]:
    assert interval.low is not None and interval.high is not None
    return interval.low, interval.high


def extent_of(interval: Interval) -> Expr:
    low, high = ends(interval)
    return combine((high, 1), (low, -1), constant=1)


def interval_from(first: Expr, extent: int) -> Interval:
    return Interval(first, add(first, extent - 1))


def constant_interval(first: int, extent: int) -> Interval:
    return Interval(const(I32, first), const(I32, first + extent - 1))


def is_empty(box: Iterable[Interval]) -> bool:
    """Whether the box is certain to hold no point."""
    return any(
        low and high and low is not high and greatest_difference(high, low) < 0 for low, high in box
    )


def join(a: Box | None, b: Box) -> Box:
    return b if a is None else tuple(map(hull, a, b))


def stage_ranges(stage: StoredStage, box: Box) -> Ranges:
    return {symbol: box[d] for d, symbol in stage.pure.items()} | stage.domain


class Footprint:
    """What a stage touches while its variables cover some ranges and its predicate holds."""

    def __init__(self, stage: StoredStage, ranges: Ranges) -> None:
        self.stage = stage
        self._limits = [limit for c in stage.conditions for limit in never_positive(c)]
        ranges = dict(ranges)
        for limit in self._limits:
            narrow(ranges, limit)
        for condition in stage.conditions:
            _drop_false_ends(ranges, condition)
        self.is_empty = not stage.writes or FALSE in stage.conditions or is_empty(ranges.values())
        self._scope = IntervalScope(ranges)

    def reads(self, buffer: Buffer) -> Box:
        return self.cover([e.args for e in self.stage.reads[buffer]])

    def writes(self) -> Box:
        return self.cover([write.index for write in self.stage.writes])

    def cover(self, points: Iterable[Coordinates]) -> Box:
        return tuple(
            reduce(hull, map(self._interval, dict.fromkeys(coordinates)))
            for coordinates in zip(*points, strict=True)
        )

    def _interval(self, coordinate: Expr) -> Interval:
        found = self._scope.interval(coordinate)
        for limit in self._limits:
            for sign in (1, -1):
                rest = combine((coordinate.plain, 1), (limit, -sign))
                if rest.op is Op.CONST:
                    found = intersection(
                        found, Interval(None, rest) if sign > 0 else Interval(rest, None)
                    )
        return found


def narrow(ranges: Ranges, limit: Expr) -> None:
    """Cuts each range to where `limit` can be at most zero."""
    constant, terms = terms_of(limit)
    for atom, factor in terms.items():
        if atom.op is Op.INDEX:
            least = IntervalScope(ranges).interval(from_terms(constant, terms | {atom: 0})).low
            if least is not None and has_known_ranges(least):
                reach = div(mul(least, -1), abs(factor))
                allowed = Interval(None, reach) if factor > 0 else Interval(mul(reach, -1), None)
                ranges[atom.var] = intersection(ranges[atom.var], allowed)


def _drop_false_ends(ranges: Ranges, condition: Expr) -> None:
    """Tries a condition on one variable, such as `r % 2 == 0`, at the ends of a constant range."""
    if len(condition.free) != 1 or condition.reads or not condition.free <= ranges.keys():
        return
    (var,) = variables_in(condition)
    low, high = (as_int(end) if end else None for end in ranges[var])
    if low is None or high is None:
        return

    def is_false(value: int) -> bool:
        return substitute(condition, {var: const(I32, value)}) is FALSE

    for _ in range(_MOST_ENDS_TRIED):
        steps = (is_false(low), is_false(high)) if low <= high else (False, False)
        if not any(steps):
            break
        low, high = low + steps[0], high - steps[1]
    ranges[var] = constant_interval(low, high - low + 1)


def has_false_ends(stage: StoredStage) -> bool:
    """Whether only trying its predicate shows that the stage skips an end of its RDom."""
    narrowed = dict(stage.domain)
    for condition in stage.conditions:
        for limit in never_positive(condition):
            if limit.free <= narrowed.keys():
                narrow(narrowed, limit)
    tried = dict(narrowed)
    for condition in stage.conditions:
        _drop_false_ends(tried, condition)
    return tried != narrowed


def unbounded_access(footprint: Footprint, buffer: Buffer, box: Box) -> HalideError:
    stage = footprint.stage
    d = next((d for d, interval in enumerate(box) if None in interval), 0)
    culprits = [e for e in stage.reads.get(buffer, ()) if None in footprint.cover([e.args])[d]]
    site = (culprits[0].site if culprits else None) or stage.site
    return HalideError(
        f"`{stage.func.name}` accesses `{buffer.name}` at an unbounded index in dimension {d}",
        site.span,
        "Limit the index with `hl.clamp(index, low, high)`.",
    )


class Regions:
    """The required box of each Func, and of each of its stages, inside one loop or at the root."""

    def __init__(
        self,
        funcs: Sequence[StoredFunc],
        arguments: BoundArguments,
        whole: Regions | None = None,
        place: LoopSlot | None = None,
        adjust: Adjust | None = None,
        is_confined: bool = False,
    ) -> None:
        """`funcs` are those computed inside `place`, producers first. `whole` is the root's answer.

        `is_confined` clamps each box to the root's, for loops that intervals cannot follow.
        """
        self._place, self._is_confined = place, is_confined
        self._funcs, self._arguments, self._whole, self._adjust = funcs, arguments, whole, adjust
        self._members = set(funcs)
        self.required: dict[StoredFunc, Box] = {}
        self.stages: dict[StoredStage, Box] = {}
        # Where `bound_extent` adds points: the variables that they move with.
        self.padded: dict[StoredFunc, set[Variable]] = {}

    def add_reads(self, stage: StoredStage, ranges: Ranges) -> Footprint:
        footprint = Footprint(stage, ranges)
        if not footprint.is_empty:
            for producer in stage.reads:
                if producer in self._members and producer is not stage.func:
                    assert isinstance(producer, StoredFunc)
                    box = self._bounded(footprint, producer)
                    if not is_empty(box):
                        self.required[producer] = join(self.required.get(producer), box)
        return footprint

    def propagate(self) -> None:
        for func in reversed(self._funcs):
            if func not in self.required:
                continue
            box = tuple(map(self._arguments.limited, self.required[func]))
            if any(bound.modulus for bound in func.source.bounds):
                box = self._with_own_reads(func, box)  # Halide aligns what the updates read too
            box = self.required[func] = self._with_bounds(func, self._from_own_reads(func, box))
            box = self._adjust(func, box) if self._adjust else box
            for stage in reversed(func.stages):
                self.stages[stage] = box
                footprint = self.add_reads(stage, stage_ranges(stage, box))
                if func in stage.reads and not footprint.is_empty:
                    box = join(box, self._bounded(footprint, func))

    def _with_own_reads(self, func: StoredFunc, box: Box) -> Box:
        for stage in reversed(func.stages):
            footprint = Footprint(stage, stage_ranges(stage, box))
            if func in stage.reads and not footprint.is_empty:
                box = join(box, self._bounded(footprint, func))
        return box

    def _from_own_reads(self, func: StoredFunc, box: Box) -> Box:
        """`bound_extent` counts from the first point that a consumer or an update reads.

        An update that is pure in that dimension would run over the wider box, so it rules this out.
        """
        intervals = list(box)
        for bound in self._bounds_of(func):
            d = func.source.args.index(bound.var)
            updates = func.stages[1:]
            if bound.extent and not bound.min and updates and all(d not in s.pure for s in updates):
                low, high = ends(read := self._with_own_reads(func, box)[d])
                if greatest_difference(high, low) < self._arguments.number(
                    bound.extent, bound.span
                ):
                    intervals[d] = read
        return tuple(intervals)

    def _bounded(self, footprint: Footprint, producer: StoredFunc) -> Box:
        box = footprint.reads(producer)
        whole = self._whole.stages.get(producer.stages[0]) if self._whole else None
        if whole is not None:
            box = tuple(map(_within, box, whole))
            return tuple(map(_clamped, box, whole)) if self._is_confined else box
        if any(None in interval for interval in box):
            explicit = [self._explicit(producer, name) for name in producer.source.args]
            box = tuple(
                fixed if None in found and fixed else found
                for found, fixed in zip(box, explicit, strict=True)
            )
        if any(None in interval for interval in box):
            raise unbounded_access(footprint, producer, box)
        return box

    def _explicit(self, func: StoredFunc, var: str) -> Interval | None:
        for bound in func.source.bounds:
            if bound.var == var and bound.min and bound.extent:
                first, extent = (
                    self._arguments.number(e, bound.span) for e in (bound.min, bound.extent)
                )
                return constant_interval(first, extent)
        return None

    def _with_bounds(self, func: StoredFunc, box: Box) -> Box:
        intervals = list(box)
        for bound in self._bounds_of(func):
            d = func.source.args.index(bound.var)
            intervals[d] = self._apply_bound(func, bound, *ends(intervals[d]))
        return tuple(intervals)

    def _apply_bound(self, func: StoredFunc, bound: Bound, low: Expr, high: Expr) -> Interval:
        first, extent, modulus, remainder = (
            self._arguments.optional(e, bound.span)
            for e in (bound.min, bound.extent, bound.modulus, bound.remainder)
        )
        if first is not None or extent is not None:
            start = low if first is None else const(I32, first)
            end = high if extent is None else add(start, extent - 1)
            is_final = self._whole is None and first is not None
            if (is_final and lowest(sub(start, low)) > 0) or (
                (is_final or first is None) and lowest(sub(high, end)) > 0
            ):
                given = f"[{start}, {end}]" if is_final else f"{extent} values"
                raise HalideError(
                    f"the bounds given for `{bound.var}` in `{func.name}`, {given}, do not cover"
                    f" the required region [{low}, {high}]",
                    bound.span,
                    "Widen the bound, or ask for less.",
                )
            if self._whole is None:
                self._arguments.require_or_fix([le(start, low), le(high, end)])
            if first is None and greatest_difference(end, high) > 0:
                self.padded.setdefault(func, set()).update(variables_in(low), variables_in(high))
            low, high = start, (maximum(end, high) if first is None else end)
        if modulus is not None and remainder is None:
            high = add(low, sub(mul(div(add(sub(high, low), modulus), modulus), modulus), 1))
        elif modulus is not None:
            low = add(mul(div(sub(low, remainder), modulus), modulus), remainder)
            high = add(mul(div(add(high, modulus - remainder), modulus), modulus), remainder - 1)
        return Interval(low, high)

    def _bounds_of(self, func: StoredFunc) -> list[Bound]:
        """As in Halide, `bound_extent` counts only in the loop where its Func is computed.

        So a producer from further out supplies what is required, and no more.
        """
        is_here = self._place in func.places if self._place else not func.places
        return [each for each in func.source.bounds if is_here or each.min or not each.extent]


def _within(found: Interval, whole: Interval) -> Interval:
    """Falls back on the root's box where a loop's own bounds have no constant limits."""
    low, high = ends(whole)

    def limited(end: Expr | None, otherwise: Expr) -> Expr:
        if end is None:
            return otherwise
        least, most = bounds(end)
        return maximum(minimum(end, high), low) if most - least > I32.highest else end

    return Interval(limited(found.low, low), limited(found.high, high))


def _clamped(found: Interval, whole: Interval) -> Interval:
    return Interval(*(clamp(end, *ends(whole)) for end in ends(found)))
