"""Integer arithmetic that widens, saturates or rounds, written with the ordinary operators."""

from __future__ import annotations

import operator
from collections.abc import Callable

from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, const
from ...engine.ir.types import Type
from . import nodes
from .casts import cast, saturating_cast
from .control import select
from .datatypes import Int, UInt, engine_type, public_type
from .diagnostics import mistake
from .expr import Expr, ExprLike, to_node, wrap
from .intrinsics import intrinsic, marked
from .maths import max, min


def _pair(what: str, a: ExprLike, b: ExprLike) -> tuple[Expr, Expr]:
    left, right = nodes.matched(to_node(a), to_node(b))
    nodes.require_integer(what, left)
    return wrap(left), wrap(right)


def _wider(type: Type) -> Type:
    if type.bits == 64:
        raise mistake(f"{type} cannot be widened", "Cast the operands to 32 bits first.")
    return type.with_bits(8 if type.is_bool else 2 * type.bits)


def _widened(value: ExprLike) -> Expr:
    operand = to_node(value)
    return wrap(nodes.cast(_wider(operand.type), operand))


def _same_width(a: ExprLike, b: ExprLike) -> tuple[Expr, Expr]:
    left, right = Expr(a), Expr(b)
    bits = sorted((left.type().bits(), right.type().bits()))[-1]
    return cast(left.type().with_bits(bits), left), cast(right.type().with_bits(bits), right)


def _with_count(a: ExprLike, count: ExprLike) -> tuple[Expr, Expr]:
    """A Python int takes the width of the value, and is unsigned unless it is negative."""
    if isinstance(count, int):
        count = cast((UInt if count >= 0 else Int)(Expr(a).type().bits()), count)
    return _same_width(a, count)


@intrinsic
def widening_add(a: ExprLike, b: ExprLike) -> Expr:
    left, right = nodes.matched(to_node(a), to_node(b))
    return _widened(wrap(left)) + _widened(wrap(right))


@intrinsic
def widening_sub(a: ExprLike, b: ExprLike) -> Expr:
    """Of unsigned integers, the result is signed."""
    left, right = nodes.matched(to_node(a), to_node(b))
    type = _wider(left.type)
    result = public_type(type if type.is_float else type.with_kind("int"))
    return cast(result, wrap(left)) - cast(result, wrap(right))


@intrinsic
def widening_mul(a: ExprLike, b: ExprLike) -> Expr:
    left, right = _same_width(a, b)
    if left.type().is_float() != right.type().is_float():
        left, right = map(wrap, nodes.matched(to_node(a), to_node(b)))
    return _widened(left) * _widened(right)


def widening_shift_left(a: ExprLike, b: ExprLike) -> Expr:
    value, count = _with_count(a, b)
    return marked("widening_shift_left", _widened(value) << count, value, count)


def widening_shift_right(a: ExprLike, b: ExprLike) -> Expr:
    value, count = _with_count(a, b)
    return marked("widening_shift_right", _widened(value) >> count, value, count)


def _widen_right(op: Op, a: ExprLike, b: ExprLike) -> Expr:
    left, right = to_node(a), to_node(b)
    if left.type is not _wider(right.type):
        raise mistake(
            f"the left operand is {left.type}, but must be twice as wide as the right one, which"
            f" is {right.type}",
            f"Cast it with {nodes.cast_advice(_wider(right.type))}.",
        )
    return wrap(nodes.binary(op, left, nodes.cast(left.type, right)))


@intrinsic
def widen_right_add(a: ExprLike, b: ExprLike) -> Expr:
    return _widen_right(Op.ADD, a, b)


@intrinsic
def widen_right_sub(a: ExprLike, b: ExprLike) -> Expr:
    return _widen_right(Op.SUB, a, b)


@intrinsic
def widen_right_mul(a: ExprLike, b: ExprLike) -> Expr:
    return _widen_right(Op.MUL, a, b)


def saturating_add_node(a: Node, b: Node) -> Node:
    return to_node(saturating_add(wrap(a), wrap(b)))


@intrinsic
def saturating_add(a: ExprLike, b: ExprLike) -> Expr:
    left, right = _pair("saturating_add", a, b)
    type, zero = left.type(), _constant(left, 0)
    if type.bits() <= 16:  # the form that becomes one instruction
        return saturating_cast(type, widening_add(left, right))
    room_above = type.max() - max(right, zero)
    if type.is_uint():
        return min(left, room_above) + right
    return max(min(left, room_above), type.min() - min(right, zero)) + right


