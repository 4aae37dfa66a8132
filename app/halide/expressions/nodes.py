"""Builds the compiler's nodes under Halide's typing rules, each blamed on the calling line."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping

from ...base import phases
from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, Payload, const, node, postorder, rewrite, round_to
from ...engine.ir.types import BF16, BOOL, F32, HANDLE, I32, U64, Type, type_of
from .callers import noted
from .diagnostics import mistake
from .locations import here

COMPARISONS = frozenset({Op.EQ, Op.NE, Op.LT, Op.LE, Op.GT, Op.GE})
BITWISE = frozenset({Op.AND, Op.OR, Op.XOR})
_CAST_NAMES = {"int": "i", "uint": "u", "float": "f"}


def make(op: Op, type: Type, *args: Node, payload: Payload = None) -> Node:
    phases.defining()
    return noted(node(op, type, args, payload, here()))


def variable(name: str) -> Node:
    return node(Op.VAR, I32, (), name)


def int32(value: int) -> Node:
    return const(I32, value)


def is_text(value: Node) -> bool:
    """A string, which only a message can hold."""
    return value.op is Op.CONST and isinstance(value.payload, str)


def is_math(value: Node, name: str) -> bool:
    return value.op is Op.MATH and value.name == name


def is_int_literal(value: Node) -> bool:
    return value.op is Op.CONST and value.type.is_signed


def cast_advice(type: Type) -> str:
    """How a script spells a cast to the type."""
    if type is BF16:
        return "hl.cast(hl.BFloat(16), ...)"
    if type.kind == "handle" or type.is_bool or (type.is_float and type.bits == 16):
        maker = {"handle": "Handle()", "uint": "Bool()", "float": "Float(16)"}[type.kind]
        return f"hl.cast(hl.{maker}, ...)"
    return f"hl.{_CAST_NAMES[type.kind]}{type.bits}(...)"


def cast(type: Type, value: Node) -> Node:
    if value.type is type:
        return value
    if "handle" in (type.kind, value.type.kind):
        raise mistake(
            f"a {'string' if is_text(value) else value.type} cannot be cast to {type}",
            "Only numbers convert. A handle can be reinterpreted as uint64.",
        )
    if value.op is Op.CONST and (type.is_float or math.isfinite(value.value)):
        return const(type, value.value)
    return make(Op.CAST, type, value)


def holds(type: Type, number: float) -> bool:
    """Whether the type has exactly this value."""
    if type.is_float:
        return number != number or round_to(type, number) == number
    return type.lowest <= number <= type.highest and number == int(number)


def literal_beside(other: Node, number: int) -> Node:
    """An int that is written next to an operator takes the other operand's type."""
    if not holds(other.type, number):
        raise mistake(
            f"the constant {number} does not fit {other.type}, the type of the other operand",
            "Cast the other operand to a wider type, or cast the constant.",
        )
    return const(other.type, number)


def common_type(a: Type, b: Type) -> Type:
    """Float wins; signed with unsigned is signed; then the wider width."""
    if "handle" in (a.kind, b.kind):
        raise mistake("strings and handles take no part in arithmetic")
    if a.is_float != b.is_float:
        return a if a.is_float else b
    if a.is_float:
        return a if a.bits > b.bits else b
    kind = a.kind if a.kind == b.kind else "int"
    return type_of(kind, max(a.bits, b.bits))


def matched(a: Node, b: Node) -> tuple[Node, Node]:
    type = common_type(a.type, b.type)
    return cast(type, a), cast(type, b)


def binary(op: Op, a: Node, b: Node) -> Node:
    """Any operation on two operands, promoted as Halide promotes them."""
    if op is Op.SHL or op is Op.SHR:
        return _shift(op, a, b)
    if op in BITWISE:
        require_integer("a bitwise operator", a, b)
        if a.type.is_signed != b.type.is_signed:
            raise mistake(
                f"a bitwise operator has one signed and one unsigned operand: {a.type}, {b.type}",
                "Cast one of them so that both are signed or both unsigned.",
            )
    if op in (Op.EQ, Op.NE) and a.type is b.type is HANDLE:
        a, b = (make(Op.REINTERPRET, U64, each) for each in (a, b))
    if a.type is not b.type or a.type is HANDLE:
        a, b = matched(a, b)
    return noted(node(op, BOOL if op in COMPARISONS else a.type, (a, b), None, here()))


def _shift(op: Op, value: Node, count: Node) -> Node:
    require_integer("a shift", value, count)
    bits = max(value.type.bits, count.type.bits)
    value, count = (cast(each.type.with_bits(bits), each) for each in (value, count))
    return make(op, value.type, value, count)


def require_integer(what: str, *values: Node) -> None:
    for value in values:
        if value.type.kind not in ("int", "uint"):
            raise mistake(
                f"{what} needs integers, but was given {value.type}",
                "Cast the operand to an integer type, or use hl.reinterpret to work on its bits.",
            )


def require_bool(what: str, value: Node) -> Node:
    if not value.type.is_bool:
        raise mistake(
            f"{what} must be a bool, but is {value.type}",
            "Write a comparison, such as `value != 0`.",
        )
    return value


