"""What cannot be measured inside a kernel: the bytes that it must move, and whose work it does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from ....base.source import Site
from ....engine.ir.expr import Expr, Op, postorder
from ....engine.ir.linear import highest, lowest
from ....engine.ir.stmt import (
    NOTHING,
    For,
    If,
    Invoke,
    Stmt,
    Storage,
    Store,
    children,
    expressions,
)
from ....engine.lower.gpu.kernel import STAGE, Kernel, accesses
from ..nests import Nest
from ..work import operations_of

_FREE = (Op.CONST, Op.INDEX, Op.PARAM, Op.SHUFFLE, Op.RAMP, Op.REINTERPRET)
LOAD_COST = 4  # in simple operations; a store costs the same
_COSTS = {Op.LOAD: LOAD_COST, Op.DIV: 4, Op.MOD: 4, Op.MATH: 8}


class Rates(NamedTuple):
    """A device's, in a second."""

    operations: float
    bytes: float


def cost_of(e: Expr) -> int:
    return 0 if e.op in _FREE else _COSTS.get(e.op, 1)


def nests_of(kernel: Kernel, nests: Sequence[Nest]) -> list[Nest]:
    """The stages that lie in it."""
    return [nest for nest in nests if kernel.loop in nest.around]


def least_seconds(
    kernel: Kernel, nests: Sequence[Nest], launches: float, rates: Rates
) -> tuple[float, float]:
    """For the arithmetic of its `nests` in one run, and for its bytes."""
    done = sum(sum(operations_of(nest).values()) for nest in nests)
    return done / rates.operations, least_bytes(kernel) * launches / rates.bytes


def repeated(stmt: Stmt, times: int, both_arms: bool) -> Iterator[tuple[Stmt, int]]:
    """Each statement with the most times that one work-item runs it."""
    yield stmt, times
    inner = children(stmt)[:1] if isinstance(stmt, If) and not both_arms else children(stmt)
    for child in inner:
        if child is not NOTHING:
            trips = stmt.var.high + 1 if isinstance(stmt, For) else 1
            yield from repeated(child, times * trips, both_arms)


def least_bytes(kernel: Kernel) -> int:
    """Of global memory, for one launch: each byte read counts once, and each byte written."""
    work_items = kernel.work_items * kernel.groups
    buffers = set(kernel.buffers())
    touches: Counter[tuple[Storage, bool]] = Counter()
    ends: dict[tuple[Storage, bool], tuple[int, int]] = {}
    for stmt, times in repeated(kernel.body, work_items, both_arms=True):
        for storage, index, store in accesses(stmt) if isinstance(stmt, Store) else _tested(stmt):
            if storage in buffers:
                lanes, key = index.type.lanes, (storage, store is not None)
                first = index.args[0] if lanes > 1 else index
                low, high = lowest(first), highest(first) + lanes
                was = ends.get(key, (low, high))
                ends[key] = min(low, was[0]), max(high, was[1])
                touches[key] += times * lanes
    return sum(
        key[0].type.bytes * min(touches[key], high - low, prod(key[0].extents))
        for key, (low, high) in ends.items()
    )


def _tested(stmt: Stmt) -> list[tuple[Storage, Expr, None]]:
    found = postorder(expressions(stmt))
    return [(e.storage, e.args[0], None) for e in found if e.op is Op.LOAD]


def operations_by_site(kernel: Kernel) -> dict[str | None, Counter[Site]]:
    """For each Func that a work-group computes together, a weighted count of its operations."""
    counts: dict[str | None, Counter[Site]] = {}
    stage = kernel.site.func
    for stmt, times in repeated(kernel.body, 1, both_arms=False):
        if isinstance(stmt, Invoke) and stmt.function == STAGE:
            stage = stmt.site.func
        elif isinstance(stmt, Store):
            for site, cost in costs_of(stmt, frozenset(kernel.private)).items():
                counts.setdefault(stage, Counter())[site] += cost * times
    return counts


def costs_of(store: Store, in_registers: frozenset[Storage] = frozenset()) -> Counter[Site]:
    costs: Counter[Site] = Counter()
    costs[store.site] = sum(1 if w.storage in in_registers else LOAD_COST for w in store.writes)
    for e in {e.plain: e for e in postorder(expressions(store))}.values():
        if cost_of(e) and not (e.op is Op.LOAD and e.storage in in_registers):
            costs[e.site if e.site and e.site.func else store.site] += cost_of(e)
    return costs


def host_operations_by_site(body: Stmt) -> Counter[Site]:
    counts: Counter[Site] = Counter()
    for stmt, times in repeated(body, 1, both_arms=False):
        if isinstance(stmt, Store):
            counts.update({site: cost * times for site, cost in costs_of(stmt).items()})
    return counts
