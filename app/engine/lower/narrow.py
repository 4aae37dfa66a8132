"""Computes in 16 bits what was written in 32 but fits, or is cut to 16 bits anyway.

`u8((77 * i32(r) + 150 * i32(g) + 29 * i32(b)) >> 8)` never passes 65,535, so it needs half the
registers and no 32-bit multiplies.
"""

from __future__ import annotations

from dataclasses import replace

from ..ir.build import Args, cast
from ..ir.expr import Expr, Op, node, rewrite
from ..ir.program import Program
from ..ir.ranges import bounds
from ..ir.stmt import Stmt, map_children, map_expressions
from ..ir.types import I16, U16, Type

_MODULAR = (Op.ADD, Op.SUB, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.NOT)
_NEEDS_WHOLE_VALUES = (Op.MIN, Op.MAX, Op.DIV, Op.MOD, Op.SHR, Op.ABS, Op.ABSD)
_COMPARISONS = (Op.EQ, Op.NE, Op.LT, Op.LE)


def narrow_arithmetic(program: Program) -> Program:
    narrower = _Narrower()

    def visit(stmt: Stmt) -> Stmt:
        return map_children(map_expressions(stmt, narrower.expr), visit)

    return replace(program, body=visit(program.body))


def _may_hold_vectors(e: Expr) -> bool:
    """Products that are summed in pairs already have the best instruction."""
    return e.op is not Op.REDUCE if e.type.lanes > 1 else bool(e.reads)


def _is_wide(e: Expr) -> bool:
    return e.type.bits > 16 and e.type.kind in ("int", "uint")


def _holder(*values: Expr) -> Type | None:
    """A 16-bit type that holds every value."""
    low, high = min(bounds(e)[0] for e in values), max(bounds(e)[1] for e in values)
    fitting = [each for each in (U16, I16) if each.lowest <= low and high <= each.highest]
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
        same = e if args == e.args else node(e.op, e.type, args, e.attr, e.site)
        if e.type.lanes == 1:
            return same
        if not _is_wide(e):
            return self._from_low_bits(e) or same
        low = self._low_bits(e, args)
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
