"""The state of all the simulated cores and caches, set up from a machine file."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...machines.cpu import CACHE_LINE, PAGE
from .model.layout import (
    CORE,
    FINE,
    GROUP,
    INTEGER_QUEUE,
    NEVER,
    OVERVIEW_SLICES,
    QUEUE_FULL,
    SAMPLE_BITS,
    SANDBOX_START,
    VECTOR_QUEUE,
    Queued,
    Shared,
)
from .model.machine import MOST_UNITS, FirstCache, Machine, OuterCache
from .native import address_of, map_memory
from .sandbox import Sandbox

_LEARNED = ("branch", "pattern", "history", "decoded", "decoded_at", "tlb", "tlb_fills")
_SHARED_WORDS = Shared.SIZE + -Shared.SIZE % GROUP


class ChipState(NamedTuple):
    cores: np.ndarray
    words: np.ndarray


class Chip:
    def __init__(self, machine: Machine, sandbox: Sandbox, traces: list[int]) -> None:
        count = sandbox.threads
        l1, l2, l3 = (_sets(c) * _set_bytes(machine, c) // 8 for c in _caches(machine))
        last_line = (SANDBOX_START + sandbox.size) // CACHE_LINE
        owners = last_line // 8 + 2 if count > 1 else 0
        touched = sandbox.heap.size // PAGE // 64 + 1  # a bit for each page
        size = _SHARED_WORDS + count * (l1 + l2) + l3 + touched + owners
        self._words = map_memory(8 * size, huge=True).view(np.int64)
        self.shared = self._words[: Shared.SIZE]
        self._private = self._words[_SHARED_WORDS:][: count * (l1 + l2)]
        self.overview = np.zeros((count, OVERVIEW_SLICES, MOST_UNITS), np.int64)
        self.samples = np.zeros((count, OVERVIEW_SLICES << SAMPLE_BITS), np.int64)
        self._outer = self._words[_SHARED_WORDS + self._private.size :][: l3 + touched]
        self._touched = self._outer[l3:]

        blank = self._blank = np.zeros(count, CORE)
        for name, value in _settings(machine).items():
            blank[name] = value
        numbers = blank["number"] = np.arange(count)
        blank["cores"], blank["trace_at"] = count, traces
        blank["private_bytes"] = 8 * (l1 + l2)
        blank["l1_at"] = address_of(self._private) + 8 * (l1 + l2) * numbers
        blank["l2_at"] = blank["l1_at"] + 8 * l1
        blank["l3_at"] = address_of(self._private) + self._private.nbytes
        blank["touched_at"] = address_of(self._touched)
        blank["owners_at"] = blank["touched_at"] + 8 * touched
        blank["shared_at"] = address_of(self.shared)
        blank["overview_at"] = address_of(self.overview) + self.overview.strides[0] * numbers
        blank["samples_at"] = address_of(self.samples) + self.samples.strides[0] * numbers
        blank["sandbox_at"], blank["sandbox_bytes"] = sandbox.base, sandbox.size
        blank["huge_line"] = (SANDBOX_START + sandbox.huge_from) // CACHE_LINE
        blank["last_line"] = last_line
        for level, cache in enumerate(_caches(machine), 1):
            blank[f"l{level}_sets"], blank[f"l{level}_ways"] = _sets(cache), cache.ways
            blank[f"l{level}_set_bytes"] = _set_bytes(machine, cache)
        self.cores = blank.copy()

    def start_over(self, new_pages: range) -> None:
        """Back to cycle 0, keeping what the caches hold and the predictors have learned."""
        learned = {name: self.cores[name].copy() for name in _LEARNED}
        self.cores[:] = self._blank
        for name, value in learned.items():
            self.cores[name] = value
        self.cores["first_new_page"] = SANDBOX_START // PAGE + new_pages.start
        self.cores["new_pages"] = len(new_pages) * (self.cores["page_fault"] > 0)
        self._touched[:] = 0
        self._private &= 0xFFFF_FFF9  # no arrival time, and no longer news from a prefetcher
        self.shared[Shared.LEFT_L3 :] = 0
        self.shared[Shared.INSTRUCTIONS] = self.overview[:] = self.samples[:] = 0

    def record_into(self, events: np.ndarray, limit: int, start: int) -> None:
        """Logs every operation that ends at or after cycle `start`, and pauses after `limit`."""
        cores = self.cores
        cores["events_at"], cores["event_limit"] = address_of(events), limit
        cores["record_from"], cores["writer"], cores["instruction_limit"] = start, 0, NEVER
        cores["store"][..., Queued.EVENT] = 0
        self.shared[Shared.EVENTS] = 0

    def stop_recording(self) -> None:
        self.cores["record_from"] = self.cores["event_limit"] = NEVER

    def snapshot(self) -> ChipState:
        return ChipState(self.cores.copy(), self._words.copy())

    def restore(self, snapshot: ChipState) -> None:
        self.cores[:], self._words[:] = snapshot

    def parts_of(self, core: int) -> list[np.ndarray]:
        """All the state that one core changes while it runs alone. Its record comes first."""
        private = self._private.reshape(len(self.cores), -1)[core]
        return [self.cores[core : core + 1].view(np.int64), private, self._outer, self.shared]


def _sets(cache: FirstCache | OuterCache) -> int:
    return cache.kib * 1024 // CACHE_LINE // cache.ways


def _caches(machine: Machine) -> tuple[FirstCache | OuterCache, ...]:
    return machine.l1, machine.l2, machine.l3


def _set_bytes(machine: Machine, cache: FirstCache | OuterCache) -> int:
    return (cache.ways + -cache.ways % GROUP) * (4 if cache is machine.l3 else 8)


def _fine(cycles: float) -> int:
    return math.ceil(cycles * (1 << FINE))


def _settings(machine: Machine) -> dict[str, int | list[int]]:
    core, access, prefetch = machine.core, machine.load_store, machine.prefetch
    outer = machine.l2, machine.l3, machine.memory
    l2, l3, memory = (max(0, level.latency - machine.l1.latency) for level in outer)
    reads = [_fine(CACHE_LINE / level.read_rate) for level in outer]
    writes = [_fine(CACHE_LINE / level.write_rate) for level in outer]
    tlb, small_page_rate = machine.tlb, machine.memory.small_page_rate or machine.memory.read_rate
    room = core.integer_scheduler * INTEGER_QUEUE
    room += (core.vector_scheduler + core.vector_queue) * VECTOR_QUEUE
    return {
        "units": len(machine.unit_names),
        "backlog": list(range(MOST_UNITS)),
        "fetch_divider": -(-(1 << 24) // core.fetch_width),
        "slot_cost": _fine(1 / core.dispatch_width),
        "decoded_slot_cost": _fine(1 / min(core.decode_width, core.dispatch_width)),
        "op_cache": core.op_cache,
        "window": core.window,
        "queued": QUEUE_FULL - room - INTEGER_QUEUE - VECTOR_QUEUE,
        "vector_scheduler": core.vector_scheduler,
        "vector_queue": core.vector_queue,
        "predicted_forward": access.predicted_forward,
        "page_fault": machine.memory.page_fault,
        "taken_cost": _fine(core.taken_branch),
        "mispredict": core.mispredict,
        "longest_loop": core.longest_loop,
        "store_queue": access.store_queue,
        "miss_buffers": access.miss_buffers,
        "blocked_forward": access.blocked_forward,
        "store_bytes": access.store_bytes,
        "store_cost": _fine(1 / max(access.store_ports, access.vector_store_ports)),
        "lone_store_cost": _fine(access.lone_store),
        "fill_cost": _fine(access.fill_turns),
        "unaligned_store_cost": _fine(access.unaligned_store),
        "l2_latency": l2,
        "l3_latency": l3,
        "memory_latency": memory,
        "l2_read_cost": reads[0],
        "l3_read_cost": reads[1],
        "memory_read_cost": max(reads[1:]),
        "l2_write_cost": writes[0],
        "l3_write_cost": writes[1],
        "memory_write_cost": max(1, writes[2] - writes[1]),  # the line has paid its way to L3
        "shared_cost": _fine(CACHE_LINE / machine.memory.shared_rate),
        "small_page_cost": max(reads[2], _fine(CACHE_LINE / small_page_rate)) - reads[2],
        "tlb_entries": tlb.entries,
        "tlb_latency": tlb.latency,
        "second_tlb_entries": tlb.second_entries,
        "walk": tlb.walk,
        "huge_walk": tlb.huge_walk,
        "streams": prefetch.streams,
        "l1_lines": prefetch.l1_lines,
        "l2_lines": prefetch.l2_lines,
        "throttled_lines": prefetch.throttled_lines or prefetch.l2_lines,
        "stream_start": prefetch.start,
        "lead": prefetch.l2_lines,
        "strides": prefetch.strides,
        "neighbour": prefetch.neighbour,
        "record_from": NEVER,
        "event_limit": NEVER,
        "instruction_limit": NEVER,
        "cycle_limit": NEVER,
        "previous": -1,
        "decoded": core.op_cache + 1,
    }
