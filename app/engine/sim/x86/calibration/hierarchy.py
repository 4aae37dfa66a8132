"""Microbenchmarks for the caches, the prefetchers and memory."""

from __future__ import annotations

import math
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

from ....machines.cpu import CACHE_LINE
from ....machines.files import FileEntry
from ..native import address_of, assemble, map_memory
from ..simulation import Progress
from .bench import BenchLoop, NativeBench, Routine
from .topology import CacheShape, data_caches, pinned_to

_KIB, _MIB = 1 << 10, 1 << 20
_SMALLEST_MEMORY, _LARGEST_MEMORY = 128 * _MIB, 512 * _MIB
_USUAL_CACHES = {1: CacheShape(32, 8), 2: CacheShape(512, 8), 3: CacheShape(16384, 16)}
_STEP = 4 * CACHE_LINE  # of one iteration of a sweep
# One stream flows only as fast as it is fetched ahead. It takes several to fill a path.
_STREAMS = {"l2": 2, "l3": 2, "memory": 4}
_BUSY_LOADS = 16  # of each line: they take longer than L2 needs to deliver it
_STAGGER = 17 * CACHE_LINE  # keeps the streams out of each other's sets
_PIECE = _MIB
_SHARED_SECONDS = 0.1
_ROUNDS = 12
_HOPS = 1024
_STRIDE = 9 * CACHE_LINE  # too long to be taken for a stream


