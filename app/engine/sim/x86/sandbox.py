"""A private copy of all the memory of a call, laid out the same way every time.

Traced runs work on the copy. So they can be repeated unseen, and their addresses, taken from the
start of the sandbox, do not depend on where the system put the caller's arrays.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....base.errors import LanescopeError
from ...machines.cpu import CACHE_LINE, KEPT_ALIGNMENT, PAGE
from .native import address_of, map_memory

HUGE_PAGE = 2 << 20
STACK_BYTES = 2 << 20
MOST_BYTES = 30 << 30  # the cache model keeps 29 bits of a line's number
_THREAD_RECORD = 2 * CACHE_LINE


class Region(NamedTuple):
    """A buffer of the caller's: the address that the code is given, and the bytes around it."""

    address: int
    low: int
    high: int
    written: bool


class Sandbox:
    def __init__(
        self,
        arena_bytes: int,
        regions: Sequence[Region],
        words: Sequence[int],
        threads: int,
        heap_bytes: int = 0,
        alignment: int = KEPT_ALIGNMENT,
    ) -> None:
        """The slots that the code gets hold the arena, each region's address, then `words`.

        The heap is for code that allocates as it runs. `reset` leaves it alone. A region keeps its
        address modulo `alignment`.
        """
        self.threads = threads
        slot_count = 1 + len(regions) + len(words)
        self._slots = _THREAD_RECORD * threads
        self._stacks = _round_up(self._slots + 8 * slot_count, PAGE)
        spans = _merge_overlaps(regions, alignment)
        sizes = (
            [arena_bytes] + [high - low for low, high in spans] + [heap_bytes] * bool(heap_bytes)
        )
        # Our arena and NumPy ask for huge pages from these sizes on, and malloc never does.
        is_huge = [arena_bytes >= HUGE_PAGE // 2, *(b - a >= 2 * HUGE_PAGE for a, b in spans)]
        start = self._stacks + threads * STACK_BYTES
        offsets, self.huge_from, self.size = _lay_out(start, sizes, [*is_huge, False])
        if self.size > MOST_BYTES:
            cause = f"the buffers span {self.size / 2**30:.0f} GiB, too much to simulate"
            raise LanescopeError(cause, remedy="Simulate a smaller size.")
        mapping = map_memory(self.size + HUGE_PAGE, huge=self.size > 4 * HUGE_PAGE)
        self.memory = mapping[-address_of(mapping) % HUGE_PAGE :][: self.size]
        self.base = address_of(self.memory)
        self.arguments = [self.thread_record(0), self.base + self._slots]
        self.arena = self.memory[offsets[0] : offsets[0] + arena_bytes]
        self.heap = self.memory[offsets[-1] : offsets[-1] + heap_bytes]
        self.new_pages = range(0)  # those of the heap that each run gets anew from the system

        placed = list(zip(spans, offsets[1:], strict=False))
        shifts = [
            next(offset - low for (low, high), offset in placed if low <= region.low <= high)
            for region in regions
        ]
        self.copies = [
            self.memory[region.low + shift : region.high + shift]
            for region, shift in zip(regions, shifts, strict=True)
        ]
        for region, copy in zip(regions, self.copies, strict=True):
            ctypes.memmove(address_of(copy), region.low, copy.size)
        pairs = zip(regions, self.copies, strict=True)
        self._pristine = [(copy, copy.copy()) for region, copy in pairs if region.written]
        self._kept: np.ndarray | int = 0
        self._is_fresh, self.keeps_arena = True, False

        moved = [self.base + r.address + shift for r, shift in zip(regions, shifts, strict=True)]
        self.addresses = moved  # of the regions' copies
        slots = self.memory[self._slots : self._slots + 8 * slot_count].view(np.uint64)
        slots[:] = np.array([self.base + offsets[0], *moved, *words], np.uint64)
        self.memory[: self._slots].view(np.int64)[:: _THREAD_RECORD // 8] = range(threads)

    def keep_arena(self) -> None:
        """Later runs start from what the arena holds now, as a memoized Func needs."""
        self._kept, self.keeps_arena = self.arena.copy(), True

    def reset(self) -> None:
        if not self._is_fresh:
            self.arena[:] = self._kept  # rounded-up loops may look up what nobody wrote
            for copy, pristine in self._pristine:
                copy[:] = pristine
        self._is_fresh = False

    def thread_record(self, thread: int) -> int:
        return self.base + _THREAD_RECORD * thread

    def stack_top(self, thread: int) -> int:
        return self.base + self._stacks + (thread + 1) * STACK_BYTES


def _merge_overlaps(regions: Sequence[Region], alignment: int) -> list[tuple[int, int]]:
    """Buffers that share memory must go on sharing it. The order is that of first mention."""
    spans: list[tuple[int, int, int]] = []
    for order, region in sorted(enumerate(regions), key=lambda pair: pair[1].low):
        if spans and region.low < spans[-1][2]:
            first, low, high = spans[-1]
            spans[-1] = min(first, order), low, max(high, region.high)
        else:
            spans.append((order, region.low, region.high))
    return [(low - low % alignment, high) for _, low, high in sorted(spans)]


def _lay_out(
    start: int, sizes: Sequence[int], is_huge: Sequence[bool]
) -> tuple[list[int], int, int]:
    """The offset for each size, where the huge pages begin, and where they end."""
    offsets, ends = [0] * len(sizes), []
    for page in (PAGE, HUGE_PAGE):
        start = _round_up(start, page)
        for index, size in enumerate(sizes):
            if is_huge[index] == (page == HUGE_PAGE):
                offsets[index] = start
                start = _round_up(start + size + CACHE_LINE, page)
        ends.append(start)
    return offsets, ends[0], ends[1] + PAGE


def _round_up(size: int, unit: int) -> int:
    return size + -size % unit
