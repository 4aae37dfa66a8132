"""The time that each nest's bytes need, from the cache level that makes it longest."""

from __future__ import annotations

import math

from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import Storage
from ....engine.machines.cpu import CACHE_LINE, PAGE
from ..limits import Limits
from ..nests import Nest
from ..traffic import Footprints
from ..work import total
from .costs import Streams
from .run import CpuRun

_FAR_APART = 4 * CACHE_LINE  # bytes from one access to the next, which no prefetcher keeps up with
_STREAM = 8 * CACHE_LINE
_IN_FLIGHT = 8  # lines that such a walk waits for at once


class MemoryCosts:
    def __init__(self, run: CpuRun) -> None:
        limits, footprints = run.limits, Footprints(run.nests)
        first, second, third = limits.caches
        copies = limits.threads if all(n.innermost(LoopKind.PARALLEL) for n in run.nests) else 1
        whole, near = footprints.whole, third / 2  # others share the last cache
        # A measured run cannot count on more than its part of that cache.
        self._far = math.inf if limits.basis == "measured" else whole
        # For each level: the bytes over which its rate is taken, and what comes from it or beyond.
        self._levels = [
            (1, second * limits.threads / 2, footprints.misses(first, copies)),
            (2, min(whole, near), footprints.misses(second, copies)),
            (2 + (whole > third), whole, footprints.misses(near)),
        ]

    def streams(self, nest: Nest, limits: Limits, is_afresh: bool = False) -> Streams:
        found, stalls = Streams(), 0.0
        for number, (level, size, misses) in enumerate(self._levels):
            moved = {storage: part for storage, part in misses.get(nest, {}).items() if part.total}
            if not moved:
                continue
            traffic, cycle = total(moved.values()), 1 / limits.hertz() / limits.threads
            bandwidth = (is_afresh and level > 1 and limits.bandwidth_now) or limits.bandwidth
            size = self._far if number == 2 and limits.basis != "measured" else size
            seconds = bandwidth(size).seconds_for(traffic)
            each = limits.latencies[level] / _IN_FLIGHT * cycle / CACHE_LINE
            waits = {at: part.total * each * _is_scattered(nest, at) for at, part in moved.items()}
            stalls = max(stalls, sum(waits.values()))
            if (longest := seconds + sum(waits.values())) > found.seconds + found.stalls:
                parts = {
                    at: (seconds * part.total / traffic.total + waits[at]) / longest
                    for at, part in moved.items()
                }
                found = Streams(seconds, stalls, level, traffic.total, parts)
        return found


def _is_scattered(nest: Nest, storage: Storage) -> bool:
    """Whether the innermost loop that moves through the buffer leaps."""
    for access in (each for each in nest.accesses if each.storage is storage):
        if access.is_indirect:
            return True
        free = access.element.free
        loops = [e for e in nest.loops if e.var in free and e.kind is not LoopKind.UNROLLED]
        if not loops:
            continue
        # A long vector is a stream of its own.
        steps = [abs(nest.stride(access, each) or 0) * storage.type.bytes for each in loops[-2:]]
        is_vector = loops[-1].kind is LoopKind.VECTORIZED
        if steps[-1] >= _FAR_APART or (
            is_vector and steps[0] >= PAGE and steps[-1] * (loops[-1].var.high + 1) < _STREAM
        ):
            return True
    return False
