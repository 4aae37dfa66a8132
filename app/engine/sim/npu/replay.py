"""Times a stretch of one core's instructions again, with some of them quicker or never waiting."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from ...codegen.npu.isa import NpuKernel, Opcode, Unit
from ...machines.npu import NpuMachine
from .core import NpuCore, UnitWork

_LONGEST = 2500  # instructions
_FLAGS = (Opcode.SET_FLAG, Opcode.WAIT_FLAG)


class LoopReplay:
    """Of a loop that lies in no other, from its start. Its instructions are `positions`."""

    def __init__(
        self, kernel: NpuKernel, machine: NpuMachine, core: NpuCore, positions: range
    ) -> None:
        self._instructions, self._machine = kernel.instructions, machine
        order = np.asarray(core.order)
        inside = np.flatnonzero((order >= positions.start) & (order < positions.stop))
        self._order = order[inside[:_LONGEST]]
        self._cycles = np.ones(len(self._order))
        for track in core.tracks:
            held, durations = np.asarray(track.positions), np.asarray(track.durations)
            is_own = (held >= positions.start) & (held < positions.stop)
            mine = np.flatnonzero(np.isin(self._order, np.unique(held[is_own])))
            self._cycles[mine] = durations[is_own][: len(mine)]
        # Flags that were set before the loop, and that nothing had yet taken.
        self._raised: Counter[int] = Counter()
        setters = {e.detail: n for n, e in enumerate(kernel.instructions) if e.opcode is _FLAGS[0]}
        for position, runs in enumerate(np.bincount(order[: inside[0]]).tolist()):
            if (each := kernel.instructions[position]).opcode in _FLAGS:
                self._raised[setters[each.detail]] += runs if each.opcode is _FLAGS[0] else -runs
        self._usual = self._time(np.ones(len(kernel.instructions)), True, machine)

    def gain(
        self, factors: np.ndarray | None = None, waits: bool = True, queue_factor: int = 1
    ) -> float:
        """The share of the cycles that is saved where each instruction's are times its factor."""
        core = self._machine.core
        machine = replace(
            self._machine, core=replace(core, queue_depth=core.queue_depth * queue_factor)
        )
        factors = np.ones(len(self._instructions)) if factors is None else factors
        return max(0.0, 1 - self._time(factors, waits, machine) / max(self._usual, 1))

    def _time(self, factors: np.ndarray, waits: bool, machine: NpuMachine) -> int:
        core, instructions = NpuCore(0, [], machine, False), self._instructions
        for position in self._raised.elements() if waits else ():
            core.hand_out(UnitWork(position, instructions[position]))
        # Rounding the running total keeps the halves of one-cycle instructions.
        totals = np.rint((self._cycles * factors[self._order]).cumsum())
        scaled = np.diff(totals, prepend=0).astype(np.int64).tolist()
        for position, cycles in zip(self._order.tolist(), scaled, strict=True):
            each = instructions[position]
            if each.opcode in _FLAGS and not waits:
                core.clock += 1
            elif each.opcode is Opcode.WAIT_FLAG and each.unit is Unit.SCALAR:
                core.wait_in_stream(each.detail, position)
            elif each.opcode in _FLAGS:
                core.hand_out(UnitWork(position, each))
            elif each.unit > Unit.FLOWCTRL:
                core.hand_out(UnitWork(position, each, cycles))
            else:
                core.clock += cycles
        return core.busy_until
