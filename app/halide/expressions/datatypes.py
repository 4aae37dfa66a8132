"""The types of values, as scripts see them."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING

from ...engine.ir import types as ir
from ...engine.ir.expr import const
from .diagnostics import expect, mistake
from .enums import TypeCode

if TYPE_CHECKING:
    from .expr import Expr

_CODES = {
    "int": TypeCode.Int,
    "uint": TypeCode.UInt,
    "float": TypeCode.Float,
    "bfloat": TypeCode.Float,
    "handle": TypeCode.Handle,
}
_KINDS = {code: kind for kind, code in _CODES.items() if kind != "bfloat"}
_COMPUTABLE = {
    (type.kind, type.bits): type
    for type in (
        *(ir.BOOL, ir.I8, ir.I16, ir.I32, ir.I64, ir.U8, ir.U16, ir.U32, ir.U64),
        *(ir.BF16, ir.F16, ir.F32, ir.F64, ir.HANDLE),
    )
}


class Type:
    """A type of value. Make one with `Int`, `UInt`, `Float`, `Bool` or `Handle`."""

    __slots__ = ("__weakref__", "_bits", "_kind", "_lanes")

    def __init__(self, code: TypeCode = TypeCode.Handle, bits: int = 0, lanes: int = 0) -> None:
        self._kind = _KINDS[expect(code, TypeCode)]
        self._bits, self._lanes = operator.index(bits), operator.index(lanes)

    def code(self) -> TypeCode:
        return _CODES[self._kind]

    def bits(self) -> int:
        return self._bits

    def bytes(self) -> int:
        return (self._bits + 7) // 8

    def lanes(self) -> int:
        return self._lanes

    def with_code(self, code: TypeCode) -> Type:
        return Type(code, self._bits, self._lanes)

    def with_bits(self, bits: int) -> Type:
        return _make(self._kind, bits, self._lanes)

    def with_lanes(self, lanes: int) -> Type:
        return _make(self._kind, self._bits, lanes)

    def element_of(self) -> Type:
        return self.with_lanes(1)

    def is_bool(self) -> bool:
        return self._kind == "uint" and self._bits == 1

    def is_vector(self) -> bool:
        return self._lanes != 1

    def is_scalar(self) -> bool:
        return self._lanes == 1

    def is_float(self) -> bool:
        return self._kind in ("float", "bfloat")

    def is_bfloat(self) -> bool:
        return self._kind == "bfloat"

    def is_int(self) -> bool:
        return self._kind == "int"

    def is_uint(self) -> bool:
        return self._kind == "uint"

    def is_handle(self) -> bool:
        return self._kind == "handle"

    def same_handle_type(self, other: Type) -> bool:
        """Handles made in Python never say what they point to, so all are alike."""
        return True

    def can_represent(self, other: Type) -> bool:
        """Whether every value of `other` is also a value of this type."""
        expect(other, Type)
        if self._lanes != other._lanes or self.is_handle() or other.is_handle():
            return self == other
        if self._kind == other._kind:
            return self._bits >= other._bits
        if self._kind == "float":
            return self._bits >= 32 and other._bits <= self._bits // 2
        return self.is_int() and other.is_uint() and self._bits > other._bits

    def is_max(self, value: int) -> bool:
        return not self.is_float() and value == engine_type(self.element_of()).highest

    def is_min(self, value: int) -> bool:
        return not self.is_float() and value == engine_type(self.element_of()).lowest

    def max(self) -> Expr:
        return self._limit(math.inf, engine_type(self).highest)

    def min(self) -> Expr:
        return self._limit(-math.inf, engine_type(self).lowest)

    def _limit(self, of_float: float, of_integer: int) -> Expr:
        from .expr import wrap  # an Expr has a Type, so that module imports this one

        return wrap(const(engine_type(self), of_float if self.is_float() else of_integer))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        name = "bool" if self.is_bool() else f"{self._kind}{self._bits}"
        return f"{name}x{self._lanes}" if self._lanes > 1 else name

    def __repr__(self) -> str:
        return f"<halide.Type {self}>"


def _make(kind: str, bits: int, lanes: int) -> Type:
    made = Type(_CODES[kind], bits, lanes)
    made._kind = kind
    return made


def Int(bits: int, lanes: int = 1) -> Type:
    return _make("int", bits, lanes)


def UInt(bits: int, lanes: int = 1) -> Type:
    return _make("uint", bits, lanes)


def Float(bits: int, lanes: int = 1) -> Type:
    return _make("float", bits, lanes)


def BFloat(bits: int, lanes: int = 1) -> Type:
    return _make("bfloat", bits, lanes)


def Bool(lanes: int = 1) -> Type:
    return _make("uint", 1, lanes)


def Handle(lanes: int = 1) -> Type:
    return _make("handle", 64, lanes)


def public_type(type: ir.Type) -> Type:
    return _make(type.kind, type.bits, type.lanes)


def engine_type(type: Type) -> ir.Type:
    """The compiler's twin of a type that values can have."""
    if not isinstance(type, Type):
        raise TypeError(f"expected a halide.Type such as hl.UInt(8), not {type!r}")
    if type._lanes > 1:
        raise mistake(
            f"{type} is a vector type, which only a schedule can make",
            f"Write the algorithm with {type.element_of()}, and call vectorize.",
        )
    found = _COMPUTABLE.get((type._kind, type._bits))  # type: ignore[arg-type]
    if found is None:
        raise mistake(
            f"there are no values of type {type}",
            "Integers have 8, 16, 32 or 64 bits, and floats 16, 32 or 64.",
        )
    return found
