"""Three levels of write-back cache, with prefetchers and limited bandwidth between the levels.

L1 and L2 keep each set in order of last use. A line is one word: the cycle of its arrival in the
upper half; below that its number, the level that a prefetch took it from, and a dirty bit.
"""

from __future__ import annotations

from ..layout import (
    FINE,
    LINK_RING,
    OUTSIDE_PAGES,
    STREAM_TABLE,
    STRIDE_TABLE,
    Link,
    Shared,
    Source,
)
from .primitives import (
    Core,
    Uop,
    bytes_at,
    inlined,
    remainder,
    routine,
    words_at,
)

_DIRTY, _ORIGIN, _NUMBER = 1, 0b110, 0xFFFF_FFF8
_FROM_L2, _FROM_L3, _FROM_MEMORY = 1, 2, 3
_LONGEST_FLIGHT = 1 << 16
_SEVERAL_CORES = 255
_STREAM_REACH = 8  # lines from the head of a stream within which a miss belongs to it
_BUCKET_BITS = 4  # a link's time is shared out in buckets of 16 cycles
_PAGE, _FIRST, _LAST, _DIRECTION, _MISSES, _NEAR, _FAR, _STAMP = range(8)  # of a stream
_ADDRESS, _STEP, _AHEAD = range(3)  # of a stride
_L2, _L3, _MEMORY = (int(link) for link in Link)
_PAGES, _LEFT_L3, _SHARED_LINK = int(Shared.PAGES), int(Shared.LEFT_L3), int(Shared.LINK)


@inlined
def model_address(core: Core, address: int) -> int:
    """An address that is the same in every process. The pages outside the sandbox come first."""
    offset = address - core.sandbox_at
    if 0 <= offset < core.sandbox_bytes:
        return offset + ((OUTSIDE_PAGES + 512) << 12)
    return _outside_address(core, address)


@routine
def _outside_address(core: Core, address: int) -> int:
    pages = words_at(core.shared_at + 8 * _PAGES)
    index = 1
    while index <= pages[0] and pages[index] != address >> 12:
        index += 1
    if pages[0] < index <= OUTSIDE_PAGES:
        pages[0], pages[index] = index, address >> 12
    return index << 12 | address & 4095


@inlined
def touch(core: Core, uop: Uop, number: int, address: int, time: int, dirty: int) -> int:
    """The cycle at which the address's line is in L1. Sets `core.source`."""
    line = address >> 6
    ways = words_at(_l1_set(core, line))
    entry = ways[0]
    if entry & (_NUMBER | _ORIGIN | dirty) != line << 3 | dirty:
        return _touch_slowly(core, uop, number, address, time, dirty)
    arrival = _arrival(entry, time)
    core.source = Source.IN_FLIGHT.value if arrival > time else Source.L1.value
    return arrival


@routine
def _touch_slowly(core: Core, uop: Uop, number: int, address: int, time: int, dirty: int) -> int:
    line = address >> 6
    place = _l1_set(core, line)
    entry = _make_room(place, core.l1_ways, line)
    missed = not _is_line(entry, line)
    if missed:
        entry = _fill_l1(core, line, entry, time)
    origin, arrival = (entry & _ORIGIN) >> 1, _arrival(entry, time)
    if dirty > entry & _DIRTY and core.cores > 1:
        _invalidate_others(core, line)
    words_at(place)[0] = entry & ~_ORIGIN | dirty
    if origin == 0:
        core.source = Source.IN_FLIGHT.value if arrival > time else Source.L1.value
        return arrival
    uop.fetched[origin - 1] += 1
    core.source = origin + (Source.L1.value if missed else Source.MEMORY.value)
    _train_prefetchers(core, number, address, time)
    return arrival


@routine
def warm(core: Core, line: int, dirty: int) -> None:
    """Leaves the outer caches as an access would, and takes no time."""
    physical = _physical(core, line)
    place = _l2_set(core, physical)
    entry = _make_room(place, core.l2_ways, line)
    if not _is_line(entry, line):
        _note_reader(core, line)
        _put_in_l3(core, entry)
        _use_l3(core, physical, line, 0)
        entry = line << 3
    words_at(place)[0] = entry | dirty
    if dirty > entry & _DIRTY and core.cores > 1:
        _invalidate_others(core, line)


@routine
def prefetch(core: Core, line: int, time: int) -> None:
    if 0 < line < _last_line(core):
        place = _l1_set(core, line)
        if not _holds(place, core.l1_ways, line):
            words_at(place)[0] = _fill_l1(core, line, _make_room(place, core.l1_ways, line), time)


@inlined
def _last_line(core: Core) -> int:
    return (core.sandbox_bytes >> 6) + ((OUTSIDE_PAGES + 512) << 6)


