"""Counts exactly how often each store, production, allocation and task happens in one run.

    for y in [0, 100):                     for y in [0, 100):
      for x in [0, y):            =>         counts[0] += 8 * y
        for k in [0, 8): f[x, y] += ...

Loops on which no count depends become factors, so most counts are constants. What is left is a
small program. It keeps the stores that decide a condition or an extent, and nothing else.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ....base.source import Site
from ...ir import build
from ...ir.compiling import compiling
from ...ir.expr import Expr, const
from ...ir.pipeline import Image, LoopKind
from ...ir.program import LoweredProgram
from ...ir.stmt import (
    NOTHING,
    Allocate,
    For,
    If,
    Produce,
    Stmt,
    Storage,
    Store,
    Write,
    block,
    children,
    expressions,
    walk,
)
from ...ir.types import I32, I64

_INTERNAL = Site(None)
_REAL_WORK = object()  # among a statement's needs: it holds a store that has to run


class Tally(NamedTuple):
    what: Literal["stores", "productions", "allocations", "tasks"]
    func: str | None
    # The stage of stores, the Storage of allocations, the Site of tasks.
    which: int | Storage | Site | None = None


@dataclass
class Counting:
    known: Counter[Tally]
    # Adds the rest of `tallies[i]` to element i of one more buffer, of int64, after the others.
    program: LoweredProgram | None
    tallies: list[Tally]


def task_tally(loop: For) -> Tally:
    return Tally("tasks", loop.site.func, loop.site)


def plan_counting(program: LoweredProgram) -> Counting:
    """For a program from `build_program`. What it gives still has to go through the passes."""
    planner = _Planner(program)
    with compiling():
        body = planner.visit(program.body, const(I64, 1), certain=True)
    if not planner.slots:
        return Counting(planner.known, None, [])
    counts = planner.counts
    counts.extents, counts.size = (len(planner.slots),), len(planner.slots)
    rest = replace(
        program,
        body=body,
        buffers=(*program.buffers, counts),
        messages=list(program.messages),
        remarks=[],
    )
    return Counting(planner.known, rest, list(planner.slots))


def _deciding_storages(body: Stmt) -> set[Storage]:
    """Those whose contents reach a condition or a loop's range."""
    statements = list(walk(body))
    stores = [stmt for stmt in statements if isinstance(stmt, Store)]
    control = [e for stmt in statements if isinstance(stmt, For | If) for e in expressions(stmt)]
    found: set[Storage] = set()
    fresh = {storage for e in control for storage in e.reads}
    while fresh:
        found |= fresh
        feeding = [store for store in stores if any(w.storage in fresh for w in store.writes)]
        used = [e for store in feeding for e in expressions(store)]
        used += [e for storage in fresh for e in storage.mins]
        written = {write.storage for store in feeding for write in store.writes}
        fresh = written.union(*(e.reads for e in used)) - found
    return found


class _Planner:
    def __init__(self, program: LoweredProgram) -> None:
        self.known: Counter[Tally] = Counter()
        self.slots: dict[Tally, int] = {}
        self.counts = Storage("counts", I64, "counts", Image("counts", I64, 1), (build.ZERO,))
        self.counts.strides = (1,)
        self._deciding = _deciding_storages(program.body)
        self._needs: dict[Stmt, frozenset[object]] = {}

    def visit(self, stmt: Stmt, times: Expr, certain: bool) -> Stmt:
        """`stmt` stands for `times` runs of itself; `certain`: it is inside no loop or If."""
        if isinstance(stmt, For):
            return self._loop(stmt, times, certain)
        if isinstance(stmt, If):
            body, otherwise = (self.visit(arm, times, False) for arm in children(stmt))
            is_empty = body is NOTHING and otherwise is NOTHING
            return NOTHING if is_empty else If(stmt.condition, body, otherwise, stmt.site)
        if isinstance(stmt, Store):
            tally = Tally("stores", stmt.writes[0].storage.func, stmt.stage)
            kept = replace(stmt, atomic=False) if self._decides(stmt) else NOTHING
            return block([self._add(tally, times, certain), kept])
        inner = block([self.visit(child, times, certain) for child in children(stmt)])
        if isinstance(stmt, Produce):
            tallies = [Tally("productions", stmt.func)]
            tallies += [Tally("tasks", stmt.func, stmt.site)] * stmt.is_async  # as its fork's
            return block([*(self._add(tally, times, certain) for tally in tallies), inner])
        if isinstance(stmt, Allocate):
            tally = Tally("allocations", stmt.storage.func, stmt.storage)
            if stmt.storage in self._deciding:
                inner = replace(stmt, body=inner)
            return block([self._add(tally, times, certain), inner])
        return inner

    def _loop(self, loop: For, times: Expr, certain: bool) -> Stmt:
        trips = build.mul(times, build.cast(I64, build.maximum(loop.extent, 0)))
        is_parallel = loop.kind is LoopKind.PARALLEL
        tasks = self._add(task_tally(loop), trips, certain) if is_parallel else NOTHING
        if self._needs_of(loop.body).isdisjoint((loop.var, _REAL_WORK)):
            return block([tasks, self.visit(loop.body, trips, certain)])
        body = self.visit(loop.body, times, False)
        return block([tasks, replace(loop, kind=LoopKind.SERIAL, body=body, partition="never")])

    def _add(self, tally: Tally, amount: Expr, certain: bool) -> Stmt:
        if certain and (number := build.as_int(amount)) is not None:
            self.known[tally] += number
            return NOTHING
        slot = (const(I32, self.slots.setdefault(tally, len(self.slots))),)
        total = build.add(build.load(self.counts, slot), amount)
        return Store((Write(self.counts, slot, total),), _INTERNAL, stage=1)

    def _decides(self, store: Store) -> bool:
        return store.writes[0].storage in self._deciding

    def _needs_of(self, stmt: Stmt) -> frozenset[object]:
        """The loop counters on which the counts inside depend."""
        if stmt not in self._needs:
            needs = frozenset().union(*map(self._needs_of, children(stmt)))
            if isinstance(stmt, For):
                needs |= stmt.extent.free | (stmt.min.free if stmt.var in needs else frozenset())
            elif isinstance(stmt, If):
                needs |= stmt.condition.free
            elif isinstance(stmt, Store) and self._decides(stmt):
                needs |= {_REAL_WORK}
            self._needs[stmt] = needs
        return self._needs[stmt]
