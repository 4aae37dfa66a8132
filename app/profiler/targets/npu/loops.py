"""The accelerator's hot loops, and by experiment what limits each.

Units run ahead of each other across inner loops, so a whole nest is judged as one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ....base.source import Site
from ....engine.codegen.npu.isa import NpuKernel, Opcode, Unit
from ....engine.codegen.npu.listing import NpuListing
from ....engine.machines.npu import NpuMachine
from ....engine.sim.npu.replay import LoopReplay
from ....engine.sim.npu.simulation import NpuOutcome
from ...formats.units import plural
from ...recording import Iterations, Limit, Loop, WhatIf
from ...recording.builder import RecordingBuilder
from .lanes import NpuBlocks

_HOT, _MOST_NESTS = 0.01, 12
_TIE = 0.04  # where no relief gains this much, the busiest unit is named
_NEARLY_ALL = 0.9
_WAITS, _QUEUES = "waits between units", "full queues"
_LIMITS: dict[Unit, Limit] = dict.fromkeys((Unit.MTE1, Unit.MTE2, Unit.MTE3), "memory")


class _Nest(NamedTuple):
    positions: range
    cycles: int  # on the first core, which has the most iterations
    replay: LoopReplay


class NpuLoops:
    def __init__(
        self,
        kernel: NpuKernel,
        machine: NpuMachine,
        outcome: NpuOutcome,
        lanes: Sequence[NpuBlocks],
    ) -> None:
        self._instructions, self._outcome = kernel.instructions, outcome
        self._lanes = [lane for lane in lanes if lane.core == 0]
        count = len(kernel.instructions)
        self._busy, self._runs = np.zeros(count), np.bincount(outcome.cores[0].order, None, count)
        self._firsts, self._lasts = np.full(count, outcome.cycles), np.zeros(count, np.int64)
        is_flag = np.array([each.opcode is Opcode.SET_FLAG for each in kernel.instructions], bool)
        for lane in self._lanes:
            works = ~lane.waits & ~is_flag[lane.positions]
            positions, starts = lane.positions[works], lane.starts[works]
            self._busy += np.bincount(positions, lane.durations[works], count)
            np.minimum.at(self._firsts, positions, starts)
            np.maximum.at(self._lasts, positions, starts + lane.durations[works])
        nests, before = [], 0
        for loop in self._loops_in(range(count)):
            # The program runs ahead of the units, so a nest's time begins when the last has ended.
            before = max(before, int(self._lasts[: loop.start].max(initial=0)))
            nests.append((int(self._lasts[loop].max()) - before, loop))
        self._nests = [
            _Nest(loop, cycles, LoopReplay(kernel, machine, outcome.cores[0], loop))
            for cycles, loop in sorted(nests, key=lambda nest: -nest[0])[:_MOST_NESTS]
            if cycles >= _HOT * outcome.cycles and self._runs[loop[-1]]
        ]

    def gain(self, factors: np.ndarray | None = None, waits: bool = True) -> float:
        """The share of the run that is saved where each instruction's cycles are times a factor."""
        changed = (
            nest for nest in self._nests if factors is None or (factors[nest.positions] != 1).any()
        )
        saved = sum(nest.cycles * nest.replay.gain(factors, waits) for nest in changed)
        return saved / max(self._outcome.cycles, 1)

    def share_of(self, chosen: np.ndarray) -> float:
        """Of the run, for the nests that hold any of the chosen instructions."""
        cycles = sum(nest.cycles for nest in self._nests if chosen[nest.positions].any())
        return cycles / max(self._outcome.cycles, 1)

    def fill(self, builder: RecordingBuilder, listing: NpuListing) -> None:
        recording = builder.recording
        for number, nest in enumerate(self._nests):
            loop = self._main_loop(nest.positions)
            marks = self._marks(number, loop)
            recording.loops.append(self._judge(builder, listing, nest, loop, marks))
            recording.iterations += [marks] * bool(len(marks.starts))

    def _loops_in(self, positions: range) -> Iterator[range]:
        """The outermost ones."""
        depth, first = 0, 0
        for position in positions:
            opcode = self._instructions[position].opcode
            first = position if opcode is Opcode.LOOP and not depth else first
            depth += (opcode is Opcode.LOOP) - (opcode is Opcode.END_LOOP)
            if opcode is Opcode.END_LOOP and not depth:
                yield range(first, position + 1)

    def _main_loop(self, loop: range) -> range:
        """The innermost loop that holds nearly all of a nest's work."""
        least = _NEARLY_ALL * self._busy[loop].sum()
        while inner := [
            each for each in self._loops_in(loop[1:-1]) if self._busy[each].sum() >= least
        ]:
            loop = inner[0]
        return loop

    def _marks(self, number: int, loop: range) -> Iterations:
        """An iteration is marked from where the last of its queued work ended in the one before."""
        once = [n for n in loop if self._runs[n] == self._runs[loop[-1]] and self._busy[n]]
        last = max(once, key=lambda n: (self._instructions[n].unit > Unit.FLOWCTRL, n))
        lane = self._lanes[self._instructions[last].unit]
        ends = (lane.starts + lane.durations)[(lane.positions == last) & ~lane.waits]
        return Iterations(number, "Core 0", ends[:-1], ends[1:])

    def _judge(
        self,
        builder: RecordingBuilder,
        listing: NpuListing,
        nest: _Nest,
        loop: range,
        marks: Iterations,
    ) -> Loop:
        units = np.array([max(each.unit, Unit.FLOWCTRL) for each in self._instructions])
        inside = np.zeros(len(units), bool)
        inside[nest.positions] = True
        gains: dict[str, WhatIf] = {}
        busy: dict[str, np.ndarray] = {}
        for unit in map(Unit, np.unique(units[inside & (self._busy > 0)]).tolist()):
            name = (Unit.SCALAR if unit is Unit.FLOWCTRL else unit).name  # both are the program's
            gain = nest.replay.gain(np.where(units == unit, 0.5, 1))
            gains[name] = WhatIf(f"{name} twice as fast", _LIMITS.get(unit, "unit"), gain)
            busy[name] = self._busy * (inside & (units == unit))
        gains[_WAITS] = WhatIf(f"no {_WAITS}", "dependences", nest.replay.gain(waits=False))
        deeper = nest.replay.gain(queue_factor=2)
        gains[_QUEUES] = WhatIf("queues twice as deep", "front end", deeper)
        name = max(gains, key=lambda name: gains[name].gain)
        busiest = max(busy, key=lambda name: busy[name].sum())
        fill = min(1.0, float(busy[busiest].sum()) / nest.cycles)
        is_tie = gains[name].gain < _TIE or (name == _WAITS and fill > 0.85)
        name = busiest if is_tie else name

        iterations, site = int(self._runs[loop[-1]]), self._costliest(self._busy * inside)
        if name in busy:
            why = self._work(name, busy[name], nest.cycles, iterations)
        else:
            why = f"{name}: the busiest, {busiest}, works {fill:.0%} of the time"
        each, own = nest.cycles / iterations, self._instructions[nest.positions[0]].site
        return Loop(
            own.func or site.within or site.func or "",
            nest.cycles / self._outcome.cycles,
            sum(core.order.count(loop[-1]) for core in self._outcome.cores),
            each,
            float(self._runs[nest.positions].sum() / nest.cycles),
            gains[name].limit,
            name,
            f"{each:,.1f} cycles an iteration, limited by {why}."
            + " Another limit is nearly as tight." * is_tie,
            sorted(gains.values(), key=lambda each: -each.gain),
            builder.site(site),
            "npu",
            (listing.lines[loop[0]], listing.lines[loop[-1]]),
            [name if name in busy else busiest],
            int(np.median(marks.ends)) if len(marks.ends) else int(self._firsts[loop].min()),
        )

    def _costliest(self, busy: np.ndarray) -> Site:
        sites: Counter[Site] = Counter()
        for position in np.flatnonzero(busy).tolist():
            sites[self._instructions[position].site] += busy[position]
        return max(sites, key=lambda site: (site.span is not None, sites[site]))

    def _work(self, unit: str, busy: np.ndarray, cycles: int, iterations: int) -> str:
        count = max(1, round(self._runs[busy > 0].sum() / iterations))
        text = f"{unit} ({min(1, busy.sum() / cycles):.0%} busy) through "
        text += plural(count, "transfer" if Unit[unit] in _LIMITS else "instruction")
        span = self._costliest(busy).span
        return f"{text}, the costliest from line {span.line}" if span else text
