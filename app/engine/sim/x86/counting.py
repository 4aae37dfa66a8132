"""Counts how often each block of machine code runs, at nearly its own speed and with no model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .execution import PoolCosts
from .loading import LoadedCall
from .model.accesses import Pattern, TracedAccess
from .tracer import MAPPING_BYTES, Tracer
from .translator import RAX, RCX, BasicBlock, SharedWord, Translation

_RUNS, _REPEATS = 8, 16  # a block's counters lie so far below the end of its place
_LAST_UPDATED = SharedWord.CURSOR  # which no trace needs here. It holds the address's complement
_LARGEST_SCALAR = 8  # bytes


class CountedBlock(NamedTuple):
    block: BasicBlock
    runs: int
    repeats: int  # updates in place of the very element that was updated last


class _CountingTranslation(Translation):
    """In place of a record in the trace, a block adds to counters at the end of the mapping."""

    def _open_record(self) -> None:
        self._save(SharedWord.SAVED_RCX, RCX)
        self._count(_RUNS)
        self._load(RCX, SharedWord.SAVED_RCX)

    def _log(self, access: TracedAccess) -> None:
        """Only data says whether a histogram's updates wait for each other."""
        if not self._is_update(access):
            return
        self._save(SharedWord.SAVED_RAX, RAX)
        self._save(SharedWord.SAVED_RCX, RCX)
        self._address_to_rax(access)
        self._load(RCX, _LAST_UPDATED)
        self.code += b"\x48\x8d\x4c\x08\x01"  # lea rcx, [rax + rcx + 1], which is the distance
        self.code += b"\xe3\x02\xeb\x00"  # jrcxz over a jump that skips the counting
        skipped = len(self.code)
        self._count(_REPEATS)
        self.code[skipped - 1] = len(self.code) - skipped
        self.code += b"\x48\xf7\xd0"  # not rax
        self._save(_LAST_UPDATED, RAX)
        self._load(RCX, SharedWord.SAVED_RCX)
        self._load(RAX, SharedWord.SAVED_RAX)

    def _is_update(self, store: TracedAccess) -> bool:
        is_scalar = store.pattern == Pattern.PLAIN and store.size <= _LARGEST_SCALAR
        if not (store.writes and store.indexer and is_scalar):
            return False
        place = store.base, store.indexer, store.scale, store.displacement
        return any(
            each.reads and place == (each.base, each.indexer, each.scale, each.displacement)
            for traced in self._block.instructions
            for each in traced.accesses
        )

    def _count(self, which: int) -> None:
        counter = self._variables + MAPPING_BYTES - _REPEATS * self._block.number - which
        self._relative(b"\x48\x8b\x0d", counter)  # mov rcx, [counter]
        self.code += b"\x48\x8d\x49\x01"  # lea rcx, [rcx + 1], which keeps the flags
        self._relative(b"\x48\x89\x0d", counter)


class _CountingTracer(Tracer):
    translation = _CountingTranslation

    @property
    def counters(self) -> np.ndarray:
        return self._memory.view(np.int64)[::-1][: 2 * len(self.blocks)]


def count_blocks(loaded: LoadedCall) -> list[CountedBlock]:
    """For a call that was loaded for one core. Where it keeps results, they are a repeat's."""
    tracer = _CountingTracer()
    execution = loaded.execution(tracer, loaded.sandbox, loaded.entry, PoolCosts())
    while not execution.finished:
        execution.step(0, 0)
    if loaded.kept_results:
        loaded.sandbox.keep_arena()
        execution.restart()
        tracer.counters[:] = 0
        while not execution.finished:
            execution.step(0, 0)
    counts = tracer.counters.tolist()
    counted = map(CountedBlock, tracer.blocks, counts[::2], counts[1::2])
    return [each for each in counted if each.runs]
