"""A kernel as the GPU passes hand it on, and what they all need to know of statements."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Literal, NamedTuple

from ....base.source import Site
from ...ir import build
from ...ir.expr import Expr, Op, postorder
from ...ir.pipeline import LoopKind, Parameter
from ...ir.stmt import (
    NOTHING,
    For,
    If,
    Invoke,
    Stmt,
    Storage,
    Store,
    Variable,
    expressions,
    walk,
)

# Invokes that only kernels hold.
LOCAL_BARRIER = "local_barrier"
FULL_BARRIER = "full_barrier"  # orders global memory too
STAGE = "stage"  # from here the work-group computes the site's Func; only a detail run shows it
MESSAGE = "ls_message"  # in a kernel, its number is followed by its values

THREAD_KINDS = (LoopKind.GPU_THREAD, LoopKind.GPU_LANE)


class GridCoordinate(NamedTuple):
    """A work-item's place in its group, or a group's in the grid."""

    level: Literal["local", "group"]
    dimension: int


@dataclass(eq=False)
class Kernel:
    """What one work-item does. Its loops are all serial, and its memory is flat."""

    name: str
    site: Site
    body: Stmt
    grid: tuple[Expr, ...] = ()  # work-groups along three dimensions, as the host computes them
    group: tuple[int, ...] = (1, 1, 1)
    group_site: Site | None = None  # the directive that made the group as large as it is
    # Several Variables may name one coordinate. The range of each holds only where it is used.
    coordinates: dict[Variable, GridCoordinate] = field(default_factory=dict)
    local: dict[Storage, Site] = field(default_factory=dict)
    private: dict[Storage, Site] = field(default_factory=dict)
    scratch: dict[Storage, Site] = field(default_factory=dict)  # global, but this kernel's alone

    @property
    def work_items(self) -> int:
        return prod(self.group)

    @property
    def local_bytes(self) -> int:
        return sum(map(padded_bytes, self.local))

    def buffers(self) -> list[Storage]:
        """Those in global memory, in the order of their first use."""
        used = dict.fromkeys(access.storage for access in accesses(self.body))
        return [s for s in used if s not in self.local and s not in self.private]

    def scalars(self) -> list[Variable | Parameter]:
        """The Params and the host's loop counters that it uses, in a steady order."""
        bound = {stmt.var for stmt in walk(self.body) if isinstance(stmt, For)}
        leaves = [e.symbol for e in postorder(roots_of(self.body)) if e.op in (Op.INDEX, Op.PARAM)]
        return [leaf for leaf in leaves if leaf not in bound and leaf not in self.coordinates]

    def coordinate(self, name: str, where: GridCoordinate, low: int, high: int) -> Expr:
        var = Variable(name, low, high)
        self.coordinates[var] = where
        return build.index(var)


def padded_bytes(storage: Storage) -> int:
    """Device memory comes in whole 16-byte words, so that a wide access stays inside it."""
    return -(-max(storage.bytes, 1) // 16) * 16


class KernelAccess(NamedTuple):
    storage: Storage
    at: Expr
    store: Store | None  # None for a load


def accesses(stmt: Stmt) -> Iterator[KernelAccess]:
    """Every load and write in flattened code."""
    for inner in walk(stmt):
        for load in loads(expressions(inner)):
            yield KernelAccess(load.storage, load.args[0], None)
        if isinstance(inner, Store):
            yield from (KernelAccess(w.storage, w.index[0], inner) for w in inner.writes)


def loads(roots: Iterable[Expr]) -> list[Expr]:
    return [e for e in postorder(roots, enter=lambda e: e.reads) if e.op is Op.LOAD]


def roots_of(stmt: Stmt) -> list[Expr]:
    """All that it and the statements inside it evaluate, without sites."""
    return [e.plain for inner in walk(stmt) for e in expressions(inner)]


def has_loop(stmt: Stmt, *kinds: LoopKind) -> bool:
    return any(isinstance(inner, For) and inner.kind in kinds for inner in walk(stmt))


def is_barrier(stmt: Stmt) -> bool:
    return isinstance(stmt, Invoke) and stmt.function in (LOCAL_BARRIER, FULL_BARRIER)


def is_for_all(stmt: Stmt) -> bool:
    """Whether every thread of a group has to reach it."""
    return is_barrier(stmt) or (isinstance(stmt, Invoke) and stmt.function == STAGE)


def guarded(condition: Expr, body: Stmt, site: Site) -> Stmt:
    if condition is build.TRUE or body is NOTHING:
        return body
    return NOTHING if condition is build.FALSE else If(condition, body, NOTHING, site)
