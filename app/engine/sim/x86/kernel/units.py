"""When each execution unit is free, and the log of what ran on it."""

from __future__ import annotations

from ..model.layout import (
    BLOCK_BITS,
    FINE,
    NO_UNIT,
    OVERVIEW_SLICES,
    RESULTS,
    SAMPLE_BITS,
    SOURCES,
    UNIT_RING,
    Shared,
)
from ..model.machine import MOST_UNITS
from .primitives import (
    Core,
    Event,
    Uop,
    count_ones,
    event_at,
    inlined,
    routine,
    shift_down,
    trailing_zeros,
    words_at,
)
from .sets import scramble

_SAMPLES = OVERVIEW_SLICES << SAMPLE_BITS
_EVENTS = int(Shared.EVENTS)
_STARTS, _RESULTS = range(2)


@inlined
def _bind(core: Core, uop: Uop) -> int:
    """As in hardware, the unit is chosen at issue: the one with the least backlog."""
    backlog, units = core.backlog, uop.units
    least = min(backlog[units[0]], backlog[units[1]])
    if uop.choices > 2:
        least = min(least, min(backlog[units[2]], backlog[units[3]]))
        if uop.choices > 4:
            least = min(least, min(backlog[units[4]], backlog[units[5]]))
            least = min(least, min(backlog[units[6]], backlog[units[7]]))
    unit = least & (MOST_UNITS - 1)
    backlog[unit] = max(least, core.cycle * MOST_UNITS + unit) + uop.busy * MOST_UNITS
    return unit


@inlined
def _first_free(core: Core, unit: int, start: int) -> int:
    while True:
        free = ~core.taken[(start >> 6) & (UNIT_RING - 1), unit, _STARTS] >> (start & 63)
        if free != 0:
            return start + trailing_zeros(free)
        start = (start | 63) + 1


@inlined
def book(core: Core, unit: int, cycle: int) -> None:
    core.taken[(cycle >> 6) & (UNIT_RING - 1), unit, _STARTS] |= 1 << (cycle & 63)


@inlined
def take_port(core: Core, uop: Uop, ready: int) -> tuple[int, int]:
    """Books the first free cycle from `ready` on: (cycle, unit)."""
    unit, start = _bind(core, uop), ready
    while True:
        starts = core.taken[(start >> 6) & (UNIT_RING - 1), unit]
        free = ~starts[_STARTS] & -1 << (start & 63)
        if free != 0:
            starts[_STARTS] |= free & -free
            return start & -64 | trailing_zeros(free), unit
        start = (start | 63) + 1


@inlined
def take_unit(core: Core, uop: Uop, ready: int) -> tuple[int, int]:
    """The same for arithmetic. A unit delivers one result a cycle, whatever the latencies."""
    unit, start = _bind(core, uop), ready
    while True:
        end = start + uop.latency
        starts = core.taken[(start >> 6) & (UNIT_RING - 1), unit]
        results = core.taken[(end >> 6) & (UNIT_RING - 1), unit]
        free = shift_down(~starts[_STARTS], start & 63) & shift_down(~results[_RESULTS], end & 63)
        if free != 0:
            wait = trailing_zeros(free)
            starts[_STARTS] |= 1 << ((start + wait) & 63)
            results[_RESULTS] |= 1 << ((end + wait) & 63)
            return start + wait, unit
        start += 64 - max(start & 63, end & 63)


@routine
def hold_unit(core: Core, uop: Uop, ready: int) -> tuple[int, int]:
    """The same for an operation that keeps its unit for several cycles in a row."""
    unit = _bind(core, uop)
    start = _first_free(core, unit, ready)
    cycle = start + 1
    while cycle < start + uop.busy:
        free = _first_free(core, unit, cycle)
        start, cycle = start if free == cycle else free, free + 1
    for cycle in range(start, start + uop.busy):
        book(core, unit, cycle)
    core.uses[unit] -= uop.busy - 1  # `close_word` counts each cycle as one
    return start, unit


