"""Hands out addresses in the scratchpads, and refuses what does not fit.

Funcs' tiles form a stack from the bottom. Above it lie the buffers through which one statement's
data is staged, and its vector temporaries grow down from the top.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ....base.errors import HalideError
from ....base.source import Site
from ...machines.npu import NpuMachine
from .isa import ALIGNMENT, MemorySpace, NpuBuffer, NpuInstruction, Unit, View


class Overflow(HalideError):
    """The buffers that must be in a scratchpad at once are larger than it is."""


def capacity(machine: NpuMachine, memory: MemorySpace) -> int:
    return getattr(machine.buffers, memory.name.lower())


class Scratchpads:
    def __init__(self, machine: NpuMachine) -> None:
        self._machine = machine
        self._tiles: dict[MemorySpace, list[NpuBuffer]] = {memory: [] for memory in MemorySpace}
        # Statements take different staging space while there is some, so that they can overlap.
        self._next_staged = dict.fromkeys(MemorySpace, 0)

    def size(self, memory: MemorySpace) -> int:
        size = capacity(self._machine, memory)
        return size - size % ALIGNMENT

    def used(self, memory: MemorySpace) -> int:
        return sum(buffer.bytes for buffer in self._tiles[memory])

    def free(self, memory: MemorySpace) -> int:
        return self.size(memory) - self.used(memory)

    @contextmanager
    def holding(self, tile: NpuBuffer) -> Iterator[None]:
        tile.address = self.used(tile.memory)
        self._tiles[tile.memory].append(tile)
        yield
        self._tiles[tile.memory].pop()

    def place(self, plan: Sequence[NpuInstruction], site: Site) -> list[NpuBuffer]:
        """Gives addresses to a statement's temporaries, and returns them. Raises `Overflow`."""
        users: dict[NpuBuffer, list[int]] = {}
        for position, instruction in enumerate(plan):
            for view in (instruction.result, *instruction.operands):
                if isinstance(view, View) and view.buffer.is_temporary:
                    users.setdefault(view.buffer, []).append(position)
        own = {
            buffer: positions
            for buffer, positions in users.items()
            if all(plan[position].unit is Unit.VECTOR for position in positions)
        }
        top = {MemorySpace.UB: self._pack_from_top(own)}
        memories = dict.fromkeys(buffer.memory for buffer in users)
        staged = {m: [b for b in users if b.memory is m and b not in own] for m in memories}
        for memory, buffers in staged.items():
            reserved = top.get(memory, 0)
            if sum(buffer.bytes for buffer in buffers) + reserved > self.free(memory):
                raise self.overflow(memory, buffers, site, reserved)
        for memory, buffers in staged.items():
            address = max(self._next_staged[memory], self.used(memory))
            end = address + sum(buffer.bytes for buffer in buffers)
            if end + top.get(memory, 0) > self.size(memory):
                address = self.used(memory)
            for buffer in buffers:
                buffer.address = address
                address = self._next_staged[memory] = address + buffer.bytes
        return list(users)

    def _pack_from_top(self, users: dict[NpuBuffer, list[int]]) -> int:
        """First fit, in the order of their first use. Returns the bytes that they span."""
        live: list[tuple[int, int, int]] = []  # depth from the top, its end, last use
        span = 0
        for buffer, positions in users.items():
            live = sorted(each for each in live if each[2] >= positions[0])
            depth = 0
            for start, end, _ in live:
                if depth + buffer.bytes <= start:
                    break
                depth = end
            live.append((depth, depth + buffer.bytes, positions[-1]))
            buffer.address = self.size(MemorySpace.UB) - depth - buffer.bytes
            span = max(span, depth + buffer.bytes)
        return span

    def overflow(
        self, memory: MemorySpace, more: Sequence[NpuBuffer], site: Site, temporaries: int = 0
    ) -> Overflow:
        buffers = [*self._tiles[memory], *more]
        lines = [
            f"  {buffer.name}: {buffer.bytes:,} bytes"
            + f" ({buffer.slots} slots of {buffer.slot_bytes:,})" * (buffer.slots > 1)
            for buffer in buffers
        ]
        if temporaries:
            lines.append(f"  vector temporaries: {temporaries:,} bytes")
        total = sum(buffer.bytes for buffer in buffers) + temporaries
        cause = (
            f"`{site.func}` overflows {memory.value}, which holds {self.size(memory):,} bytes:"
            f" {total:,} are needed at once"
        )
        remedy = "Use a smaller tile or vector, or fewer slots."
        return Overflow(cause, site.span, "\n".join([*lines, remedy]))
