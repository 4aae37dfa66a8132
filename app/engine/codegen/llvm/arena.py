"""Gives every allocation a fixed place: on the stack, or in an arena that is kept between runs.

Storage outside all parallel loops is shared; the rest exists once for each thread. Buffers whose
lifetimes do not overlap take turns in one slot, which keeps a long pipeline in the cache.
"""

from __future__ import annotations

from dataclasses import dataclass

from ...ir.pipeline import LoopKind
from ...ir.stmt import KEPT, Allocate, For, Stmt, Storage, Store, children, expressions
from ...machines.cpu import CACHE_LINE, OVERREAD, PAGE

_LARGEST_ON_STACK = 4096  # bytes; only storage on the stack can end up in registers
_STACK_BUDGET = 128 * 1024


@dataclass(eq=False)
class Slot:
    loop: For | None  # the outermost parallel one around it, if each thread has its own
    bytes: int
    free_from: int
    offset: int = 0


@dataclass
class _Lifetime:
    allocation: Allocate
    loop: For | None
    depth: int  # of loops
    first: int | None = None
    last: int = 0


class ArenaPlan:
    def __init__(self, body: Stmt) -> None:
        self.slots: dict[Allocate, Slot] = {}  # the others are on the stack
        self._lifetimes: list[_Lifetime] = []
        self._open: dict[Storage, _Lifetime] = {}
        self._clock = 0
        self._on_stack = 0
        self._visit(body, 0, None)
        self.keeps_results = bool(self.slots)
        slots: list[Slot] = []
        for life in sorted(self._lifetimes, key=lambda life: life.first or 0):
            size = life.allocation.storage.bytes
            free = [s for s in slots if s.loop is life.loop and s.free_from <= (life.first or 0)]
            if free:
                slot = min(free, key=lambda slot: (slot.bytes < size, abs(slot.bytes - size)))
            else:
                slots.append(slot := Slot(life.loop, 0, 0))
            slot.bytes, slot.free_from = max(slot.bytes, size), life.last + 1
            self.slots[life.allocation] = slot
        slots += [slot for each, slot in self.slots.items() if each.storage.memory == KEPT]
        sizes = {
            loop: _place([slot for slot in slots if slot.loop is loop])
            for loop in dict.fromkeys(slot.loop for slot in slots)
        }
        self.shared_bytes = sizes.pop(None, 0)
        self.thread_bytes = max(sizes.values(), default=0)  # those loops run one after another

    def _visit(self, stmt: Stmt, depth: int, parallel: For | None) -> set[Storage]:
        """Returns the storage that the statement touches."""
        self._clock += 1
        start = self._clock
        if isinstance(stmt, Allocate):
            size = stmt.storage.bytes
            limit = (
                _STACK_BUDGET if stmt.storage.memory in ("Stack", "Register") else _LARGEST_ON_STACK
            )
            if stmt.storage.memory == KEPT:
                self.slots[stmt] = Slot(None, size, 0)
            elif size <= limit and self._on_stack + size <= _STACK_BUDGET:
                self._on_stack += size
            else:
                self._open[stmt.storage] = _Lifetime(stmt, parallel, depth)
                self._lifetimes.append(self._open[stmt.storage])
        is_loop = isinstance(stmt, For)
        if parallel is None and isinstance(stmt, For) and stmt.kind is LoopKind.PARALLEL:
            parallel = stmt
        own = {storage for e in expressions(stmt) for storage in e.reads}
        if isinstance(stmt, Store):
            own.update(write.storage for write in stmt.writes)
        touched = own.union(
            *[self._visit(child, depth + is_loop, parallel) for child in children(stmt)]
        )
        # What a loop touches lives through all of it, unless it is allocated inside.
        for storage in touched if is_loop else own:
            life = self._open.get(storage)
            if life is not None and life.depth == depth:
                life.first, life.last = life.first or start, self._clock
        if isinstance(stmt, Allocate):
            self._open.pop(stmt.storage, None)
        return touched


def _place(slots: list[Slot]) -> int:
    """Slots start at different offsets within a page, so that their rows do not collide."""
    end = 0
    for slot in slots:
        slot.offset = end
        end += slot.bytes + -slot.bytes % CACHE_LINE
        if (end - slot.offset) % PAGE == 0:
            end += 5 * CACHE_LINE
    end += OVERREAD * bool(slots)
    return end + -end % PAGE
