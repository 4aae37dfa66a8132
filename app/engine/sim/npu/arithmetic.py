"""What the scalar and vector units compute. Run it with NumPy's warnings off."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ...codegen.npu.isa import Operation
from ...ir.expr import Op
from ...ir.fold import NUMPY_NAMES
from ...ir.types import U8, Type

Function = Callable[..., Any]

FOLDS: dict[Op, np.ufunc] = {
    Op.ADD: np.add,
    Op.MUL: np.multiply,
    Op.MIN: np.fmin,
    Op.MAX: np.fmax,
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
}
_COMPARISONS = {Op.EQ: operator.eq, Op.NE: operator.ne, Op.LT: operator.lt, Op.LE: operator.le}
_PLAIN: dict[Op, Function] = _COMPARISONS | {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.NOT: operator.invert,
}


@cache
def dtype_of(type: Type) -> np.dtype:
    return np.dtype("uint64" if type.kind == "handle" else repr(type))


def to_register(type: Type, value: Any) -> Any:
    """Registers hold Python's integers, which are quick, and NumPy's floats, which round."""
    return dtype_of(type).type(value) if type.is_float else type.wrap(int(value))


@cache
def vector_function(operation: Operation) -> Function:
    """Takes and gives NumPy arrays or scalars."""
    op, type, source, name = operation
    dtype = dtype_of(type)
    if type.is_bool and op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MOD, Op.SHL, Op.SHR):
        wide = vector_function(Operation(op, U8, U8))
        return lambda a, b: wide(a.astype(np.uint8), b.astype(np.uint8)) & 1 != 0
    if op in _PLAIN:
        return _PLAIN[op]
    if op is Op.MIN:
        return (lambda a, b: np.where(a < b, a, b)) if type.is_float else np.minimum
    if op is Op.MAX:
        return (lambda a, b: np.where(a > b, a, b)) if type.is_float else np.maximum
    if op is Op.MATH:
        assert name is not None
        return _math(name, source)
    functions: dict[Op, Function] = {
        Op.DIV: operator.truediv if type.is_float else _divide,
        Op.MOD: (lambda a, b: a - b * np.floor(a / b)) if type.is_float else _modulo,
        Op.SHL: lambda a, count: _shift(a, count, np.left_shift, np.right_shift),
        Op.SHR: lambda a, count: _shift(a, count, np.right_shift, np.left_shift),
        Op.SELECT: np.where,
        Op.CAST: lambda a: a.astype(dtype),
        Op.SATURATE: lambda a: _saturate(a, type),
        Op.REINTERPRET: lambda a: a.view(dtype),
        Op.ABS: lambda a: np.abs(a).astype(dtype),
        Op.ABSD: _distance if not type.is_bool else operator.xor,
    }
    function = functions[op]
    return (lambda a, b: function(a, b).astype(dtype)) if op is Op.ABSD else function


@cache
def scalar_function(operation: Operation, operands: tuple[Type, ...]) -> Function:
    """Takes and gives what registers hold."""
    op, type = operation.op, operation.type
    wrap = type.wrap
    if op is Op.SELECT:
        return lambda condition, a, b: a if condition else b
    if op is Op.MIN:
        return lambda a, b: a if a < b else b
    if op is Op.MAX:
        return lambda a, b: a if a > b else b
    if op in _PLAIN:
        plain = _PLAIN[op]
        if op in _COMPARISONS:
            return lambda a, b: 1 if plain(a, b) else 0
        return plain if type.is_float else lambda *values: wrap(plain(*values))
    if not type.is_float and not operation.source.is_float:
        if op is Op.DIV:
            return lambda a, b: wrap((a - a % abs(b)) // b) if b else 0
        if op is Op.MOD:
            return lambda a, b: a % abs(b) if b else 0
        if op is Op.CAST and not type.is_bool:
            return wrap
    function, kinds = vector_function(operation), [dtype_of(each).type for each in operands]

    def through_numpy(*values: Any) -> Any:
        result = function(*[kind(value) for kind, value in zip(kinds, values, strict=True)])
        return result[()] if type.is_float else int(result)

    return through_numpy


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum(a, b) - np.minimum(a, b)


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """NumPy rounds down and gives 0 for x / 0; Halide keeps the remainder positive."""
    return a // b + (a % b < 0)


def _modulo(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    remainder = a % b
    return np.where(remainder < 0, remainder - b, remainder)


def _shift(a: np.ndarray, count: np.ndarray, forward: np.ufunc, backward: np.ufunc) -> np.ndarray:
    distance = np.abs(count).astype(a.dtype)
    return np.where(count < 0, backward(a, distance), forward(a, distance))


def _saturate(a: np.ndarray, type: Type) -> np.ndarray:
    dtype = dtype_of(type)
    wide = a.astype(np.float64)
    if type.is_float:
        largest = float(np.finfo(dtype).max)
        return np.where(
            np.abs(wide) > largest, np.copysign(largest, wide).astype(dtype), a.astype(dtype)
        )
    inside = np.where(wide > type.lowest, np.trunc(wide), np.where(np.isnan(wide), 0, type.lowest))
    return np.where(wide >= type.highest, dtype.type(type.highest), inside.astype(dtype))


def _math(name: str, type: Type) -> Function:
    if name == "fast_inverse_sqrt":
        return lambda a: 1 / np.sqrt(a)
    if type.is_float:
        return getattr(np, NUMPY_NAMES.get(name, name))
    dtype, unsigned = dtype_of(type), dtype_of(type.with_kind("uint"))

    def count(a: np.ndarray) -> np.ndarray:
        bits = a.view(unsigned)
        if name == "count_trailing_zeros":
            bits = ~bits & (bits - 1)
        elif name == "count_leading_zeros":
            for shift in (1, 2, 4, 8, 16, 32)[: type.bits.bit_length() - 1]:
                bits = bits | bits >> shift
            bits = ~bits
        return np.bitwise_count(bits).astype(dtype)

    return count
