"""Pure variables, reduction variables and reduction domains."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, postorder
from ...engine.ir.pipeline import OUTERMOST, ReductionVar
from ...engine.ir.types import I32
from . import nodes
from .diagnostics import mistake
from .expr import Expr, ExprLike, Operand, is_sequence, to_node, wrap
from .locations import calling_span
from .names import fresh_name
from .protocols import Labelled, Shaped

PLACEHOLDER = "_"
_IMPLICIT = re.compile(r"_(\d+)")


def implicit_index(name: str) -> int:
    found = _IMPLICIT.fullmatch(name)
    return int(found[1]) if found else -1


class Var(Operand):
    """A coordinate of a Func, or a loop. Two Vars with one name are the same Var."""

    __slots__ = ("_name",)

    def __init__(self, name: str | None = None) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"a Var's name is a str, not {type(name).__name__}")
        self._name = fresh_name("v") if name is None else name

    def _as_node(self) -> Node:
        return nodes.variable(self._name)

    def name(self) -> str:
        return self._name

    def same_as(self, other: Var) -> bool:
        return self._name == other._name

    def is_implicit(self) -> bool:
        return implicit_index(self._name) >= 0

    def implicit_index(self) -> int:
        return implicit_index(self._name)

    def is_placeholder(self) -> bool:
        return self._name == PLACEHOLDER

    @staticmethod
    def implicit(index: int) -> Var:
        return Var(f"_{index}")

    @staticmethod
    def outermost() -> Var:
        """A loop of one iteration around all the others."""
        return Var(OUTERMOST)

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"<halide.Var '{self._name}'>"


class Range:
    """A minimum and an extent. A pair does wherever one is expected."""

    def __init__(
        self,
        min: ExprLike | tuple[ExprLike, ExprLike] | None = None,
        extent: ExprLike | None = None,
    ) -> None:
        if isinstance(min, tuple):
            min, extent = min
        self.min, self.extent = Expr(min), Expr(extent)


RangeLike: TypeAlias = Range | tuple[ExprLike | None, ExprLike | None]


def to_ranges(ranges: Sequence[RangeLike]) -> list[Range]:
    if not isinstance(ranges, Sequence) or not all(
        isinstance(each, Range) or (isinstance(each, tuple | list) and len(each) == 2)
        for each in ranges
    ):
        raise TypeError("expected a list of (min, extent) pairs, such as [(0, 10), (0, 20)]")
    return [each if isinstance(each, Range) else Range(*each) for each in ranges]


class Domain:
    """What an RDom ranges over. It freezes when a definition uses it."""

    def __init__(self, rvars: Sequence[ReductionVar], predicate: Node | None = None) -> None:
        self.rvars = tuple(rvars)
        self.names = tuple(RVarName(rvar.name, self) for rvar in rvars)
        self.predicate = predicate
        self.frozen = False


class RVarName(str):
    """An RVar's name in an expression. Equal only to itself, as two RDoms can share a name."""

    domain: Domain

    def __new__(cls, name: str, domain: Domain) -> RVarName:
        made = super().__new__(cls, name)
        made.domain = domain
        return made

    def __reduce__(self) -> tuple[object, ...]:
        return RVarName, (str(self), self.domain)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def __hash__(self) -> int:
        return id(self)


class RVar(Operand):
    """One dimension of an RDom, or a name for a loop that is split from one."""

    __slots__ = ("_domain", "_index", "_name")

    def __init__(self, name: str | RDom | None = None) -> None:
        self._domain: Domain | None = None
        self._index = 0
        if isinstance(name, RDom):
            only = name._only_rvar()
            self._name: str = only._name
            self._domain = only._domain
        elif name is None or isinstance(name, str):
            self._name = fresh_name("r") if name is None else name
        else:
            raise TypeError(f"an RVar's name is a str, not {type(name).__name__}")

    @classmethod
    def _of(cls, domain: Domain, index: int) -> RVar:
        made = cls(domain.rvars[index].name)
        made._domain, made._index = domain, index
        return made

    def _as_node(self) -> Node:
        if self._domain is None:
            raise mistake(
                f"the RVar {self._name} is not a dimension of any RDom, so it has no value",
                "Check how many dimensions the RDom has. An hl.RVar(name) only names a loop.",
            )
        return nodes.variable(self._domain.names[self._index])

    def name(self) -> str:
        return self._name

    def min(self) -> Expr:
        return wrap(self._domain.rvars[self._index].min if self._domain else None)

    def extent(self) -> Expr:
        return wrap(self._domain.rvars[self._index].extent if self._domain else None)

    def _text(self) -> str:
        return f"{self._name}({self.min()._text()}, {self.extent()._text()})"

    def __repr__(self) -> str:
        return f"<halide.RVar {self._text()}>"


