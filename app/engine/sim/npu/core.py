"""One core's queues and flags: when each instruction runs, and whether it races with another.

The instruction stream runs ahead and hands out work. Work is timed as soon as all before it in its
queue is, and takes effect in the order of those times. Each unit also knows up to which cycle it
is sure that every other has finished; an overlap with anything later is a race, however the
timing happened to fall.
"""

from __future__ import annotations

import heapq
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...codegen.npu.isa import Flag, NpuInstruction, Opcode, Unit
from ...machines.npu import NpuMachine
from .effects import Effect
from .memory import Binding, Lifetime, OperandSpan, OutOfBounds

Knowledge = tuple[int, ...]  # for each unit: all that it ran until this cycle has finished
_NOTHING_KNOWN: Knowledge = (0,) * len(Unit)
_EFFECTS_HELD = 256


class Race(Exception):
    def __init__(self, first: int, second: int, buffer: str) -> None:
        self.first, self.second, self.buffer = first, second, buffer


class Deadlock(Exception):
    def __init__(self, waiting: list[int]) -> None:
        self.waiting = waiting


class Fault(Exception):
    def __init__(self, position: int, buffer: str) -> None:
        self.position, self.buffer = position, buffer


@dataclass
class Track:
    """What one unit did. A stall of the stream has the complement of its instruction's position."""

    starts: array[int] = field(default_factory=lambda: array("q"))
    durations: array[int] = field(default_factory=lambda: array("q"))
    positions: array[int] = field(default_factory=lambda: array("i"))

    def add(self, start: int, duration: int, position: int) -> None:
        self.starts.append(start)
        self.durations.append(duration)
        self.positions.append(position)


class UnitWork(NamedTuple):
    position: int
    instruction: NpuInstruction
    cycles: int = 1
    effect: Effect | None = None
    written: OperandSpan | None = None
    read: Sequence[OperandSpan] = ()
    operands: Sequence[Any] = ()


class _Token(NamedTuple):
    time: int
    known: Knowledge
    block: int  # of the set_flag, in its track


@dataclass
class _Queue:
    track: Track
    free: int = 0
    known: Knowledge = _NOTHING_KNOWN
    told: Knowledge = _NOTHING_KNOWN  # what the stream knew when it last handed out work
    untimed: deque[tuple[UnitWork, int, Knowledge]] = field(default_factory=deque)


_History = dict[
    tuple[int, int], tuple[int, int, OperandSpan]
]  # by range, latest last: end, position


