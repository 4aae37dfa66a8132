"""Shortens the steps that scale a 32-bit sum down to a few bits on x86.

A rounding shift loses a step. A 64-bit product that is shifted back to 32 bits is made for the even
and the odd lanes apart, so nothing is widened or narrowed. A clamp and its cast become packs.
"""

from __future__ import annotations

from dataclasses import replace

from ...ir.build import Args
from ...ir.expr import Expr, Op, node, rewrite, with_args
from ...ir.program import LoweredProgram
from ...ir.ranges import bounds, may_wrap
from ...ir.stmt import Stmt, map_children, map_expressions
from ...ir.types import BOOL, I16, I32, U8, U32, U64, Type
from ...ir.vectors import (
    concatenate,
    constant_of,
    converted,
    is_vector_of_data,
    narrowest,
    shuffle,
    splat,
)
from ...machines.cpu import CpuFeatures

_BLOCK = 16  # bytes, within which a pack works


def shorten_requantizing(program: LoweredProgram, machine: CpuFeatures) -> LoweredProgram:
    if "sse4.1" not in machine.features:
        return program
    done: dict[Expr, Expr] = {}
    has_slow_casts = "avx512bw" in machine.features  # before it, LLVM finds the packs

    def visit(e: Expr, args: Args) -> Expr:
        e = with_args(e, args)
        if e.op is Op.ADD and not e.type.is_float:
            return _rounding_shift(e) or e
        if e.op is Op.CAST and _is_integer(e.type) and _is_integer(args[0].type):
            if e.type.scalar is U8 and (total := _saturated_bytes(e)):
                return total
            return _high_product(e) or (has_slow_casts and _packed(e, machine.vector_bytes)) or e
        return e

    def each(stmt: Stmt) -> Stmt:
        stmt = map_expressions(stmt, lambda e: rewrite(e, visit, done, is_vector_of_data))
        return map_children(stmt, each)

    return replace(program, body=each(program.body))


def _is_integer(type: Type) -> bool:
    return not (type.is_float or type.is_bool)


def _with(op: Op, a: Expr, b: int) -> Expr:
    return node(op, a.type, (a, splat(a.type, b)), None, a.site)


def _as(type: Type, e: Expr) -> Expr:
    """The same bits, as lanes of another size."""
    lanes = e.type.lanes * e.type.bits // type.bits
    return node(Op.REINTERPRET, type.with_lanes(lanes), (e,), None, e.site)


def _saturated_bytes(cast: Expr) -> Expr | None:
    """For `u8(min(a + b, 255))` of two vectors of bytes, which LLVM would widen."""
    limited = narrowest(cast.args[0])
    if limited.op is not Op.MIN or constant_of(limited.args[1]) != U8.highest:
        return None
    total = narrowest(limited.args[0])
    terms = tuple(map(narrowest, total.args))
    if total.op is not Op.ADD or may_wrap(total) or any(t.type is not cast.type for t in terms):
        return None
    return node(Op.FIXED, cast.type, terms, "saturating_add", total.site)


def _rounding_shift(e: Expr) -> Expr | None:
    """For `(a >> n) + (1 & (a >> n - 1))`."""
    whole, last = e.args
    if whole.op is not Op.SHR or last.op is not Op.AND or constant_of(last.args[0]) != 1:
        return None
    value, count, nearly = whole.args[0], constant_of(whole.args[1]) or 0, last.args[1]
    if not (
        1 < count < e.type.bits
        and nearly.op is Op.SHR
        and nearly.args[0].plain is value.plain
        and constant_of(nearly.args[1]) == count - 1
    ):
        return None
    rounded = _with(Op.ADD, value, 1 << count - 1)
    if may_wrap(rounded):
        return _with(Op.SHR, _with(Op.ADD, nearly, 1), 1)
    return _with(Op.SHR, rounded, count)


def _high_product(e: Expr) -> Expr | None:
    """For `i32((i64(a) * i64(b) + c) >> n)`, saturated or not."""
    shifted = e.args[0]
    if e.type.bits != 32 or shifted.type.bits != 64 or e.type.lanes % 4:
        return None
    saturates = shifted.op is Op.MIN and constant_of(shifted.args[1]) == I32.highest
    if saturates:
        shifted = shifted.args[0]
        # Only 2^31 may be too large, which wraps to a value that is otherwise never met.
        if not (I32.lowest < bounds(shifted)[0] and bounds(shifted)[1] <= I32.highest + 1):
            return None
    count = (constant_of(shifted.args[1]) or 0) if shifted.op is Op.SHR else 0
    if not 0 < count <= 32:
        return None
    product, rounding = shifted.args[0], 0
    if product.op is Op.ADD and (added := constant_of(product.args[1])) is not None:
        product, rounding = product.args[0], added
    if product.op is not Op.MUL:
        return None
    fitting = [
        type
        for type in (I32, U32)
        if all(type.lowest <= bounds(a)[0] and bounds(a)[1] <= type.highest for a in product.args)
    ]
    if not fitting:
        return None
    wide = fitting[0].with_bits(64)
    pairs = [_as(wide, converted(fitting[0], narrowest(each))) for each in product.args]
    halves = []
    for is_odd in (False, True):
        a, b = (_with(Op.SHR, each if is_odd else _with(Op.SHL, each, 32), 32) for each in pairs)
        exact = _with(Op.ADD, node(Op.MUL, a.type, (a, b), None, product.site), rounding)
        exact = converted(U64, exact)
        placed = _with(Op.SHL, exact, 32 - count) if is_odd else _with(Op.SHR, exact, count)
        halves.append(_as(e.type.scalar, placed))
    lanes = e.type.lanes
    result = shuffle(halves, [n + n % 2 * lanes for n in range(lanes)], e.site)
    if not saturates:
        return result
    too_large = splat(e.type, I32.highest + 1)
    wrapped = node(Op.EQ, BOOL.with_lanes(lanes), (result, too_large), None, e.site)
    return node(Op.SELECT, e.type, (wrapped, splat(e.type, I32.highest), result), None, e.site)


def _packed(e: Expr, register: int) -> Expr | None:
    """For a narrowing cast of values that fit, where the result fills whole registers."""
    type, source = e.type, e.args[0]
    low, high = bounds(source)
    if (
        not type.bits < source.type.bits <= 32
        or type.bytes * type.lanes % register
        or not type.lowest <= low <= high <= type.highest
    ):
        return None
    limits = {Op.MIN: type.highest, Op.MAX: type.lowest}
    while source.type.is_signed and source.op in limits:
        if constant_of(source.args[1]) != limits[source.op]:
            break
        source = source.args[0]
    source = converted(source.type.scalar.with_kind("int"), source)
    lanes, count = register // source.type.bytes, source.type.bits // type.bits
    results = []
    for first in range(0, type.lanes, lanes * count):
        starts = range(first, first + lanes * count, lanes)
        parts = [shuffle([source], range(start, start + lanes), e.site) for start in starts]
        while len(parts) > 1:
            step = type.scalar if len(parts) == 2 else I16
            name = "pack_signed" if step.is_signed else "pack_unsigned"
            parts = [
                node(Op.FIXED, step.with_lanes(2 * a.type.lanes), (a, b), name, e.site)
                for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
        # Each block now holds a piece of every source.
        blocks = register // _BLOCK
        pieces = _as(U32.with_bits(8 * _BLOCK // count), parts[0])
        order = [block * count + n for n in range(count) for block in range(blocks)]
        results.append(_as(type.scalar, shuffle([pieces], order, e.site)))
    return concatenate(results, e.site)
