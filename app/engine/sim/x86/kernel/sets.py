"""Where a line lies in each cache, and how a set is searched and kept in order.

L1 and L2 keep each set in order of last use. A line is one word: the cycle of its arrival in the
upper half; below that its number, the level that a prefetch took it from, and a dirty bit. L3 keeps
only the lower half.
"""

from __future__ import annotations

from ..model.layout import GROUP, OUTSIDE_PAGES, SANDBOX_START, Shared
from .primitives import (
    Core,
    inlined,
    matching_halves,
    matching_words,
    push_words,
    remainder,
    routine,
    shift_down,
    trailing_zeros,
    words_at,
    wrapping_product,
)

DIRTY, ORIGIN, NUMBER = 1, 0b110, 0xFFFF_FFF8
_PAGES = int(Shared.PAGES)


@inlined
def model_address(core: Core, address: int) -> int:
    """An address that is the same in every process."""
    offset = address - core.sandbox_at
    if 0 <= offset < core.sandbox_bytes:
        return offset + SANDBOX_START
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
def scramble(number: int) -> int:
    """24 bits that look random."""
    mixed = wrapping_product(number, 0x2545_F491_4F6C_DD1D)
    return shift_down(wrapping_product(mixed ^ shift_down(mixed, 29), 0x3C79_AC49_2BA7_B653), 40)


@inlined
def physical_line(core: Core, line: int) -> int:
    """The system scatters pages, which decides their sets in the outer caches."""
    bits = 15 if line >= core.huge_line else 6
    return (scramble(line >> bits) << bits | line & ((1 << bits) - 1)) & 0x7FFF_FFFF


@inlined
def _set_number(line: int, sets: int) -> int:
    return line & (sets - 1) if sets & (sets - 1) == 0 else remainder(line, sets)


@inlined
def l1_set(core: Core, line: int) -> int:
    return core.l1_at + core.l1_set_bytes * _set_number(line, core.l1_sets)


@inlined
def l2_set(core: Core, physical: int) -> int:
    return core.l2_at + core.l2_set_bytes * _set_number(physical, core.l2_sets)


@inlined
def l3_set(core: Core, physical: int) -> int:
    return core.l3_at + core.l3_set_bytes * remainder(physical, core.l3_sets)


@inlined
def is_line(entry: int, line: int) -> bool:
    return entry & NUMBER == line << 3


@inlined
def find(place: int, ways: int, line: int) -> int:
    """The way that holds the line or, if none does, the one that was used longest ago."""
    found, first = matching_words(place, NUMBER, line << 3), GROUP
    while first < ways:
        found |= matching_words(place + 8 * first, NUMBER, line << 3) << first
        first += GROUP
    return trailing_zeros(found | 1 << (ways - 1))


@inlined
def find_in_l3(place: int, ways: int, line: int) -> int:
    """The way that holds the line, or `ways` or more. Line 0 stands for an empty way."""
    found, first = matching_halves(place, NUMBER, line << 3), GROUP
    while first < ways:
        found |= matching_halves(place + 4 * first, NUMBER, line << 3) << first
        first += GROUP
    return trailing_zeros(found)


@inlined
def put_first(place: int, ways: int, way: int, entry: int) -> None:
    """Drops what is in `way`, and makes `entry` the latest used."""
    first = (ways - 1) & -GROUP
    while first > 0:
        push_words(place + 8 * first, words_at(place)[first - 1], way - first)
        first -= GROUP
    push_words(place, entry, way)


@routine
def remove(place: int, ways: int, line: int) -> None:
    entries, found = words_at(place), find(place, ways, line)
    if is_line(entries[found], line):
        for way in range(found, ways - 1):
            entries[way] = entries[way + 1]
        entries[ways - 1] = 0
