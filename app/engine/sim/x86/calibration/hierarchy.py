"""Microbenchmarks for the caches, the prefetchers and memory."""

from __future__ import annotations

import concurrent.futures  # its executors load late, as they cannot while Python exits
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product, takewhile

import numpy as np

from ....machines.cpu import CACHE_LINE
from ....machines.files import FileEntry
from ..native import address_of, assemble
from ..simulation import Progress
from .bench import BenchLoop, NativeBench, Routine
from .pages import measure_tlb, page_fault_seconds, touched_memory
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
_SHARED_SECONDS = 0.01
ROUNDS = 60
STEADY = 0.05  # the most by which the two halves of the rounds may differ, in these trials:
_WATCHED = "l3 read", "memory read", "memory update", "memory latency"
_L3_SIZES = 8
_WIDE_TILES = [(width, 96) for width in (4, 8, 16, 32, 64)]  # lines by rows
_TALL_TILES = [(2, height) for height in (8, 16, 24, 32, 64)]
_UNFOLLOWED = 2  # times a stream's cycles
_STENCIL_ROWS, _ROW = 4, 521 * CACHE_LINE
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
    in_l2, in_l3 = min(4 * l1, l2 // 2), min(4 * l2, max(l3 // 2, 2 * l2))
    sizes = np.geomspace(in_l3, min(2 * l3, probe.size), _L3_SIZES) // _MIB * _MIB
    trials: dict[str, Callable[[], float]] = {
        "l2 latency": partial(probe.latency, in_l2, 0),
        "l3 latency": partial(probe.latency, in_l2, 3 * l2),
        "memory latency": probe.memory_latency,
        "independent": probe.independent_misses,
        "strided": probe.strided_walk,
        "one stream": partial(probe.sweep, probe.size, 1, False),
        "stencil": probe.stencil,
        "small pages": partial(probe.sweep, probe.size, _STREAMS["memory"], False, small=True),
        "shared": lambda: 1 / probe.shared_rate(cpus),
    }
    for level, size in (("l2", in_l2), ("l3", in_l3), ("memory", probe.size)):
        for use in ("read", "update"):
            trials[f"{level} {use}"] = partial(probe.sweep, size, _STREAMS[level], use == "update")
    for width, height in _WIDE_TILES + _TALL_TILES:
        trials[f"{width} by {height}"] = partial(probe.tiles, width, height)
    for size in sizes.tolist():
        trials[f"{size} bytes"] = partial(probe.sweep, max(int(size), _MIB), 2, False)
    cycles = steady_cycles(bench, trials, progress)

    progress("page tables", 0.9)
    measured = measure_tlb(bench)
    measured["memory.page_fault"] = round(page_fault_seconds() * bench.clock_ghz() * 1e9)
    for level in ("l2", "l3", "memory"):
        read = cycles[f"{level} read"]
        writing = cycles[f"{level} update"] - read
        measured[f"{level}.read_rate"] = round(CACHE_LINE / read, 1)
        measured[f"{level}.write_rate"] = round(CACHE_LINE / max(writing, 1 / 16), 1)
        measured[f"{level}.latency"] = round(cycles[f"{level} latency"])
    # A share of L3 is all that a virtual machine or a busy server may get.
    hit, miss = cycles["l3 read"], cycles["memory read"]
    usual = np.array([cycles[f"{size} bytes"] for size in sizes])
    missed = np.clip((usual - hit) / max(miss - hit, 1e-3), 0, 1)
    measured["l3.kib"] = _rounded_share(max(in_l3, _capacity(sizes, missed)), l3) // _KIB
    latency = cycles["memory latency"]
    # Tiles that no stream is followed in go at the pace of the miss buffers.
    tiles = {tile: cycles["{} by {}".format(*tile)] for tile in _WIDE_TILES + _TALL_TILES}
    unfollowed = [*takewhile(lambda tile: tiles[tile] > _UNFOLLOWED * miss, _WIDE_TILES)]
    followed = [*takewhile(lambda tile: tiles[tile] < _UNFOLLOWED * miss, _TALL_TILES)]
    unaided = statistics.median([cycles["independent"], *(tiles[tile] for tile in unfollowed)])
    measured |= {
        "prefetch.start": max((width for width, _ in unfollowed), default=0),
        "prefetch.streams": max((height for _, height in followed), default=_TALL_TILES[0][1]),
        "load_store.fill_turns": round(probe.fill_turns(in_l2), 1),
        "load_store.miss_buffers": round(latency / unaided),
        "prefetch.strides": min(32, round(latency / cycles["strided"]) - 1),
        "prefetch.neighbour": probe.neighbour_fetched(latency),
        "prefetch.l2_lines": min(128, round(latency / cycles["one stream"])),
        "prefetch.throttled_lines": min(128, round(latency / cycles["stencil"])),
        "memory.small_page_rate": round(CACHE_LINE / max(miss, cycles["small pages"]), 1),
        "memory.shared_rate": round(max(CACHE_LINE / miss, 1 / cycles["shared"]), 1),
    }
    found["core.cores"] = FileEntry(len(cpus), "published")
    return found | {name: FileEntry(value, "measured") for name, value in measured.items()}


def steady_cycles(
    bench: NativeBench, trials: Mapping[str, Callable[[], float]], progress: Progress
) -> dict[str, float]:
    """Other tenants slow L3 and memory for a second at a time. So the trials take turns, and go on
    until their latest rounds agree."""
    rounds: deque[list[float]] = deque(maxlen=ROUNDS)
    while True:
        progress("caches and memory", 0.9 * len(rounds) / ROUNDS)
        bench.await_free_memory()
        began = time.perf_counter()
        rounds.append([trial() for trial in trials.values()])
        if len(rounds) == ROUNDS:
            times = dict(zip(trials, np.transpose(rounds), strict=True))
            halves = ([_usual(n, half) for half in np.array_split(times[n], 2)] for n in _WATCHED)
            if all(max(pair) <= (1 + STEADY) * min(pair) for pair in halves):
                return {name: _usual(name, own) for name, own in times.items()}
            bench.lose(time.perf_counter() - began, "the speed of its memory keeps changing")


def _usual(trial: str, cycles: np.ndarray) -> float:
    """Other work only slows a trial, and a short run is likelier to find a quiet moment."""
    return float(np.quantile(cycles, 0.15 if trial.startswith(("l2", "l3")) else 0.3))


def _capacity(sizes: np.ndarray, missed: np.ndarray) -> int:
    """That at which the model's random eviction best gives these shares of misses in a sweep."""
    candidates = np.arange(1, sizes[-1] // _MIB + 1)[:, None] * _MIB
    expected = np.ones((len(candidates), len(sizes)))
    for _ in range(100):
        expected = 1 - np.exp(-expected * sizes / candidates)
    return int(candidates[((expected - missed) ** 2).sum(axis=1).argmin(), 0])


def _rounded_share(usable: int, whole: int) -> int:
    """Among other tenants the share moves by a factor of two within minutes, so a finer figure
    would only make calibrations differ."""
    if usable > 0.8 * whole:
        return whole
    return whole // 2 if usable >= whole // 4 else 1 << usable.bit_length() - 1


class _Probe:
    """Its figures are cycles for each line."""

    def __init__(self, bench: NativeBench, size: int) -> None:
        self._bench, self.size = bench, size
        self._words, self._small_pages = (touched_memory(size, huge) for huge in (True, False))
        self._address = address_of(self._words)
        self._random = np.random.default_rng(0)
        self._chase = bench.routine(BenchLoop(assemble("mov r14, [r14]")))
        self._swept = 0  # how far; going round the memory in turn, each part has left the caches

    def sweep(self, size: int, streams: int, writes: bool, small: bool = False) -> float:
        """L3 takes several passes to settle. Of memory, a part that is long untouched will do."""
        routine = self._sweeper(min(size, _PIECE), streams, writes)
        if small:  # all of it, as nothing else pushes it out of the caches
            return self._pass(routine, address_of(self._small_pages) - self._address, size)
        if size == self.size:
            return self._pass(routine, self._next_part(size // 4), size // 4)

        def settled() -> float:
            passes = [self._pass(routine, 0, size) for _ in range(5 + 16 * _MIB // (size + _MIB))]
            return statistics.median(passes[2:])

        return self._bench.alone(settled) if size <= _PIECE else settled()

    def stencil(self) -> float:
        """One stream from memory, and several behind it that find its lines in L2. Each step
        awaits the last, so that only the prefetchers run ahead."""
        loads = "".join(f"or rax, [r14 + {row * _ROW}];" for row in range(_STENCIL_ROWS))
        step = assemble(f"{loads} and eax, 0; lea r14, [r14 + rax + {CACHE_LINE}]")
        routine = self._bench.routine(BenchLoop(step))
        return self._pass(routine, self._next_part(4 * _MIB), 4 * _MIB, CACHE_LINE)

    def tiles(self, width: int, height: int) -> float:
        """Reads a band of rows a tile at a time."""
        loads = "".join(f"vmovaps ymm0, [rsi + {n * CACHE_LINE}];" for n in range(width))
        text = f"""
            mov rsi, r14; mov ebx, {height}
            1: {loads} add rsi, {_ROW}; dec ebx; jnz 1b
            add r14, {width * CACHE_LINE}"""
        routine, count = self._bench.routine(BenchLoop(assemble(text))), _ROW // CACHE_LINE // width
        routine.slots[0] = self._address + self._next_part(height * _ROW)
        return self._cycles(routine.ticks(count)) / (count * width * height)

    def _next_part(self, size: int) -> int:
        start = self._swept if self._swept + size <= self.size else 0
        self._swept = start + size + -size % _PIECE
        return start

    def _sweeper(self, piece: int, streams: int, writes: bool) -> Routine:
        """With the widest vectors, as pipelines use them."""
        register, size = ("zmm0", 64) if self._bench.has_wide else ("ymm0", 32)
        share, lines = _STEP // streams, []
        for offset, stream in product(range(0, share, size), range(streams)):
            place = f"[r14 + {stream * (piece // streams + _STAGGER) + offset}]"
            lines += [f"vmovaps {register}, {place}", *[f"vmovaps {place}, {register}"] * writes]
        return self._bench.routine(BenchLoop(assemble("\n".join([*lines, f"add r14, {share}"]))))

    def _pass(self, routine: Routine, start: int, size: int, step: int = _STEP) -> float:
        """The median of short pieces, few of which another process can interrupt."""
        piece, trials = min(size, _PIECE), []
        for offset in range(start, start + size - piece + 1, piece):
            routine.slots[0] = self._address + offset
            trials.append(routine.ticks(piece // step))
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

        def both() -> list[float]:
            return [self._pass(one, 0, size) for one in (staying, moving)]

        in_l1, from_l2 = np.min([self._bench.alone(both) for _ in range(30)], axis=0).tolist()
        return max(0.0, _BUSY_LOADS * (from_l2 / in_l1 - 1))

    def latency(self, size: int, pushed_by: int) -> float:
        """Of lines that a sweep has just pushed out. A walk round all of L3 would be so slow that
        other tenants' lines replaced its own."""
        lines = self._random.permutation(size // CACHE_LINE)
        first, trials = self._link(lines), []
        sweeper = self._sweeper(min(pushed_by or size, _PIECE), 1, writes=False)
        for _ in range(8):
            self._chase.slots[0] = first
            self._chase.ticks(len(lines))
            if pushed_by:
                self._pass(sweeper, size, pushed_by)
            trials.append(self._chase.ticks(min(len(lines), _HOPS // 4)))
        return self._cycles(statistics.median(trials)) / min(len(lines), _HOPS // 4)

    def memory_latency(self) -> float:
        return self._walk([self._scattered(_HOPS) for _ in range(2)])

    def strided_walk(self) -> float:
        starts = self._random.integers(0, (self.size - _HOPS * _STRIDE) // CACHE_LINE, 4)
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
        for _ in range(3):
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

        with concurrent.futures.ThreadPoolExecutor(cores) as pool:
            return sum(pool.map(rate, range(cores)))

    def _walk(self, paths: list[np.ndarray]) -> float:
        """Follows pointers through lines that are in no cache."""
        routine, trials = self._chase, []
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
