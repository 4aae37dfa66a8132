"""Expressions and their operators."""

from __future__ import annotations

import numbers
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeGuard, Union

import numpy as np

from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, const, node
from ...engine.ir.types import BOOL, F32, HANDLE, I32, I64
from . import nodes
from .datatypes import Type, public_type
from .diagnostics import mistake, warn_in_python
from .formatting import format_node
from .protocols import NotCopyable

ExprLike: TypeAlias = Union["Operand", int, float, np.number[Any], np.bool_]


class Operand(NotCopyable):
    """Anything that can stand in an expression: an Expr, a Var, a Param, a call of a Func."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    def _as_node(self) -> Node:
        raise NotImplementedError

    def __add__(self, other: ExprLike) -> Expr:
        return operate(Op.ADD, self, other)

    def __radd__(self, other: ExprLike) -> Expr:
        return operate(Op.ADD, other, self)

    def __sub__(self, other: ExprLike) -> Expr:
        return operate(Op.SUB, self, other)

    def __rsub__(self, other: ExprLike) -> Expr:
        return operate(Op.SUB, other, self)

    def __mul__(self, other: ExprLike) -> Expr:
        return operate(Op.MUL, self, other)

    def __rmul__(self, other: ExprLike) -> Expr:
        return operate(Op.MUL, other, self)

    def __truediv__(self, other: ExprLike) -> Expr:
        return operate(Op.DIV, self, other)

    def __rtruediv__(self, other: ExprLike) -> Expr:
        return operate(Op.DIV, other, self)

    def __floordiv__(self, other: ExprLike) -> Expr:
        return _floored(operate(Op.DIV, self, other))

    def __rfloordiv__(self, other: ExprLike) -> Expr:
        return _floored(operate(Op.DIV, other, self))

    def __mod__(self, other: ExprLike) -> Expr:
        return operate(Op.MOD, self, other)

    def __rmod__(self, other: ExprLike) -> Expr:
        return operate(Op.MOD, other, self)

    def __pow__(self, other: ExprLike) -> Expr:
        return wrap(nodes.power(self._as_node(), to_node(other)))

    def __rpow__(self, other: ExprLike) -> Expr:
        return wrap(nodes.power(to_node(other), self._as_node()))

    def __lshift__(self, other: ExprLike) -> Expr:
        if isinstance(other, int) and other < 0:
            return operate(Op.SHR, self, -other)
        return operate(Op.SHL, self, other)

    def __rlshift__(self, other: ExprLike) -> Expr:
        return wrap(nodes.binary(Op.SHL, to_node(other), self._as_node()))

    def __rshift__(self, other: ExprLike) -> Expr:
        if isinstance(other, int) and other < 0:
            return operate(Op.SHL, self, -other)
        return operate(Op.SHR, self, other)

    def __rrshift__(self, other: ExprLike) -> Expr:
        return wrap(nodes.binary(Op.SHR, to_node(other), self._as_node()))

    def __and__(self, other: ExprLike) -> Expr:
        return operate(Op.AND, self, other)

    def __rand__(self, other: ExprLike) -> Expr:
        return operate(Op.AND, other, self)

    def __or__(self, other: ExprLike) -> Expr:
        return operate(Op.OR, self, other)

    def __ror__(self, other: ExprLike) -> Expr:
        return operate(Op.OR, other, self)

    def __xor__(self, other: ExprLike) -> Expr:
        return operate(Op.XOR, self, other)

    def __rxor__(self, other: ExprLike) -> Expr:
        return operate(Op.XOR, other, self)

    def __lt__(self, other: ExprLike) -> Expr:
        return operate(Op.LT, self, other)

    def __le__(self, other: ExprLike) -> Expr:
        return operate(Op.LE, self, other)

    def __gt__(self, other: ExprLike) -> Expr:
        return operate(Op.GT, self, other)

    def __ge__(self, other: ExprLike) -> Expr:
        return operate(Op.GE, self, other)

    def __eq__(self, other: ExprLike) -> Expr:  # type: ignore[override]
        return operate(Op.EQ, self, other)

    def __ne__(self, other: ExprLike) -> Expr:  # type: ignore[override]
        return operate(Op.NE, self, other)

    def __neg__(self) -> Expr:
        return operate(Op.SUB, 0, self)

    def __invert__(self) -> Expr:
        value = self._as_node()
        nodes.require_integer("the operator ~", value)
        return wrap(nodes.make(Op.NOT, value.type, value))

    def logical_not(self) -> Expr:
        value = nodes.require_bool("the argument of logical_not", self._as_node())
        return wrap(nodes.make(Op.NOT, BOOL, value))


class Expr(Operand):
    """A value that is computed when the pipeline runs."""

    __slots__ = ("_node",)

    def __init__(self, value: ExprLike | str | None = None) -> None:
        if isinstance(value, Expr):
            self._node: Node | None = value._node
        else:
            self._node = None if value is None else to_node_or_text(value)

    def _as_node(self) -> Node:
        if self._node is None:
            raise mistake("this Expr is undefined", "Give it a value, such as hl.Expr(0).")
        return self._node

    def defined(self) -> bool:
        return self._node is not None

    def type(self) -> Type:
        return public_type(self._as_node().type)

    def __bool__(self) -> bool:
        raise ValueError(
            f"The halide.Expr ({self._text()}) has no truth value while the pipeline is being"
            " defined. Write & and | for `and` and `or`, and hl.select for `if`."
        )

    def _text(self) -> str:
        return "(undefined)" if self._node is None else format_node(self._node)

    def __repr__(self) -> str:
        if self._node is None:
            return "<undefined halide.Expr>"
        type = "char64" if nodes.is_text(self._node) else self._node.type
        return f"<halide.Expr of type {type}: {self._text()}>"


class Tuple(NotCopyable):
    """Several Exprs. A plain Python tuple does wherever one is expected."""

    def __init__(self, values: TupleLike) -> None:
        self._nodes = to_nodes(values)
        if not self._nodes:
            raise mistake("a Tuple needs at least one value")

    def __len__(self) -> int:
        return len(self._nodes)

    def __getitem__(self, index: int) -> Expr:
        return wrap(self._nodes[index])

    def __iter__(self) -> Iterator[Expr]:
        return map(wrap, self._nodes)

    def __repr__(self) -> str:
        return f"<halide.Tuple of size {len(self._nodes)}>"


TupleLike: TypeAlias = Tuple | Sequence[ExprLike] | ExprLike


def wrap(value: Node | None) -> Expr:
    made = object.__new__(Expr)
    made._node = value
    return made


def wrap_all(values: Iterable[Node]) -> tuple[Expr, ...]:
    return tuple(map(wrap, values))


def _is_int32(value: object) -> bool:
    return isinstance(value, int | np.integer | np.bool_) and -(1 << 31) <= int(value) < 1 << 31


def _literal(value: object) -> Node | None:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, bool | np.bool_):
        return const(BOOL, int(value))
    if isinstance(value, numbers.Integral):
        for type in (I32, I64):
            if type.lowest <= int(value) <= type.highest:
                return const(type, int(value))
    if not isinstance(value, numbers.Real):
        return None
    rounded = const(F32, float(value))
    if struct.pack("d", float(value)) != rounded.payload:
        warn_in_python(
            f"The floating-point value {float(value):.17f} will be interpreted as a float32 by"
            " Halide and lose precision; add an explicit `f32()` or `f64()` cast to avoid this"
            " warning."
        )
    return rounded


def to_node(value: object) -> Node:
    if isinstance(value, Operand):
        return value._as_node()
    made = _literal(value)
    if made is None:
        raise TypeError(f"expected a halide.Expr or a number, not {type(value).__name__}")
    return made


def to_expr(value: ExprLike) -> Expr:
    return wrap(to_node(value))


def to_node_or_text(value: object) -> Node:
    return node(Op.CONST, HANDLE, (), value) if isinstance(value, str) else to_node(value)


def is_sequence(value: object) -> TypeGuard[Sequence[object]]:
    """As in Halide, any class with a length and indexing counts, such as a script's Complex."""
    if isinstance(value, tuple | list):
        return True
    if isinstance(value, Operand | str) or (isinstance(value, np.ndarray) and not value.ndim):
        return False
    return hasattr(value, "__len__") and hasattr(value, "__getitem__")


