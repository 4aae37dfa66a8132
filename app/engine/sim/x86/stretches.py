"""A short stretch of one core's work, to be simulated again with the core or code changed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .kernel import Kernel
from .model.layout import CORE, EVENT, NEVER, Mode, Shared
from .model.machine import MOST_UNITS
from .native import address_of
from .translator import LONGEST_BLOCK

_EVENTS_AT_ONCE = 1 << 14
EVENTS_IN_A_BLOCK = 100 * LONGEST_BLOCK


class Trial(NamedTuple):
    """What an experiment may change. The records are copies of those that the stretch runs."""

    core: np.ndarray  # one `CORE` record
    uops: np.ndarray
    blocks: np.ndarray
    numbers: np.ndarray  # of those operations


class Baseline(NamedTuple):
    """For each operation of the whole run, what it did in the stretch."""

    cycles: np.ndarray
    runs: np.ndarray


@dataclass
class Stretch:
    kernel: Kernel
    parts: Sequence[np.ndarray]  # of the chip, as `Chip.parts_of` gives them
    state: Sequence[np.ndarray]  # what they held when the trace began
    trace: np.ndarray
    lead_in: int  # words of the trace that are run but not measured
    at_work: int  # cores that shared memory's bandwidth

    def baseline(self, uops: np.ndarray, blocks: np.ndarray, held: np.ndarray) -> Baseline:
        """Comes first, with records to work in. Adds cycles to `held`, by operation and unit."""
        self._uops, self._blocks = uops, blocks
        core, shared = self._start(), self.parts[-1]
        blocks["runs"] = 0
        self._run_to(core, self.lead_in)
        uops["cycles"], early = 0, blocks["runs"].copy()
        log = np.empty(_EVENTS_AT_ONCE + EVENTS_IN_A_BLOCK, EVENT)
        core["events_at"], core["event_limit"] = address_of(log), _EVENTS_AT_ONCE
        core["record_from"] = 0
        while core["position"][0] < len(self.trace):
            shared[Shared.EVENTS] = 0
            self._run_to(core, len(self.trace))
            events = log[: shared[Shared.EVENTS]]
            turns = np.where(events["is_extra"], 1, uops["busy"][events["uop"]])
            np.add.at(
                held.ravel(), events["uop"] * MOST_UNITS + events["unit"], turns.astype(float)
            )
        sizes = blocks["end"] - blocks["first"]
        self._own_blocks = np.flatnonzero(blocks["runs"])
        self._own_uops = np.flatnonzero(np.repeat(blocks["runs"], sizes))
        runs = np.repeat(blocks["runs"] - early, sizes)
        return Baseline(uops["cycles"].astype(float), runs)

    def cycles_with(self, change: Callable[[Trial], object]) -> np.ndarray:
        """Those by which each operation then puts off retirement."""
        core, uops, blocks = self._start(), self._uops, self._blocks
        own, own_blocks = self._own_uops, self._own_blocks
        trial, usual = (
            Trial(core, uops[own], blocks[own_blocks], own),
            (uops[own], blocks[own_blocks]),
        )
        change(trial)
        uops[own], blocks[own_blocks] = trial.uops, trial.blocks
        self._run_to(core, self.lead_in)
        uops["cycles"][own] = 0
        self._run_to(core, len(self.trace))
        cycles = np.zeros(len(uops))
        cycles[own] = uops["cycles"][own]
        uops[own], blocks[own_blocks] = usual
        return cycles

    def _start(self) -> np.ndarray:
        """The core runs alone, with its share of memory's bandwidth."""
        for part, saved in zip(self.parts, self.state, strict=True):
            part[:] = saved
        core = self.parts[0].view(CORE)
        core["cores"], core["trace_at"], core["instruction_limit"] = (
            1,
            address_of(self.trace),
            NEVER,
        )
        core["position"] = core["idle"] = core["unfinished_turn"] = 0
        if self.at_work > 1:
            for name in ("memory_read_cost", "memory_write_cost"):
                core[name] = np.maximum(core[name], core["shared_cost"] * self.at_work)
        return core

    def _run_to(self, core: np.ndarray, word: int) -> None:
        core["words"] = word
        tables = address_of(self._blocks), address_of(self._uops)
        self.kernel(address_of(core), 1, *tables, NEVER, int(Mode.TIME))
