"""The state of all the simulated cores and caches, set up from a machine file."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .layout import (
    CORE,
    FINE,
    INTEGER_QUEUE,
    NEVER,
    OUTSIDE_PAGES,
    OVERVIEW_SLICES,
    QUEUE_FULL,
    VECTOR_QUEUE,
    Shared,
)
from .machine import MOST_UNITS, FirstCache, Machine, OuterCache
from .native import LINE, PAGE, address_of
from .sandbox import Sandbox

_LEARNED = ("branch", "pattern", "history", "decoded", "decoded_at")
_STORE_EVENT = 5


class Snapshot(NamedTuple):
    cores: np.ndarray
    words: np.ndarray


class Chip:
    def __init__(self, machine: Machine, sandbox: Sandbox, traces: list[int]) -> None:
        count = sandbox.threads
        l1, l2, l3 = (_sets(c) * c.ways for c in (machine.l1, machine.l2, machine.l3))
        first_line = (OUTSIDE_PAGES + 512) * PAGE // LINE
        owners = (first_line + sandbox.size // LINE) // 8 + 2 if count > 1 else 0
        lines = count * (l1 + l2) + l3
        self._words = np.zeros(Shared.SIZE + lines + owners, np.int64)
        self.shared = self._words[: Shared.SIZE]
        self._lines = self._words[Shared.SIZE : Shared.SIZE + lines]
        self.overview = np.zeros((count, OVERVIEW_SLICES, MOST_UNITS), np.int64)

        blank = self._blank = np.zeros(count, CORE)
        for name, value in _settings(machine).items():
            blank[name] = value
        numbers = blank["number"] = np.arange(count)
        blank["cores"], blank["trace_at"] = count, traces
        blank["private_bytes"] = 8 * (l1 + l2)
        blank["l1_at"] = address_of(self._lines) + 8 * (l1 + l2) * numbers
        blank["l2_at"] = blank["l1_at"] + 8 * l1
        blank["l3_at"] = address_of(self._lines) + 8 * (l1 + l2) * count
        blank["owners_at"] = address_of(self._lines) + 8 * lines
        blank["shared_at"] = address_of(self.shared)
        blank["overview_at"] = address_of(self.overview) + self.overview.strides[0] * numbers
        blank["sandbox_at"], blank["sandbox_bytes"] = sandbox.base, sandbox.size
        blank["huge_line"] = first_line + sandbox.huge_from // LINE
        self.cores = blank.copy()

    def start_over(self) -> None:
        """Back to cycle 0, keeping what the caches hold and the predictors have learned."""
        learned = {name: self.cores[name].copy() for name in _LEARNED}
        self.cores[:] = self._blank
        for name, value in learned.items():
            self.cores[name] = value
        self._lines &= 0xFFFF_FFF9  # no arrival time, and no longer news from a prefetcher
        self.shared[Shared.LEFT_L3 :] = 0
        self.shared[Shared.INSTRUCTIONS] = self.overview[:] = 0

    def record_into(self, events: np.ndarray, limit: int, start: int) -> None:
        """Logs every operation that ends at or after cycle `start`, and pauses after `limit`."""
        cores = self.cores
        cores["events_at"], cores["event_limit"] = address_of(events), limit
        cores["record_from"], cores["writer"], cores["instruction_limit"] = start, 0, NEVER
        cores["store"][..., _STORE_EVENT] = 0
        self.shared[Shared.EVENTS] = 0

    def stop_recording(self) -> None:
        self.cores["record_from"] = self.cores["event_limit"] = NEVER

    def snapshot(self) -> Snapshot:
        return Snapshot(self.cores.copy(), self._words.copy())

    def restore(self, snapshot: Snapshot) -> None:
        self.cores[:], self._words[:] = snapshot


def _sets(cache: FirstCache | OuterCache) -> int:
    return cache.kib * 1024 // LINE // cache.ways


def _fine(cycles: float) -> int:
    return math.ceil(cycles * (1 << FINE))


def _settings(machine: Machine) -> dict[str, int | list[int]]:
    core, access, prefetch = machine.core, machine.load_store, machine.prefetch
    outer = machine.l2, machine.l3, machine.memory
    l2, l3, memory = (max(0, level.latency - machine.l1.latency) for level in outer)
    room = core.integer_scheduler * INTEGER_QUEUE + core.vector_scheduler * VECTOR_QUEUE
    return {
        "units": len(machine.unit_names),
        "backlog": list(range(MOST_UNITS)),
        "fetch_divider": -(-(1 << 24) // core.fetch_width),
        "slot_cost": _fine(1 / core.dispatch_width),
        "decoded_slot_cost": _fine(1 / min(core.decode_width, core.dispatch_width)),
        "op_cache": core.op_cache,
        "window": core.window,
        "vector_registers": core.vector_registers,
        "queued": QUEUE_FULL - room - INTEGER_QUEUE - VECTOR_QUEUE,
        "taken_cost": _fine(core.taken_branch),
        "mispredict": core.mispredict,
        "longest_loop": core.longest_loop,
        "store_queue": access.store_queue,
        "miss_buffers": access.miss_buffers,
        "blocked_forward": access.blocked_forward,
        "store_bytes": access.store_bytes,
        "store_cost": _fine(1 / max(access.store_ports, access.vector_store_ports)),
        "split_load_cost": _fine(access.split_load),
        "split_store_cost": _fine(access.split_store),
        "unaligned_store_cost": _fine(access.unaligned_store),
        "l1_sets": _sets(machine.l1),
        "l1_ways": machine.l1.ways,
        "l1_divider": -(-(1 << 46) // _sets(machine.l1)),
        "l2_sets": _sets(machine.l2),
        "l2_ways": machine.l2.ways,
        "l3_sets": _sets(machine.l3),
        "l3_ways": machine.l3.ways,
        "l2_latency": l2,
        "l3_latency": l3,
        "memory_latency": memory,
        "read_cost": [_fine(LINE / level.read_rate) for level in outer],
        "write_cost": [_fine(LINE / level.write_rate) for level in outer],
        "shared_cost": _fine(LINE / machine.memory.shared_rate),
        "streams": prefetch.streams,
        "l1_lines": prefetch.l1_lines,
        "l2_lines": prefetch.l2_lines,
        "strides": prefetch.strides,
        "record_from": NEVER,
        "event_limit": NEVER,
        "instruction_limit": NEVER,
        "previous": -1,
        "decoded": core.op_cache + 1,
    }