def to_nodes(value: object) -> tuple[Node, ...]:
    """The values of a Tuple, of a sequence or of a call of a Func; otherwise just the one."""
    if isinstance(value, Tuple):
        return value._nodes
    if is_sequence(value):
        return tuple(to_node(value[index]) for index in range(len(value)))
    several = getattr(value, "_as_nodes", None)
    return several() if several else (to_node(value),)


def to_index(value: object, what: str) -> Node:
    return nodes.as_index(to_node(value), what)


def operate(op: Op, left: Any, right: Any) -> Any:
    if isinstance(right, np.ndarray) and not right.ndim:
        right = right[()]
    if _is_int32(right):
        a = left._as_node()
        return wrap(nodes.binary(op, a, nodes.literal_beside(a, int(right))))
    if _is_int32(left):
        b = right._as_node()
        return wrap(nodes.binary(op, nodes.literal_beside(b, int(left)), b))
    if isinstance(left, _OPERANDS) and isinstance(right, _OPERANDS):
        return wrap(nodes.binary(op, to_node(left), to_node(right)))
    return NotImplemented


_OPERANDS = (Operand, numbers.Real)


def _floored(quotient: Expr) -> Expr:
    if quotient is not NotImplemented and quotient._as_node().type.is_float:
        return wrap(nodes.math_call("floor", quotient._as_node()))
    return quotient
