"""When each storage is in use, and which ones can therefore share memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable

from ...ir.pipeline import LoopKind
from ...ir.stmt import For, Stmt, Storage, Store, children, expressions, walk

Lifetime = tuple[int, int]  # the first and the last step that uses it


def _own_uses(stmt: Stmt) -> Iterable[Storage]:
    for e in expressions(stmt):
        yield from sorted(e.reads, key=lambda storage: storage.name)
    if isinstance(stmt, Store):
        yield from (write.storage for write in stmt.writes)


def lifetimes(
    root: Stmt, uses: Callable[[Stmt], Iterable[Storage]] = _own_uses
) -> dict[Storage, Lifetime]:
    """A whole loop is one step, as a later iteration may use what an earlier one left.

    A block loop is not: each of its iterations has memory of its own.
    """
    found: dict[Storage, Lifetime] = {}
    stack, step = [root], 0
    while stack:
        stmt, step = stack.pop(), step + 1
        is_one_step = isinstance(stmt, For) and stmt.kind is not LoopKind.GPU_BLOCK
        for inner in walk(stmt) if is_one_step else (stmt,):
            for storage in uses(inner):
                found[storage] = (found.get(storage, (step,))[0], step)
        if not is_one_step:
            stack.extend(reversed(children(stmt)))
    return found


def share_slots(
    spans: dict[Storage, Lifetime], sort: Callable[[Storage], Hashable] = lambda _: None
) -> list[list[Storage]]:
    """Groups of storages of one sort that are never in use together. The largest choose first."""
    slots: list[list[Storage]] = []
    for storage in sorted(spans, key=lambda storage: -storage.bytes):
        first, last = spans[storage]
        for slot in slots:
            apart = all(spans[other][1] < first or last < spans[other][0] for other in slot)
            if apart and sort(slot[0]) == sort(storage):
                slot.append(storage)
                break
        else:
            slots.append([storage])
    return slots
