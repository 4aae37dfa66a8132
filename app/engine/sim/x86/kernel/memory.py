"""Loads and stores: the store queue, forwarding, and accesses that touch several lines."""

from __future__ import annotations

from ..model.accesses import Pattern
from ..model.layout import (
    FINE,
    PAIRING_TABLE,
    STORE_HASH,
    STORE_RING,
    Queued,
    ServedBy,
    Shared,
    UopWork,
)
from .caches import arrival_of, fill_l1, invalidate_others, warm
from .prefetchers import prefetch_as_asked, train_prefetchers
from .primitives import Core, Uop, halves_at, inlined, routine, trailing_zeros, words_at
from .sets import DIRTY, NUMBER, ORIGIN, find, is_line, l1_set, model_address, put_first
from .units import take_extra_turn

_LINE, _BYTES, _READY, _COMMITTED, _OLDER, _EVENT, _MISSED, _SPLIT, _UOP = map(int, Queued)
_EVENTS = int(Shared.EVENTS)


@inlined
def _oldest_store(core: Core, places: int) -> int:
    """Of a full queue, where each store takes one or two places, as the next one does."""
    return (core.stores + 1 - max(1, core.store_queue >> (places - 1))) & (STORE_RING - 1)


@inlined
def store_queue_opens(core: Core, places: int) -> int:
    """The cycle at which the next store has room in the queue."""
    return core.store[_oldest_store(core, places), _COMMITTED]


@inlined
def store_queue_awaits_a_line(core: Core, places: int) -> bool:
    return core.store[_oldest_store(core, places), _MISSED] != 0


@inlined
def load(core: Core, uop: Uop, words: int, start: int) -> int:
    """Performs the load whose words are at `words`, and returns the cycle at which it ends."""
    if uop.pattern != Pattern.PLAIN.value:
        return _access_in_parts(core, uop, words, start)
    address = model_address(core, words_at(words)[0])
    if (address & 63) + uop.size > 64:
        return _load_split(core, uop, address, uop.size, start)
    return _load(core, uop, address, uop.size, start, False)


@inlined
def store(core: Core, uop: Uop, words: int, start: int) -> int:
    """The same for a store."""
    address = model_address(core, words_at(words)[0])
    if uop.pattern != Pattern.PLAIN.value or (address & 63) + uop.size > 64:
        return _access_in_parts(core, uop, words, start)
    within = (address & (core.store_bytes - 1)) + uop.size <= core.store_bytes * uop.busy
    cost = core.store_cost if within else core.unaligned_store_cost
    _store(core, uop, address, uop.size, start, cost, False)
    return start + 1


@routine
def prefetch(core: Core, words: int, start: int) -> None:
    core.source = ServedBy.NONE.value
    prefetch_as_asked(core, model_address(core, words_at(words)[0]) >> 6, start)


@routine
def _load_split(core: Core, uop: Uop, address: int, size: int, start: int) -> int:
    head = 64 - (address & 63)
    end = _load(core, uop, address, head, start, True)
    source, turn = core.source, max(start + 1, _take_turns(core, uop, uop.split_cost, start))
    tail_end = _load(core, uop, address + head, min(size - head, 64), turn, True)
    # The second half always starts later, so it is blamed only where it waited longer.
    if tail_end - turn <= end - start:
        core.source = source
    return max(end, tail_end)


@inlined
def _take_turns(core: Core, uop: Uop, turns: int, ready: int) -> int:
    """Parts of a turn add up until they make a whole one. Returns the cycle of the last."""
    last = ready
    core.port_debt += turns
    while core.port_debt >= 1 << FINE:
        core.port_debt -= 1 << FINE
        last = max(last, take_extra_turn(core, uop, ready))
    return last


@routine
def _access_in_parts(core: Core, uop: Uop, words: int, start: int) -> int:
    end, source, turn = start + uop.latency, ServedBy.NONE.value, start
    is_first, is_counted = True, uop.pattern == Pattern.COUNTED.value
    for element in range(_element_count(uop)):
        first, size = _extent(uop, words, element)
        address, cost = model_address(core, first), core.store_cost
        is_split = (address & 63) + size > 64 and not is_counted
        if is_split:
            cost = uop.split_cost // 2
        while size > 0:
            piece = min(size, 64 - (address & 63))
            if is_counted:
                turn += 1
            elif not is_first and uop.pattern == Pattern.SCATTERED.value:
                turn = take_extra_turn(core, uop, start)
            if uop.work == UopWork.STORE.value:
                turn = max(turn, store_queue_opens(core, 1))
                _store(core, uop, address, piece, turn, cost, is_split)
                done = turn + 1
            elif is_split:
                done, piece = _load_split(core, uop, address, size, turn), size
            else:
                done = _load(core, uop, address, piece, turn, False)
            if done > end or is_first:
                end, source = max(end, done), core.source
            address, size, is_first = address + piece, size - piece, False
    core.source = source
    return end


@inlined
def warm_access(core: Core, uop: Uop, words: int) -> None:
    dirty = 1 if uop.work == UopWork.STORE.value else 0
    if uop.pattern == Pattern.PLAIN.value:
        _warm_line(core, (model_address(core, words_at(words)[0]) + uop.size - 1) >> 6, dirty)
        return
    _warm_parts(core, uop, words, dirty)


