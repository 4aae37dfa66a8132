"""Microbenchmarks for page faults, and for the TLB: chains of loads with a line in each page."""

from __future__ import annotations

import mmap
import time

import numpy as np

from ....machines.cpu import CACHE_LINE, PAGE
from ..native import address_of, assemble, map_memory
from ..sandbox import HUGE_PAGE
from .bench import BenchLoop, NativeBench

_FIRST_SIZES = [32, 48, 64, 72, 96, 128, 160, 256]  # whose lines stay in L1
_SECOND_SIZES = [512, 1024, 1536, 2048, 3072, 4096, 6144]
_HOPS = 512
_NEW_BYTES = 16 << 20
_IN_A_PAGE = PAGE // CACHE_LINE


def touched_memory(size: int, huge: bool) -> np.ndarray:
    """With a huge page to spare."""
    mapping = map_memory(size + 2 * HUGE_PAGE, huge=huge)
    words = mapping[-address_of(mapping) % HUGE_PAGE :][: size + HUGE_PAGE].view(np.int64)
    words[:] = 1
    return words


def page_fault_seconds() -> float:
    """To map a page, store to it and unmap it. Huge pages are used only where malloc gets them."""

    def trial() -> float:
        started = time.perf_counter()
        with mmap.mmap(-1, _NEW_BYTES, flags=mmap.MAP_PRIVATE) as pages:
            np.frombuffer(pages, np.uint8)[::PAGE] = 1
        return time.perf_counter() - started

    return float(np.median([trial() for _ in range(7)])) / (_NEW_BYTES // PAGE)


def measure_tlb(bench: NativeBench) -> dict[str, float]:
    chase = bench.routine(BenchLoop(assemble("mov r14, [r14]")))
    small, huge = (touched_memory(_SECOND_SIZES[-1] * PAGE, kind) for kind in (False, True))

    def hop(words: np.ndarray, lines: np.ndarray) -> float:
        lines, base = np.random.default_rng(0).permutation(lines), address_of(words)
        words[lines * (CACHE_LINE // 8)] = base + np.roll(lines, -1) * CACHE_LINE
        chase.slots[0] = base + int(lines[0]) * CACHE_LINE
        chase.ticks(2 * len(lines))
        hops = max(len(lines), _HOPS)

        def trial() -> int:
            return min(chase.ticks(hops) for _ in range(3))

        return min(bench.alone(trial) for _ in range(4)) / hops / bench.cycle_ticks()

    def extra(words: np.ndarray, pages: int) -> float:
        """Beyond as many lines that lie side by side."""
        each = np.arange(pages)
        spread = each * _IN_A_PAGE + (5 * each + each // _IN_A_PAGE) % _IN_A_PAGE
        # In several places, as some pairs of addresses push each other out of L1.
        places = [words[start * PAGE // 8 :] for start in (0, 131, 397)]
        return min(hop(place, spread) for place in places) - min(hop(p, each) for p in places)

    first = [extra(small, pages) for pages in _FIRST_SIZES]
    latency = first[-1]
    second = [extra(small, pages) - latency for pages in _SECOND_SIZES]

    def held(sizes: list[int], extras: list[float], most: float) -> int:
        return max((n for n, e in zip(sizes, extras, strict=True) if e < most), default=sizes[0])

    # A hypervisor may back a huge page with small ones, and the TLB then holds those.
    is_split = extra(huge, _FIRST_SIZES[-1]) > latency / 2
    return {
        "tlb.entries": held(_FIRST_SIZES, first, latency / 2),
        "tlb.latency": round(latency),
        "tlb.second_entries": held(_SECOND_SIZES, second, second[-1] / 3),
        "tlb.walk": round(second[-1]),
        "tlb.huge_walk": round(extra(huge, _SECOND_SIZES[-1]) - latency) if is_split else 0,
    }
