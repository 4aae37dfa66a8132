"""A scheduled program as the rules read it: each store, with the loops around it."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple

from ...base.source import Site
from ...engine.ir.build import as_int, sub, substitute
from ...engine.ir.expr import Expr, Op, const, postorder
from ...engine.ir.pipeline import Definition, FuncDef, LoopKind, PipelineDef
from ...engine.ir.program import LoweredProgram
from ...engine.ir.specialize import most_iterations as trips
from ...engine.ir.stmt import (
    Allocate,
    For,
    If,
    Produce,
    Stmt,
    Storage,
    Store,
    Variable,
    children,
    expressions,
    usual_values,
)
from ...engine.ir.types import I32, Type
from ...engine.lower.instrument.counting import Tally
from ...engine.lower.loops.flatten import element_index
from ...schedule.directive import LoopArg
from . import fixes
from .fixes import Steps, name_of


class Access(NamedTuple):
    storage: Storage
    coordinates: tuple[Expr, ...]
    site: Site
    is_store: bool

    @property
    def buffer(self) -> str:
        """The name of its Func or input."""
        return self.storage.func or self.storage.name

    @property
    def element(self) -> Expr:
        return element_index(self.storage, self.coordinates).plain

    @property
    def is_indirect(self) -> bool:
        return any(coordinate.reads for coordinate in self.coordinates)


@dataclass(eq=False)
class Nest:
    store: Store
    around: tuple[Stmt, ...]  # outermost first
    func: FuncDef
    count: float = 0  # times that it runs in one run of the pipeline
    _strides: dict[tuple[Access, For], int | None] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.func.name

    @property
    def title(self) -> str:
        return f"`{self.name}`" + (f", update {self.store.stage - 1}" if self.store.stage else "")

    @property
    def definition(self) -> Definition:
        return self.func.stages[self.store.stage]

    @cached_property
    def loops(self) -> list[For]:
        """Outermost first, without those of one iteration."""
        return [each for each in self.around if isinstance(each, For) and trips(each) > 1]

    @cached_property
    def own_loops(self) -> list[For]:
        return [each for each in self.loops if each.site.func == self.name]

    @property
    def root(self) -> str:
        """The Func at the root whose loops hold it."""
        return next((each.func for each in self.around if isinstance(each, Produce)), self.name)

    @property
    def conditions(self) -> list[If]:
        return [each for each in self.around if isinstance(each, If)]

    def innermost(self, kind: LoopKind) -> For | None:
        return next((each for each in reversed(self.loops) if each.kind is kind), None)

    @cached_property
    def accesses(self) -> list[Access]:
        """Its distinct loads, then its writes."""
        nodes = postorder(expressions(self.store), enter=lambda e: e.reads)
        loads = {e.plain: e for e in nodes if e.op is Op.LOAD}.values()
        site = self.store.site
        found = [Access(e.storage, e.args, _located(e.site, site), False) for e in loads]
        return found + [Access(w.storage, w.index, site, True) for w in self.store.writes]

    @cached_property
    def widest(self) -> Type:
        """Of what it loads, stores and computes. Integers are widened, to 32 bits at most."""
        values = (write.value for write in self.store.writes)
        computed = postorder(values, enter=lambda e: e.reads and e.op is not Op.LOAD)
        types = [e.type for e in computed if e.type.is_float or e.type.bytes <= 4]
        return max([*(each.storage.type for each in self.accesses), *types], key=lambda t: t.bytes)

    def stride(self, access: Access, loop: For) -> int | None:
        """Elements from one iteration to the next, away from the edges; None unless steady."""
        if (access, loop) not in self._strides:
            steps = set(steps_of(access.element, loop.var))
            self._strides[access, loop] = steps.pop() if len(steps) == 1 else None
        return self._strides[access, loop]

    @property
    def steps(self) -> Steps:
        """Its stage, to which a fix gives directives."""
        return fixes.steps(self.func, self.store.stage)

    def arg(self, dimension: int) -> LoopArg:
        return LoopArg(self.func.args[dimension])

    def new_loop(self, hint: str, is_reduction: bool = False) -> LoopArg:
        return fixes.new_loop(self.func, hint, is_reduction)


def find_nests(
    pipeline: PipelineDef, program: LoweredProgram, counts: Counter[Tally] | None
) -> list[Nest]:
    """With no `counts`, each loop is taken to run its longest."""
    funcs = {func.name: func for func in pipeline.funcs}
    stages: dict[Tally, list[Nest]] = {}
    for stmt, around in placed(program.body):
        if isinstance(stmt, Store) and (func := funcs.get(stmt.writes[0].storage.func or "")):
            nest = Nest(stmt, around, func)
            stages.setdefault(Tally("stores", func.name, stmt.stage), []).append(nest)
    for tally, copies in stages.items():
        sizes = [prod(map(trips, nest.loops)) for nest in copies]
        for nest, size in zip(copies, sizes, strict=True):
            nest.count = size if counts is None else counts[tally] * size / sum(sizes)
    return [nest for copies in stages.values() for nest in copies if nest.count]


def placed(body: Stmt) -> Iterator[tuple[Stmt, tuple[Stmt, ...]]]:
    """Each statement, with those around it."""
    pending: list[tuple[Stmt, tuple[Stmt, ...]]] = [(body, ())]
    while pending:
        stmt, around = pending.pop()
        yield stmt, around
        inside = (*around, stmt) if isinstance(stmt, For | If | Produce | Allocate) else around
        pending += [(child, inside) for child in reversed(children(stmt))]


def level(loop: For, nests: Iterable[Nest]) -> tuple[FuncDef, For]:
    """The arguments of a `compute_at` for a loop that lies around one of the nests."""
    return next(nest.func for nest in nests if nest.name == loop.site.func), loop


def shown(loop: For) -> str:
    """For a message: `r.x` for an unnamed RDom's `r4$x`, and `x` for the lanes split off x."""
    name = name_of(loop).partition(".")[0]
    domain, is_rvar, axis = name.partition("$")
    return f"`{domain.rstrip('0123456789')}.{axis}`" if is_rvar else f"`{name}`"


def line_of(site: Site) -> str:
    return f"{os.path.basename(site.span.file)}:{site.span.line}" if site.span else "no line"


def at_middles(e: Expr, fixed: Mapping[Variable, int]) -> Expr:
    """With the counters that are not `fixed` at the middle of their ranges."""
    counters = (var for var in e.free if isinstance(var, Variable))
    values = {var: const(I32, fixed.get(var, (var.low + var.high) // 2)) for var in counters}
    return substitute(e, usual_values(e) | values)


def steps_of(e: Expr, var: Variable) -> list[int | None]:
    """How `e` changes over a few iterations in the middle; None where data decides it."""
    if var not in e.free:
        return [0]
    first = max(var.low, (var.low + var.high) // 2 - 1)
    values = [at_middles(e, {var: n}) for n in range(first, min(first + 2, var.high) + 1)]
    return [as_int(sub(values[n + 1], values[n])) for n in range(len(values) - 1)]


def _located(site: Site | None, otherwise: Site) -> Site:
    return site if site and site.span else otherwise
