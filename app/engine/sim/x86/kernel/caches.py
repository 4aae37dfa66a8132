"""Moves lines between three levels of write-back cache and memory, at limited bandwidth."""

from __future__ import annotations

from ..model.layout import FINE, LINK_RING, Link, Shared
from .pages import translation_delay
from .primitives import Core, bytes_at, halves_at, inlined, routine, words_at
from .sets import (
    DIRTY,
    NUMBER,
    ORIGIN,
    find,
    find_in_l3,
    is_line,
    l1_set,
    l2_set,
    l3_set,
    physical_line,
    put_first,
    remove,
    scramble,
)

_FROM_L2, _FROM_L3, _FROM_MEMORY = 1, 2, 3
_LONGEST_FLIGHT = 1 << 16
_SEVERAL_CORES = 255
_BUCKET_BITS = 4  # a link's time is shared out in buckets of 16 cycles
_L2, _OUTER = map(int, Link)
_LEFT_L3, _SHARED_LINK = int(Shared.LEFT_L3), int(Shared.LINK)


@inlined
def arrival_of(entry: int, time: int) -> int:
    """An entry keeps only 32 bits of the cycle."""
    remaining = ((entry >> 32) - time) & 0xFFFF_FFFF
    return time + remaining if remaining < _LONGEST_FLIGHT else time


@routine
def fill_l1(core: Core, line: int, evicted: int, time: int) -> int:
    """Returns the line's entry, for the place that `evicted` has left."""
    time += translation_delay(core, line)
    buffer = _free_miss_buffer(core, time)
    time = max(time, core.miss_buffer[buffer])
    physical = physical_line(core, line)
    place = l2_set(core, physical)
    way = find(place, core.l2_ways, line)
    entry = words_at(place)[way]
    if not is_line(entry, line):
        entry = _fill_l2(core, physical, line, entry, time)
    put_first(place, core.l2_ways, way, entry & ~ORIGIN)
    sent = _reserve(core.links[_L2].ctypes.data, time, core.l2_read_cost)
    arrival = max(sent + core.l2_latency, arrival_of(entry, time))
    core.miss_buffer[buffer] = arrival
    if evicted & DIRTY:
        _write_back_to_l2(core, (evicted & NUMBER) >> 3, time)
    return arrival << 32 | line << 3 | max(entry & ORIGIN, _FROM_L2 << 1)


@inlined
def _free_miss_buffer(core: Core, time: int) -> int:
    """The next in turn if that is free, and else the one that will be free first."""
    buffer = core.next_buffer
    core.next_buffer = buffer + 1 if buffer + 1 < core.miss_buffers else 0
    if core.miss_buffer[buffer] <= time:
        return buffer
    earliest = core.miss_buffer[0] << 6
    for other in range(1, core.miss_buffers):
        earliest = min(earliest, core.miss_buffer[other] << 6 | other)
    return earliest & 63


@inlined
def _write_back_to_l2(core: Core, line: int, time: int) -> None:
    _reserve(core.links[_L2].ctypes.data, time, core.l2_write_cost)
    place = l2_set(core, physical_line(core, line))
    way = find(place, core.l2_ways, line)
    entry = words_at(place)[way]
    if not is_line(entry, line):
        _evict_from_l2(core, entry, time)
        entry = line << 3
    put_first(place, core.l2_ways, way, entry | DIRTY)


@inlined
def prefetch_to_l1(core: Core, line: int, time: int) -> None:
    if 0 < line < core.last_line:
        place = l1_set(core, line)
        way = find(place, core.l1_ways, line)
        entry = words_at(place)[way]
        if not is_line(entry, line):
            put_first(place, core.l1_ways, way, fill_l1(core, line, entry, time))


@inlined
def prefetch_to_l2(core: Core, line: int, time: int) -> None:
    if 0 < line < core.last_line:
        physical = physical_line(core, line)
        place = l2_set(core, physical)
        way = find(place, core.l2_ways, line)
        entry = words_at(place)[way]
        if not is_line(entry, line):
            put_first(place, core.l2_ways, way, _fill_l2(core, physical, line, entry, time))


@routine
def warm(core: Core, line: int, dirty: int) -> None:
    """Leaves the outer caches as an access would, and takes no time."""
    physical = physical_line(core, line)
    place = l2_set(core, physical)
    way = find(place, core.l2_ways, line)
    entry = words_at(place)[way]
    if not is_line(entry, line):
        translation_delay(core, line)
        _note_reader(core, line)
        _put_in_l3(core, entry)
        _use_l3(core, physical, line, 0)
        entry = line << 3
    put_first(place, core.l2_ways, way, entry | dirty)
    if dirty > entry & DIRTY and core.cores > 1:
        invalidate_others(core, line)


