"""Places the flags that order one unit's accesses against another's, and lays the code out flat.

    set_flag V>MTE2          # twice, where `tile` has two slots
    loop:
        wait_flag V>MTE2     # the slot's last reader is done
        copy tile <- input
        set_flag MTE2>V
        wait_flag MTE2>V     # the data has arrived
        v.exp out <- tile
        set_flag V>MTE2
    wait_flag V>MTE2         # as often as it was set before the loop

Each body is treated on its own, with a nested region as one item that makes all its accesses.
Conflicts are found between whole buffers, by address. The scalar unit sets no flags, since it has
finished an access before it hands out the next instruction.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .isa import INTERNAL, Flag, Item, MemorySpace, NpuBuffer, NpuInstruction, Opcode, Unit, View


class _Space(NamedTuple):
    """Buffers that are alike in all this need not be told apart."""

    memory: MemorySpace
    low: int
    high: int
    identity: NpuBuffer | None

    @classmethod
    def of(cls, buffer: NpuBuffer) -> _Space:
        is_distinct = buffer.memory is MemorySpace.GM or buffer.slots > 1
        end = buffer.address + buffer.bytes
        return cls(buffer.memory, buffer.address, end, buffer if is_distinct else None)

    def overlaps(self, other: _Space) -> bool:
        if self.memory is MemorySpace.GM:
            return self.identity is other.identity
        return self.memory is other.memory and self.low < other.high and other.low < self.high


class _Access(NamedTuple):
    space: _Space
    unit: Unit
    writes: bool


class _Dependence(NamedTuple):
    source: int  # the position of an item
    distance: int  # in iterations
    target: int


@dataclass
class _Code:
    instructions: list[NpuInstruction]
    accesses: dict[_Access, None] = field(default_factory=dict)
    flags: set[Flag] = field(default_factory=set)
    primed: list[Flag] = field(default_factory=list)  # to set before it, and wait for after it

    def closed(self) -> list[NpuInstruction]:
        return [*map(_set, self.primed), *self.instructions, *map(_wait, self.primed)]


def place_flags(items: list[Item], flag_ids: int) -> list[NpuInstruction]:
    return _body(items, flag_ids, repeats=False).closed()


def _set(flag: Flag) -> NpuInstruction:
    return NpuInstruction(Opcode.SET_FLAG, flag.source, INTERNAL, detail=flag)


def _wait(flag: Flag) -> NpuInstruction:
    return NpuInstruction(Opcode.WAIT_FLAG, flag.target, INTERNAL, detail=flag)


def _item(item: Item, flag_ids: int) -> _Code:
    if isinstance(item, NpuInstruction):
        accesses = [_Access(_Space.of(view.buffer), item.unit, False) for view in item.reads]
        if isinstance(item.result, View):
            accesses.append(_Access(_Space.of(item.result.buffer), item.unit, True))
        return _Code([item], dict.fromkeys(accesses))
    forks = item.head.opcode is Opcode.FORK
    code = _body(item.items, flag_ids, repeats=not forks)
    if forks:  # both ends wait for every unit, and each core must prime its own flags
        code = _Code(code.closed(), flags=code.flags)
    code.instructions = [item.head, *code.instructions, *([item.tail] if item.tail else [])]
    item.head.partner = code.instructions[-1]
    if item.tail:
        item.tail.partner = item.head
    return code


def _body(items: list[Item], flag_ids: int, repeats: bool) -> _Code:
    parts = [_item(item, flag_ids) for item in items]
    whole = _Code([])
    for part in parts:
        whole.accesses |= part.accesses
        whole.flags |= part.flags
    # With nothing to share its flags, an inner loop keeps overlapping from one run to the next.
    flagged = [part for part in parts if part.flags]
    if repeats and len(flagged) == 1:
        whole.primed, flagged[0].primed = flagged[0].primed, []
    rings = {
        item.detail
        for item in items
        if isinstance(item, NpuInstruction) and item.opcode is Opcode.ALLOC
    }
    before: dict[int, list[NpuInstruction]] = defaultdict(list)
    after: dict[int, list[NpuInstruction]] = defaultdict(list)
    for (source, target), found in _dependences(parts, rings, repeats).items():
        spare = Flag(source, target, flag_ids - 1)
        by_distance: dict[int, Flag] = {}
        for dependence in _essential(found, len(parts)):
            if dependence.distance not in by_distance:
                unused = (Flag(source, target, id) for id in range(flag_ids - 1))
                flag = next((each for each in unused if each not in whole.flags), spare)
                by_distance[dependence.distance] = flag
                whole.flags.add(flag)
            # These are waited for in the order in which they are set, so they can share an id.
            flag = by_distance[dependence.distance]
            if flag == spare:  # no id is left: wait for all that the source has been given
                before[dependence.target] += [_set(flag), _wait(flag)]
            else:
                after[dependence.source].append(_set(flag))
                before[dependence.target].append(_wait(flag))
                whole.primed += [flag] * dependence.distance
    for position, part in enumerate(parts):
        whole.instructions += [*before[position], *part.closed(), *after[position]]
    return whole


def _dependences(
    parts: list[_Code], rings: set[NpuBuffer], repeats: bool
) -> dict[tuple[Unit, Unit], list[_Dependence]]:
    """For each access, the latest ones of other units that it conflicts with."""
    spaces = list(dict.fromkeys(access.space for part in parts for access in part.accesses))
    overlapping = {space: [each for each in spaces if space.overlaps(each)] for space in spaces}
    latest: dict[_Space, dict[tuple[Unit, bool], int]] = {space: {} for space in spaces}

    def note(position: int) -> None:
        for space, unit, writes in parts[position].accesses:
            if unit is not Unit.SCALAR:
                latest[space][unit, writes] = position

    for position in range(len(parts) if repeats else 0):
        note(position)
    found: dict[tuple[Unit, Unit], list[_Dependence]] = defaultdict(list)
    for position, part in enumerate(parts):
        for space, unit, writes in part.accesses:
            for other in overlapping[space]:
                ring = space.identity if other == space and space.identity in rings else None
                for (source, wrote), at in latest[other].items():
                    if source is not unit and (writes or wrote) and at != position:
                        distance = 0 if at < position else ring.slots if ring else 1
                        found[source, unit].append(_Dependence(at, distance, position))
        note(position)
    return found


def _essential(found: list[_Dependence], length: int) -> Iterator[_Dependence]:
    """Units work in order, so an earlier wait for a later instruction makes a flag needless."""

    def when(dependence: _Dependence) -> int:
        return dependence.source - dependence.distance * length

    within = [each.source for each in found if not each.distance]
    covered = max(within) - length if within else None  # by the iteration before
    for dependence in sorted(found, key=lambda each: (each.target, -when(each))):
        if covered is None or when(dependence) > covered:
            covered = when(dependence)
            yield dependence