@routine
def _warm_parts(core: Core, uop: Uop, words: int, dirty: int) -> None:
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
def _load(core: Core, uop: Uop, address: int, size: int, start: int, is_split: bool) -> int:
    line = address >> 6
    index = core.newest_store[line & (STORE_HASH - 1)]
    while index > max(0, core.stores - core.store_queue):
        queued = core.store[index & (STORE_RING - 1)]
        if queued[_COMMITTED] + max(uop.forward, core.blocked_forward - uop.latency - 1) <= start:
            break
        wanted = _byte_mask(address, size)
        if queued[_LINE] == line and queued[_BYTES] & wanted:
            # No load is put together from two stores.
            is_blocked = wanted & ~queued[_BYTES] != 0 or (is_split and queued[_SPLIT] == 0)
            core.met_store = queued[_EVENT]
            if is_blocked:
                core.source = ServedBy.BLOCKED.value
                written = queued[_COMMITTED] + core.blocked_forward - 1
                if written > start + uop.latency:  # it is then run again
                    again = _take_turns(core, uop, uop.busy << FINE, written - uop.latency)
                    return max(written, again + uop.latency - uop.busy + 1)
                return start + uop.latency
            core.source = ServedBy.FORWARDED.value
            if uop.is_predictable and wanted == queued[_BYTES] and _is_paired(core, uop, index):
                return max(start + 1, queued[_READY] + core.predicted_forward)
            forward = uop.forward + uop.split_forward * is_split
            return max(start + min(uop.latency, uop.forward), queued[_READY] + forward)
        index = queued[_OLDER]
    return _touch(core, uop, address, start, 0) + uop.latency


@routine
def _is_paired(core: Core, uop: Uop, index: int) -> bool:
    """Whether the load keeps reading the latest store of one instruction, as a predictor learns."""
    pairing, number = core.pairing[uop.number & (PAIRING_TABLE - 1)], _stored_by(core, index)
    step = index - pairing[0]
    is_steady = step == pairing[1]
    pairing[0], pairing[1] = index, step
    while is_steady and index < core.stores:
        index += 1
        is_steady = _stored_by(core, index) != number
    return is_steady


@inlined
def _stored_by(core: Core, index: int) -> int:
    return core.store[index & (STORE_RING - 1), _UOP]


@inlined
def _store(
    core: Core, uop: Uop, address: int, size: int, start: int, cost: int, is_split: bool
) -> None:
    """Stores reach the cache in order, once they have retired and their line has come.

    The line is asked for as soon as the address is known.
    """
    line = address >> 6
    addressed = max(core.ready[uop.address_sources[0]], core.ready[uop.address_sources[1]])
    arrival = _touch(core, uop, address, min(start, max(addressed, core.cycle + 1)), 1)
    retired = max(core.retired, start + 1)
    is_new_line = line != core.store[core.stores & (STORE_RING - 1), _LINE]
    turn = max(core.committed, core.next_line) if is_new_line else core.committed
    if arrival << FINE > core.committed and arrival > retired:
        core.store_missed = 1
    elif retired << FINE > core.committed:
        core.store_missed = 0
    turn = max(turn, max(retired, arrival) << FINE)
    core.committed = turn + cost
    if is_new_line:
        core.next_line = turn + core.lone_store_cost
    core.stores += 1
    uop.extra_cost += max(0, cost - (1 << FINE))
    queued = core.store[core.stores & (STORE_RING - 1)]
    queued[_LINE], queued[_BYTES], queued[_SPLIT] = line, _byte_mask(address, size), is_split
    queued[_READY], queued[_COMMITTED], queued[_UOP] = start, core.committed >> FINE, uop.number
    queued[_OLDER], queued[_MISSED] = core.newest_store[line & (STORE_HASH - 1)], core.store_missed
    queued[_EVENT] = words_at(core.shared_at)[_EVENTS] + 1 if retired >= core.record_from else 0
    core.newest_store[line & (STORE_HASH - 1)] = core.stores


@inlined
def _touch(core: Core, uop: Uop, address: int, time: int, dirty: int) -> int:
    """The cycle at which the address's line is in L1. Sets `core.source`."""
    line = address >> 6
    place = l1_set(core, line)
    entry = words_at(place)[0]
    if entry & (NUMBER | ORIGIN | dirty) != line << 3 | dirty:
        return _search_l1(core, uop, place, address, time, dirty)
    arrival = arrival_of(entry, time)
    core.source = ServedBy.IN_FLIGHT.value if arrival > time else ServedBy.L1.value
    return arrival


@routine
def _search_l1(core: Core, uop: Uop, place: int, address: int, time: int, dirty: int) -> int:
    line = address >> 6
    way = find(place, core.l1_ways, line)
    entry = words_at(place)[way]
    missed = not is_line(entry, line)
    if missed:
        entry = fill_l1(core, line, entry, time)
    origin, arrival = (entry & ORIGIN) >> 1, arrival_of(entry, time)
    if dirty > entry & DIRTY and core.cores > 1:
        invalidate_others(core, line)
    put_first(place, core.l1_ways, way, entry & ~ORIGIN | dirty)
    if origin == 0:
        core.source = ServedBy.IN_FLIGHT.value if arrival > time else ServedBy.L1.value
        return arrival
    uop.fetched[origin - 1] += 1
    if core.fill_cost and not dirty:
        _take_turns(core, uop, core.fill_cost, time)
    core.source = origin + (ServedBy.L1.value if missed else ServedBy.MEMORY.value)
    train_prefetchers(core, uop.number, address, time, origin > 1, missed)
    return arrival


@inlined
def _byte_mask(address: int, size: int) -> int:
    return ~(-2 << (size - 1)) << (address & 63)
