"""Symbolic bounds of an expression while some of its variables range over intervals."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import NamedTuple

from . import build
from .build import as_int, make, maximum, minimum
from .expr import Expr, Op, Symbol, const, postorder
from .linear import combine, terms_of
from .ranges import bounds, may_wrap
from .stmt import Variable, has_known_ranges
from .types import I32


class Interval(NamedTuple):
    """Both ends included; None is unbounded."""

    low: Expr | None
    high: Expr | None

    @property
    def is_point(self) -> bool:
        return self.low is self.high and self.low is not None


EVERYTHING = Interval(None, None)
_EFFECTS = (Op.PRINT, Op.REQUIRE)
_RISING = {"floor", "ceil", "round", "trunc", "sqrt", "exp", "log", "atan", "tanh", "sinh", "asinh"}
_FIXED_RANGE = {"sin": 1.0, "cos": 1.0, "tanh": 1.0, "atan": math.pi / 2, "atan2": math.pi}


def _both(join: Callable[[Expr, Expr], Expr], a: Expr | None, b: Expr | None) -> Expr | None:
    return None if a is None or b is None else join(a, b)


def _either(join: Callable[[Expr, Expr], Expr], a: Expr | None, b: Expr | None) -> Expr | None:
    return b if a is None else a if b is None else join(a, b)


def hull(a: Interval, b: Interval) -> Interval:
    return Interval(_both(minimum, a.low, b.low), _both(maximum, a.high, b.high))


def intersection(a: Interval, b: Interval) -> Interval:
    return Interval(_either(maximum, a.low, b.low), _either(minimum, a.high, b.high))


class IntervalScope:
    """Finds intervals, and remembers them. The ends never load from memory."""

    def __init__(self, variables: Mapping[Variable, Interval] | Mapping[Symbol, Interval]) -> None:
        self.variables = variables
        self._known: dict[Expr, Interval] = {}

    def interval(self, root: Expr) -> Interval:
        known = self._known
        for e in postorder((root.plain,), known, self._needs_operands):
            known[e] = self._with_constant_bounds(e, self._from_operands(e))
        return known[root.plain]

    def _from_operands(self, e: Expr) -> Interval:
        parts = [self._known[arg] for arg in e.args]
        if e.op is Op.SELECT and e.type is I32 and not parts[0].is_point:
            parts[1] = self._given(e.args[0], e.args[1])
            parts[2] = self._given(build.not_(e.args[0]), e.args[2])
        found = _combine(e, parts)
        if e.op is Op.LINEAR and (cancelled := self.cancelled(e)):
            return intersection(found, self.interval(cancelled))
        return found

    def _moving(self, e: Expr) -> dict[Expr, int]:
        terms = terms_of(e)[1].items()
        return {a: k for a, k in terms if a.reads or not a.free.isdisjoint(self.variables)}

    def _given(self, condition: Expr, arm: Expr) -> Interval:
        """Where x > 0 holds, x - 1 is at least 0."""
        found, moving = self._known[arm], self._moving(arm)
        for limit in never_positive(condition):
            for atom, factor in self._moving(limit).items():
                if atom in moving and moving[atom] % factor == 0:
                    times = moving[atom] // factor
                    rest = combine((arm, 1), (limit, -times))
                    if rest.op is Op.CONST:
                        side = Interval(None, rest) if times > 0 else Interval(rest, None)
                        found = intersection(found, side)
        return found

    def cancelled(self, e: Expr) -> Expr | None:
        """The same sum in a form where terms cancel: x - x % 4 is 4 * (x / 4)."""
        moving = self._moving(e)
        best, fewest = None, len(moving)
        for atom, factor in moving.items() if len(moving) > 1 else ():
            k = as_int(atom.args[1]) if atom.op in (Op.DIV, Op.MOD) else None
            if k and atom.op is Op.MOD:
                forms = [combine((atom.args[0], factor), (build.div(*atom.args), -k * factor))]
            elif k and factor % k == 0:
                times = factor // k
                forms = [combine((atom.args[0], times), (build.mod(*atom.args), -times))]
            elif atom.op in (Op.MIN, Op.MAX):
                forms = [combine((arg, factor)) for arg in atom.args]
            else:
                continue
            forms = [combine((e, 1), (atom, -factor), (form, 1)) for form in forms]
            left = min(len(self._moving(form)) for form in forms) + len(forms) - 1
            if left < fewest:
                is_lower = (atom.op is Op.MIN) == (factor > 0)
                best, fewest = reduce(minimum if is_lower else maximum, forms), left
        return best

    def _needs_operands(self, e: Expr) -> bool:
        if e.op is Op.LOAD:
            self._known[e] = self._with_constant_bounds(e, EVERYTHING)
        elif not e.reads and e.free.isdisjoint(self.variables) and e.op not in _EFFECTS:
            self._known[e] = Interval(e, e)
        elif e.op is Op.INDEX:
            self._known[e] = self.variables[e.var]
        return e not in self._known

    @staticmethod
    def _with_constant_bounds(e: Expr, found: Interval) -> Interval:
        if e.type.is_float or (found.low is not None and found.high is not None):
            return found
        low, high = bounds(e)
        is_narrow = e.type.bits < 32  # the limits of a wider type are no use as bounds
        return Interval(
            found.low or (const(e.type, low) if is_narrow or low > I32.lowest // 2 else None),
            found.high or (const(e.type, high) if is_narrow or high < I32.highest // 2 else None),
        )


def never_positive(condition: Expr) -> list[Expr]:
    """Expressions that are at most zero wherever the condition holds."""
    if condition.op is Op.AND:
        return [limit for part in condition.args for limit in never_positive(part)]
    if condition.op not in (Op.LT, Op.LE, Op.EQ) or condition.args[0].type is not I32:
        return []
    a, b = condition.plain.args
    limits = [combine((a, 1), (b, -1), constant=int(condition.op is Op.LT))]
    return [*limits, combine((a, -1), (b, 1))] if condition.op is Op.EQ else limits


def _combine(e: Expr, parts: list[Interval]) -> Interval:
    op, a = e.op, parts[0]
    if op is Op.PROMISE and a.is_point:
        ends = a.low, parts[1].low, parts[2].high
        point = make(op, e.type, tuple(filter(None, ends))) if all(ends) else e
        return a if point.op is Op.PROMISE else Interval(point, point)
    if op in _EFFECTS:
        return parts[1]
    if all(part.is_point for part in parts):
        point = make(op, e.type, tuple(part.low for part in parts if part.low), e.payload)
        return Interval(point, point)
    if op is Op.LINEAR:
        return _without_overflow(_sum(e, parts))
    if op is Op.MIN:
        return Interval(
            _both(minimum, a.low, parts[1].low), _either(minimum, a.high, parts[1].high)
        )
    if op is Op.MAX:
        return Interval(
            _either(maximum, a.low, parts[1].low), _both(maximum, a.high, parts[1].high)
        )
    if op is Op.PROMISE:
        return intersection(a, Interval(parts[1].low, parts[2].high))
    if op is Op.SELECT:
        condition = a.low
        if condition is None or not a.is_point:
            return hull(parts[1], parts[2])
        arms = zip(parts[1], parts[2], strict=True)
        return Interval(*(_both(lambda x, y: build.select(condition, x, y), *end) for end in arms))
    if op is Op.LT or op is Op.LE:
        return _comparison(op, a, parts[1])
    if op is Op.NOT:
        return Interval(*(end and build.not_(end) for end in reversed(a)))
    if (op is Op.OR or op is Op.AND) and e.type.is_bool:
        join = build.or_ if op is Op.OR else build.and_
        return Interval(*(_both(join, *end) for end in zip(a, parts[1], strict=True)))
    if (op is Op.OR or op is Op.XOR) and not e.type.is_bool:
        limits = [limit for part in parts for limit in _span(part)]
        if min(limits) >= 0 and max(limits) < math.inf:
            return Interval(const(e.type, 0), const(e.type, 2 ** int(max(limits)).bit_length() - 1))
    if op is Op.CAST or op is Op.SATURATE:
        return _cast(e, a)
    if op is Op.MATH:
        return _math(e, a)
    if op is Op.ABS or op is Op.ABSD:
        return _magnitude(e, parts)
    if op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MOD, Op.SHL, Op.SHR, Op.AND):
        return _arithmetic(e, a, parts[1])
    return EVERYTHING


def _comparison(op: Op, a: Interval, b: Interval) -> Interval:
    (a_low, a_high), (b_low, b_high) = _span(a), _span(b)
    if a.low is None or a.low.type.is_float:  # a NaN is in no interval
        return EVERYTHING
    if a_high < b_low + (op is Op.LE):
        return Interval(build.TRUE, build.TRUE)
    return Interval(build.FALSE, build.FALSE) if a_low >= b_high + (op is Op.LE) else EVERYTHING


def _sum(e: Expr, parts: list[Interval]) -> Interval:
    def end(side: int) -> Expr | None:
        terms = []
        for part, factor in zip(parts, e.linear.factors, strict=True):
            chosen = part[side if factor > 0 else 1 - side]
            if chosen is None:
                return None
            terms.append((chosen, factor))
        if all(term.op is Op.CONST for term, _ in terms):
            exact = e.linear.constant + sum(term.integer * factor for term, factor in terms)
            return const(I32, exact) if I32.wrap(exact) == exact else None
        return combine(*terms, constant=e.linear.constant)

    return Interval(end(0), end(1))


def _without_overflow(found: Interval) -> Interval:
    """Ends that hold a Parameter are trusted, as in Halide; they are checked once it is known."""
    for end in found:
        if end and may_wrap(end) and has_known_ranges(end):
            return EVERYTHING
    return found


def _span(part: Interval) -> tuple[float, float]:
    """Constant limits of an interval."""

    def limit(end: Expr | None, side: int) -> float:
        if end is not None and end.op is Op.CONST:
            return end.value
        if end is None or end.type.is_float:
            return math.inf if side else -math.inf
        return bounds(end)[side]

    return limit(part.low, 0), limit(part.high, 1)


def _arithmetic(e: Expr, a: Interval, b: Interval) -> Interval:
    op, type = e.op, e.type
    (a_low, a_high), (b_low, b_high) = _span(a), _span(b)
    zero = const(type, 0)

    def apply(x: Expr | None, y: Expr | None) -> Expr | None:
        return _both(lambda left, right: make(op, type, (left, right), e.payload), x, y)

    if op is Op.AND:
        limits = [part.high for part, low in ((a, a_low), (b, b_low)) if low >= 0]
        return Interval(zero, _either(minimum, limits[0], limits[-1])) if limits else EVERYTHING
    if op is Op.MOD:
        if type.is_float:
            return Interval(zero, b.high) if b_low > 0 else EVERYTHING
        if b_low < 0 or b.high is None:
            return EVERYTHING
        limit = build.sub(maximum(b.high, 1), 1)
        k = as_int(b.high) if b.is_point else None
        if k and a.low and a.high and build.div(a.low, k) is build.div(a.high, k):
            return Interval(apply(a.low, b.high), apply(a.high, b.high))
        found = Interval(zero, _either(minimum, limit, a.high) if a_low >= 0 else limit)
        if k and a.low and a.high and e.args[0].op is Op.LINEAR:  # (2 * x + 1) % 4 is 1 or 3
            step = math.gcd(k, *e.args[0].linear.factors)
            least = e.args[0].linear.constant % step
            return intersection(found, Interval(const(type, least), const(type, k - step + least)))
        return found
    if op in (Op.SHL, Op.SHR) and (b_low < 0 or b_high >= type.bits):
        return EVERYTHING
    if op is Op.DIV and b_low <= 0 <= b_high and not (type.is_float and b.is_point):
        if type.is_float or a.low is None or a.high is None:
            return EVERYTHING
        if b_low >= 0:
            return Interval(minimum(a.low, zero), maximum(a.high, zero))
        largest = int(max(-a_low, a_high))
        fits = largest <= type.highest
        return Interval(const(type, -largest), const(type, largest)) if fits else EVERYTHING
    if not type.is_float and _overflows(e, a_low, a_high, b_low, b_high):
        return EVERYTHING
    if op is Op.ADD:
        return Interval(apply(a.low, b.low), apply(a.high, b.high))
    if op is Op.SUB:
        return Interval(apply(a.low, b.high), apply(a.high, b.low))
    if b.is_point and (b_low >= 0 or b_high <= 0):
        ends = apply(a.low, b.low), apply(a.high, b.low)
        return Interval(*ends) if b_low >= 0 else Interval(ends[1], ends[0])
    corners = [corner for x in a for y in b if (corner := apply(x, y))]
    if len(corners) < 4:
        return (
            Interval(apply(a.low, b.low), None)
            if op is Op.MUL and min(a_low, b_low) >= 0
            else EVERYTHING
        )
    return Interval(reduce(minimum, corners), reduce(maximum, corners))


def _overflows(e: Expr, a: float, b: float, c: float, d: float) -> bool:
    if math.inf in (-a, b, -c, d):
        return not (e.type.is_signed and e.type.bits >= 32) and e.op not in (Op.DIV, Op.SHR)
    if e.op is Op.ADD:
        results = [a + c, b + d]
    elif e.op is Op.SUB:
        results = [a - d, b - c]
    elif e.op is Op.MUL:
        results = [a * c, a * d, b * c, b * d]
    elif e.op is Op.SHL:
        results = [a * 2**d, b * 2**d]
    else:
        results = [-a] if c <= -1 <= d else [a]
    return min(results) < e.type.lowest or max(results) > e.type.highest


def _cast(e: Expr, a: Interval) -> Interval:
    type, source = e.type, e.args[0].type
    if not type.is_float and e.op is Op.CAST:
        low, high = _span(a)
        # As in Halide, a cast to a wide signed type is assumed to fit, unless it plainly does not.
        trusted = type.is_signed and type.bits >= 32 and (source.is_float or source.is_signed)
        outside = low <= type.lowest - 1, high >= type.highest + 1
        if trusted:
            ends = zip(a, outside, strict=True)
            a = Interval(*(None if out and end and not end.free else end for end, out in ends))
        elif any(outside) or type.is_bool:
            return EVERYTHING
    return Interval(*(end and make(e.op, type, (end,)) for end in a))


def _math(e: Expr, a: Interval) -> Interval:
    found = EVERYTHING
    if e.name in _RISING:
        if e.name in ("sqrt", "log") and _span(a)[0] < 0:
            a = Interval(_either(maximum, a.low, const(e.type, 0)), a.high)
        found = Interval(*(end and make(Op.MATH, e.type, (end,), e.name) for end in a))
    if e.name == "count_leading_zeros" and _span(a)[0] >= 0:
        found = Interval(*(end and make(Op.MATH, e.type, (end,), e.name) for end in reversed(a)))
    if e.name in _FIXED_RANGE:
        limit = _FIXED_RANGE[e.name]
        found = intersection(found, Interval(const(e.type, -limit), const(e.type, limit)))
    return Interval(const(e.type, 0), found.high) if e.name == "exp" and not found.low else found


def _magnitude(e: Expr, parts: list[Interval]) -> Interval:
    zero = const(e.args[0].type, 0)
    a, b = parts[0], parts[1] if e.op is Op.ABSD else Interval(zero, zero)

    def distance(x: Expr, y: Expr) -> Expr:
        return make(Op.ABSD, e.type, (x, y))

    farthest = _both(maximum, _both(distance, a.low, b.high), _both(distance, a.high, b.low))
    (a_low, a_high), (b_low, b_high) = _span(a), _span(b)
    return Interval(const(e.type, max(0, a_low - b_high, b_low - a_high)), farthest)
