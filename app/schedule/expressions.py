"""Turns an expression of the compiler's into a directive's argument."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from ..engine.ir.expr import Expr, Op
from ..engine.ir.types import I32, Type
from .directive import ExprArg, TypeArg, Value

_OPERATIONS = {
    Op.AND: "and_", Op.OR: "or_", Op.SHL: "lshift", Op.SHR: "rshift",
    Op.CAST: "cast", Op.SATURATE: "saturating_cast",
}  # fmt: skip
_LEAVES = (Op.PARAM, Op.SHAPE, Op.IMAGE, Op.CALL, Op.VAR)


def argument_of(expr: Expr, leaf: Callable[[Expr], Value]) -> Value:
    """`leaf` names Params, shapes and reads, which mean something only within a pipeline."""
    op, type = expr.op, expr.type
    if op in _LEAVES:
        return leaf(expr)
    if op is Op.CONST:
        return constant(type, expr.value)
    if op in (Op.PRINT, Op.REQUIRE):
        return argument_of(expr.args[1], leaf)
    if op in (Op.STRICT, Op.LIKELY, Op.PROMISE, Op.INTRINSIC):
        return argument_of(expr.args[0], leaf)
    args = [argument_of(arg, leaf) for arg in expr.args]
    if op is Op.MUX:
        index, *choices = args
        return reduce(
            lambda rest, n: ExprArg("select", (ExprArg("eq", (index, n)), choices[n], rest)),
            reversed(range(len(choices) - 1)),
            choices[-1],
        )
    if op is Op.NOT and not type.is_bool:
        return ExprArg("xor", (args[0], constant(type, type.wrap(-1))))
    if op in (Op.CAST, Op.SATURATE, Op.REINTERPRET):
        args.insert(0, TypeArg(type.kind, type.bits))
    elif all(isinstance(arg, int) for arg in args):  # or the host language would do the sum
        args[0] = ExprArg("Expr", (args[0],))
    return ExprArg(_operation(expr), tuple(args))


def constant(type: Type, number: float) -> Value:
    """A plain number is an int32."""
    if type is I32:
        return int(number)
    plain = number if type.is_float else int(number)
    return ExprArg("cast", (TypeArg(type.kind, type.bits), plain))


def _operation(expr: Expr) -> str:
    if expr.op is Op.MATH:
        return expr.name
    if expr.op is Op.DIV:
        return "truediv" if expr.type.is_float else "floordiv"
    if expr.op is Op.NOT:
        return "logical_not"
    return _OPERATIONS.get(expr.op, expr.op.name.lower())
