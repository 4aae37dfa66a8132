"""Trials on the simulated accelerator, which also computes the outputs."""

from __future__ import annotations

from ....engine.codegen.npu import compile_kernel
from ....engine.machines.npu import DEFAULT, load_machine
from ....engine.sim.npu.simulation import simulate
from ....profiler.executable import Hardware
from ..subject import Subject
from .cpu import CpuEngine


class NpuEngine(CpuEngine):
    def __init__(self, subject: Subject, variant: str) -> None:
        self._machine = load_machine(variant or DEFAULT)
        super().__init__(subject, variant)
        self._seconds = 0.0

    def hardware(self) -> Hardware:
        machine = self._machine
        return Hardware(
            "npu",
            f"a model of {machine.name}, {machine.core.cores} cores",
            machine.core.cores,
            machine.vector.step_bytes,
            local_bytes=machine.buffers.ub,
            timing="simulated",
        )

    def compile(self, text: str | None) -> float:
        """Simulates too, as other work cannot disturb that."""
        call, machine = self._schedule(text), self._machine
        kernel = compile_kernel(call.pipeline, call.shapes, tuple(call.values), machine)
        self._replay.reset()
        cycles = simulate(kernel, call.arrays, call.values, machine).cycles
        self._seconds = cycles / (machine.core.clock_ghz * 1e9)
        return 0

    def run(self) -> float:
        return self._seconds


ENGINE = NpuEngine
