"""Scalar and vector types."""

from __future__ import annotations

from functools import cache
from typing import Literal

Kind = Literal["int", "uint", "float", "bfloat", "handle"]


class Type:
    """Interned, so compare with `is`. Make one with `type_of`. Bool is a 1-bit uint."""

    def __init__(self, kind: Kind, bits: int, lanes: int) -> None:
        self.kind, self.bits, self.lanes = kind, bits, lanes
        self.bytes = (bits + 7) // 8
        self.is_float = kind in ("float", "bfloat")
        self.is_signed = kind == "int"
        self.is_bool = bits == 1
        # The range of an integer type; meaningless for floats.
        self.lowest = -(1 << (bits - 1)) if self.is_signed else 0
        self.highest = (1 << (bits - self.is_signed)) - 1

    @property
    def scalar(self) -> Type:
        return _interned(self.kind, self.bits, 1)

    def with_lanes(self, lanes: int) -> Type:
        return _interned(self.kind, self.bits, lanes)

    def with_bits(self, bits: int) -> Type:
        return type_of(self.kind, bits, self.lanes)

    def with_kind(self, kind: Kind) -> Type:
        return type_of(kind, self.bits, self.lanes)

    def wrap(self, value: int) -> int:
        """The value that an integer of this type holds after two's-complement wrapping."""
        return ((value - self.lowest) & ((1 << self.bits) - 1)) + self.lowest

    def __reduce__(self) -> tuple[object, ...]:
        return type_of, (self.kind, self.bits, self.lanes)

    def __repr__(self) -> str:
        """For a scalar number or bool this is also NumPy's name of the type."""
        name = "bool" if self.is_bool else f"{self.kind}{self.bits}"
        return name if self.lanes == 1 else f"{name}x{self.lanes}"


_interned = cache(Type)


def type_of(kind: Kind, bits: int, lanes: int = 1) -> Type:
    return _interned(kind, bits, lanes)


BOOL = type_of("uint", 1)
I8, I16, I32, I64 = (type_of("int", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (type_of("uint", bits) for bits in (8, 16, 32, 64))
F16, F32, F64 = (type_of("float", bits) for bits in (16, 32, 64))
BF16 = type_of("bfloat", 16)  # only in the language, which hands the engine its bits as uint16
HANDLE = type_of("handle", 64)
