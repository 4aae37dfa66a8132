"""Atomic updates: what kind each is, and a work-group's own copy of a small table.

In a histogram, thousands of threads update the same few words of global memory, one at a time.
Where the table is small, each group counts in local memory and then adds what it found.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ....base.errors import HalideError
from ...ir import build
from ...ir.expr import Expr, Op, const
from ...ir.pipeline import LoopKind
from ...ir.stmt import (
    For,
    Invoke,
    Stmt,
    Storage,
    Store,
    Variable,
    Write,
    block,
    children,
    expressions,
    map_children,
    walk,
)
from ...ir.types import I32
from .kernel import LOCAL_BARRIER, Kernel, accesses, guarded, loads, origin, padded_bytes
from .limits import DeviceLimits
from .placement import redirected

_ASSOCIATIVE = (Op.ADD, Op.MIN, Op.MAX, Op.AND, Op.OR, Op.XOR)
_ENTRIES_PER_UPDATE = 4  # a table larger than this costs more to clear and flush than it saves
_FEWEST_THREADS = 16


def own_load(write: Write) -> Expr:
    """The load of the element that is being written."""
    return build.load(write.storage, write.index).plain


def as_reduction(write: Write) -> tuple[Op, Expr] | None:
    """The operation and its operand, where the new value is `old op operand`."""
    value, own = write.value, own_load(write)
    if value.op is Op.SUB and value.args[0].plain is own and not value.type.is_float:
        op, rest = Op.ADD, [build.sub(0, value.args[1], value.site)]
    elif value.op in _ASSOCIATIVE:
        op, leaves = value.op, build.operands(value.op, value)
        rest = [leaf for leaf in leaves if leaf.plain is not own]
        if len(rest) != len(leaves) - 1:
            return None
    else:
        return None
    operand = rest[0]
    for leaf in rest[1:]:
        operand = build.make(op, value.type, (operand, leaf), value.payload, value.site)
    return None if write.storage in operand.reads else (op, operand)


def separate_atomics(kernel: Kernel, limits: DeviceLimits) -> None:
    """Leaves one write in each atomic store, and no atomics where none are needed."""

    def visit(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Store) or not stmt.atomic:
            return map_children(stmt, visit)
        targets = {write.storage for write in stmt.writes}
        if targets <= kernel.private.keys() or not targets & _all_reads(stmt):
            return replace(stmt, atomic=False)
        for write in stmt.writes:
            others = (write.value.reads | write.index[0].reads) & targets - {write.storage}
            if others:
                raise HalideError(
                    f"the values of {stmt.site.func} depend on one another, so an atomic update"
                    " needs a lock, which a GPU cannot take",
                    stmt.site.span,
                    "Use rfactor in place of atomic().",
                )
            if write.storage.type.bits == 64 and not limits.has_atomics64:
                raise HalideError(f"{limits.name} has no 64-bit atomics", stmt.site.span)
        return block(replace(stmt, writes=(write,)) for write in stmt.writes)

    kernel.body = visit(kernel.body)


def _all_reads(store: Store) -> set[Storage]:
    return {load.storage for load in loads(write.value for write in store.writes)}


def gather_in_local_memory(kernel: Kernel, limits: DeviceLimits) -> None:
    if kernel.work_items < _FEWEST_THREADS:
        return
    for storage in kernel.buffers():
        stores = {a.store for a in accesses(kernel.body) if a.storage is storage and a.store}
        kinds = {store.atomic and as_reduction(store.writes[0]) for store in stores}
        ops = {kind[0] if kind else None for kind in kinds}
        if len(ops) != 1 or (op := ops.pop()) is None or storage.type.is_float:
            continue
        is_read_elsewhere = any(
            storage in (load.storage for load in loads(expressions(stmt)))
            for stmt in walk(kernel.body)
            if stmt not in stores
        )
        updates = kernel.work_items * _count(kernel.body, stores)
        if (
            storage.type.bits == 32
            and not is_read_elsewhere
            and not origin(storage)
            and storage.size <= _ENTRIES_PER_UPDATE * updates
            and kernel.local_bytes + padded_bytes(storage) <= limits.local_bytes // 2
            and all(collides(store, kernel) for store in stores)
        ):
            _gather(kernel, storage, op, next(iter(stores)))


def collides(store: Store, kernel: Kernel) -> bool:
    """Whether threads of one group may update the same element."""
    index = store.writes[0].index[0]
    coordinates = [kernel.coordinates[var] for var in index.free if var in kernel.coordinates]
    used = {dimension for level, dimension in coordinates if level == "local"}
    return bool(index.reads) or any(n > 1 and d not in used for d, n in enumerate(kernel.group))


def _count(stmt: Stmt, stores: set[Store]) -> int:
    inner = sum(_count(child, stores) for child in children(stmt))
    return inner * (stmt.var.high + 1) if isinstance(stmt, For) else inner + (stmt in stores)


def _gather(kernel: Kernel, storage: Storage, op: Op, store: Store) -> None:
    type, site = storage.type, store.site
    table = replace(storage, name=f"{storage.name}_in_group", image=None)
    kernel.local[table] = site
    identity = {Op.MIN: type.highest, Op.MAX: type.lowest, Op.AND: -1}.get(op, 0)

    thread, rounds = kernel.thread_number(), -(-storage.size // kernel.work_items)

    def for_each_entry(act: Callable[[Expr], Stmt]) -> Stmt:
        var = Variable("part", 0, rounds - 1)
        entry = build.add(build.mul(build.index(var), kernel.work_items), thread)
        body = guarded(build.lt(entry, storage.size), act(entry), site)
        loop = For(var, build.ZERO, const(I32, rounds), LoopKind.SERIAL, body, site)
        return loop if rounds > 1 else body

    def clear(entry: Expr) -> Stmt:
        return Store((Write(table, (entry,), const(type, identity)),), site, store.stage)

    def flush(entry: Expr) -> Stmt:
        found = build.load(table, (entry,))
        total = build.make(op, type, (build.load(storage, (entry,)), found))
        update = Store((Write(storage, (entry,), total),), site, store.stage, atomic=True)
        return guarded(build.ne(found, identity), update, site)

    barrier = Invoke(LOCAL_BARRIER, (), site)
    kernel.body = block(
        [
            for_each_entry(clear),
            barrier,
            redirected(kernel.body, {storage: (table, build.ZERO)}),
            barrier,
            for_each_entry(flush),
        ]
    )
