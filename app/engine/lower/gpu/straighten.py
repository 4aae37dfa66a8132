"""Makes long stretches of straight code, in which `widen` can see neighbours.

Small inner loops are unrolled a few times. Then the stores of one definition merge into one, which
loads all that it needs before it writes:

    scan[i] = f(scan[i], scan[i - w])            a = f(scan[i], scan[i - w])
    scan[i + w] = f(scan[i + w], scan[i])        scan[i], scan[i + w] = a, f(scan[i + w], a)

Merging stops at an index that may or may not be one that was written.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...ir import build
from ...ir.expr import Expr, Op, const, postorder, rewrite
from ...ir.linear import from_terms, terms_of
from ...ir.pipeline import LoopKind
from ...ir.specialize import specialize
from ...ir.stmt import (
    NOTHING,
    Block,
    For,
    Stmt,
    Storage,
    Store,
    Variable,
    Write,
    block,
    expressions,
    map_children,
    sequence,
)
from ...ir.types import I32
from .kernel import WORD_BYTES, Kernel, accesses, guarded

_SCAN_COPIES = 64
_MOST_NODES = 1200  # in the body of a loop that was not asked to be unrolled


def split_index(index: Expr) -> tuple[Expr, int]:
    """A base and a constant offset. Indices with the same base have a known distance."""
    offset, terms = terms_of(index.plain)
    return from_terms(0, terms), offset


def unroll_loops(kernel: Kernel) -> None:
    def visit(stmt: Stmt) -> Stmt:
        stmt = map_children(stmt, visit)
        if isinstance(stmt, For) and stmt.kind is LoopKind.UNROLLED:
            return _copies(stmt, build.ZERO, stmt.var.high + 1)
        if isinstance(stmt, For) and (factor := _factor(stmt, kernel)) > 1:
            return _partly_unrolled(stmt, factor)
        return stmt

    kernel.body = visit(kernel.body)


def _copies(loop: For, first: Expr, count: int) -> Stmt:
    copies = []
    for step in range(count):
        number = build.add(first, step)
        body = specialize(loop.body, {loop.var: number})
        copies.append(guarded(build.lt(number, loop.extent), body, loop.site))
    return block(copies)


def _partly_unrolled(loop: For, factor: int) -> Stmt:
    rounds, rest = divmod(loop.extent.integer, factor)
    var = Variable(loop.var.name, 0, rounds - 1)
    body = _copies(loop, build.mul(build.index(var), factor), factor)
    main = replace(loop, var=var, extent=const(I32, rounds), body=body) if rounds > 1 else body
    return block([main, _copies(loop, const(I32, rounds * factor), rest)])


def _factor(loop: For, kernel: Kernel) -> int:
    """How often to unroll a loop: enough for wide loads, or to overlap a scan's slow ones."""
    stores = sequence(loop.body)
    if loop.extent.op is not Op.CONST or not all(isinstance(s, Store) for s in stores):
        return 1
    wanted, counter = 1, build.index(loop.var)
    for storage, index, store in accesses(loop.body):
        if storage in kernel.private or loop.var not in index.free:
            continue
        if store is not None and not store.atomic and _reads_itself(store):
            wanted = _SCAN_COPIES
        elif abs(terms_of(index.plain)[1].get(counter, 0)) in (1, 2):
            wanted = max(wanted, WORD_BYTES // storage.type.bytes)
    nodes = sum(1 for _ in postorder(e.plain for s in stores for e in expressions(s)))
    while wanted > 1 and wanted * nodes > _MOST_NODES:
        wanted //= 2
    return min(wanted, loop.extent.integer)


def _reads_itself(store: Store) -> bool:
    return any(write.storage in write.value.reads for write in store.writes)


def merge_stores(kernel: Kernel) -> None:
    def visit(stmt: Stmt) -> Stmt:
        stmt = map_children(stmt, visit)
        return block(_merged(stmt.stmts, kernel)) if isinstance(stmt, Block) else stmt

    kernel.body = visit(kernel.body)


def _merged(stmts: tuple[Stmt, ...], kernel: Kernel) -> Iterator[Stmt]:
    batch = _Batch()
    for stmt in stmts:
        # Private arrays are left alone: the driver keeps them in registers.
        if not isinstance(stmt, Store) or stmt.atomic or stmt.writes[0].storage in kernel.private:
            yield from (batch.flush(), stmt)
        elif not batch.take(stmt):
            yield batch.flush()
            if not batch.take(stmt):
                yield stmt
    yield batch.flush()


class _Uncertain(Exception):
    """Two indices are neither known to be equal nor known to differ."""


class _Batch:
    """Writes that are yet to happen. Their values are in terms of memory before any of them."""

    def __init__(self) -> None:
        self._last: Store | None = None
        self._bases: dict[Storage, Expr] = {}
        self._writes: dict[tuple[Storage, int], Write] = {}

    def take(self, store: Store) -> bool:
        if self._last is not None and store.site != self._last.site:
            return False
        done: dict[Expr, Expr] = {}

        def forwarded(root: Expr) -> Expr:
            return rewrite(root, self._forward, done, lambda e: not e.reads.isdisjoint(self._bases))

        bases, writes = dict(self._bases), {}
        try:
            for storage, (index,), value in store.writes:
                index = forwarded(index)
                base, offset = split_index(index)
                if bases.setdefault(storage, base) is not base:
                    return False
                writes[storage, offset] = Write(storage, (index,), forwarded(value))
        except _Uncertain:
            return False
        self._last, self._bases = store, bases
        self._writes |= writes
        return True

    def _forward(self, e: Expr, args: tuple[Expr, ...]) -> Expr:
        if e.op is Op.LOAD and e.storage in self._bases:
            base, offset = split_index(args[0])
            if base is not self._bases[e.storage]:
                raise _Uncertain
            if (e.storage, offset) in self._writes:
                return self._writes[e.storage, offset].value
        return build.rebuild(e, args)

    def flush(self) -> Stmt:
        last, writes = self._last, tuple(self._writes.values())
        self._last, self._bases, self._writes = None, {}, {}
        return NOTHING if last is None else replace(last, writes=writes)
