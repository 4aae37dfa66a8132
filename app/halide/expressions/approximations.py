"""Float32 functions that are polynomials, so that they vectorise anywhere."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...engine.ir.types import F32
from . import nodes
from .casts import f32, i32, reinterpret
from .control import select
from .datatypes import Float, Int
from .diagnostics import mistake
from .expr import Expr, ExprLike, to_node, wrap
from .intrinsics import intrinsic
from .maths import abs, clamp, floor, min, pow, round

# Minimax fits, highest power first.
_EXP = (0.0116693685, 0.039062645, 0.1675549, 0.49987084, 1.000006)  # (exp(t) - 1) / t on [0, ln 2]
_LOG = (
    -0.06826612,
    0.14289984,
    -0.17387135,
    0.2009261,
    -0.24974506,
    0.33330184,
    -0.50000256,
    1.0000001,
)
_SIN = (2.6052248e-06, -0.00019809075, 0.008333051, -0.16666658, 1.0)  # sin(t) / t, in t squared
_ERF_NEAR = (
    7.889119e-05,
    -0.0008020841,
    0.005189535,
    -0.026854444,
    0.112836,
    -0.37612626,
    1.1283791,
)
_ERF_FAR = (
    0.00010972491,
    0.00038410298,
    0.0022900088,
    0.013464943,
    0.074428715,
    0.18514733,
    1.1225471,
)
_MANTISSA_BITS = 23
_THREE_QUARTERS_AS_BITS = 0x3F400000


def _float32(name: str, value: ExprLike) -> Expr:
    operand = to_node(value)
    if operand.type is not F32:
        raise mistake(f"{name} takes float32, not {operand.type}", "Cast it with hl.f32(...).")
    return wrap(operand)


def _polynomial(coefficients: Sequence[float], t: Expr) -> Expr:
    total = f32(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * t + f32(coefficient)
    return total


@intrinsic
def fast_exp(value: ExprLike) -> Expr:
    """Good to about five digits, for results that neither overflow nor underflow."""
    x = _float32("fast_exp", value)
    twos = floor(x * f32(1 / math.log(2)))
    rest = x - twos * f32(math.log(2))
    scale = reinterpret(Float(32), clamp(i32(twos) + 127, 0, 255) << _MANTISSA_BITS)
    return (_polynomial(_EXP, rest) * rest + 1) * scale


@intrinsic
def fast_log(value: ExprLike) -> Expr:
    """Good to about six digits, for positive values."""
    bits = reinterpret(Int(32), _float32("fast_log", value))
    twos = (bits - _THREE_QUARTERS_AS_BITS) >> _MANTISSA_BITS
    t = reinterpret(Float(32), bits - (twos << _MANTISSA_BITS)) - 1  # in [-0.25, 0.5)
    return _polynomial(_LOG, t) * t + f32(twos) * f32(math.log(2))


@intrinsic
def fast_pow(base: ExprLike, exponent: ExprLike) -> Expr:
    """For a base that is not negative."""
    if nodes.is_int_literal(to_node(exponent)):
        return pow(base, exponent)
    x, y = (wrap(nodes.cast(F32, to_node(each))) for each in (base, exponent))
    return select(x == 0, 0, fast_exp(fast_log(x) * y))


def _sine(value: ExprLike, offset: float) -> Expr:
    """The sine of `value + offset * pi`."""
    x = wrap(nodes.as_float(to_node(value)))
    turns = x * f32(1 / math.pi)
    half_turns = round(turns + offset if offset else turns)
    t = x - (half_turns - offset) * f32(math.pi)
    result = _polynomial(_SIN, t * t) * t
    return select((i32(half_turns) & 1) == 0, result, -result)


@intrinsic
def fast_sin(value: ExprLike) -> Expr:
    """Within 1e-5 for small angles. The error grows with the angle."""
    return _sine(value, 0)


@intrinsic
def fast_cos(value: ExprLike) -> Expr:
    return _sine(value, 0.5)


@intrinsic
def erf(value: ExprLike) -> Expr:
    """The error function, good to the last three bits."""
    x = _float32("erf", value)
    size = abs(x)
    far = 1 - pow(_polynomial(_ERF_FAR, min(size, 4) - 1), -16)
    return select(size > 1, select(x < 0, -far, far), _polynomial(_ERF_NEAR, x * x) * x)