def measure_hierarchy(
    bench: NativeBench, cpus: list[int], progress: Progress
) -> dict[str, FileEntry]:
    """`cpus` has one for each core that shares the memory."""
    stated = data_caches()
    shapes = _USUAL_CACHES | stated
    found = {
        f"l{level}.{key}": FileEntry(value, "published" if level in stated else "assumed")
        for level in (1, 2, 3)
        for key, value in shapes[level]._asdict().items()
    }
    l1, l2, l3 = (shapes[level].kib * _KIB for level in (1, 2, 3))
    probe = _Probe(bench, min(max(4 * l3, _SMALLEST_MEMORY), _LARGEST_MEMORY))
    measured: dict[str, float] = {}
    inside = {
        "l2": min(4 * l1, l2 // 2),
        "l3": min(6 * l2, max(l3 // 2, 2 * l2)),
        "memory": probe.size,
    }
    # A neighbour can slow the caches for a tenth of a second at a time, so the rounds are spread.
    rounds: dict[str, list[tuple[float, float, float]]] = {level: [] for level in inside}
    for index in range(_ROUNDS):
        progress("caches and memory", 0.6 * index / _ROUNDS)
        for level, size in inside.items():
            if level != "memory" or index % 4 == 0:
                rounds[level].append(probe.level(size, _STREAMS[level]))
    for level, trials in rounds.items():
        read, update, latency = np.min(trials, axis=0).tolist()
        measured[f"{level}.read_rate"] = round(CACHE_LINE / read, 1)
        measured[f"{level}.write_rate"] = round(CACHE_LINE / max(update - read, 0.25), 1)
        measured[f"{level}.latency"] = round(latency)

    measured["load_store.fill_turns"] = round(probe.fill_turns(inside["l2"]), 1)

    progress("cache sizes", 0.6)
    # A share of L3 is all that a virtual machine or a busy server may get.
    usable = probe.capacity(inside["l3"], min(l3, probe.size // 2))
    measured["l3.kib"] = usable // _KIB
    progress("prefetchers", 0.8)
    latency = measured["memory.latency"]
    measured["load_store.miss_buffers"] = round(
        latency / min(probe.independent_misses() for _ in range(3))
    )
    measured["prefetch.strides"] = min(
        32, round(latency / min(probe.strided_walk() for _ in range(4))) - 1
    )
    measured["prefetch.neighbour"] = probe.neighbour_fetched(latency)
    measured["memory.shared_rate"] = round(
        max(measured["memory.read_rate"], probe.shared_rate(cpus)), 1
    )
    one_stream = min(probe.sweep(probe.size, 1, writes=False) for _ in range(2))
    measured["prefetch.l2_lines"] = min(63, round(latency / one_stream))
    found["core.cores"] = FileEntry(len(cpus), "published")
    return found | {name: FileEntry(value, "measured") for name, value in measured.items()}


class _Probe:
    """Its figures are cycles for each line."""

    def __init__(self, bench: NativeBench, size: int) -> None:
        self._bench, self.size = bench, size
        mapping = map_memory(size + 4 * _MIB, huge=True)
        self._words = mapping[-address_of(mapping) % (2 * _MIB) :][:size].view(np.int64)
        self._words[:] = 1
        self._address = address_of(self._words)
        self._random = np.random.default_rng(0)

    def level(self, size: int, streams: int) -> tuple[float, float, float]:
        """To read a line, to read and write it, and to wait for it."""
        self._bench.await_quiet()
        read, update = (self.sweep(size, streams, writes) for writes in (False, True))
        return read, update, self.latency(size)

    def sweep(self, size: int, streams: int, writes: bool) -> float:
        """L3 takes several passes to settle, and memory only one."""
        passes = 2 if size == self.size else min(200, 10 + 64 * _MIB // size)
        routine = self._sweeper(min(size, _PIECE), streams, writes)
        return min([self._pass(routine, 0, size) for _ in range(passes)][1:])

    def _sweeper(self, piece: int, streams: int, writes: bool) -> Routine:
        """With the widest vectors, as pipelines use them."""
        register, size = ("zmm0", 64) if self._bench.has_wide else ("ymm0", 32)
        share, lines = _STEP // streams, []
        for offset, stream in product(range(0, share, size), range(streams)):
            place = f"[r14 + {stream * (piece // streams + _STAGGER) + offset}]"
            lines += [f"vmovaps {register}, {place}", *[f"vmovaps {place}, {register}"] * writes]
        return self._bench.routine(BenchLoop(assemble("\n".join([*lines, f"add r14, {share}"]))))

    def _pass(self, routine: Routine, start: int, size: int) -> float:
        """The median of short pieces, few of which another process can interrupt."""
        piece, trials = min(size, _PIECE), []
        for offset in range(start, start + size - piece + 1, piece):
            routine.slots[0] = self._address + offset
            trials.append(routine.ticks(piece // _STEP))
        return self._cycles(statistics.median(trials)) / (piece // CACHE_LINE)

    def fill_turns(self, size: int) -> float:
        """On some cores, L1 serves no loads while it takes in a line."""
        register = "zmm0" if self._bench.has_wide else "ymm0"
        loads = [f"vmovaps {register}, [r14 + {line}];" for line in range(0, _STEP, CACHE_LINE)]
        body = "".join(load * _BUSY_LOADS for load in loads)
        staying, moving = (
            self._bench.routine(BenchLoop(assemble(f"{body} add r14, {step}")))
            for step in (0, _STEP)
        )
        pairs = [[self._pass(one, 0, size) for one in (staying, moving)] for _ in range(200)]
        in_l1, from_l2 = np.min(pairs, axis=0).tolist()
        return max(0.0, _BUSY_LOADS * (from_l2 / in_l1 - 1))

    def capacity(self, smallest: int, largest: int) -> int:
        """With the model's random eviction, half of a sweep misses at 2 ln 2 times the capacity."""
        sizes = np.geomspace(smallest, 2 * largest, 10).astype(np.int64) // _MIB * _MIB
        sizes = np.unique(np.maximum(sizes, _MIB))
        routine = self._sweeper(_PIECE, 1, writes=True)
        hit, miss = (self.sweep(size, 1, writes=True) for size in (smallest, self.size))

        def settled(size: int) -> float:
            """Neighbours take their share all the time, so a lucky pass would say too much."""
            return statistics.median([self._pass(routine, 0, size) for _ in range(8)][3:])

        rounds = [[settled(size) for size in sizes.tolist()] for _ in range(2)]
        missed = (np.mean(rounds, axis=0) - hit) / max(miss - hit, 1e-3)
        rising = np.minimum.accumulate(missed[::-1])[::-1]
        half_missed = float(np.interp(0.5, rising, sizes))
        return min(largest, max(smallest, int(half_missed / (2 * math.log(2))) // _MIB * _MIB))

    def latency(self, size: int) -> float:
        if size == self.size:
            return self._walk([self._scattered(_HOPS) for _ in range(6)])
        lines = self._random.permutation(size // CACHE_LINE)
        self._link(lines)
        routine, trials = self._bench.routine(BenchLoop(assemble("mov r14, [r14]"))), []
        starts = lines[::_HOPS].tolist()
        for first in starts * max(3, 60 // len(starts)):
            routine.slots[0] = self._address + first * CACHE_LINE
            trials.append(routine.ticks(_HOPS))
        return self._cycles(np.quantile(trials[len(starts) :], 0.1)) / _HOPS

    def strided_walk(self) -> float:
        starts = self._random.integers(0, (self.size - _HOPS * _STRIDE) // CACHE_LINE, 12)
        return self._walk([start + np.arange(_HOPS) * _STRIDE // CACHE_LINE for start in starts])

    def neighbour_fetched(self, latency: float) -> int:
        """Walks from lone lines to the next ones, first from even lines and then from odd ones."""

        def is_fetched(parity: int) -> bool:
            starts = [
                4 * self._random.choice(_MIB // CACHE_LINE * 2, _HOPS // 2, False) for _ in range(6)
            ]
            paths = [np.add.outer(lines + parity, [0, 1]).ravel() for lines in starts]
            return self._walk(paths) < 0.75 * latency

        return (2 if is_fetched(1) else 1) if is_fetched(0) else 0

    def independent_misses(self) -> float:
        trials = []
        for _ in range(12):
            addresses = self._flush(self._scattered(_HOPS))
            body = assemble("mov rax, [r14]; mov rax, [rax]; add r14, 8")
            trials.append(self._bench.routine(BenchLoop(body), address_of(addresses)).ticks(_HOPS))
        return self._cycles(min(trials)) / _HOPS

    def shared_rate(self, cpus: list[int]) -> float:
        """Bytes a cycle, with a thread on each core."""
        cores = len(cpus)
        part = self.size // cores // _STEP * _STEP
        routines = [
            self._sweeper(min(part, _PIECE), _STREAMS["memory"], writes=False) for _ in range(cores)
        ]
        barrier = threading.Barrier(cores)

        def rate(core: int) -> float:
            passes: list[float] = []
            with pinned_to(cpus[core]):
                barrier.wait()
                until = time.perf_counter() + _SHARED_SECONDS
                while time.perf_counter() < until or not passes:
                    passes.append(CACHE_LINE / self._pass(routines[core], core * part, part))
            return statistics.median(passes)

        with ThreadPoolExecutor(cores) as pool:
            return sum(pool.map(rate, range(cores)))

    def _walk(self, paths: list[np.ndarray]) -> float:
        """Follows pointers through lines that are in no cache."""
        routine, trials = self._bench.routine(BenchLoop(assemble("mov r14, [r14]"))), []
        for lines in paths:
            routine.slots[0] = self._link(lines)
            self._flush(lines)
            trials.append(routine.ticks(len(lines)))
        return self._cycles(min(trials)) / _HOPS

    def _scattered(self, count: int) -> np.ndarray:
        """In few pages, or the walks of the page tables would be measured too."""
        return self._random.choice(4 * _MIB // CACHE_LINE, count, replace=False)

    def _link(self, lines: np.ndarray) -> int:
        """Makes a ring of pointers, and returns the first."""
        self._words[lines * (CACHE_LINE // 8)] = self._address + np.roll(lines, -1) * CACHE_LINE
        return self._address + int(lines[0]) * CACHE_LINE

    def _flush(self, lines: np.ndarray) -> np.ndarray:
        addresses = self._address + lines * CACHE_LINE
        body = assemble("mov rax, [r14]; clflush [rax]; add r14, 8")
        self._bench.routine(BenchLoop(body), address_of(addresses)).ticks(len(lines))
        self._bench.routine(BenchLoop(assemble("mfence"))).ticks(1)
        return addresses

    def _cycles(self, ticks: float) -> float:
        return float(ticks) / self._bench.cycle_ticks()