@routine
def hold_divider(core: Core, uop: Uop, ready: int) -> tuple[int, int]:
    """A divider never idles while work waits: a younger operation takes even a short gap, and puts
    off the older. Their cycles are booked already, so the younger bears that delay instead."""
    unit = _bind(core, uop)
    start = cycle = _first_free(core, unit, ready)
    for _ in range(uop.busy):
        cycle = _first_free(core, unit, cycle)
        book(core, unit, cycle)
    core.uses[unit] -= uop.busy - 1
    core.divider_delay = cycle + 1 - start - uop.busy
    return start, unit


@inlined
def take_extra_turn(core: Core, uop: Uop, ready: int) -> int:
    """For the second half of a split access, or another element of a gather."""
    start, unit = take_port(core, uop, ready)
    uop.extra_cost += 1 << FINE
    if max(core.retired, start) >= core.record_from:
        _record_extra_turn(core, uop, unit, ready, start)
    return start


@routine
def _record_extra_turn(core: Core, uop: Uop, unit: int, ready: int, start: int) -> None:
    event = _new_event(core, uop, unit)
    event.issued, event.ready, event.start, event.end = core.cycle, ready, start, start + 1
    event.is_extra, event.source, event.stall = 1, 0, 0
    for source in range(SOURCES + 1):
        event.producers[source] = -1


@routine
def close_word(core: Core, word: int) -> None:
    """Adds 64 cycles that have passed to the overview, and frees their place in the ring."""
    overview, samples = words_at(core.overview_at), words_at(core.samples_at)
    while word >> core.slice_shift >= OVERVIEW_SLICES:
        core.slice_shift += 1
        for index in range(OVERVIEW_SLICES * MOST_UNITS):
            pair = 2 * index - index % MOST_UNITS
            is_kept = index < OVERVIEW_SLICES * MOST_UNITS // 2
            overview[index] = overview[pair] + overview[pair + MOST_UNITS] if is_kept else 0
        if core.slice_shift > SAMPLE_BITS:
            for index in range(_SAMPLES):
                samples[index] = samples[2 * index] if index < _SAMPLES // 2 else 0
    # Each sample comes from a random place in its stretch, so as not to beat with a loop.
    shift = max(0, core.slice_shift - SAMPLE_BITS)
    if (word ^ scramble(word >> shift)) & ((1 << shift) - 1) == 0 and word >= core.woken >> 6:
        samples[word >> shift] = word << BLOCK_BITS | core.previous + 1
    taken = core.taken[word & (UNIT_RING - 1)]
    row = (word >> core.slice_shift) * MOST_UNITS
    for unit in range(core.units):
        busy = count_ones(taken[unit, _STARTS])
        overview[row + unit] += busy
        core.uses[unit] += busy if unit != NO_UNIT else 0
        taken[unit, _STARTS] = taken[unit, _RESULTS] = 0


@routine
def record(core: Core, uop: Uop, unit: int, ready: int, start: int, end: int) -> None:
    index = words_at(core.shared_at)[_EVENTS]
    event = _new_event(core, uop, unit)
    event.issued, event.ready, event.start, event.end = core.cycle, ready, start, end
    event.is_extra, event.stall = 0, core.stall
    event.source = core.source if uop.size else 0
    for source in range(SOURCES):
        event.producers[source] = core.writer[uop.sources[source]] - 1
    event.producers[SOURCES] = core.met_store - 1 if uop.size else -1
    for result in range(RESULTS):
        core.writer[uop.results[result]] = index + 1


@inlined
def _new_event(core: Core, uop: Uop, unit: int) -> Event:
    shared = words_at(core.shared_at)
    event = event_at(core.events_at, shared[_EVENTS])
    shared[_EVENTS] += 1
    event.uop, event.core, event.unit = uop.number, core.number, unit
    return event
