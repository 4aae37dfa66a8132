"""Constant bounds and alignment of expressions, cached on each node.

These facts hold whatever the buffers contain, so code may rely on them. An operation that might
wrap gets its type's whole range. A float that might be NaN is unbounded at both ends.
"""

from __future__ import annotations

from math import gcd, inf, isfinite, sqrt, trunc
from typing import Any

from .expr import Expr, Op, postorder
from .stmt import Shift

Range = tuple[Any, Any]  # ints, or floats for a float
Alignment = tuple[int, int]  # (modulus, remainder); a modulus of 0 means exactly the remainder
Facts = tuple[Range, Alignment, bool]  # and whether it may wrap
_UNALIGNED = (1, 0)
_ANY_FLOAT = (-inf, inf)


def bounds(e: Expr) -> Range:
    return (e.plain.facts or _learn(e.plain))[0]


def alignment(e: Expr) -> Alignment:
    return (e.plain.facts or _learn(e.plain))[1]


def may_wrap(e: Expr) -> bool:
    """Whether the operation itself might overflow."""
    return (e.plain.facts or _learn(e.plain))[2]


def _learn(root: Expr) -> Facts:
    for e in postorder((root,), enter=_is_unknown):
        if e.type.is_float:
            e.facts = (_float_range(e), _UNALIGNED, False)
            continue
        whole = (e.type.lowest, e.type.highest)
        found = _unwrapped_range(e)
        if found is None:
            e.facts = (whole, _UNALIGNED, False)
        elif found[0] < whole[0] or found[1] > whole[1]:
            e.facts = (whole, _UNALIGNED, True)
        else:
            e.facts = (found, (0, found[0]) if found[0] == found[1] else _alignment(e), False)
    return root.facts


def _is_unknown(e: Expr) -> bool:
    if e.facts is None and e.op is Op.LOAD:
        whole = _ANY_FLOAT if e.type.is_float else (e.type.lowest, e.type.highest)
        e.facts = (whole, _UNALIGNED, False)
    return e.facts is None


def _float_range(e: Expr) -> Range:
    op = e.op
    if op is Op.CONST:
        return (e.value, e.value) if isfinite(e.value) else _ANY_FLOAT
    if isinstance(shift := e.payload, Shift):
        return shift.least, shift.most
    if not e.args or e.type.bits == 16:
        return _ANY_FLOAT
    (a, b), (c, d) = e.args[0].facts[0], e.args[-1].facts[0]
    if op is Op.BROADCAST:
        return a, b
    if op is Op.MIN or op is Op.MAX:  # a NaN gives the second operand
        if (c, d) == _ANY_FLOAT:
            return _ANY_FLOAT
        return (min(a, c), min(b, d)) if op is Op.MIN else (max(a, c), max(b, d))
    largest = max(-a, b, -c, d)
    if largest > 1e18:
        return _ANY_FLOAT
    if op is Op.ABS:
        return max(a, -b, 0.0), largest
    if op is Op.MATH and e.name in ("floor", "ceil", "round", "trunc"):
        return a // 1, -(-b // 1)
    if op is Op.MATH and e.name in ("sin", "cos", "tanh"):
        ends = [-1.0, 1.0]
    elif op is Op.MATH and e.name == "sqrt" and a >= 0:
        ends = [sqrt(a), sqrt(b)]
    elif op is Op.CAST:
        ends = [a, b]
    elif op is Op.ADD or op is Op.SUB:
        ends = [a + c, b + d] if op is Op.ADD else [a - d, b - c]
    elif op is Op.MUL:
        ends = [a * c, a * d, b * c, b * d]
    elif op is Op.DIV and (c > 1e-18 or d < -1e-18):
        ends = [a / c, a / d, b / c, b / d]
    else:
        return _ANY_FLOAT
    low, high = min(ends), max(ends)
    slack = 2.0**-20  # for rounding, fused or not
    return low - abs(low) * slack, high + abs(high) * slack