@routine
def _fill_l1(core: Core, line: int, evicted: int, time: int) -> int:
    """Returns the line's entry, for the place that `evicted` has left."""
    time = max(time, core.miss_ring[(core.misses - core.miss_buffers) & 63])
    physical = _physical(core, line)
    place = _l2_set(core, physical)
    entry = _make_room(place, core.l2_ways, line)
    if not _is_line(entry, line):
        entry = _fill_l2(core, physical, line, entry, time)
    words_at(place)[0] = entry & ~_ORIGIN
    sent = _reserve(core.links[_L2].ctypes.data, time, core.read_cost[_L2])
    arrival = max(sent + core.l2_latency, _arrival(entry, time))
    core.miss_ring[core.misses & 63] = arrival
    core.misses += 1
    if evicted & _DIRTY:
        _reserve(core.links[_L2].ctypes.data, time, core.write_cost[_L2])
        victim = (evicted & _NUMBER) >> 3
        place = _l2_set(core, _physical(core, victim))
        kept = _make_room(place, core.l2_ways, victim)
        if not _is_line(kept, victim):
            _evict_from_l2(core, kept, time)
            kept = victim << 3
        words_at(place)[0] = kept | _DIRTY
    return arrival << 32 | line << 3 | max(entry & _ORIGIN, _FROM_L2 << 1)


@routine
def _fill_l2(core: Core, physical: int, line: int, evicted: int, time: int) -> int:
    sent = _reserve(core.links[_L3].ctypes.data, time, core.read_cost[_L3])
    if _use_l3(core, physical, line, 0):
        arrival, origin = sent + core.l3_latency, _FROM_L3
    else:
        sent = max(sent, _use_memory(core, time, core.read_cost[_MEMORY]))
        arrival, origin = sent + core.memory_latency, _FROM_MEMORY
    _note_reader(core, line)
    _evict_from_l2(core, evicted, time)
    return arrival << 32 | line << 3 | origin << 1


@inlined
def _evict_from_l2(core: Core, evicted: int, time: int) -> None:
    if evicted & _DIRTY:
        _reserve(core.links[_L3].ctypes.data, time, core.write_cost[_L3])
        _put_in_l3(core, evicted)
    while words_at(core.shared_at)[_LEFT_L3] > 0:
        words_at(core.shared_at)[_LEFT_L3] -= 1
        _use_memory(core, time, core.write_cost[_MEMORY])


@routine
def _use_l3(core: Core, physical: int, line: int, dirty: int) -> bool:
    """Whether the line was there. A full set drops any line: real L3s overflow gently."""
    ways = words_at(core.l3_at + 8 * core.l3_ways * remainder(physical, core.l3_sets))
    for way in range(core.l3_ways):
        entry = ways[way]
        if entry & _NUMBER == line << 3 or entry == 0:
            ways[way] = entry | line << 3 | dirty
            return entry != 0
    core.evictions += 1
    way = _scramble(core.evictions) * core.l3_ways >> 24
    words_at(core.shared_at)[_LEFT_L3] += ways[way] & _DIRTY
    ways[way] = line << 3 | dirty
    return False


@inlined
def _put_in_l3(core: Core, evicted: int) -> None:
    if evicted & _DIRTY:
        line = (evicted & _NUMBER) >> 3
        _use_l3(core, _physical(core, line), line, _DIRTY)


@inlined
def _use_memory(core: Core, time: int, cost: int) -> int:
    sent = _reserve(core.links[_MEMORY].ctypes.data, time, cost)
    if core.cores > 1:
        sent = max(sent, _reserve(core.shared_at + 8 * _SHARED_LINK, time, core.shared_cost))
    return sent


@routine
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
def _train_prefetchers(core: Core, number: int, address: int, time: int) -> None:
    """An unrolled loop gives each instruction a short stride, but together they make a stream."""
    stride = core.stride[number & (STRIDE_TABLE - 1)]
    step = address - stride[_ADDRESS]
    is_steady = step == stride[_STEP] and core.strides > 0
    ahead = max(stride[_AHEAD] - 1, 0)
    stride[_ADDRESS], stride[_STEP], stride[_AHEAD] = address, step, 0
    is_long = is_steady and abs(step) > 64 * _STREAM_REACH
    if is_long or (not _follow_stream(core, address >> 6, time) and is_steady):
        stride[_AHEAD] = min(core.strides, ahead + 2)
        for steps in range(ahead + 1, stride[_AHEAD] + 1):
            prefetch(core, (address + steps * step) >> 6, time)


@inlined
def _is_in_stream(core: Core, page: int, line: int) -> bool:
    stream = core.stream[_scramble(page) & (STREAM_TABLE - 1)]
    is_live = stream[_PAGE] == page and core.streams_started - stream[_STAMP] < core.streams
    return is_live and abs(line - stream[_LAST]) <= _STREAM_REACH


