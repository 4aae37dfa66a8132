"""Mathematical functions. Those of floats take an integer as float32."""

from __future__ import annotations

from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op
from ...engine.ir.types import BOOL, F64
from . import nodes
from .diagnostics import mistake, warn
from .expr import Expr, ExprLike, to_expr, to_node, wrap


def _fold(op: Op, args: tuple[ExprLike, ...]) -> Expr:
    if len(args) < 2:
        raise ValueError(f"{op.name.lower()}() must have at least 2 arguments")
    *others, result = map(to_node, args)
    for value in reversed(others):
        result = nodes.binary(op, value, result)
    return wrap(result)


def min(*args: ExprLike) -> Expr:
    """The least of its arguments. A Python int counts as int32."""
    return _fold(Op.MIN, args)


def max(*args: ExprLike) -> Expr:
    """The greatest of its arguments. A Python int counts as int32."""
    return _fold(Op.MAX, args)


def clamp(value: ExprLike, min_value: ExprLike, max_value: ExprLike) -> Expr:
    """Limits a value to a range, both ends included. The result has the value's type."""
    clamped, limits = to_node(value), []
    for which, limit in (("lower", to_node(min_value)), ("upper", to_node(max_value))):
        converted = nodes.lossless_cast(clamped.type, limit)
        if converted is None:
            raise mistake(
                f"the {which} limit of clamp is {limit.type}, and may not fit the value's type,"
                f" {clamped.type}",
                f"Cast the limit with {nodes.cast_advice(clamped.type)}, or widen the value.",
            )
        limits.append(converted)
    return wrap(nodes.clamp(clamped, *limits))


def _magnitude(op: Op, *args: Node) -> Expr:
    type = nodes.common_type(args[0].type, args[0].type)
    return wrap(nodes.make(op, type if type.is_float else type.with_kind("uint"), *args))


def abs(value: ExprLike) -> Expr:
    """Of a signed integer, the result is unsigned."""
    operand = to_node(value)
    if operand.type.kind == "uint":
        warn("abs of an unsigned type is a no-op")
        return wrap(operand)
    return _magnitude(Op.ABS, operand)


def absd(a: ExprLike, b: ExprLike) -> Expr:
    """`|a - b|`, without overflow. Of integers, the result is unsigned."""
    left, right = nodes.matched(to_node(a), to_node(b))
    if left.type.is_float:
        return _magnitude(Op.ABS, nodes.binary(Op.SUB, left, right))
    return _magnitude(Op.ABSD, left, right)


def lerp(zero_value: ExprLike, one_value: ExprLike, weight: ExprLike) -> Expr:
    """Blends two values. The weight is a float in [0, 1], or spans an unsigned type's range."""
    zero, one, blend = to_node(zero_value), to_node(one_value), to_node(weight)
    if nodes.is_int_literal(zero):
        zero = nodes.cast(one.type, zero)
    if nodes.is_int_literal(one):
        one = nodes.cast(zero.type, one)
    if zero.type is not one.type:
        raise mistake(
            f"the values of lerp have different types: {zero.type} and {one.type}",
            f"Cast one of them, as with {nodes.cast_advice(zero.type)}.",
        )
    if blend.type.kind not in ("uint", "float"):
        raise mistake(
            f"the weight of lerp is {blend.type}", "Make it a float or an unsigned integer."
        )
    if not zero.type.is_float and zero.type.bits == 64:
        raise mistake("lerp cannot blend 64-bit integers", "Cast them to 32 bits or to a float.")
    is_constant = blend.op is Op.CONST and blend.type.is_float
    if is_constant and not zero.type.is_float and not 0 <= blend.value <= 1:
        raise mistake(
            f"the weight {blend.value} of a lerp of integers is outside [0, 1]",
            "To extrapolate, cast the values to a float.",
        )
    return wrap(nodes.make(Op.LERP, zero.type, zero, one, blend))


def logical_not(value: ExprLike) -> Expr:
    return to_expr(value).logical_not()


