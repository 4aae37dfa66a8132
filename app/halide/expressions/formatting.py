"""Expressions in Halide's notation, for `repr`."""

from __future__ import annotations

import json

from ...engine.ir.expr import FLOAT_FUNCTIONS, FLOAT_TESTS, Op, postorder
from ...engine.ir.expr import Expr as Node
from ...engine.ir.types import I32, Type

LONGEST = 20_000  # characters; shared subexpressions can make the full text astronomically long

_INFIX = {
    Op.ADD: " + ", Op.SUB: " - ", Op.MUL: "*", Op.DIV: "/", Op.MOD: " % ",
    Op.EQ: " == ", Op.NE: " != ", Op.LT: " < ", Op.LE: " <= ", Op.GT: " > ", Op.GE: " >= ",
}  # fmt: skip
_LOGICAL = {Op.AND: " && ", Op.OR: " || "}
_UNTYPED = {Op.MIN: "min", Op.MAX: "max", Op.SELECT: "select"}
_INTRINSICS = {
    Op.AND: "bitwise_and", Op.OR: "bitwise_or", Op.XOR: "bitwise_xor", Op.NOT: "bitwise_not",
    Op.SHL: "shift_left", Op.SHR: "shift_right", Op.SATURATE: "saturating_cast",
    Op.PROMISE: "unsafe_promise_clamped", Op.STRICT: "strict_float",
}  # fmt: skip
_FLOAT_SUFFIXES = {16: "h", 32: "f", 64: ""}


def format_node(root: Node) -> str:
    texts: dict[Node, str] = {}
    for current in postorder((root.plain,)):
        text = _format(current, texts)
        texts[current] = text if len(text) <= LONGEST else "(...)"
    return texts[root.plain]


def _type_name(type: Type) -> str:
    return "uint1" if type.is_bool else str(type)


def _is_infix(value: Node) -> bool:
    return value.op in _INFIX or (value.op in _LOGICAL and value.type.is_bool)


def _format(current: Node, texts: dict[Node, str]) -> str:
    op, type = current.op, current.type
    prefix = "" if type is I32 else f"({_type_name(type)})"
    if op is Op.CONST:
        if isinstance(current.payload, str):
            return json.dumps(current.text, ensure_ascii=False)
        return (
            f"{current.value:f}{_FLOAT_SUFFIXES[type.bits]}"
            if type.is_float
            else f"{prefix}{current.integer}"
        )
    if op is Op.VAR:
        return str(current.name)
    if op is Op.PARAM:
        return prefix + current.param.name
    if op is Op.SHAPE:
        return f"{current.shape.image.name}.{current.shape.field}.{current.shape.dimension}"
    if _is_infix(current):
        return f"({(_INFIX | _LOGICAL)[op].join(texts[arg] for arg in current.args)})"
    if op is Op.NOT and type.is_bool:
        return f"!{texts[current.args[0]]}"
    operands = current.args[op is Op.INTRINSIC :]
    args = [texts[arg][1:-1] if _is_infix(arg) else texts[arg] for arg in operands]
    return f"{_callee(current, prefix)}({', '.join(args)})"


def _callee(current: Node, prefix: str) -> str:
    op = current.op
    if op is Op.CAST:
        return _type_name(current.type)
    if op is Op.REINTERPRET:
        return f"reinterpret<{current.type}>"
    if op is Op.CALL or op is Op.IMAGE:
        return prefix + (current.callee.func if op is Op.CALL else current.image).name
    if op is Op.MATH or op is Op.INTRINSIC:
        has_width = current.name in FLOAT_FUNCTIONS | FLOAT_TESTS and current.name != "round"
        return prefix + current.name + (f"_f{current.args[0].type.bits}" if has_width else "")
    return _UNTYPED.get(op) or prefix + _INTRINSICS.get(op, op.name.lower())