class RDom(Operand):
    """The box that an update or an inline reduction loops over, first dimension innermost."""

    __array_ufunc__ = None  # or `np.float32(2) * r` would take it for a sequence

    def __init__(
        self,
        region: Sequence[RangeLike] | Shaped | None = None,
        name: str = "",
        *,
        buffer: Shaped | None = None,
        image_param: Shaped | None = None,
    ) -> None:
        region = buffer or image_param or region
        self._domain: Domain | None = None
        if isinstance(region, Shaped):
            name = region.name()
            dims = map(region.dim, range(region.dimensions()))
            region = [(dim.min(), dim.extent()) for dim in dims]
        self._name = name or fresh_name("r")
        if region is not None:
            ranges = to_ranges(region)
            self._domain = Domain([self._dimension(d, each) for d, each in enumerate(ranges)])
        self.x, self.y, self.z, self.w = (
            self[d] if d < self.dimensions() else RVar(self._rvar_name(d)) for d in range(4)
        )

    def _rvar_name(self, dimension: int) -> str:
        return f"{self._name}${'xyzw'[dimension] if dimension < 4 else dimension}"

    def _dimension(self, dimension: int, bounds: Range) -> ReductionVar:
        limits = to_node(bounds.min), to_node(bounds.extent)
        for part in postorder(limits):
            if part.op is Op.VAR or part.op is Op.CALL:
                cause = part.name if part.op is Op.VAR else f"the Func {part.callee.func.name}"
                raise mistake(
                    f"the bounds of dimension {dimension} of this RDom depend on {cause}",
                    "Give it fixed bounds that are large enough, and narrow them with `where`.",
                )
        low, extent = (nodes.cast(I32, limit) for limit in limits)
        return ReductionVar(self._rvar_name(dimension), low, extent, calling_span())

    def _only_rvar(self) -> RVar:
        if self.dimensions() != 1:
            raise mistake(
                f"an RDom of {self.dimensions()} dimensions cannot stand for one variable",
                "Name the dimension, as in r.x or r.y.",
            )
        return self.x

    def _as_node(self) -> Node:
        return self._only_rvar()._as_node()

    def defined(self) -> bool:
        return self._domain is not None

    def domain(self) -> Domain | None:
        return self._domain

    def same_as(self, other: RDom) -> bool:
        return self._domain is other._domain

    def dimensions(self) -> int:
        return len(self._domain.rvars) if self._domain else 0

    def where(self, predicate: ExprLike) -> None:
        """Keeps only the points at which the predicate holds. Calls add up."""
        domain = self._domain
        if domain is None:
            raise mistake("`where` was called on an undefined RDom")
        if domain.frozen:
            raise mistake(
                "this RDom cannot be given a predicate, as a definition has already used it",
                "Call `where` before the update that uses the RDom.",
            )
        condition = nodes.require_bool("the predicate of `where`", to_node(predicate))
        if domain.predicate is not None:
            condition = nodes.binary(Op.AND, domain.predicate, condition)
        domain.predicate = condition

    def __len__(self) -> int:
        return self.dimensions()

    def __iter__(self) -> Iterator[RVar]:
        return (self[d] for d in range(self.dimensions()))

    def __getitem__(self, dimension: int) -> RVar:
        if self._domain is None or not 0 <= dimension < self.dimensions():
            raise KeyError(f"this RDom has {self.dimensions()} dimensions, so no {dimension}")
        return RVar._of(self._domain, dimension)

    def __repr__(self) -> str:
        lines = "".join(f"  {rvar._text()}\n" for rvar in self)
        predicate = self._domain.predicate if self._domain else None
        where = "" if predicate is None else f" where ({wrap(predicate)._text()})"
        return f"<halide.RDom RDom(\n{lines}){where}>"


class VarOrRVar:
    """The name of a loop in a schedule."""

    def __init__(self, var: LoopLike | str, is_rvar: bool = False) -> None:
        if isinstance(var, VarOrRVar):
            var = var.rvar if var.is_rvar else var.var
        elif isinstance(var, RDom):
            var = var._only_rvar()
        elif isinstance(var, str):
            var = RVar(var) if is_rvar else Var(var)
        elif not isinstance(var, Var | RVar):
            raise TypeError(f"expected a Var or an RVar, not {type(var).__name__}")
        self.is_rvar: bool = isinstance(var, RVar)
        self.var: Var = var if isinstance(var, Var) else Var(var._name)
        self.rvar: RVar = var if isinstance(var, RVar) else RVar(var._name)

    def name(self) -> str:
        return self.var._name


LoopLike: TypeAlias = Var | RVar | RDom | VarOrRVar


def to_loop(var: LoopLike | str) -> VarOrRVar:
    if isinstance(var, str):
        raise TypeError(f"expected a Var or an RVar, not the string {var!r}")
    return VarOrRVar(var)


def expand_placeholder(args: Sequence[Node], dimensions: int) -> tuple[Node, ...]:
    """Replaces `hl._` by as many implicit variables as bring the arguments to `dimensions`."""
    places = [i for i, arg in enumerate(args) if arg.op is Op.VAR and arg.name == PLACEHOLDER]
    if not places:
        return tuple(args)
    if len(places) > 1:
        raise mistake("hl._ appears twice in one list of arguments", "Keep only one.")
    implicit = [nodes.variable(f"_{i}") for i in range(dimensions - len(args) + 1)]
    return (*args[: places[0]], *implicit, *args[places[0] + 1 :])


def to_coordinates(key: object, callee: Labelled) -> tuple[Node, ...]:
    """What stands between square brackets, as int32 nodes."""
    args = key if is_sequence(key) else (key,)
    made = [to_node(arg) for arg in args]
    return tuple(
        arg if arg.type is I32 else nodes.as_index(arg, f"argument {i + 1} of {callee.label}")
        for i, arg in enumerate(made)
    )


def vars(names: str) -> tuple[Var, ...]:
    """`x, y = hl.vars("x y")`"""
    return tuple(Var(name) for name in names.split())


_ = Var(PLACEHOLDER)
_0, _1, _2, _3, _4, _5, _6, _7, _8, _9 = map(Var.implicit, range(10))
