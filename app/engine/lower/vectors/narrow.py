"""Computes in 16 bits what was written in 32 but fits, or is cut to 16 bits anyway.

`u8((77 * i32(r) + 150 * i32(g) + 29 * i32(b)) >> 8)` never passes 65,535, so it needs half the
registers and no 32-bit multiplies.
"""

from __future__ import annotations

from dataclasses import replace

from ...ir.build import Args, cast
from ...ir.expr import Expr, Op, node, rewrite, with_args
from ...ir.program import LoweredProgram
from ...ir.ranges import bounds, may_wrap
from ...ir.stmt import Stmt, map_children, map_expressions
from ...ir.types import BOOL, I16, U16, Type
from ...ir.vectors import constant_of, splat

_MODULAR = (Op.ADD, Op.SUB, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.NOT)
_NEEDS_WHOLE_VALUES = (Op.MIN, Op.MAX, Op.DIV, Op.MOD, Op.SHR, Op.ABS, Op.ABSD)
_COMPARISONS = (Op.EQ, Op.NE, Op.LT, Op.LE)
_FIXED_POINT = {  # by the operation, the divisor, and whether half of that is added first
    (Op.ADD, 2, False): "halving_add",
    (Op.ADD, 2, True): "rounding_halving_add",
    (Op.MUL, 1 << 16, False): "mul_high",
    (Op.MUL, 1 << 15, True): "rounding_mul_q15",
}


def narrow_arithmetic(program: LoweredProgram) -> LoweredProgram:
    narrower = _Narrower()

    def visit(stmt: Stmt) -> Stmt:
        return map_children(map_expressions(stmt, narrower.expr), visit)

    return replace(program, body=visit(program.body))


def _may_hold_vectors(e: Expr) -> bool:
    return e.type.lanes > 1 or bool(e.reads)


def _is_wide(e: Expr) -> bool:
    return e.type.bits > 16 and e.type.kind in ("int", "uint")


def _holder(*values: Expr, among: tuple[Type, ...] = (U16, I16)) -> Type | None:
    """A 16-bit type that holds every value."""
    low, high = min(bounds(e)[0] for e in values), max(bounds(e)[1] for e in values)
    fitting = [each for each in among if each.lowest <= low and high <= each.highest]
    return fitting[0].with_lanes(values[0].type.lanes) if fitting else None


def _cast(type: Type, e: Expr, like: Expr) -> Expr:
    return e if e.type is type else node(Op.CAST, type, (e,), None, like.site)