def as_float(value: Node) -> Node:
    return value if value.type.is_float else cast(F32, value)


def math_call(name: str, *args: Node) -> Node:
    """The first argument decides the precision; an integer or a bfloat gives float32."""
    type = as_float(args[0]).type
    type = F32 if type is BF16 and name != "round" else type
    return make(Op.MATH, type, *(cast(type, arg) for arg in args), payload=name)


def power(base: Node, exponent: Node) -> Node:
    if not is_int_literal(exponent):
        return math_call("pow", base, exponent)
    return _integer_power(base, exponent.value)


def _integer_power(base: Node, exponent: int) -> Node:
    if exponent < 0:
        return binary(Op.DIV, const(base.type, 1), _integer_power(base, -exponent))
    if exponent < 2:
        return base if exponent else const(base.type, 1)
    half = _integer_power(base, exponent // 2)
    square = binary(Op.MUL, half, half)
    return binary(Op.MUL, square, base) if exponent % 2 else square


def _always_holds(type: Type, other: Type) -> bool:
    if type.is_float:
        return other.bits <= (type.bits if other.is_float else type.bits // 2)
    return not other.is_float and type.lowest <= other.lowest and other.highest <= type.highest


def lossless_cast(type: Type, value: Node) -> Node | None:
    """The value in another type, if that is sure to leave it unchanged."""
    if _always_holds(type, value.type):
        return cast(type, value)
    if value.op is Op.CONST:
        return const(type, value.value) if holds(type, value.value) else None
    if value.op is Op.CAST and _always_holds(value.type, value.args[0].type):
        return lossless_cast(type, value.args[0])
    if not type.is_float and not value.type.is_float:
        low, high = value_range(value)
        if type.lowest <= low and high <= type.highest:
            return cast(type, value)
    return None


def value_range(value: Node) -> tuple[int, int]:
    """Limits of an integer that follow from its constants and the types that it was cast from."""
    known: dict[Node, tuple[int, int]] = {}
    for current in postorder((value,)):
        type = current.type
        is_exact = all(each.type.kind in ("int", "uint") for each in (current, *current.args))
        ends = _possible_ends(current, [known[arg] for arg in current.args]) if is_exact else []
        fits = ends and type.lowest <= min(ends) and max(ends) <= type.highest
        known[current] = (min(ends), max(ends)) if fits else (type.lowest, type.highest)
    return known[value]


def _possible_ends(value: Node, ranges: list[tuple[int, int]]) -> list[int]:
    """Numbers among which the least and the greatest value lie. None if that is not known."""
    op = value.op
    if op is Op.CONST:
        return [value.value]
    if op is Op.CAST and not value.type.is_bool:
        return list(ranges[0])
    if op is Op.SELECT:
        return [*ranges[1], *ranges[2]]
    if op is Op.MOD and ranges[1][0] > 0:
        return [0, ranges[1][1] - 1]
    if op is Op.AND:
        return next(([0, high] for low, high in sorted(ranges, key=max) if low >= 0), [])
    if op is Op.DIV and ranges[1][0] <= 0:
        return []
    if op in (Op.SHL, Op.SHR) and not 0 <= ranges[1][0] <= ranges[1][1] < value.type.bits:
        return []
    return [_MONOTONIC[op](a, b) for a in ranges[0] for b in ranges[1]] if op in _MONOTONIC else []


_MONOTONIC: dict[Op, Callable[[int, int], int]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.floordiv,
    Op.SHL: operator.lshift,
    Op.SHR: operator.rshift,
    Op.MIN: min,
    Op.MAX: max,
}


def constant_int(value: Node) -> int | None:
    """The number, if the expression is made of integer constants alone."""
    if value.type.is_float or value.free:
        return None
    low, high = value_range(value)
    return low if low == high else None


def as_index(value: Node, what: str) -> Node:
    """A coordinate, a size or a factor: int32, or a type that always fits it."""
    if value.type is I32:
        return value
    if value.type.kind == "handle" or not _always_holds(I32, value.type):
        raise mistake(
            f"{what} has type {value.type}, which does not convert to int32 by itself",
            "Cast it with hl.i32(...).",
        )
    return cast(I32, value)


def clamp(value: Node, low: Node, high: Node) -> Node:
    return binary(Op.MAX, binary(Op.MIN, value, high), low)


def select(condition: Node, if_true: Node, if_false: Node) -> Node:
    return make(Op.SELECT, if_true.type, condition, if_true, if_false)


def variables_in(roots: Iterable[Node]) -> list[str]:
    """The names of the Vars and RVars, in order of first appearance."""
    return [each.name for each in postorder(root.plain for root in roots) if each.op is Op.VAR]


def with_args(original: Node, args: tuple[Node, ...]) -> Node:
    if args == original.args:
        return original
    return node(original.op, original.type, args, original.payload, original.site)


def substitute(root: Node, replacements: Mapping[str, Node]) -> Node:
    """Replaces variables, by name."""

    def visit(current: Node, args: tuple[Node, ...]) -> Node:
        if current.op is Op.VAR:
            return replacements.get(current.name, current)
        return with_args(current, args)

    return rewrite(root, visit)
