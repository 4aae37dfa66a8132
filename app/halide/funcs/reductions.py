"""Reductions that stand inside an expression. Each makes a Func with one update."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import overload

from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, const
from ..expressions import nodes
from ..expressions.diagnostics import mistake
from ..expressions.expr import Expr, ExprLike, to_node, wrap, wrap_all
from ..expressions.variables import Domain, RDom, RVarName
from .associativity import identity_of
from .definitions import define, domain_of
from .function import Function


class _Reduction:
    """The term's free variables become the arguments of the new Func."""

    def __init__(self, kind: str, args: Sequence[object], named: dict[str, object]) -> None:
        rdom = named.pop("rdom", None)
        given = list(args)
        name = given.pop() if given and isinstance(given[-1], str) else named.pop("name", kind)
        given += [named.pop("expr")] if "expr" in named else []
        if len(given) == 2 and isinstance(given[0], RDom):
            rdom = given.pop(0)
        if len(given) != 1 or named or not isinstance(rdom, RDom | None):
            raise TypeError(f"{kind}() takes ([rdom,] expr, name)")
        term = to_node(given[0])
        self.domain = _domain(kind, rdom, term)
        self.function = Function(str(name))
        free = [each for each in nodes.variables_in([term]) if each not in self.domain.names]
        if self.domain.predicate is not None:
            used = nodes.variables_in([self.domain.predicate])
            free += [each for each in used if each not in free and each not in self.domain.names]
        # An RVar of an enclosing reduction is an ordinary Var in here.
        inside = {each: nodes.variable(_plain(each)) for each in free}
        self.outer_args = tuple(map(nodes.variable, free))
        self.args = tuple(inside.values())
        self.term = nodes.substitute(term, inside)
        self.rvars = [nodes.variable(name) for name in self.domain.names]

    def finish(self, start: Sequence[Node], update: Callable[..., Sequence[Node]]) -> list[Node]:
        function, count = self.function, len(start)
        define(function, self.args, start)
        old = [function.call(self.args, index) for index in range(count)]
        define(function, self.args, update(*old))
        return [function.call(self.outer_args, index) for index in range(count)]


def _plain(name: str) -> str:
    return f"{name}.outer" if isinstance(name, RVarName) else name


def _domain(kind: str, rdom: RDom | None, term: Node) -> Domain:
    domain = domain_of([term], f"the argument of {kind}") if rdom is None else rdom._domain
    if domain is None:
        raise mistake(
            f"the argument of {kind} uses no RDom, so there is nothing to reduce over",
            f"Use an RVar in it, or name the RDom: hl.{kind}(r, ...).",
        )
    return domain


def _fold(kind: str, op: Op, args: Sequence[object], named: dict[str, object]) -> Expr:
    reduction = _Reduction(kind, args, named)
    term = reduction.term
    start = identity_of(op, term.type)
    return wrap(reduction.finish([start], lambda old: [nodes.binary(op, old, term)])[0])


def _search(
    kind: str, op: Op, args: Sequence[object], named: dict[str, object]
) -> tuple[Expr, ...]:
    reduction = _Reduction(kind, args, named)
    term, rvars = reduction.term, reduction.rvars
    worst = identity_of(Op.MIN if op is Op.LT else Op.MAX, term.type)

    def update(*old: Node) -> list[Node]:
        better = nodes.binary(op, term, old[-1])
        return [nodes.select(better, *pair) for pair in zip((*rvars, term), old, strict=True)]

    start = [const(rvar.type, 0) for rvar in rvars]
    return wrap_all(reduction.finish([*start, worst], update))


@overload
def sum(expr: ExprLike, name: str = "sum") -> Expr: ...
@overload
def sum(rdom: RDom, expr: ExprLike, name: str = "sum") -> Expr: ...
def sum(*args: object, **named: object) -> Expr:
    """Adds up over the RDom, in the type of the expression: a sum of uint8 wraps."""
    return _fold("sum", Op.ADD, args, named)


@overload
def product(expr: ExprLike, name: str = "product") -> Expr: ...
@overload
def product(rdom: RDom, expr: ExprLike, name: str = "product") -> Expr: ...
def product(*args: object, **named: object) -> Expr:
    """Multiplies over the RDom, in the type of the expression."""
    return _fold("product", Op.MUL, args, named)


@overload
def minimum(expr: ExprLike, name: str = "minimum") -> Expr: ...
@overload
def minimum(rdom: RDom, expr: ExprLike, name: str = "minimum") -> Expr: ...
def minimum(*args: object, **named: object) -> Expr:
    """The least value over the RDom."""
    return _fold("minimum", Op.MIN, args, named)


@overload
def maximum(expr: ExprLike, name: str = "maximum") -> Expr: ...
@overload
def maximum(rdom: RDom, expr: ExprLike, name: str = "maximum") -> Expr: ...
def maximum(*args: object, **named: object) -> Expr:
    """The greatest value over the RDom."""
    return _fold("maximum", Op.MAX, args, named)


@overload
def argmin(expr: ExprLike, name: str = "argmin") -> tuple[Expr, ...]: ...
@overload
def argmin(rdom: RDom, expr: ExprLike, name: str = "argmin") -> tuple[Expr, ...]: ...
def argmin(*args: object, **named: object) -> tuple[Expr, ...]:
    """The coordinates of the first least value over the RDom, and then that value."""
    return _search("argmin", Op.LT, args, named)


@overload
def argmax(expr: ExprLike, name: str = "argmax") -> tuple[Expr, ...]: ...
@overload
def argmax(rdom: RDom, expr: ExprLike, name: str = "argmax") -> tuple[Expr, ...]: ...
def argmax(*args: object, **named: object) -> tuple[Expr, ...]:
    """The coordinates of the first greatest value over the RDom, and then that value."""
    return _search("argmax", Op.GT, args, named)
