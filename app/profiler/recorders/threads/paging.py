"""Counts the page faults of the timed runs, and prices them by making some."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from statistics import median_low
from time import thread_time

import numpy as np

from ....base import system
from ....engine.machines.cpu import PAGE
from ...findings.cpu.conditions import Paging
from ...findings.cpu.memory import ALWAYS_MAPPED
from ...recording import FuncStats

_MAY_BE_MAPPED = 128 << 10  # bytes: `malloc` gives no smaller block back to the system
_FEWEST = 8  # faults: Python itself makes a few


class FaultCounter:
    def __init__(self) -> None:
        self._counts: list[int] = []

    @contextlib.contextmanager
    def run(self) -> Iterator[None]:
        before = system.page_faults()
        yield
        self._counts.append(system.page_faults() - before)

    def by_func(self, rows: Mapping[str, FuncStats]) -> dict[str, Paging]:
        """A typical run's, shared out among the buffers that may be new each time."""
        faults = median_low(self._counts) if self._counts[1:] else 0  # all is new to a first run
        sizes = {name: row.peak_bytes or 0 for name, row in rows.items()}
        largest = max(sizes.values(), default=0)
        if faults < _FEWEST or largest < _MAY_BE_MAPPED:
            return {}
        certain = sum(size for size in sizes.values() if size >= ALWAYS_MAPPED)
        least = ALWAYS_MAPPED if certain and faults * PAGE < 1.1 * certain else _MAY_BE_MAPPED
        sizes = {name: size for name, size in sizes.items() if size >= least}
        each = _seconds_a_fault(min(largest, ALWAYS_MAPPED // 2))
        parts = {name: round(faults * size / sum(sizes.values())) for name, size in sizes.items()}
        return {name: Paging(part, part * each) for name, part in parts.items() if part}


def _seconds_a_fault(size: int) -> float:
    """With the work of giving the page back. The system may choose huge pages, here as there."""
    faults, started = system.page_faults(), thread_time()
    np.frombuffer(system.zeroed_pages(size), np.uint8)[::PAGE] = 1
    return (thread_time() - started) / max(1, system.page_faults() - faults)