@routine
def _fill_l2(core: Core, physical: int, line: int, evicted: int, time: int) -> int:
    if _use_l3(core, physical, line, 0):
        sent = _reserve(core.links[_OUTER].ctypes.data, time, core.l3_read_cost)
        arrival, origin = sent + core.l3_latency, _FROM_L3
    else:
        cost = core.memory_read_cost + core.small_page_cost * (line < core.huge_line)
        sent = _use_memory(core, time, cost, core.shared_cost)
        arrival, origin = sent + core.memory_latency, _FROM_MEMORY
    _note_reader(core, line)
    _evict_from_l2(core, evicted, time)
    return arrival << 32 | line << 3 | origin << 1


@inlined
def _evict_from_l2(core: Core, evicted: int, time: int) -> None:
    if evicted & DIRTY:
        _reserve(core.links[_OUTER].ctypes.data, time, core.l3_write_cost)
        _put_in_l3(core, evicted)
    while words_at(core.shared_at)[_LEFT_L3] > 0:
        words_at(core.shared_at)[_LEFT_L3] -= 1
        # Beside a read, a write-back weighs on all cores together as it does on one.
        shared_cost = core.shared_cost * core.memory_write_cost // core.memory_read_cost
        _use_memory(core, time, core.memory_write_cost, max(shared_cost, 1))


@inlined
def _use_l3(core: Core, physical: int, line: int, dirty: int) -> bool:
    """Whether the line was there. A full set drops any line: real L3s overflow gently."""
    place = l3_set(core, physical)
    entries, way = halves_at(place), find_in_l3(place, core.l3_ways, line)
    if way < core.l3_ways:
        entries[way] |= dirty
        return True
    way = find_in_l3(place, core.l3_ways, 0)
    if way >= core.l3_ways:
        core.evictions += 1
        way = scramble(core.evictions) * core.l3_ways >> 24
        words_at(core.shared_at)[_LEFT_L3] += entries[way] & DIRTY
    entries[way] = line << 3 | dirty
    return False


@inlined
def _put_in_l3(core: Core, evicted: int) -> None:
    if evicted & DIRTY:
        line = (evicted & NUMBER) >> 3
        _use_l3(core, physical_line(core, line), line, DIRTY)


@routine
def _use_memory(core: Core, time: int, cost: int, shared_cost: int) -> int:
    sent = _reserve(core.links[_OUTER].ctypes.data, time, cost)
    if core.cores > 1:
        sent = max(sent, _reserve(core.shared_at + 8 * _SHARED_LINK, time, shared_cost))
    return sent


@inlined
def _reserve(link_at: int, time: int, cost: int) -> int:
    """When a transfer gets its turn. Requests come out of order, hence the buckets."""
    link = words_at(link_at)
    capacity = 1 << (_BUCKET_BITS + FINE)
    bucket = time >> _BUCKET_BITS
    if link[LINK_RING] <= bucket <= link[LINK_RING + 1]:  # a stretch that is known to be full
        bucket = link[LINK_RING + 1]
    else:
        link[LINK_RING] = bucket
    start = -1
    while True:
        entry = link[bucket & (LINK_RING - 1)]
        used = entry & 0xFF_FFFF if entry >> 24 == bucket else 0
        if used < capacity:
            if start < 0:
                start = (bucket << _BUCKET_BITS) + (used >> FINE)
            share = min(cost, capacity - used)
            link[bucket & (LINK_RING - 1)] = bucket << 24 | used + share
            cost -= share
            if cost == 0:
                link[LINK_RING + 1] = bucket
                return max(time, start)
        bucket += 1


@inlined
def _note_reader(core: Core, line: int) -> None:
    if core.cores > 1:
        owners = bytes_at(core.owners_at)
        is_alone = owners[line] == 0 or owners[line] == core.number + 1
        owners[line] = core.number + 1 if is_alone else _SEVERAL_CORES


@routine
def invalidate_others(core: Core, line: int) -> None:
    owners = bytes_at(core.owners_at)
    if owners[line] == _SEVERAL_CORES:
        l1_place, l2_place = l1_set(core, line), l2_set(core, physical_line(core, line))
        for other in range(core.cores):
            if other != core.number:
                shift = (other - core.number) * core.private_bytes
                remove(l1_place + shift, core.l1_ways, line)
                remove(l2_place + shift, core.l2_ways, line)
    owners[line] = core.number + 1
