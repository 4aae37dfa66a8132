"""A pipeline after inlining, with its shapes bound: what loop nests are built from."""

from __future__ import annotations

from dataclasses import dataclass, field

from ....base.source import Site, Span
from ...ir.expr import Expr
from ...ir.intervals import Interval
from ...ir.pipeline import Definition, FuncDef, Level, Loop
from ...ir.stmt import Storage, Variable, Write

Box = tuple[Interval, ...]
Coordinates = tuple[Expr, ...]


@dataclass(eq=False)
class StoredFunc:
    """A Func that is stored somewhere."""

    source: FuncDef
    storages: tuple[Storage, ...]  # an output's buffers; otherwise stand-ins until it is placed
    compute_at: Level | None = None
    stages: list[StoredStage] = field(default_factory=list)
    places: set[LoopSlot] = field(default_factory=set)  # the loops that it is computed at
    inside: set[LoopSlot] = field(default_factory=set)  # those, and all loops around them

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def is_output(self) -> bool:
        return bool(self.source.outputs)

    @property
    def follows_its_uses(self) -> bool:
        """It has no compute level, yet updates keep it from being inlined."""
        return self.compute_at is None and not self.is_output

    def site(self, span: Span | None = None) -> Site:
        return Site(span or self.source.span, self.name)

    def directive_site(self, directive: str) -> Site:
        return self.site(self.source.directive_spans.get(directive))


Buffer = StoredFunc | Storage  # a Storage here is an input


@dataclass(eq=False)
class StoredStage:
    """One definition, in terms of symbols that stand for its pure and reduction variables."""

    func: StoredFunc
    index: int
    definition: Definition
    symbols: dict[str, Variable]
    pure: dict[int, Variable]  # by the dimension that each one indexes
    domain: dict[Variable, Interval]  # of the reduction variables
    writes: list[Write]
    conditions: list[Expr]  # the predicate's conjuncts
    reads: dict[Buffer, list[Expr]]  # LOAD nodes
    inlined: dict[str, set[Coordinates]]  # where each inlined Func is evaluated
    loops: list[LoopSlot] = field(default_factory=list)  # outermost first

    @property
    def site(self) -> Site:
        return self.func.site(self.definition.span)


@dataclass(eq=False)
class LoopSlot:
    """One loop of a stage. `compute_with` makes several stages share it."""

    owners: list[tuple[StoredStage, Loop]]

    @property
    def loop(self) -> Loop:
        return self.owners[0][1]
