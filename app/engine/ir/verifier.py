"""Checks that lowered code is well typed and well scoped."""

from __future__ import annotations

from ...base.errors import CompilerFault
from .expr import FLOAT_TESTS, MATH_FUNCTIONS, Expr, Op, postorder
from .program import LoweredProgram
from .stmt import Allocate, For, If, Stmt, Storage, Store, children, expressions
from .types import BOOL, I32

_UNIFORM = {
    **dict.fromkeys((Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MOD, Op.MIN, Op.MAX), 2),
    **dict.fromkeys((Op.AND, Op.OR, Op.XOR), 2),
    Op.NOT: 1,
}


def verify(program: LoweredProgram, after: str) -> None:
    try:
        _Verifier().stmt(program.body, {*program.params, *program.buffers})
    except _Broken as broken:
        raise CompilerFault(
            f"internal compiler fault after {after}: {broken}",
            remedy="Please report it, with the script.",
        ) from None


class _Broken(Exception):
    pass


def _require(holds: object, rule: str, subject: object) -> None:
    if not holds:
        raise _Broken(f"{rule}: {str(subject)[:300]}")


class _Verifier:
    def __init__(self) -> None:
        self.checked: set[Expr] = set()
        self.bound: set[object] = set()

    def stmt(self, stmt: Stmt, scope: set[object]) -> None:
        for root in expressions(stmt):
            _require(root.free <= scope and root.reads <= scope, "out of scope", root)
            for e in postorder((root.plain,), self.checked):
                _require(_is_well_typed(e), f"bad {e.op.name} of type {e.type}", e)
                self.checked.add(e)
        if isinstance(stmt, Store):
            for storage, index, value in stmt.writes:
                _require(storage in scope, "store out of scope", storage.name)
                _require(value.type.scalar is storage.type, "store of another type", value)
                _require(_can_index(storage, index, value.type.lanes), "bad index", index)
                if stmt.mask is not None:
                    _require(stmt.mask.type is BOOL.with_lanes(value.type.lanes), "bad mask", value)
        elif isinstance(stmt, If):
            _require(stmt.condition.type is BOOL, "not a scalar condition", stmt.condition)
        elif isinstance(stmt, For):
            _require(stmt.min.type is stmt.extent.type is I32, "bad loop bounds", stmt.var.name)
            _require(stmt.var not in self.bound, "variable bound twice", stmt.var.name)
            self.bound.add(stmt.var)
            scope = scope | {stmt.var}
        elif isinstance(stmt, Allocate):
            scope = scope | {stmt.storage}
        for child in children(stmt):
            self.stmt(child, scope)


def _can_index(storage: Storage, index: tuple[Expr, ...], lanes: int) -> bool:
    expected = I32.with_lanes(lanes)
    return len(index) in (1, len(storage.extents)) and all(i.type is expected for i in index)


def _is_well_typed(e: Expr) -> bool:
    op, type, types = e.op, e.type, [arg.type for arg in e.args]
    if op in _UNIFORM:
        return types == [type] * _UNIFORM[op]
    if op in (Op.CONST, Op.PARAM, Op.INDEX):
        return not types and type.lanes == 1
    if op is Op.LOAD:
        return type.scalar is e.storage.type and _can_index(e.storage, e.args, type.lanes)
    if op is Op.LINEAR:
        return type is I32 and types == [I32] * len(e.linear.factors)
    if op in (Op.EQ, Op.NE, Op.LT, Op.LE):
        return types[0] is types[1] and type is BOOL.with_lanes(types[0].lanes)
    if op is Op.SELECT:
        return types[0] in (BOOL, BOOL.with_lanes(type.lanes)) and types[1:] == [type, type]
    if op in (Op.SHL, Op.SHR):
        return types[0] is type and (types[1].bits, types[1].lanes) == (type.bits, type.lanes)
    if op in (Op.CAST, Op.SATURATE):
        return types[0].lanes == type.lanes
    if op is Op.REINTERPRET:
        return types[0].bits * types[0].lanes == type.bits * type.lanes
    if op in (Op.ABS, Op.ABSD):
        return types[0] is types[-1] and type is (
            types[0] if type.is_float else types[0].with_kind("uint")
        )
    if op is Op.MATH:
        result = BOOL.with_lanes(types[0].lanes) if e.name in FLOAT_TESTS else types[0]
        return e.name in MATH_FUNCTIONS and type is result and types[0] is types[-1]
    if op in (Op.RAMP, Op.BROADCAST):
        return types == [type.scalar] and type.lanes > 1
    if op is Op.SHUFFLE:
        available = sum(each.lanes for each in types)
        in_range = len(e.picks) == type.lanes and min(e.picks) >= -1 and max(e.picks) < available
        return in_range and all(each.scalar is type.scalar for each in types)
    if op is Op.FIXED:
        return types[0] is types[1] and types[0].bits * types[0].lanes == type.bits * type.lanes
    if op is Op.SLIDE:
        return types == [type, I32]
    return op is Op.REDUCE and types[0].scalar is type
