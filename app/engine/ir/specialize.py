"""Copies statements with some variables or conditions settled, and simplifies what follows."""

from __future__ import annotations

from collections.abc import Mapping

from .build import add, as_int, index, rebuild
from .expr import Expr, Op, rewrite
from .linear import highest, lowest
from .pipeline import LoopKind
from .stmt import NOTHING, For, If, Stmt, Variable, map_children, map_expressions

_DROPPED_WHEN_SINGLE = (LoopKind.SERIAL, LoopKind.UNROLLED, LoopKind.VECTORIZED)


def counter(name: str, first: Expr, extent: Expr) -> Variable:
    """A fresh variable for a loop, with the range that its bounds allow."""
    low = lowest(first)
    return Variable(name, low, max(low, highest(add(first, extent)) - 1))


def most_iterations(loop: For) -> int:
    """At an edge, the extent may have lost the limit that the variable still has."""
    return max(0, min(highest(loop.extent), loop.var.high - loop.var.low + 1))


def specialize(
    stmt: Stmt, values: Mapping[Variable, Expr], choices: Mapping[Expr, Expr] | None = None
) -> Stmt:
    """Replaces variables by `values`, and the plain nodes in `choices` by an operand or constant.

    Every loop of the copy has a fresh variable, so no variable is ever bound twice. Each node in
    `choices` must depend on one of `values`.
    """
    return _Copier(dict(values), choices or {}).copy(stmt)


class _Copier:
    def __init__(self, values: dict[Variable, Expr], choices: Mapping[Expr, Expr]) -> None:
        self.values, self.choices = values, choices
        self.done: dict[Expr, Expr] = {}

    def expr(self, e: Expr) -> Expr:
        return rewrite(e, self._visit, self.done, self._changes)

    def _changes(self, e: Expr) -> bool:
        return not self.values.keys().isdisjoint(e.free)

    def _visit(self, e: Expr, args: tuple[Expr, ...]) -> Expr:
        if e.op is Op.INDEX:
            return self.values[e.var]
        chosen = self.choices.get(e.plain)
        if chosen is None:
            return rebuild(e, args)
        return args[e.plain.args.index(chosen)] if e.op in (Op.MIN, Op.MAX) else chosen

    def copy(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, For):
            return self._loop(stmt)
        if isinstance(stmt, If):
            condition = self.expr(stmt.condition)
            if condition.op is Op.CONST:
                return self.copy(stmt.body if condition.integer else stmt.otherwise)
            body, otherwise = self.copy(stmt.body), self.copy(stmt.otherwise)
            is_empty = body is NOTHING and otherwise is NOTHING
            return NOTHING if is_empty else If(condition, body, otherwise, stmt.site)
        return map_children(map_expressions(stmt, self.expr), self.copy)

    def _loop(self, loop: For) -> Stmt:
        first, extent = self.expr(loop.min), self.expr(loop.extent)
        if highest(extent) <= 0:
            return NOTHING
        if as_int(extent) == 1 and loop.kind in _DROPPED_WHEN_SINGLE:
            self.values[loop.var] = first
            return self.copy(loop.body)
        var = counter(loop.var.name, first, extent)
        var.low, var.high = max(var.low, loop.var.low), min(var.high, loop.var.high)
        if var.low > var.high:
            return NOTHING
        self.values[loop.var] = index(var)
        body = self.copy(loop.body)
        return NOTHING if body is NOTHING else loop.over(var, first, extent, body)
