"""Runs a kernel on the caller's buffers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....base.errors import LanescopeError
from ....base.source import Span
from ...codegen.npu.isa import NpuInstruction, NpuKernel, Opcode, Unit
from ...codegen.npu.listing import format_instruction, list_kernel
from ...ir.pipeline import Scalar
from ...machines.npu import NpuMachine
from ...runtime.arrays import HostArray
from .core import Deadlock, Fault, NpuCore, Race
from .decoder import Decoder, Step
from .memory import OutOfBounds, bind_core, bind_global

DEFAULT_LIMIT = 30_000_000  # instructions
_REPORT_EVERY = 50_000


class RaceError(LanescopeError):
    """Two units touch the same bytes with no flag between them."""


class DeadlockError(LanescopeError):
    """A wait_flag that nothing will ever set."""


@dataclass
class NpuOutcome:
    cycles: int
    instructions: int
    cores: list[NpuCore]  # those that took part


def simulate(
    kernel: NpuKernel,
    arrays: Sequence[HostArray],
    values: Sequence[Scalar],
    machine: NpuMachine,
    *,
    limit: int = DEFAULT_LIMIT,
    progress: Callable[[int], object] = lambda instructions: None,
    detects_races: bool = True,
) -> NpuOutcome:
    with np.errstate(all="ignore"):
        return _Chip(kernel, arrays, values, machine, limit, progress, detects_races).run()


class _Chip:
    def __init__(
        self,
        kernel: NpuKernel,
        arrays: Sequence[HostArray],
        values: Sequence[Scalar],
        machine: NpuMachine,
        limit: int,
        progress: Callable[[int], object],
        detects_races: bool,
    ) -> None:
        self._kernel, self._machine, self._limit, self._progress = kernel, machine, limit, progress
        self._decoder = Decoder(kernel, values, machine)
        self._steps = [self._decode(*each) for each in enumerate(kernel.instructions)]
        shared = bind_global(kernel.buffers, arrays)
        forks = any(each.opcode is Opcode.FORK for each in kernel.instructions)
        self._cores = [
            NpuCore(number, bind_core(kernel.buffers, shared, machine), machine, detects_races)
            for number in range(machine.core.cores if forks else 1)
        ]
        self._executed = 0

    def run(self) -> NpuOutcome:
        first = self._cores[0]
        first.registers = self._decoder.registers
        try:
            self._execute(first, 0, len(self._steps))
            return NpuOutcome(first.drain(), self._executed, self._cores)
        except Race as race:
            lines = [self._describe(position) for position in (race.first, race.second)]
            cause = f"a race on `{race.buffer}`: no flag orders these two instructions"
            raise RaceError(cause, self._span(race.second), "\n".join(lines)) from None
        except Deadlock as deadlock:
            lines = [self._describe(position) for position in deadlock.waiting]
            cause = "a deadlock: these instructions wait, and nothing is left to release them"
            raise DeadlockError(cause, self._span(deadlock.waiting[0]), "\n".join(lines)) from None
        except Fault as fault:
            cause = f"an access lies outside `{fault.buffer}`"
            remedy = (
                f"{self._describe(fault.position)}\nCheck what unsafe_promise_clamped promises."
            )
            raise LanescopeError(cause, self._span(fault.position), remedy) from None

    def _decode(self, position: int, instruction: NpuInstruction) -> Step:
        if instruction.opcode is Opcode.FORK:
            return partial(self._fork, position, self._decoder.after_partner(instruction) - 1)
        if instruction.opcode is Opcode.JOIN:  # `_fork` stops each core before it
            return lambda core: None
        return self._decoder.decode(instruction)

    def _execute(self, core: NpuCore, position: int, end: int) -> None:
        steps, note = self._steps, core.order.append
        try:
            while position < end:
                note(position)
                jump = steps[position](core)
                position = position + 1 if jump is None else jump
                self._executed += 1
                if not self._executed % _REPORT_EVERY:
                    self._report()
        except OutOfBounds as outside:
            raise Fault(position, str(outside)) from None

    def _report(self) -> None:
        self._progress(self._executed)
        if self._executed > self._limit:
            slow = [remark.message for remark in self._kernel.on_scalar_unit.values()]
            raise LanescopeError(
                f"`{self._kernel.scheduled.name}` takes more than {self._limit:,} instructions",
                remedy="\n".join([*slow, "Use smaller shapes, or raise the setting `limit`."]),
            )

    def _fork(self, position: int, join: int, first: NpuCore) -> int:
        """Cores do not meet until they join, so one can be simulated after another."""
        cycles = self._machine.core.fork_cycles
        first.stall_until(first.drain(), position)
        start, registers = first.clock, list(first.registers)
        for core in self._cores:
            core.tracks[Unit.FLOWCTRL].add(start, cycles, position)
            core.clock, core.registers = start + cycles, list(registers)
            self._execute(core, position + 1, join)
        end = max(core.drain() for core in self._cores)
        for core in self._cores:
            core.stall_until(end, join)
            core.tracks[Unit.FLOWCTRL].add(end, cycles, join)
            core.clock, core.sharing = end + cycles, 1
        return join + 1

    def _describe(self, position: int) -> str:
        instruction = self._kernel.instructions[position]
        line = list_kernel(self._kernel).lines[position]
        source = f" ({instruction.site.span})" if instruction.site.span else ""
        text = format_instruction(instruction, self._kernel)
        return f"  line {line}, {instruction.unit.name}: {text}{source}"

    def _span(self, position: int) -> Span | None:
        """Of the instruction, or of the next one that has a source."""
        spans = (each.site.span for each in self._kernel.instructions[position:])
        return next(filter(None, spans), None)
