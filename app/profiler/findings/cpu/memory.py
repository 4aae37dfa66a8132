"""The time that each nest's bytes need, from the cache level that makes it longest."""

from __future__ import annotations

import math
from typing import NamedTuple

from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import For, Storage
from ....engine.machines.cpu import CACHE_LINE, PAGE
from ...formats.units import format_seconds
from ..limits import Bandwidth, Limits
from ..nests import Access, Nest, trips
from ..traffic import Footprints, Misses
from ..work import total
from .costs import Streams
from .run import CpuRun

ALWAYS_MAPPED = 32 << 20  # bytes: glibc's `malloc` takes so large a block from the system each time
_FAULT_SECONDS = 1e-6  # on a usual machine
_FAR_APART = 4 * CACHE_LINE  # bytes from one access to the next, which no prefetcher keeps up with
_STREAM = 8 * CACHE_LINE
_RAMP = 16 * CACHE_LINE  # of a row from beyond L2, before the prefetcher is ahead of its loads
_MOST_STREAMS = 8  # rows that a prefetcher follows side by side
_IN_FLIGHT = 8  # lines that a walk without it waits for at once


class _Level(NamedTuple):
    number: int  # 1 is L2
    size: float  # the bytes over which its rate is taken
    misses: Misses  # what comes from it or beyond
    is_aged: bool = False  # that data was last used about a run ago


class MemoryCosts:
    def __init__(self, run: CpuRun) -> None:
        limits, footprints = run.limits, Footprints(run.nests)
        first, second, third = limits.caches
        copies = limits.threads if all(n.innermost(LoopKind.PARALLEL) for n in run.nests) else 1
        whole, near = footprints.whole, third / 2  # others share the last cache
        self._run = run
        self._levels = [
            _Level(1, second * limits.threads / 2, footprints.misses(first, copies)),
            _Level(2, min(whole, near), footprints.misses(second, copies), whole <= near),
            _Level(2 + (whole > third), whole, footprints.misses(near), True),
        ]
        self._prefetches = run.by_nest(lambda e: e.runs * e.mnemonic.startswith("prefetch"))

    def streams(self, nest: Nest, limits: Limits, aged: Bandwidth | None = None) -> Streams:
        """`aged` is one thread's bandwidth, as `Conditions` has it."""
        found, stalls = Streams(), 0.0
        for level, size, misses, is_aged in self._levels:
            moved = {storage: part for storage, part in misses.get(nest, {}).items() if part.total}
            if not moved:
                continue
            traffic, cycle = total(moved.values()), 1 / limits.hertz() / limits.threads
            if is_aged and size > limits.caches[2] / 2 and limits is not self._run.limits:
                size = math.inf  # the steady account cannot count on more of the last cache
            seconds = limits.bandwidth(size).seconds_for(traffic)
            if aged and is_aged:
                seconds = max(seconds, aged.seconds_for(traffic) / limits.threads)
            each = limits.latencies[level] / _IN_FLIGHT * cycle / CACHE_LINE
            waits = {s: p.total * each * self._unfetched(nest, s, level) for s, p in moved.items()}
            stalls = max(stalls, sum(waits.values()))
            if (longest := seconds + sum(waits.values())) > found.seconds + found.stalls:
                parts = {
                    at: (seconds * part.total / traffic.total + waits[at]) / longest
                    for at, part in moved.items()
                }
                found = Streams(seconds, stalls, level, traffic.total, parts)
        return found

    def paging(self, nest: Nest, is_measured: bool = False) -> dict[Storage, float]:
        """Seconds, with all threads at work. A Func's first stage touches its pages first."""
        run, size = self._run, self._run.rows[nest.name].peak_bytes or 0
        if nest.store.stage:
            return {}
        if is_measured:
            seconds = paging.seconds if (paging := run.conditions.paging.get(nest.name)) else 0.0
        else:
            seconds = size / PAGE * _FAULT_SECONDS * is_mapped_anew(run, nest.name)
        copies = sum(e.count for e in run.nests if e.name == nest.name and not e.store.stage)
        seconds *= nest.count / copies / run.limits.threads
        return {nest.store.writes[0].storage: seconds} if seconds else {}

    def _unfetched(self, nest: Nest, storage: Storage, level: int) -> float:
        """The fraction of a buffer's lines that no prefetcher asks for in time."""
        accesses = [each for each in nest.accesses if each.storage is storage]
        if any(_is_scattered(nest, each) for each in accesses):
            return 1.0
        if level < 2 or self._prefetches[nest]:
            return 0.0
        return min(1.0, _RAMP / min(_row_bytes(nest, each) for each in accesses))


def is_mapped_anew(run: CpuRun, func: str) -> bool:
    return run.allocates_anew and (run.rows[func].peak_bytes or 0) >= ALWAYS_MAPPED


def describe_paging(run: CpuRun, func: str) -> list[str]:
    """A line of evidence, if its buffer has page faults."""
    if (paging := run.conditions.paging.get(func)) is None:
        return []
    return [
        f"Each run takes the memory for `{func}` from the system again: {paging.faults:,} page"
        f" faults, which cost {format_seconds(paging.seconds)} of its threads' time."
    ]


def _moving_loops(nest: Nest, access: Access) -> list[For]:
    free = access.element.free
    return [e for e in nest.loops if e.var in free and e.kind is not LoopKind.UNROLLED]


def _is_scattered(nest: Nest, access: Access) -> bool:
    """Whether the innermost loop that moves through the buffer leaps."""
    if access.is_indirect:
        return True
    if not (loops := _moving_loops(nest, access)):
        return False
    steps = [abs(nest.stride(access, each) or 0) * access.storage.type.bytes for each in loops[-2:]]
    is_short_vector = (  # a long one is a stream of its own
        loops[-1].kind is LoopKind.VECTORIZED and steps[-1] * (loops[-1].var.high + 1) < _STREAM
    )
    return steps[-1] >= _FAR_APART or (is_short_vector and steps[0] >= PAGE)


def _row_bytes(nest: Nest, access: Access) -> float:
    """How far it walks before it leaps to a new row, as in a tile. Infinite if it never does."""
    walked = float(access.storage.type.bytes)
    for loop in reversed(_moving_loops(nest, access)):
        step = abs(nest.stride(access, loop) or 0) * access.storage.type.bytes
        if step < walked + _FAR_APART:
            walked = max(walked, step * trips(loop))
        elif trips(loop) > _MOST_STREAMS:
            return walked
    return math.inf
