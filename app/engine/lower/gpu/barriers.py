"""Puts a barrier wherever a thread may touch what another has touched since the last one.

    threads x: luma[x] = ...          threads x: luma[x] = ...
    threads x: out[x] = luma[x + 1]   barrier
                                      threads x: out[x] = luma[x + 1]

It reasons by whole arrays, so two stages in which each thread keeps to its own elements get a
barrier that they could do without. A loop around thread loops gets one at the end of its body.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from ...ir.pipeline import LoopKind
from ...ir.stmt import (
    Block,
    For,
    If,
    Invoke,
    Stmt,
    Storage,
    block,
    children,
    map_children,
    read_in,
    walk,
    written_in,
)
from .kernel import (
    FULL_BARRIER,
    LOCAL_BARRIER,
    THREAD_KINDS,
    Kernel,
    accesses,
    has_loop,
    is_barrier,
)


class _Touched(NamedTuple):
    read: frozenset[Storage] = frozenset()
    written: frozenset[Storage] = frozenset()

    def plus(self, other: _Touched) -> _Touched:
        return _Touched(self.read | other.read, self.written | other.written)

    def clashes(self, later: _Touched) -> frozenset[Storage]:
        return self.written & (later.read | later.written) | self.read & later.written


def insert_barriers(kernel: Kernel) -> None:
    if kernel.work_items > 1:
        kernel.body, _ = _Synchronizer(kernel).visit(kernel.body, _Touched())


class _Synchronizer:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._shared = frozenset(written_in(kernel.body) - kernel.private.keys())

    def visit(self, stmt: Stmt, pending: _Touched) -> tuple[Stmt, _Touched]:
        """`pending` is what has been touched since the last barrier, before and after `stmt`."""
        if not any(has_loop(child, *THREAD_KINDS) for child in children(stmt)):
            touched = self._touched(stmt)
            before, pending = self._barrier(pending, pending.clashes(touched))
            return block([*before, stmt]), pending.plus(touched)
        if isinstance(stmt, Block):
            parts = []
            for child in stmt.stmts:
                child, pending = self.visit(child, pending)
                parts.append(child)
            return block(parts), pending
        before = []
        if isinstance(stmt, For | If):
            before, pending = self._barrier(pending, pending.clashes(self._touched(stmt)))
        after = [pending] if isinstance(stmt, For) else []

        def visit_child(child: Stmt) -> Stmt:
            child, left = self.visit(child, pending.plus(self._control(stmt)))
            if isinstance(stmt, For) and stmt.kind not in (LoopKind.GPU_BLOCK, *THREAD_KINDS):
                closing, left = self._barrier(left, self._carried(replace(stmt, body=child), left))
                child = block([child, *closing])
            after.append(left)
            return child

        visited = map_children(stmt, visit_child)
        pending = _Touched()
        for left in after:
            pending = pending.plus(left)
        return block([*before, visited]), pending

    def _touched(self, stmt: Stmt) -> _Touched:
        return _Touched(self._shared & read_in(stmt), self._shared & written_in(stmt))

    def _control(self, stmt: Stmt) -> _Touched:
        """What every thread reads to decide a branch or a loop."""
        if isinstance(stmt, For | If):
            return _Touched(
                self._shared & (stmt.extent if isinstance(stmt, For) else stmt.condition).reads
            )
        return _Touched()

    def _barrier(
        self, pending: _Touched, clashes: frozenset[Storage]
    ) -> tuple[list[Stmt], _Touched]:
        local = self._kernel.local.keys()
        if not clashes:
            return [], pending
        if not clashes <= local:
            return [Invoke(FULL_BARRIER, (), self._kernel.site)], _Touched()
        site = self._kernel.local[min(clashes, key=lambda storage: storage.name)]
        left = _Touched(pending.read.difference(local), pending.written.difference(local))
        return [Invoke(LOCAL_BARRIER, (), site)], left

    def _carried(self, loop: For, left: _Touched) -> frozenset[Storage]:
        """The storages through which one iteration's threads may meet the next one's."""
        clashes = left.clashes(self._touched(loop))
        if loop.var.high == 0:
            return frozenset()
        is_one_stage = not any(map(is_barrier, walk(loop)))
        return frozenset(s for s in clashes if not _is_harmless(loop, s, is_one_stage))


def _is_harmless(loop: For, storage: Storage, is_one_stage: bool) -> bool:
    found = [access for access in accesses(loop.body) if access.storage is storage]
    stores = {access.store for access in found if access.store is not None}
    if len(stores) != 1:
        return False
    store = stores.pop()
    if store.atomic:
        return is_one_stage
    if storage.func == store.site.func and not storage.folded and store.stage == 0:
        # A first definition gives each place one value, whichever thread writes it and when.
        outlives_loop = all(loop.var not in low.free for low in storage.mins)
        if outlives_loop and all(access.store for access in found):
            return True
    # The same thread comes back to the same element.
    indices = {access.at.plain for access in found}
    index = indices.pop()
    return is_one_stage and not indices and not index.reads and loop.var not in index.free
