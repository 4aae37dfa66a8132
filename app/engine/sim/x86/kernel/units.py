"""When each execution unit is free, and the log of what ran on it."""

from __future__ import annotations

from ..layout import FINE, OVERVIEW_SLICES, RESULTS, SOURCES, UNIT_RING, Shared
from ..machine import MOST_UNITS
from .primitives import (
    Core,
    Event,
    Uop,
    count_ones,
    event_at,
    inlined,
    routine,
    trailing_zeros,
    words_at,
)

_EVENTS = int(Shared.EVENTS)


@inlined
def take_unit(core: Core, uop: Uop, ready: int) -> tuple[int, int]:
    """Books the first cycle from `ready` on in which one of its units is free: (cycle, unit)."""
    start = ready
    while True:
        taken = core.taken[(start >> 6) & (UNIT_RING - 1)]
        all_taken = taken[uop.units[0]]
        choice = 1
        while choice < uop.choices:
            all_taken &= taken[uop.units[choice & 7]]
            choice += 1
        free = ~all_taken >> (start & 63)
        if free != 0:
            break
        start = (start | 63) + 1
    start += trailing_zeros(free)
    bit = 1 << (start & 63)
    choice = 0
    while taken[uop.units[choice & 7]] & bit:
        choice += 1
    unit = uop.units[choice & 7]
    taken[unit] |= bit
    core.uses[unit] += 1
    return start, int(unit)


@routine
def hold_unit(core: Core, uop: Uop, ready: int) -> tuple[int, int]:
    """The same, for an operation that keeps its unit for several cycles in a row."""
    best_start, best_unit = -1, 0
    wanted = (1 << uop.busy) - 1
    for choice in range(uop.choices):
        unit, start = uop.units[choice], ready
        while True:
            word, shift = start >> 6, start & 63
            ahead = core.taken[word & (UNIT_RING - 1), unit] >> shift & ~(-2 << (63 - shift))
            ahead |= core.taken[(word + 1) & (UNIT_RING - 1), unit] << 1 << (63 - shift)
            if ahead & wanted == 0:
                break
            start += max(1, trailing_zeros(~ahead))
        if best_start < 0 or start < best_start:
            best_start, best_unit = start, int(unit)
    for cycle in range(best_start, best_start + uop.busy):
        core.taken[(cycle >> 6) & (UNIT_RING - 1), best_unit] |= 1 << (cycle & 63)
    core.uses[best_unit] += 1
    return best_start, best_unit


@routine
def take_extra_turn(core: Core, uop: Uop, number: int, ready: int) -> int:
    """For the second half of a split access, or another element of a gather."""
    start, unit = take_unit(core, uop, ready)
    uop.extra_cost += 1 << FINE
    if max(core.retired, start) >= core.record_from:
        event = _new_event(core, number, unit)
        event.issued, event.ready, event.start, event.end = core.cycle, ready, start, start + 1
        event.is_extra, event.source, event.stall = 1, 0, 0
        for source in range(SOURCES + 1):
            event.producers[source] = -1
    return start


@routine
def close_word(core: Core, word: int) -> None:
    """Adds 64 cycles that have passed to the overview, and frees their place in the ring."""
    overview = words_at(core.overview_at)
    while word >> core.slice_shift >= OVERVIEW_SLICES:
        core.slice_shift += 1
        for index in range(OVERVIEW_SLICES * MOST_UNITS):
            pair = 2 * index - index % MOST_UNITS
            is_kept = index < OVERVIEW_SLICES * MOST_UNITS // 2
            overview[index] = overview[pair] + overview[pair + MOST_UNITS] if is_kept else 0
    taken = core.taken[word & (UNIT_RING - 1)]
    row = (word >> core.slice_shift) * MOST_UNITS
    for unit in range(MOST_UNITS):
        overview[row + unit] += count_ones(taken[unit])
        taken[unit] = 0


@routine
def record(core: Core, uop: Uop, number: int, unit: int, ready: int, start: int, end: int) -> None:
    index = words_at(core.shared_at)[_EVENTS]
    event = _new_event(core, number, unit)
    event.issued, event.ready, event.start, event.end = core.cycle, ready, start, end
    event.is_extra, event.stall = 0, core.stall
    event.source = core.source if uop.size else 0
    for source in range(SOURCES):
        event.producers[source] = core.writer[uop.sources[source]] - 1
    event.producers[SOURCES] = core.met_store - 1 if uop.size else -1
    for result in range(RESULTS):
        core.writer[uop.results[result]] = index + 1


@inlined
def _new_event(core: Core, number: int, unit: int) -> Event:
    shared = words_at(core.shared_at)
    event = event_at(core.events_at, shared[_EVENTS])
    shared[_EVENTS] += 1
    event.uop, event.core, event.unit = number, core.number, unit
    return event
