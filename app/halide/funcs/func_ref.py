"""`f[x, y]`: a call of a Func, before it is known whether it is read or defined."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...base.source import Site
from ...engine.ir.expr import Callee, Op, node
from ...engine.ir.expr import Expr as Node
from ..expressions.callers import current_chain, noted
from ..expressions.diagnostics import listed, mistake
from ..expressions.expr import Expr, ExprLike, Operand
from ..expressions.locations import here
from ..expressions.variables import expand_placeholder
from .function import Function


class FirstUpdate(Operand):
    """The right-hand side of `f[x] += operand`, where `f` has no definition yet."""

    def __init__(self, ref: FuncRef, op: Op, operand: ExprLike) -> None:
        self.ref, self.op, self.operand = ref, op, operand

    def updates(self, function: Function, args: tuple[Node, ...]) -> bool:
        same_point = [arg.plain for arg in args] == [arg.plain for arg in self.ref._args]
        return function is self.ref._function and same_point

    def _as_node(self) -> Node:
        raise _undefined(self.ref._function, self.ref._site)


class FuncRef(Operand):
    __slots__ = ("_args", "_chain", "_function", "_site")

    def __init__(self, function: Function, args: tuple[Node, ...]) -> None:
        self._function, self._args, self._site = function, args, here()
        self._chain = current_chain()
        if function.stages:
            self._args = self._checked_args()

    def _checked_args(self) -> tuple[Node, ...]:
        function = self._function
        args = expand_placeholder(self._args, len(function.args))
        if len(args) != len(function.args):
            name = function.label.removesuffix("_im") if function.passes_image else function.label
            raise mistake(
                f"{name} has {len(function.args)} dimensions, but is called with {len(args)}",
                f"It was defined as {name}[{listed(function.args)}]."
                if not function.passes_image
                else "Give one coordinate for each dimension, x first.",
            )
        return args

    def _as_nodes(self) -> tuple[Node, ...]:
        function = self._function
        if not function.stages:
            raise _undefined(function, self._site)
        args = self._args if len(self._args) == len(function.args) else self._checked_args()
        return tuple(
            noted(node(Op.CALL, type, args, Callee(function, index), self._site), self._chain)
            for index, type in enumerate(function.types)
        )

    def _as_node(self) -> Node:
        values = self._as_nodes()
        if len(values) > 1:
            name = self._function.label
            raise mistake(
                f"{name} holds a Tuple of {len(values)} values, which is not one Expr",
                f"Pick a value, as in {name}[...][0].",
            )
        return values[0]

    def size(self) -> int:
        return len(self._as_nodes())

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return self.size()

    def __iter__(self) -> Iterator[FuncTupleElementRef]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> FuncTupleElementRef:
        values, name = self._as_nodes(), self._function.label
        if len(values) == 1:
            raise mistake(f"{name} holds one value, not a Tuple", f"Leave out the [{index}].")
        if not 0 <= index < len(values):
            raise mistake(f"{name} holds {len(values)} values, so no value {index}")
        return FuncTupleElementRef(values[index], index)

    def _first_update(self, op: Op, other: ExprLike) -> Any:
        return None if self._function.stages else FirstUpdate(self, op, other)

    def __add__(self, other: ExprLike) -> Expr:
        return self._first_update(Op.ADD, other) or super().__add__(other)

    def __sub__(self, other: ExprLike) -> Expr:
        return self._first_update(Op.SUB, other) or super().__sub__(other)

    def __mul__(self, other: ExprLike) -> Expr:
        return self._first_update(Op.MUL, other) or super().__mul__(other)

    def __truediv__(self, other: ExprLike) -> Expr:
        return self._first_update(Op.DIV, other) or super().__truediv__(other)


def _undefined(function: Function, site: Site) -> Exception:
    return mistake(
        f"{function.label} is called before it is defined",
        f"Define it first, as in {function.label}[x, y] = ...",
        site.span,
    )


class FuncTupleElementRef(Operand):
    """`f[x, y][0]`"""

    __slots__ = ("_index", "_node")

    def __init__(self, value: Node, index: int) -> None:
        self._node, self._index = value, index

    def _as_node(self) -> Node:
        return self._node

    def index(self) -> int:
        return self._index