def _unwrapped_range(e: Expr) -> Range | None:
    op = e.op
    if op is Op.CONST:
        return e.integer, e.integer
    if op is Op.INDEX:
        return e.var.low, e.var.high
    if not e.args:
        shift = e.payload
        return (shift.least, shift.most) if isinstance(shift, Shift) else None
    if e.args[0].type.is_float:
        low, high = e.args[0].facts[0]
        converts = op in (Op.CAST, Op.SATURATE) and not e.type.is_bool
        return (trunc(low), trunc(high)) if converts and isfinite(high - low) else None
    ranges: list[Range] = [arg.facts[0] for arg in e.args]
    low, high = ranges[0]
    if op is Op.LINEAR:
        low = high = e.linear.constant
        for factor, (a, b) in zip(e.linear.factors, ranges, strict=True):
            low += factor * (a if factor > 0 else b)
            high += factor * (b if factor > 0 else a)
        return low, high
    if op is Op.CAST:
        return None if e.type.is_bool else (low, high)
    if op is Op.BROADCAST or op is Op.SLIDE or op is Op.PROMISE:
        return low, high
    if op is Op.SATURATE:
        lowest, highest = e.type.lowest, e.type.highest
        return max(lowest, min(low, highest)), max(lowest, min(high, highest))
    if op is Op.RAMP:
        reach = e.stride * (e.type.lanes - 1)
        return low + min(reach, 0), high + max(reach, 0)
    if op is Op.SELECT or op is Op.SHUFFLE:
        arms = ranges[1:] if op is Op.SELECT else ranges
        return min(arm[0] for arm in arms), max(arm[1] for arm in arms)
    if op is Op.NOT:
        return e.type.wrap(~high), e.type.wrap(~low)
    if op is Op.ABS:
        return max(low, -high, 0), max(-low, high)
    if op is Op.MATH:
        return 0, e.type.bits
    return _binary_range(e, *ranges[0], *ranges[1]) if len(ranges) == 2 else None


def _binary_range(e: Expr, a: int, b: int, c: int, d: int) -> Range | None:
    """For operands in [a, b] and [c, d]."""
    op = e.op
    if op is Op.ADD:
        return a + c, b + d
    if op is Op.SUB:
        return a - d, b - c
    if op is Op.MIN:
        return min(a, c), min(b, d)
    if op is Op.MAX:
        return max(a, c), max(b, d)
    if op is Op.ABSD:
        return 0, max(b - c, d - a)
    if op is Op.MOD:
        limit = max(-c, d, 1) - 1
        return 0, (min(b, limit) if a >= 0 else limit)
    if op is Op.DIV and c <= 0:
        largest = max(-a, b)
        return (0, b) if a >= 0 and c == 0 else (-largest, largest)
    if op is Op.AND and (a >= 0 or c >= 0):
        return 0, min(high for low, high in ((a, b), (c, d)) if low >= 0)
    if (op is Op.OR or op is Op.XOR) and a >= 0 and c >= 0:
        return 0, (1 << max(b, d).bit_length()) - 1
    if op is Op.MUL:
        corners = a * c, a * d, b * c, b * d
    elif op is Op.DIV:
        corners = a // c, a // d, b // c, b // d
    elif op is Op.SHL and c >= 0 and d < e.type.bits:
        corners = a << c, a << d, b << c, b << d
    elif op is Op.SHR and c >= 0:
        c, d = min(c, 64), min(d, 64)
        corners = a >> c, a >> d, b >> c, b >> d
    else:
        return None
    return min(corners), max(corners)


def _alignment(e: Expr) -> Alignment:
    if e.op is Op.LINEAR:
        modulus, remainder = 0, e.linear.constant
        for factor, arg in zip(e.linear.factors, e.args, strict=True):
            modulus = gcd(modulus, factor * arg.facts[1][0])
            remainder += factor * arg.facts[1][1]
    elif e.op in (Op.MIN, Op.MAX, Op.SELECT):
        (m, remainder), (n, other) = (arm.facts[1] for arm in e.args[-2:])
        modulus = gcd(m, n, remainder - other)
    else:
        return _UNALIGNED
    return modulus, (remainder % modulus if modulus else remainder)
