"""Measures this CPU's clock, arithmetic rate and bandwidth, with the same compiler and pool.

Each figure takes some tens of milliseconds. Disturbances only ever lower it, so it is measured on
a few occasions, and the best is kept in the cache of compiled code.
"""

from __future__ import annotations

import contextlib
import math
import struct
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from ...engine.runtime import disk_cache
from ...engine.runtime.isa import Isa
from ..crowding import Crowding
from ..recording.machine import cpu_name
from .peak_loops import PeakLoops, Timer

_STEPS = 100_000
_BYTES_A_RUN = 16 << 20  # for each thread, at least
_SMALLEST, _LARGEST = 16 << 10, 256 << 20
_FEWEST_RUNS, _SECONDS = 4, 0.012
_TIMES, _APART = 4, 20.0  # undisturbed measurements of a figure, and the seconds between them

_known: dict[str, tuple[float, int, float]] = {}  # a rate, its measurements, and the next's time


@cache
def cache_sizes() -> dict[int, int]:
    """Bytes of data cache by level, as far as the system says."""
    sizes = {}
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        with contextlib.suppress(OSError, ValueError):
            kind, level, size = (
                (folder / n).read_text().strip() for n in ("type", "level", "size")
            )
            if kind != "Instruction" and (kib := int(size.removesuffix("K"))):
                sizes[int(level)] = kib << 10
    return sizes


class Peaks:
    def __init__(self, isa: Isa, threads: int, last_cache: int) -> None:
        self.threads, self.is_rough = threads, False
        self._isa, self._largest = isa, min(4 * last_cache, _LARGEST)
        self._loops = PeakLoops(isa, threads)

    def operations(self) -> float:
        return self.best("arithmetic", lambda: self._loops.multiply_adds(_STEPS))

    def hertz(self) -> float:
        return self.best("clock", lambda: self._loops.multiplies_in_turn(_STEPS))

    def bandwidth(self, size: float) -> tuple[float, float]:
        """Of reading and of copying."""
        kept = self._rounded(size)
        passes = _BYTES_A_RUN * self.threads // kept
        return (
            self.best(f"read {kept}", lambda: self._loops.reading(kept, max(2, passes))),
            self.best(f"copy {kept}", lambda: self._loops.copying(kept, max(2, 2 * passes))),
        )

    def _rounded(self, size: float) -> int:
        """Downwards, so that few sizes are ever measured."""
        size = max(min(size, self._largest), _SMALLEST * self.threads)
        power = 1 << int(math.log2(size))
        return power * 3 // 2 if size >= power * 1.5 else power

    def best(self, what: str, timer: Callable[[], Timer]) -> float:
        """The highest rate that the loop of this name has had on this machine."""
        machine = cpu_name(), self._isa.flags, str(cache_sizes()), str(self.threads)
        key = disk_cache.key_of("peak 2", what, *machine)
        rate, times, until = _known.get(key, (0.0, 0, 0.0))
        if time.monotonic() > until:
            if stored := disk_cache.fetch(key):
                rate, times = max((rate, times), struct.unpack("di", stored), key=lambda p: p[::-1])
            if times < _TIMES:
                now, is_crowded = _fastest(timer())
                rate, times = max(rate, now), times + (not is_crowded)
                disk_cache.store(key, struct.pack("di", rate, times))
            until = time.monotonic() + _APART if times < _TIMES else math.inf
            _known[key] = rate, times, until
        self.is_rough |= not times
        return rate


def _fastest(timer: Timer) -> tuple[float, bool]:
    """Its rate, and whether other work held the cores meanwhile."""
    crowding, rates = Crowding(), list[float]()
    while len(rates) < _FEWEST_RUNS or sum(timer.work / each for each in rates) < _SECONDS:
        rates.append(timer.rate())
    return max(rates), crowding.is_high()
