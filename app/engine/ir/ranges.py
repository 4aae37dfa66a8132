"""Constant bounds and alignment of integer expressions, cached on each node.

These facts hold whatever the buffers contain, so code may rely on them. An operation that might
wrap gets its type's whole range.
"""

from __future__ import annotations

from math import gcd

from .expr import Expr, Op, postorder

Range = tuple[int, int]
Alignment = tuple[int, int]  # (modulus, remainder); a modulus of 0 means exactly the remainder
_UNALIGNED = (1, 0)


def bounds(e: Expr) -> Range:
    return (e.plain.facts or _learn(e.plain))[0]


def alignment(e: Expr) -> Alignment:
    return (e.plain.facts or _learn(e.plain))[1]


def may_wrap(e: Expr) -> bool:
    """Whether the operation itself might overflow."""
    return (e.plain.facts or _learn(e.plain))[2]


def _learn(root: Expr) -> tuple[Range, Alignment, bool]:
    for e in postorder((root,), enter=_is_unknown):
        whole = (e.type.lowest, e.type.highest)
        found = None if e.type.is_float else _unwrapped_range(e)
        if found is None:
            e.facts = (whole, _UNALIGNED, False)
        elif found[0] < whole[0] or found[1] > whole[1]:
            e.facts = (whole, _UNALIGNED, True)
        else:
            e.facts = (found, (0, found[0]) if found[0] == found[1] else _alignment(e), False)
    return root.facts


def _is_unknown(e: Expr) -> bool:
    if e.facts is None and (e.op is Op.LOAD or e.type.is_float):
        e.facts = ((e.type.lowest, e.type.highest), _UNALIGNED, False)
    return e.facts is None


def _unwrapped_range(e: Expr) -> Range | None:
    op = e.op
    if op is Op.CONST:
        return e.attr, e.attr
    if op is Op.INDEX:
        return e.attr.low, e.attr.high
    if op is Op.VECTOR:
        return min(e.attr), max(e.attr)
    if not e.args or e.args[0].type.is_float:
        return None
    ranges: list[Range] = [arg.facts[0] for arg in e.args]
    low, high = ranges[0]
    if op is Op.LINEAR:
        low = high = e.attr[0]
        for factor, (a, b) in zip(e.attr[1], ranges, strict=True):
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
        reach = e.attr * (e.type.lanes - 1)
        return low + min(reach, 0), high + max(reach, 0)
    if op is Op.SELECT or op is Op.SHUFFLE:
        arms = ranges[1:] if op is Op.SELECT else ranges
        return min(arm[0] for arm in arms), max(arm[1] for arm in arms)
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
        modulus, remainder = 0, e.attr[0]
        for factor, arg in zip(e.attr[1], e.args, strict=True):
            modulus = gcd(modulus, factor * arg.facts[1][0])
            remainder += factor * arg.facts[1][1]
    elif e.op in (Op.MIN, Op.MAX, Op.SELECT):
        (m, remainder), (n, other) = (arm.facts[1] for arm in e.args[-2:])
        modulus = gcd(m, n, remainder - other)
    else:
        return _UNALIGNED
    return modulus, (remainder % modulus if modulus else remainder)