@routine
def _follow_stream(core: Core, line: int, time: int) -> bool:
    """Fetches ahead of misses that, in whatever order, cover a growing run of lines."""
    page = line >> 6
    stream = core.stream[_scramble(page) & (STREAM_TABLE - 1)]
    if not _is_in_stream(core, page, line):
        neighbour = page - 1 if line & 32 == 0 else page + 1
        if _is_in_stream(core, neighbour, line):
            before = core.stream[_scramble(neighbour) & (STREAM_TABLE - 1)]
            for field in range(_STAMP):
                stream[field] = before[field]
        else:
            core.streams_started += 1
            stream[_FIRST] = stream[_LAST] = line
            stream[_MISSES] = stream[_DIRECTION] = 0
    stream[_PAGE], stream[_STAMP] = page, core.streams_started
    stream[_MISSES] += 1
    if abs(line - stream[_FIRST]) > abs(stream[_LAST] - stream[_FIRST]):
        stream[_LAST] = line
    last = stream[_LAST]
    run = abs(last - stream[_FIRST])
    if run == 0 or 3 * stream[_MISSES] < 2 * (run + 1):
        return False
    direction = 1 if last > stream[_FIRST] else -1
    if direction != stream[_DIRECTION]:
        stream[_DIRECTION], stream[_NEAR], stream[_FAR] = direction, last, last
    while (stream[_NEAR] - last) * direction < min(core.l1_lines, run // 4):
        stream[_NEAR] += direction
        prefetch(core, stream[_NEAR], time)
    while (stream[_FAR] - last) * direction < min(core.l2_lines, 2 * run):
        stream[_FAR] += direction
        ahead = stream[_FAR]
        if 0 < ahead < _last_line(core):
            physical = _physical(core, ahead)
            place = _l2_set(core, physical)
            if not _holds(place, core.l2_ways, ahead):
                evicted = _make_room(place, core.l2_ways, ahead)
                words_at(place)[0] = _fill_l2(core, physical, ahead, evicted, time)
    return True


@inlined
def _note_reader(core: Core, line: int) -> None:
    if core.cores > 1:
        owners = bytes_at(core.owners_at)
        is_alone = owners[line] == 0 or owners[line] == core.number + 1
        owners[line] = core.number + 1 if is_alone else _SEVERAL_CORES


@routine
def _invalidate_others(core: Core, line: int) -> None:
    owners = bytes_at(core.owners_at)
    if owners[line] == _SEVERAL_CORES:
        l1_place, l2_place = _l1_set(core, line), _l2_set(core, _physical(core, line))
        for other in range(core.cores):
            if other != core.number:
                shift = (other - core.number) * core.private_bytes
                _remove(l1_place + shift, core.l1_ways, line)
                _remove(l2_place + shift, core.l2_ways, line)
    owners[line] = core.number + 1


@inlined
def _arrival(entry: int, time: int) -> int:
    remaining = ((entry >> 32) - time) & 0xFFFF_FFFF
    return time + remaining if remaining < _LONGEST_FLIGHT else time


@inlined
def _l1_set(core: Core, line: int) -> int:
    index = ((line * core.l1_divider) & ((1 << 46) - 1)) * core.l1_sets >> 46  # line % sets
    return core.l1_at + 8 * core.l1_ways * index


@inlined
def _l2_set(core: Core, physical: int) -> int:
    return core.l2_at + 8 * core.l2_ways * remainder(physical, core.l2_sets)


@inlined
def _physical(core: Core, line: int) -> int:
    """The system scatters pages, which decides their sets in the outer caches."""
    bits = 15 if line >= core.huge_line else 6
    return (_scramble(line >> bits) << bits | line & ((1 << bits) - 1)) & 0x7FFF_FFFF


@inlined
def _scramble(number: int) -> int:
    mixed = number * 0x2545_F491_4F6C_DD1D
    return ((mixed ^ mixed >> 29) * 0x3C79_AC49_2BA7_B653 >> 40) & 0xFF_FFFF


@inlined
def _is_line(entry: int, line: int) -> bool:
    return entry & _NUMBER == line << 3


@inlined
def _make_room(place: int, count: int, line: int) -> int:
    """Frees the front of a set by taking out the line or, if it is not there, the oldest one."""
    ways = words_at(place)
    entry, way = ways[0], 1
    while way < count and not _is_line(entry, line):
        ways[way], entry = entry, ways[way]
        way += 1
    return entry


@inlined
def _holds(place: int, count: int, line: int) -> bool:
    way = 0
    while way < count and not _is_line(words_at(place)[way], line):
        way += 1
    return way < count


@routine
def _remove(place: int, count: int, line: int) -> None:
    if _holds(place, count, line):
        _make_room(place, count, line)
        ways = words_at(place)
        for way in range(count - 1):
            ways[way] = ways[way + 1]
        ways[count - 1] = 0
