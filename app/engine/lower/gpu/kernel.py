"""A kernel as the GPU passes hand it on, and what they all need to know of statements."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from math import prod
from typing import Literal, NamedTuple

from ....base.source import Site
from ...ir import build
from ...ir.expr import Expr, Op, const, postorder
from ...ir.linear import highest
from ...ir.pipeline import LoopKind, Parameter
from ...ir.program import Remark
from ...ir.specialize import specialize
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
from ...ir.types import I32

# Invokes that only kernels hold.
LOCAL_BARRIER = "local_barrier"
FULL_BARRIER = "full_barrier"  # orders global memory too
STAGE = "stage"  # from here the work-group computes the site's Func; only a detail run shows it
MESSAGE = "ls_message"  # in a kernel, its number is followed by its values

THREAD_KINDS = (LoopKind.GPU_THREAD, LoopKind.GPU_LANE)
WORD_BYTES = 16  # the widest access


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
    loop: For  # its outermost block loop, in the program as it was scheduled
    grid: tuple[Expr, ...] = ()  # work-groups along three dimensions, as the host computes them
    group: tuple[int, ...] = (1, 1, 1)
    group_site: Site | None = None  # the directive that made the group as large as it is
    # Several Variables may name one coordinate. The range of each holds only where it is used.
    coordinates: dict[Variable, GridCoordinate] = field(default_factory=dict)
    local: dict[Storage, Site] = field(default_factory=dict)
    private: dict[Storage, Site] = field(default_factory=dict)
    scratch: dict[Storage, Site] = field(default_factory=dict)  # global, but this kernel's alone
    merged: int = 1  # how many of the schedule's blocks one work-group does
    remarks: list[Remark] = field(default_factory=list)

    @property
    def groups(self) -> int:
        """At most."""
        return prod(map(highest, self.grid))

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

    def thread_number(self) -> Expr:
        """A work-item's place in its group, counted along the first dimension first."""
        number = build.ZERO
        for d in (2, 1, 0):
            along = self.coordinate("xyz"[d], GridCoordinate("local", d), 0, self.group[d] - 1)
            number = build.add(build.mul(number, self.group[d]), along)
        return number


def padded_bytes(storage: Storage) -> int:
    """Device memory comes in whole words, so that a wide access stays inside it."""
    return -(-max(storage.bytes, 1) // WORD_BYTES) * WORD_BYTES


def origin(storage: Storage) -> int:
    """How far into its device buffer index 0 lies: beyond 0 only with a negative stride."""
    steps = zip(storage.extents, storage.strides, strict=True)
    return sum((1 - extent) * stride for extent, stride in steps if stride < 0 < extent)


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


def is_pointwise(stmt: Stmt, source: Storage, target: Storage) -> bool:
    """Whether each element of `source` is read only for the same element of `target`."""

    def read_at(roots: Iterable[Expr]) -> set[Expr]:
        return {load.args[0].plain for load in loads(roots) if load.storage is source}

    for inner in walk(stmt):
        if not isinstance(inner, Store):
            if read_at(expressions(inner)):
                return False
            continue
        for storage, (index,), value in inner.writes:
            if not read_at([index, value]) <= ({index.plain} if storage is target else set()):
                return False
    return True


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


def part_of(loop: For, start: int, end: int) -> Stmt:
    """Its iterations from `start` up to `end`."""
    if start >= end:
        return NOTHING
    var = Variable(loop.var.name, 0, end - start - 1)
    body = specialize(loop.body, {loop.var: build.add(build.index(var), start)})
    if end - start == 1:
        return body
    return replace(loop, var=var, extent=const(I32, end - start), body=body)


def guarded(condition: Expr, body: Stmt, site: Site) -> Stmt:
    if condition is build.TRUE or body is NOTHING:
        return body
    return NOTHING if condition is build.FALSE else If(condition, body, NOTHING, site)
