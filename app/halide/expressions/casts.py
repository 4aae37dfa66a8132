"""Conversions between types."""

from __future__ import annotations

import numbers
from collections.abc import Sequence

from ...engine.ir import types as ir
from ...engine.ir.expr import Op, const
from . import nodes
from .datatypes import Type, UInt, engine_type
from .diagnostics import listed, mistake
from .expr import Expr, ExprLike, to_node, wrap


def cast(type: Type, value: ExprLike) -> Expr:
    """Integers wrap, and floats are truncated. A Python float is first rounded to float32."""
    return wrap(nodes.cast(engine_type(type), to_node(value)))


def _convert(type: ir.Type, value: ExprLike) -> Expr:
    """A Python number goes straight to the type, so `f64(0.1)` is exact."""
    if isinstance(value, numbers.Real if type.is_float else numbers.Integral):
        return wrap(const(type, value))
    return wrap(nodes.cast(type, to_node(value)))


def _saturate(type: ir.Type, value: ExprLike) -> Expr:
    operand = to_node(value)
    nodes.common_type(type, operand.type)  # refuses handles
    return wrap(operand if operand.type is type else nodes.make(Op.SATURATE, type, operand))


def saturating_cast(type: Type, value: ExprLike) -> Expr:
    """A value outside the type's range gives the nearest end of it."""
    return _saturate(engine_type(type), value)


def reinterpret(type: Type, value: ExprLike) -> Expr:
    """The same bits as another type of the same size."""
    wanted, operand = engine_type(type), to_node(value)
    if wanted.bits != operand.type.bits:
        raise mistake(
            f"{operand.type} cannot be reinterpreted as {wanted}, which has another size",
            "Use hl.cast to convert the value, or hl.extract_bits to take some of its bits.",
        )
    return wrap(operand if operand.type is wanted else nodes.make(Op.REINTERPRET, wanted, operand))


def _bits_of(value: ExprLike) -> Expr:
    return reinterpret(UInt(to_node(value).type.bits), value)


def concat_bits(values: Sequence[ExprLike]) -> Expr:
    """Joins values of one type into a wider one. The first has the lowest bits."""
    types = [to_node(value).type for value in values]
    if len(set(types)) != 1:
        raise mistake(f"concat_bits needs values of one type, not {listed(types)}", "Cast them.")
    width = types[0].bits
    joined = UInt(width * len(types))
    result = cast(joined, _bits_of(values[0]))
    for position, value in enumerate(values[1:], 1):
        result |= cast(joined, _bits_of(value)) << position * width
    return reinterpret(Expr(values[0]).type().with_bits(joined.bits()), result)


def extract_bits(type: Type, value: ExprLike, lsb: ExprLike) -> Expr:
    """The bits of `value` from `lsb` upwards, as `type`. Bits outside the value are zeros."""
    bits = _bits_of(value)
    wide = cast(UInt(max(type.bits(), bits.type().bits())), bits)
    return reinterpret(type, cast(UInt(type.bits()), wide >> Expr(lsb)))


def u8(value: ExprLike) -> Expr:
    return _convert(ir.U8, value)


def u16(value: ExprLike) -> Expr:
    return _convert(ir.U16, value)


def u32(value: ExprLike) -> Expr:
    return _convert(ir.U32, value)


def u64(value: ExprLike) -> Expr:
    return _convert(ir.U64, value)


def i8(value: ExprLike) -> Expr:
    return _convert(ir.I8, value)


def i16(value: ExprLike) -> Expr:
    return _convert(ir.I16, value)


def i32(value: ExprLike) -> Expr:
    return _convert(ir.I32, value)


def i64(value: ExprLike) -> Expr:
    return _convert(ir.I64, value)


def f32(value: ExprLike) -> Expr:
    return _convert(ir.F32, value)


def f64(value: ExprLike) -> Expr:
    return _convert(ir.F64, value)


def u8_sat(value: ExprLike) -> Expr:
    return _saturate(ir.U8, value)


def u16_sat(value: ExprLike) -> Expr:
    return _saturate(ir.U16, value)


def u32_sat(value: ExprLike) -> Expr:
    return _saturate(ir.U32, value)


def u64_sat(value: ExprLike) -> Expr:
    return _saturate(ir.U64, value)


def i8_sat(value: ExprLike) -> Expr:
    return _saturate(ir.I8, value)


def i16_sat(value: ExprLike) -> Expr:
    return _saturate(ir.I16, value)


def i32_sat(value: ExprLike) -> Expr:
    return _saturate(ir.I32, value)


def i64_sat(value: ExprLike) -> Expr:
    return _saturate(ir.I64, value)