class NpuCore:
    def __init__(
        self, number: int, bindings: list[Binding], machine: NpuMachine, detects_races: bool
    ) -> None:
        self.number, self.bindings = number, bindings
        self.registers: list[Any] = []
        self.clock = 0  # of the instruction stream
        self.sharing = 1  # how many cores now divide global memory's rates between them
        self.tracks = [Track() for _ in Unit]
        self.arrows = array("q")  # fours: the unit and block of a set_flag, and of its wait_flag
        self.order = array("i")  # the position of each instruction, as the stream met them
        self.lifetimes: list[Lifetime] = []
        self.elements: Counter[int] = Counter()  # that each queued instruction has covered
        self._depth, self._detects_races = machine.core.queue_depth, detects_races
        self._queues = [_Queue(track) for track in self.tracks]
        self._known = _NOTHING_KNOWN
        self._tokens: dict[Flag, deque[_Token]] = defaultdict(deque)
        self._effects: list[tuple[int, int, UnitWork]] = []
        self._timed = 0
        self._accesses: dict[Hashable, dict[tuple[int, bool], _History]] = defaultdict(dict)

    def begin_lifetime(self, binding: Binding) -> None:
        binding.lifetime = Lifetime(binding.buffer)
        self.lifetimes.append(binding.lifetime)

    def hand_out(self, work: UnitWork) -> None:
        """Puts work in its unit's queue, which takes a cycle once there is room."""
        queue = self._queues[work.instruction.unit]
        track = queue.track
        oldest = len(track.starts) + len(queue.untimed) - self._depth
        if oldest >= len(track.starts):
            raise self._deadlock(work.position)
        if oldest >= 0:
            self.stall_until(track.starts[oldest] + track.durations[oldest], work.position)
        self.clock += 1
        queue.untimed.append((work, self.clock, self._known))
        self._advance(queue)
        if len(self._effects) > _EFFECTS_HELD:
            self._take_effect(self.clock)

    def stall_until(self, time: int, position: int) -> None:
        if time > self.clock:
            self.tracks[Unit.FLOWCTRL].add(self.clock, time - self.clock, ~position)
            self.clock = time

    def wait_in_stream(self, flag: Flag, position: int) -> None:
        if not self._tokens[flag]:
            raise self._deadlock(position)
        self.clock, self._known = self._wait(flag, position, self.clock, self._known)

    def access_in_stream(self, binding: Binding, offset: int, position: int, writes: bool) -> int:
        """Readies memory for the scalar unit, and returns where the element is."""
        if self._effects:
            self._take_effect(self.clock)
        if binding.space in self._accesses:
            self._check(binding.touch(offset, (), ()), Unit.SCALAR, writes, self._known, position)
        if lifetime := binding.lifetime:
            lifetime.start = min(lifetime.start, self.clock)
            lifetime.end = max(lifetime.end, self.clock + 1)
        return binding.position(offset)

    @property
    def busy_until(self) -> int:
        return max(self.clock, *(queue.free for queue in self._queues))

    def drain(self) -> int:
        """Lets every unit finish, and returns the cycle at which they have."""
        if any(queue.untimed for queue in self._queues):
            raise self._deadlock(None)
        end = self.busy_until
        self._take_effect(end)
        self._accesses.clear()
        return end

    def _deadlock(self, position: int | None) -> Deadlock:
        waiting = [queue.untimed[0][0].position for queue in self._queues if queue.untimed]
        return Deadlock(waiting if position is None else [*waiting, position])

    def _advance(self, queue: _Queue) -> None:
        while queue.untimed:
            work, handed_out, told = queue.untimed[0]
            opcode, flag = work.instruction.opcode, work.instruction.detail
            if opcode is Opcode.WAIT_FLAG and not self._tokens[flag]:
                return
            queue.untimed.popleft()
            if told is not queue.told:
                queue.told, queue.known = told, tuple(map(max, queue.known, told))
            start = max(queue.free, handed_out)
            if opcode is Opcode.WAIT_FLAG:
                queue.free, queue.known = self._wait(flag, work.position, start, queue.known)
                continue
            queue.free = start + work.cycles
            queue.track.add(start, work.cycles, work.position)
            if opcode is Opcode.SET_FLAG:
                known = list(queue.known)
                known[flag.source] = queue.free
                token = _Token(queue.free, tuple(known), len(queue.track.starts) - 1)
                self._tokens[flag].append(token)
                self._advance(self._queues[flag.target])
            elif work.effect:  # a replay has only the timing
                self._run(work, start, queue)

    def _wait(
        self, flag: Flag, position: int, start: int, known: Knowledge
    ) -> tuple[int, Knowledge]:
        token, track = self._tokens[flag].popleft(), self.tracks[flag.target]
        end = max(start + 1, token.time)
        self.arrows.extend((flag.source, token.block, flag.target, len(track.starts)))
        track.add(start, end - start, position)
        return end, tuple(map(max, known, token.known))

    def _run(self, work: UnitWork, start: int, queue: _Queue) -> None:
        unit, end = work.instruction.unit, queue.free
        assert work.written is not None
        for touch in (*work.read, work.written):
            if lifetime := touch.lifetime:
                lifetime.start, lifetime.end = min(lifetime.start, start), max(lifetime.end, end)
            if self._detects_races:
                writes = touch is work.written
                self._check(touch, unit, writes, queue.known, work.position)
                history = self._accesses[touch.space].setdefault((unit, writes), {})
                history.pop((touch.low, touch.high), None)
                history[touch.low, touch.high] = end, work.position, touch
        self._timed += 1
        heapq.heappush(self._effects, (start, self._timed, work))

    def _check(
        self, touch: OperandSpan, unit: int, writes: bool, known: Knowledge, position: int
    ) -> None:
        for (other, wrote), history in self._accesses[touch.space].items():
            if other != unit and (writes or wrote):
                for end, earlier, old in reversed(history.values()):
                    if end <= known[other]:
                        break
                    is_near = old.low < touch.high and touch.low < old.high
                    if is_near and np.shares_memory(old.data, touch.data):
                        raise Race(earlier, position, touch.buffer.name)

    def _take_effect(self, until: int) -> None:
        effects = self._effects
        while effects and effects[0][0] <= until:
            work = heapq.heappop(effects)[2]
            assert work.effect is not None and work.written is not None
            try:
                work.effect(work.written.data, work.operands)
            except OutOfBounds as outside:
                raise Fault(work.position, str(outside)) from None
