"""The spelling of LLVM IR."""

from __future__ import annotations

import re
import struct
from functools import cache

from ...ir.types import Type

_FLOATS = {16: "half", 32: "float", 64: "double"}


@cache
def spell(type: Type) -> str:
    scalar = _FLOATS[type.bits] if type.is_float else f"i{type.bits}"
    return scalar if type.lanes == 1 else f"<{type.lanes} x {scalar}>"


def suffix(type: Type) -> str:
    """As in the name of an overloaded intrinsic."""
    return f"v{type.lanes}" * (type.lanes > 1) + ("f" if type.is_float else "i") + str(type.bits)


def literal(type: Type, value: float) -> str:
    """A constant, in every lane of a vector type."""
    if type.is_float:
        text = "0x" + struct.pack(">d", value).hex().upper()
    elif type.is_bool:
        text = "true" if value else "false"
    else:
        text = str(type.with_kind("int").wrap(int(value)))
    return text if type.lanes == 1 else f"splat ({spell(type.scalar)} {text})"


def mask(lanes: list[int] | tuple[int, ...] | range) -> str:
    """A shuffle's mask; a negative lane is one that nobody reads."""
    listed = ", ".join([f"i32 {lane}" if lane >= 0 else "i32 poison" for lane in lanes])
    return f"<{len(lanes)} x i32> <{listed}>"


def identifier(name: str) -> str:
    """A user's name, reduced to what is safe in IR and in assembly. It need not be unique."""
    return re.sub(r"[^A-Za-z0-9_]", "_", name)[:40]