@intrinsic
def saturating_sub(a: ExprLike, b: ExprLike) -> Expr:
    left, right = _pair("saturating_sub", a, b)
    type, zero = left.type(), _constant(left, 0)
    if type.is_uint():
        return max(left, right) - right
    if type.bits() <= 16:
        return saturating_cast(type, widening_sub(left, right))
    return max(min(left, type.max() + min(right, zero)), type.min() + max(right, zero)) - right


def _constant(like: Expr, number: int) -> Expr:
    return wrap(const(engine_type(like.type()), number))


@intrinsic
def halving_add(a: ExprLike, b: ExprLike) -> Expr:
    """`(a + b) / 2`, without overflow."""
    left, right = _pair("halving_add", a, b)
    return (left & right) + ((left ^ right) >> 1)


@intrinsic
def rounding_halving_add(a: ExprLike, b: ExprLike) -> Expr:
    """`(a + b + 1) / 2`, without overflow."""
    left, right = _pair("rounding_halving_add", a, b)
    if left.type().is_uint() and left.type().bits() <= 16:  # the form that becomes one instruction
        return cast(left.type(), (widening_add(left, right) + 1) >> 1)
    return (left | right) - ((left ^ right) >> 1)


@intrinsic
def halving_sub(a: ExprLike, b: ExprLike) -> Expr:
    """`(a - b) / 2`, without overflow."""
    left, right = _pair("halving_sub", a, b)
    return (left >> 1) - (right >> 1) - (~left & right & 1)


def _rounding_shift(value: Expr, down: Expr) -> Expr:
    """Right by `down`, which is signed, adding the last bit that is shifted out."""
    rounds = cast(value.type(), down > 0)
    return (value >> down) + (rounds & (value >> (max(down, _constant(down, 1)) - 1)))


def _signed(count: Expr) -> Expr:
    return cast(Int(count.type().bits()), count)


def rounding_shift_right(a: ExprLike, b: ExprLike) -> Expr:
    """Rounds to nearest, with ties upwards, and without overflow."""
    value, count = _with_count(a, b)
    return marked("rounding_shift_right", _rounding_shift(value, _signed(count)), value, count)


def rounding_shift_left(a: ExprLike, b: ExprLike) -> Expr:
    """Rounds only where the count is negative."""
    value, count = _with_count(a, b)
    shifted = value << count if count.type().is_uint() else _rounding_shift(value, -count)
    return marked("rounding_shift_left", shifted, value, count)


def _shifted_product(
    name: str, shift: Callable[[Expr, Expr], Expr], a: ExprLike, b: ExprLike, q: ExprLike
) -> Expr:
    left, right = _pair("a multiplying shift", a, b)
    count = cast(UInt(left.type().bits()), q) if isinstance(q, int) else Expr(q)
    if not count.type().is_uint():
        raise mistake(f"the shift is {count.type()}", "Make it unsigned, or a Python int.")
    product = widening_mul(left, right)
    shifted = shift(product, cast(UInt(product.type().bits()), count))
    return marked(name, saturating_cast(left.type(), shifted), left, right, count)


def mul_shift_right(a: ExprLike, b: ExprLike, q: ExprLike) -> Expr:
    """`(a * b) >> q` of the full product, saturated."""
    return _shifted_product("mul_shift_right", operator.rshift, a, b, q)


def rounding_mul_shift_right(a: ExprLike, b: ExprLike, q: ExprLike) -> Expr:
    return _shifted_product("rounding_mul_shift_right", rounding_shift_right, a, b, q)


@intrinsic
def div_round_to_zero(a: ExprLike, b: ExprLike) -> Expr:
    """Division as in C."""
    left, right = _pair("div_round_to_zero", a, b)
    if left.type().is_uint():
        return left / right
    was_rounded_away = cast(left.type(), (left < 0) & (left % right != 0))
    return left / right + select(right < 0, -was_rounded_away, was_rounded_away)


@intrinsic
def mod_round_to_zero(a: ExprLike, b: ExprLike) -> Expr:
    """The remainder as in C: it has the sign of `a`."""
    left, right = _pair("mod_round_to_zero", a, b)
    remainder = left % right
    if left.type().is_uint():
        return remainder
    negative = select(right < 0, remainder + right, remainder - right)
    return select((left < 0) & (remainder != 0), negative, remainder)