def pow(base: ExprLike, exponent: ExprLike) -> Expr:
    """A constant integer exponent is multiplied out, and keeps the type of the base."""
    return wrap(nodes.power(to_node(base), to_node(exponent)))


def atan2(y: ExprLike, x: ExprLike) -> Expr:
    return wrap(nodes.math_call("atan2", to_node(y), to_node(x)))


def hypot(x: ExprLike, y: ExprLike) -> Expr:
    a, b = to_expr(x), to_expr(y)
    return sqrt(a * a + b * b)


def fract(value: ExprLike) -> Expr:
    """What lies beyond the integer part, with the value's sign."""
    return to_expr(value) - trunc(value)


def _of_float(name: str, value: ExprLike) -> Expr:
    return wrap(nodes.math_call(name, to_node(value)))


def _test(name: str, value: ExprLike) -> Expr:
    operand = to_node(value)
    if not operand.type.is_float:
        raise mistake(f"{name} takes a float, not {operand.type}", "Integers are always finite.")
    return wrap(nodes.make(Op.MATH, BOOL, operand, payload=name))


def _count(name: str, value: ExprLike) -> Expr:
    operand = to_node(value)
    nodes.require_integer(name, operand)
    return wrap(nodes.make(Op.MATH, operand.type, operand, payload=name))


def _estimate(name: str, value: ExprLike) -> Expr:
    operand = to_node(value)
    if not operand.type.is_float or operand.type is F64:
        raise mistake(
            f"{name} takes float16 or float32, not {operand.type}", "Cast it with hl.f32(...)."
        )
    return _of_float(name, value)


def sqrt(value: ExprLike) -> Expr:
    return _of_float("sqrt", value)


def exp(value: ExprLike) -> Expr:
    return _of_float("exp", value)


def log(value: ExprLike) -> Expr:
    return _of_float("log", value)


def floor(value: ExprLike) -> Expr:
    return _of_float("floor", value)


def ceil(value: ExprLike) -> Expr:
    return _of_float("ceil", value)


def round(value: ExprLike) -> Expr:
    """To the nearest whole number; ties go to the even one. The result is a float."""
    return _of_float("round", value)


def trunc(value: ExprLike) -> Expr:
    return _of_float("trunc", value)


def sin(value: ExprLike) -> Expr:
    return _of_float("sin", value)


def cos(value: ExprLike) -> Expr:
    return _of_float("cos", value)


def tan(value: ExprLike) -> Expr:
    return _of_float("tan", value)


def asin(value: ExprLike) -> Expr:
    return _of_float("asin", value)


def acos(value: ExprLike) -> Expr:
    return _of_float("acos", value)


def atan(value: ExprLike) -> Expr:
    return _of_float("atan", value)


def sinh(value: ExprLike) -> Expr:
    return _of_float("sinh", value)


def cosh(value: ExprLike) -> Expr:
    return _of_float("cosh", value)


def tanh(value: ExprLike) -> Expr:
    return _of_float("tanh", value)


def asinh(value: ExprLike) -> Expr:
    return _of_float("asinh", value)


def acosh(value: ExprLike) -> Expr:
    return _of_float("acosh", value)


def atanh(value: ExprLike) -> Expr:
    return _of_float("atanh", value)


def is_nan(value: ExprLike) -> Expr:
    return _test("is_nan", value)


def is_inf(value: ExprLike) -> Expr:
    return _test("is_inf", value)


def is_finite(value: ExprLike) -> Expr:
    return _test("is_finite", value)


def popcount(value: ExprLike) -> Expr:
    """The number of bits that are set."""
    return _count("popcount", value)


def count_leading_zeros(value: ExprLike) -> Expr:
    return _count("count_leading_zeros", value)


def count_trailing_zeros(value: ExprLike) -> Expr:
    return _count("count_trailing_zeros", value)


def fast_inverse(value: ExprLike) -> Expr:
    """Roughly `1 / value`."""
    return _estimate("fast_inverse", value)


def fast_inverse_sqrt(value: ExprLike) -> Expr:
    """Roughly `1 / sqrt(value)`."""
    return _estimate("fast_inverse_sqrt", value)
