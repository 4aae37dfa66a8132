"""All that the NPU rules may know of a simulation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ....engine.codegen.npu.isa import NpuKernel, Unit
from ....engine.ir.pipeline import PipelineDef
from ....engine.ir.stmt import Allocate, For
from ....engine.machines.npu import NpuMachine
from ..nests import Nest, find_nests, placed


class NpuExperiments(Protocol):
    """Each gives a share of the run. An array has an item for each instruction."""

    def gain(self, factors: np.ndarray | None = None, waits: bool = True) -> float: ...

    def share_of(self, chosen: np.ndarray) -> float: ...


@dataclass
class NpuRun:
    pipeline: PipelineDef
    kernel: NpuKernel
    machine: NpuMachine
    cycles: int
    cores: int  # that took part
    # For each of the kernel's instructions, over all cores:
    busy: np.ndarray  # cycles
    runs: np.ndarray
    elements: Counter[int]
    experiments: NpuExperiments

    def gain_if(self, factors: Mapping[int, float]) -> float:
        """The share of the run that is saved where these instructions' cycles are multiplied."""
        every = np.ones(len(self.kernel.instructions))
        every[list(factors)] = list(factors.values())
        return self.experiments.gain(every)

    @cached_property
    def unit_shares(self) -> dict[Unit, float]:
        """The part of the run for which each unit is busy, on the average core."""
        shares = dict.fromkeys(Unit, 0.0)
        for instruction, cycles in zip(self.kernel.instructions, self.busy.tolist(), strict=True):
            shares[instruction.unit] += self.share(cycles)
        return shares

    def share(self, busy_cycles: float) -> float:
        return busy_cycles / max(1, self.cycles * self.cores)

    @cached_property
    def nests(self) -> list[Nest]:
        """Their counts are not known."""
        return find_nests(self.pipeline, self.kernel.scheduled, None)

    def loops_around(self, func: str) -> list[For]:
        """Those around a Func's storage, outermost first."""
        for stmt, around in placed(self.kernel.scheduled.body):
            if isinstance(stmt, Allocate) and stmt.storage.func == func:
                return [each for each in around if isinstance(each, For)]
        return []
