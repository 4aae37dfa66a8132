"""Simulates a whole call with tallies and checkpoints; any stretch can then be seen in detail."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .chip import Chip, ChipState
from .execution import Execution, PoolCosts
from .kernel import load_kernel
from .model.layout import BLOCK_BITS, EVENT, FINE, NEVER, PAUSED, TALLIES, Mode, Shared
from .model.machine import Machine
from .native import address_of
from .sandbox import Sandbox
from .stretches import EVENTS_IN_A_BLOCK, Stretch
from .table import UopTable
from .tracer import Tracer

Progress = Callable[[str, float | None], None]
ExecutionFactory = Callable[[Tracer, Sandbox, int, PoolCosts], Execution]

DEFAULT_EVENTS = 100_000
CHECKPOINT_BYTES = 192 << 20
FIRST_CHECKPOINT_GAP = 1 << 19  # instructions; it doubles when the checkpoints outgrow their room
_CHECKPOINTS = 24  # are enough, but for a run so long that the gap would exceed this:
_WIDEST_FIRST_GAP = 1 << 22
_LEAD_IN = 1200  # cycles in which a changed core settles, before a stretch is measured
TIMED_WARM_UP = 500_000  # a run up to this long is warmed by the full model, L1 and all
LONGEST_WARM_UP = 100_000_000  # instructions, from the end of a longer run
_EVENTS_FOR_AN_INSTRUCTION = 4  # enough for any mix of loads, arithmetic and stores
_EVENTS_FOR_EACH_CORE = 4096  # cores run out of step, so each logs some before a window opens


def no_progress(activity: str, done: float | None) -> None:
    """Reports to nobody."""


class Window(NamedTuple):
    """Every operation that starts in [start, end), and a few on either side."""

    start: int
    end: int
    events: np.ndarray  # `EVENT` records; each core's are in program order


class Samples(NamedTuple):
    """Which block each core was issuing, at moments spread evenly over its work."""

    cores: np.ndarray
    cycles: np.ndarray
    blocks: np.ndarray


@dataclass
class Outcome:
    cycles: int
    instructions: int
    tasks: int
    uops: np.ndarray  # `UOP` records, with their tallies
    blocks: np.ndarray  # `BLOCK` records, with theirs
    uses: np.ndarray  # [core, unit]: operations
    overview: np.ndarray  # [core, slice, unit]: busy cycles
    slice_cycles: int
    samples: Samples
    window: Window

    @property
    def runs(self) -> np.ndarray:
        """Of each operation."""
        return np.repeat(self.blocks["runs"], self.blocks["end"] - self.blocks["first"])

    def is_all_in(self, window: Window) -> bool:
        return window.start == 0 and window.end >= self.cycles


class _Checkpoint(NamedTuple):
    cycle: int  # nothing before it had ended later than this
    steps: int
    snapshot: ChipState


class Simulation:
    keeps_results = False  # whether a repeat finds results in the arena, and so does less

    def __init__(
        self,
        machine: Machine,
        sandbox: Sandbox,
        entry: int,
        progress: Progress = no_progress,
        execution: ExecutionFactory = Execution,
    ) -> None:
        """`entry` is the address of `void entry(thread, slots)`. It must stay loaded."""
        self.machine, self.sandbox, self.progress = machine, sandbox, progress
        progress("Loading the simulator, which is compiled on first use", None)
        self._kernel = load_kernel()
        self.tracer = Tracer()
        self.table = UopTable(machine)
        pool = machine.pool
        costs = PoolCosts(pool.wake, pool.task, pool.join)
        self._execution = execution(self.tracer, sandbox, entry, costs)
        traces = [context.trace_address for context in self._execution.contexts]
        self._chip = Chip(machine, sandbox, traces)
        self._cores = {name: self._chip.cores[name] for name in self._chip.cores.dtype.names or ()}
        self._steps = array("q")  # the core and the cycle of each step so far, to take them again
        self._checkpoints: list[_Checkpoint] = []
        self._cycles = 0
        self._taken = 0  # of `_steps`, since the last restart
        self._tapes: dict[int, list[np.ndarray]] = {}  # the traces that these cores have finished

    def run(self, *, warm: bool = True, events: int = DEFAULT_EVENTS) -> Outcome:
        """Call it once. The window holds the whole run if that fits, and else its middle."""
        instructions, words = self._count()
        if warm and self.keeps_results:
            self.sandbox.keep_arena()
            self._execution.restart()
            instructions, words = self._count()
        self.table.catch_up(self.tracer.blocks)
        if warm:
            self._warm_up(instructions, words)
        self._restart()
        window = self._time_all(instructions, events)
        self._advance(Mode.DRAIN)
        cores = self._cores
        overview, slice_cycles = self._common_overview()
        on_cores, places = np.nonzero(self._chip.samples & ((1 << BLOCK_BITS) - 1))
        times, blocks = np.divmod(self._chip.samples[on_cores, places], 1 << BLOCK_BITS)
        return Outcome(
            self._cycles,
            int(self._chip.shared[Shared.INSTRUCTIONS]),
            self._execution.tasks_started,
            self.table.uop_records.copy(),
            self.table.block_records.copy(),
            cores["uses"].copy(),
            overview,
            slice_cycles,
            Samples(on_cores, 64 * times, blocks - 1),
            window,
        )

    def window(self, start: int, end: int, events: int = DEFAULT_EVENTS) -> Window:
        """Simulates these cycles again. The window ends early if they hold too many operations."""
        start = min(max(start, 0), self._cycles - 1)
        checkpoint = self._return_to(start)
        log = self._open_window(start, events)
        end = max(end, start + 1)
        while not self._execution.finished and (core := self._advance(Mode.TIME, end)) != PAUSED:
            self._refill(core, None)
            done = (self._cores["retired"][core] - checkpoint.cycle) / (end - checkpoint.cycle)
            self.progress("Simulating the range", min(1.0, float(done)))
        window = self._close_window(start, log)
        return window._replace(end=min(window.end, end))

    def stretch(self, core: int, cycle: int, instructions: int) -> Stretch:
        """What a core does from a cycle on, to simulate again. Rising cycles are quickest."""
        cores, shared = self._cores, self._chip.shared
        self._return_to(cycle - _LEAD_IN)
        self._run_until(core, cycle - _LEAD_IN)
        parts = self._chip.parts_of(core)
        state, first = [part.copy() for part in parts], int(cores["position"][core])
        tape = self._tapes[core] = []
        self._run_until(core, cycle)
        lead_in = sum(map(len, tape)) + int(cores["position"][core]) - first
        at_work = max(1, int((cores["idle"] == 0).sum()))
        cores["instruction_limit"][:] = shared[Shared.INSTRUCTIONS] + instructions * at_work
        self._run_until(core, NEVER)
        tape.append(self._execution.contexts[core].trace[: cores["position"][core]])
        trace = np.concatenate(self._tapes.pop(core))[first:]
        return Stretch(self._kernel, parts, state, trace, lead_in, at_work)

    def _return_to(self, cycle: int) -> _Checkpoint:
        """Restores the last checkpoint before a cycle."""
        checkpoint = next(c for c in reversed(self._checkpoints) if c.cycle < cycle or not c.cycle)
        if self._taken > checkpoint.steps:
            self._execution.restart()
            self._taken = 0
        for index in range(self._taken, checkpoint.steps, 2):
            self.progress("Returning to a checkpoint", index / checkpoint.steps)
            self._execution.step(self._steps[index], self._steps[index + 1])
            self._taken += 2
        self._execution.idle_cores_may_have_work = False
        self._chip.restore(checkpoint.snapshot)
        self._chip.stop_recording()
        self._cores["instruction_limit"][:] = NEVER
        return checkpoint

    def _run_until(self, core: int, cycle: int) -> None:
        self._cores["cycle_limit"][core] = cycle
        while not self._execution.finished and (next_core := self._advance(Mode.TIME)) != PAUSED:
            self._refill(next_core, None)
        self._cores["cycle_limit"][core] = NEVER

    def _count(self) -> tuple[int, int]:
        """Runs the call untimed, which finds its code and its length in instructions and words."""
        execution, cores = self._execution, self._chip.cores
        sizes = array("q")
        instructions = words = 0
        while not execution.finished:
            self.progress("Tracing", None)
            execution.step(0, 0)
            for block in self.tracer.blocks[len(sizes) // 2 :]:
                sizes.extend((block.words, len(block.instructions)))
            self._cores["words"][0] = execution.contexts[0].words
            words += execution.contexts[0].words
            table = sizes.buffer_info()[0]
            instructions += self._kernel(address_of(cores), 1, table, 0, 0, int(Mode.COUNT))
        return instructions, words

    def _warm_up(self, instructions: int, words: int) -> None:
        self._restart()
        mode = Mode.TIME if instructions <= TIMED_WARM_UP else Mode.WARM
        skipped = words - words * LONGEST_WARM_UP // instructions
        cores, done = self._cores, 0
        while not self._execution.finished:
            core = self._advance(mode)
            done += int(cores["words"][core])
            self._refill(core, None)
            if done < skipped:
                cores["position"][core] = cores["words"][core]
                cores["retired"][core] += cores["words"][core]
                cores["front"][core] = cores["retired"][core] << FINE
            self.progress("Warming the caches", min(1.0, done / words))

    def _time_all(self, instructions: int, events: int) -> Window:
        cores = self._cores
        gap = max(FIRST_CHECKPOINT_GAP, min(instructions // _CHECKPOINTS, _WIDEST_FIRST_GAP))
        next_checkpoint = 0
        if fits := instructions <= events:
            events = _EVENTS_FOR_AN_INSTRUCTION * instructions
        cores["instruction_limit"][:] = 0 if fits else (instructions - events) // 2
        log, window, start = None, None, 0
        while not self._execution.finished:
            done = int(self._chip.shared[Shared.INSTRUCTIONS])
            self.progress("Simulating", min(1.0, done / instructions))
            if done >= next_checkpoint:
                gap *= 1 + self._keep_checkpoint()
                next_checkpoint = done + gap
            core = self._advance(Mode.TIME)
            if core != PAUSED:
                self._refill(core, self._steps)
            elif log is None:
                start = 0 if fits else int(cores["retired"].max()) + 1
                log = self._open_window(start, events)
            else:
                window = self._close_window(start, log)
        self._cycles = int(cores["retired"].max())
        assert log is not None, "the run passes its own middle"
        return window or self._close_window(start, log)

    def _keep_checkpoint(self) -> bool:
        """Returns whether every other one had to go."""
        snapshot = self._chip.snapshot()
        cycle = int(self._cores["retired"].max())
        self._checkpoints.append(_Checkpoint(cycle, len(self._steps), snapshot))
        size = len(self._checkpoints) * sum(part.nbytes for part in snapshot)
        if size > CHECKPOINT_BYTES:
            del self._checkpoints[1::2]
        return size > CHECKPOINT_BYTES

    def _open_window(self, start: int, events: int) -> np.ndarray:
        limit = events + _EVENTS_FOR_EACH_CORE * self.sandbox.threads
        log = np.empty(limit + EVENTS_IN_A_BLOCK, EVENT)
        self._chip.record_into(log, limit, start)
        return log

    def _close_window(self, start: int, log: np.ndarray) -> Window:
        self._chip.stop_recording()
        cores = self._cores
        end = int(cores["retired"].max())
        if not self._execution.finished:  # what is yet to issue cannot start before this
            end = min(end, int(cores["front"][cores["idle"] == 0].min()) >> FINE)
        return Window(min(start, end), end, log[: self._chip.shared[Shared.EVENTS]].copy())

    def _restart(self) -> None:
        self._execution.restart()
        self._taken = 0
        self._chip.start_over(self.sandbox.new_pages)
        self._cores["idle"][1:] = True
        for name in TALLIES:
            self.table.uop_records[name] = 0
        for name in ("runs", "front_end_cycles"):
            self.table.block_records[name] = 0

    def _advance(self, mode: Mode, until: int = NEVER) -> int:
        self.table.catch_up(self.tracer.blocks)
        tables = address_of(self.table.block_records), address_of(self.table.uop_records)
        cores = self._chip.cores
        return self._kernel(address_of(cores), len(cores), *tables, until, int(mode))

    def _refill(self, core: int, steps: array[int] | None) -> None:
        execution = self._execution
        self._step(core, steps)
        if execution.idle_cores_may_have_work:
            execution.idle_cores_may_have_work = False
            for idle in np.flatnonzero(self._cores["idle"]).tolist():
                self._step(idle, steps)

    def _step(self, core: int, steps: array[int] | None) -> None:
        cores = self._cores
        now = int(cores["retired"][core])
        if steps is not None:
            steps.extend((core, now))
        if core in self._tapes:
            self._tapes[core].append(
                self._execution.contexts[core].trace[: cores["words"][core]].copy()
            )
        earliest = self._execution.step(core, now)
        self._taken += 2
        cores["position"][core], cores["words"][core] = 0, self._execution.contexts[core].words
        cores["idle"][core] = earliest is None
        if earliest:
            cores["front"][core], cores["retired"][core] = earliest << FINE, earliest
            cores["woken"][core] = earliest

    def _common_overview(self) -> tuple[np.ndarray, int]:
        """Each core widened its slices as it needed; this gives them all the widest."""
        shifts = self._cores["slice_shift"]
        widest = int(shifts.max())
        common = np.zeros_like(self._chip.overview)
        for own, merged, shift in zip(self._chip.overview, common, shifts.tolist(), strict=True):
            np.add.at(merged, np.arange(len(own)) >> (widest - shift), own)
        slice_cycles = 64 << widest
        return common[:, : -(-self._cycles // slice_cycles)], slice_cycles
