"""Evaluates one operation on constants."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .expr import Expr, Op, Payload, const, round_to
from .types import Type

_SAME_FOR_ALL_TYPES: dict[Op, Callable[..., Any]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.MIN: lambda a, b: a if a < b else b,
    Op.MAX: lambda a, b: a if a > b else b,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.NOT: operator.invert,
    Op.ABS: abs,
    Op.ABSD: lambda a, b: abs(a - b),
}
NUMPY_NAMES = {
    "pow": "power",
    "round": "rint",
    "is_nan": "isnan",
    "is_inf": "isinf",
    "is_finite": "isfinite",
    "fast_inverse": "reciprocal",
} | {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}


def fold(op: Op, type: Type, args: tuple[Expr, ...], payload: Payload) -> Expr | None:
    """The constant result, or None for an operation that cannot be folded."""
    values = [arg.value for arg in args]
    if op in _SAME_FOR_ALL_TYPES:
        return const(type, _SAME_FOR_ALL_TYPES[op](*values))
    if op is Op.DIV or op is Op.MOD:
        return const(type, _divide(op, type, *values))
    if op is Op.SHL or op is Op.SHR:
        count = max(-type.bits, min(values[1] if op is Op.SHL else -values[1], type.bits))
        return const(type, values[0] << count if count >= 0 else values[0] >> -count)
    if op is Op.CAST or op is Op.SATURATE:
        return const(type, _convert(values[0], type, op is Op.SATURATE))
    if op is Op.REINTERPRET and type.kind != "handle" and args[0].type.kind != "handle":
        value = np.array(values[0], repr(args[0].type)).view(repr(type)).item()
        return None if value != value else const(type, value)  # a NaN's bits would not survive
    if op is Op.MATH:
        return const(type, _call(str(payload), args[0].type, values))
    return None


def _divide(op: Op, type: Type, a: Any, b: Any) -> Any:
    if type.is_float:
        with np.errstate(all="ignore"):
            quotient = round_to(type, np.float64(a) / b)
            return quotient if op is Op.DIV else a - round_to(type, b * np.floor(quotient))
    if b == 0:
        return 0
    remainder = a % abs(b)
    return (a - remainder) // b if op is Op.DIV else remainder


def _convert(value: Any, type: Type, saturate: bool) -> Any:
    if type.is_float:
        if isinstance(value, int) and type.bits == 32:  # through a double it would round twice
            return float(np.array(value, "int64" if value < 0 else "uint64").astype("float32"))
        return value
    if value != value:
        return 0
    if saturate or (isinstance(value, float) and not -(2.0**31) <= value < 2.0**31):
        return max(type.lowest, min(value, type.highest))
    return value


def _call(name: str, type: Type, values: list[Any]) -> Any:
    if not type.is_float:
        bits = values[0] & ((1 << type.bits) - 1)
        if name == "popcount":
            return bits.bit_count()
        if name == "count_leading_zeros":
            return type.bits - bits.bit_length()
        return (bits & -bits).bit_length() - 1 if bits else type.bits
    with np.errstate(all="ignore"):
        if name == "fast_inverse_sqrt":
            return 1 / np.sqrt(values[0])
        return getattr(np, NUMPY_NAMES.get(name, name))(*values)
