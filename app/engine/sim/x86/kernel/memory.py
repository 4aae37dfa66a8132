"""Loads and stores: the store queue, forwarding, and accesses that touch several lines."""

from __future__ import annotations

from ..accesses import Pattern
from ..layout import FINE, STORE_HASH, STORE_RING, Shared, Source, Work
from .caches import model_address, prefetch, touch, warm
from .primitives import (
    Core,
    Uop,
    halves_at,
    inlined,
    routine,
    trailing_zeros,
    words_at,
)
from .units import take_extra_turn

_LINE, _BYTES, _READY, _COMMITTED, _OLDER, _EVENT, _MISSED = range(7)  # of a queued store
_EVENTS = int(Shared.EVENTS)


@inlined
def store_queue_opens(core: Core) -> int:
    """The cycle at which the next store has a place in the queue."""
    return core.store[(core.stores + 1 - core.store_queue) & (STORE_RING - 1), _COMMITTED]


@inlined
def store_queue_awaits_a_line(core: Core) -> bool:
    return core.store[(core.stores + 1 - core.store_queue) & (STORE_RING - 1), _MISSED] != 0


@inlined
def access(core: Core, uop: Uop, number: int, words: int, start: int) -> int:
    """Performs the access whose words are at `words`, and returns the cycle at which it ends."""
    core.met_store = 0
    address = model_address(core, words_at(words)[0])
    if uop.pattern != Pattern.PLAIN.value or (address & 63) + uop.size > 64:
        return _access_slowly(core, uop, number, words, start)
    if uop.work == Work.LOAD.value:
        return _load(core, uop, number, address, uop.size, start)
    if uop.work == Work.STORE.value:
        within = (address & (core.store_bytes - 1)) + uop.size <= core.store_bytes * uop.busy
        cost = core.store_cost if within else core.unaligned_store_cost
        _store(core, uop, number, address, uop.size, start, cost)
    else:
        core.source = Source.NONE.value
        prefetch(core, address >> 6, start)
    return start + 1


@routine
def _access_slowly(core: Core, uop: Uop, number: int, words: int, start: int) -> int:
    end, source, turn = start + uop.latency, Source.NONE.value, start
    is_first = True
    for element in range(_element_count(uop)):
        first, size = _extent(uop, words, element)
        address, cost = model_address(core, first), core.store_cost
        if (address & 63) + size > 64 and uop.pattern != Pattern.COUNTED.value:
            cost = core.split_store_cost // 2
        while size > 0:
            piece = min(size, 64 - (address & 63))
            if uop.pattern == Pattern.COUNTED.value:
                turn += 1
            elif not is_first and uop.pattern == Pattern.SCATTERED.value:
                turn = take_extra_turn(core, uop, number, start)
            elif not is_first and uop.work == Work.LOAD.value:
                turn = start + 1
                core.split_debt += core.split_load_cost
                while core.split_debt >= 1 << FINE:
                    core.split_debt -= 1 << FINE
                    turn = max(turn, take_extra_turn(core, uop, number, start))
            if uop.work == Work.LOAD.value:
                done = _load(core, uop, number, address, piece, turn)
            else:
                turn = max(turn, store_queue_opens(core))
                _store(core, uop, number, address, piece, turn, cost)
                done = turn + 1
            if done > end or is_first:
                end, source = max(end, done), core.source
            address, size, is_first = address + piece, size - piece, False
    core.source = source
    return end


@inlined
def warm_access(core: Core, uop: Uop, words: int) -> None:
    dirty = 1 if uop.work == Work.STORE.value else 0
    if uop.pattern == Pattern.PLAIN.value:
        _warm_line(core, (model_address(core, words_at(words)[0]) + uop.size - 1) >> 6, dirty)
        return
    for element in range(_element_count(uop)):
        first, size = _extent(uop, words, element)
        if size > 0:
            address = model_address(core, first)
            for line in range(address >> 6, ((address + size - 1) >> 6) + 1):
                _warm_line(core, line, dirty)


@inlined
def _warm_line(core: Core, line: int, dirty: int) -> None:
    # Between runs, this table serves to skip the lines that were only just touched.
    seen = core.newest_store[line & (STORE_HASH - 1)]
    if seen >> 1 != line or dirty > seen & 1:
        core.newest_store[line & (STORE_HASH - 1)] = line << 1 | dirty
        warm(core, line, dirty)


@inlined
def _element_count(uop: Uop) -> int:
    return uop.elements if uop.pattern == Pattern.SCATTERED.value else 1


@inlined
def _extent(uop: Uop, words: int, element: int) -> tuple[int, int]:
    """The first byte and the size of one contiguous part of an access; 0 if it is masked off."""
    trace = words_at(words)
    if uop.pattern == Pattern.PLAIN.value:
        return trace[0], int(uop.size)
    if uop.pattern == Pattern.COUNTED.value:
        return trace[0], trace[1] * uop.size
    if uop.pattern == Pattern.SCATTERED.value:
        index = trace[2 + element] if uop.index_size == 8 else halves_at(words + 16)[element]
        return trace[0] + index * uop.scale, uop.size * (trace[1] >> element & 1)
    low, high = trailing_zeros(trace[1]), int(uop.elements)
    while high > low and trace[1] >> (high - 1) & 1 == 0:
        high -= 1
    return trace[0] + low * uop.size, max(0, high - low) * uop.size


@inlined
def _load(core: Core, uop: Uop, number: int, address: int, size: int, start: int) -> int:
    line, wanted = address >> 6, _byte_mask(address, size)
    index = core.newest_store[line & (STORE_HASH - 1)]
    while index > max(0, core.stores - core.store_queue):
        store = core.store[index & (STORE_RING - 1)]
        if store[_COMMITTED] + uop.forward <= start:
            break
        if store[_LINE] == line and store[_BYTES] & wanted:
            if wanted & ~store[_BYTES] and store[_COMMITTED] < start:
                break
            core.met_store = store[_EVENT]
            if wanted & ~store[_BYTES]:
                core.source = Source.BLOCKED.value
                written = store[_COMMITTED] + core.blocked_forward - 1
                return max(start + uop.latency, written)
            core.source = Source.FORWARDED.value
            return max(start + min(uop.latency, uop.forward), store[_READY] + uop.forward)
        index = store[_OLDER]
    return touch(core, uop, number, address, start, 0) + uop.latency


@inlined
def _store(
    core: Core, uop: Uop, number: int, address: int, size: int, start: int, cost: int
) -> None:
    """Stores reach the cache in order, once they have retired and their line has come."""
    line = address >> 6
    arrival = touch(core, uop, number, address, start, 1)
    retired = max(core.retired, start + 1)
    if arrival << FINE > core.committed and arrival > retired:
        core.store_missed = 1
    elif retired << FINE > core.committed:
        core.store_missed = 0
    core.committed = max(core.committed, max(retired, arrival) << FINE) + cost
    core.stores += 1
    uop.extra_cost += max(0, cost - (1 << FINE))
    store = core.store[core.stores & (STORE_RING - 1)]
    store[_LINE], store[_BYTES] = line, _byte_mask(address, size)
    store[_READY], store[_COMMITTED] = start, core.committed >> FINE
    store[_OLDER], store[_MISSED] = core.newest_store[line & (STORE_HASH - 1)], core.store_missed
    store[_EVENT] = words_at(core.shared_at)[_EVENTS] + 1 if retired >= core.record_from else 0
    core.newest_store[line & (STORE_HASH - 1)] = core.stores


@inlined
def _byte_mask(address: int, size: int) -> int:
    return ~(-2 << (size - 1)) << (address & 63)