class _Narrower:
    def __init__(self) -> None:
        self._done: dict[Expr, Expr] = {}
        self._low: dict[Expr, Expr] = {}  # the low 16 bits of wide nodes, where those come cheaply

    def expr(self, root: Expr) -> Expr:
        return rewrite(root, self._visit, self._done, _may_hold_vectors)

    def _visit(self, e: Expr, args: Args) -> Expr:
        same = with_args(e, args)
        if e.type.lanes == 1:
            return same
        if not _is_wide(e):
            return self._from_low_bits(e) or same
        low = self._low_bits(e, args) or self._fixed_point(e)
        if low is None:
            return same
        self._low[e] = low
        holder = _holder(e) if e.op not in (Op.BROADCAST, Op.CAST) else None
        return same if holder is None else _cast(e.type, _cast(holder, low, e), e)

    def _from_low_bits(self, e: Expr) -> Expr | None:
        if not e.args or not all(arg in self._low for arg in e.args):
            return None
        if e.op is Op.CAST and not e.type.is_float and not e.type.is_bool:
            return _cast(e.type, self._low[e.args[0]], e)
        if e.op in _COMPARISONS and (holder := _holder(*e.args)):
            operands = tuple(_cast(holder, self._low[arg], e) for arg in e.args)
            return node(e.op, e.type, operands, None, e.site)
        return None

    def _low_bits(self, e: Expr, args: Args) -> Expr | None:
        op, type = e.op, U16.with_lanes(e.type.lanes)
        if op is Op.BROADCAST:
            return node(op, type, (cast(U16, args[0]),), None, e.site)
        if op is Op.CAST and not e.args[0].type.is_float:
            return self._low.get(e.args[0]) if _is_wide(e.args[0]) else _cast(type, args[0], e)
        operands = e.args[1:] if op is Op.SELECT else e.args
        if not operands or not all(arg in self._low for arg in operands):
            return None
        lows = tuple(self._low[arg] for arg in operands)
        is_shift = op in (Op.SHL, Op.SHR)
        if is_shift and not 0 <= bounds(e.args[1])[0] <= bounds(e.args[1])[1] < 16:
            return None
        if op in _MODULAR or op is Op.SHL or op is Op.SELECT:
            return node(op, type, args[:1] * (op is Op.SELECT) + lows, None, e.site)
        holder = _holder(*e.args) if op in _NEEDS_WHOLE_VALUES else None
        if holder is None:
            return None
        result = type if op in (Op.ABS, Op.ABSD) else holder
        # A constant keeps its value in sight, for the choice of instructions.
        wholes = tuple(
            node(Op.BROADCAST, holder, (cast(holder.scalar, arg.args[0]),), None, arg.site)
            if arg.op is Op.BROADCAST
            else _cast(holder, low, e)
            for arg, low in zip(args, lows, strict=True)
        )
        return _cast(type, node(op, result, wholes, None, e.site), e)

    def _fixed_point(self, e: Expr) -> Expr | None:
        """Results of wide steps that one instruction gives: averages, high halves, saturation."""
        if e.op is Op.SHR or e.op is Op.DIV:
            return self._scaled_down(e)
        inner, low, high = e, e.type.lowest, e.type.highest
        while inner.op in (Op.MIN, Op.MAX) and (limit := constant_of(inner.args[1])) is not None:
            if not low <= limit <= high:
                return None
            low, high = (low, limit) if inner.op is Op.MIN else (limit, high)
            inner = inner.args[0]
        low, high = max(low, bounds(inner)[0]), min(high, bounds(inner)[1])
        if inner is e or inner not in self._low:
            return None
        type = U16.with_lanes(e.type.lanes)
        if (
            (low, high) == (bounds(inner)[0], I16.highest)
            and bounds(inner)[1] == high + 1
            and low > I16.lowest
        ):
            # Only 32,768 is too large, and it has wrapped to a value that is otherwise never met.
            wrapped = node(
                Op.EQ,
                BOOL.with_lanes(type.lanes),
                (self._low[inner], splat(type, high + 1)),
                None,
                e.site,
            )
            return node(
                Op.SELECT, type, (wrapped, splat(type, high), self._low[inner]), None, e.site
            )
        if inner.op not in (Op.ADD, Op.SUB) or not all(arg in self._low for arg in inner.args):
            return None
        for holder in (U16, I16):
            limits = max(holder.lowest, bounds(inner)[0]), min(holder.highest, bounds(inner)[1])
            if (
                (low, high) == limits
                and _holder(*inner.args, among=(holder,))
                and not may_wrap(inner)
            ):
                name = "saturating_add" if inner.op is Op.ADD else "saturating_sub"
                return self._apply(name, holder, inner.args, e)
        return None

    def _scaled_down(self, e: Expr) -> Expr | None:
        divisor, total = constant_of(e.args[1]), e.args[0]
        if divisor is None or may_wrap(total) or (e.op is Op.SHR and not 0 <= divisor < 32):
            return None
        divisor = 1 << divisor if e.op is Op.SHR else divisor
        rounds = total.op is Op.ADD and constant_of(total.args[1]) == divisor // 2
        if rounds:
            total = total.args[0]
        name = _FIXED_POINT.get((total.op, divisor, rounds))
        if name is None or may_wrap(total) or not all(arg in self._low for arg in total.args):
            return None
        holder = _holder(*total.args, among=(I16,) if name == "rounding_mul_q15" else (U16, I16))
        return self._apply(name, holder, total.args, e) if holder else None

    def _apply(self, name: str, holder: Type, operands: Args, e: Expr) -> Expr:
        type = holder.with_lanes(e.type.lanes)
        args = tuple(_cast(type, self._low[arg], e) for arg in operands)
        return _cast(type.with_kind("uint"), node(Op.FIXED, type, args, name, e.site), e)
