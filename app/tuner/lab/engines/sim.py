"""Trials on a model of a CPU. The outputs come from a native run of the same code."""

from __future__ import annotations

from dataclasses import replace

from ....engine.sim.x86.calibration.host import HOST, load_machine, usual_cores
from ....engine.sim.x86.loading import CallSimulation, load_compiled
from ....engine.sim.x86.native import require_x86_host
from ....profiler.executable import Hardware
from ..subject import Subject
from .cpu import CpuEngine


class SimEngine(CpuEngine):
    def __init__(self, subject: Subject, variant: str) -> None:
        require_x86_host()
        super().__init__(subject, variant)
        self._machine = machine = load_machine(variant or HOST)
        self._cores = usual_cores(machine)
        self._seconds = 0.0

    def hardware(self) -> Hardware:
        host = super().hardware()
        name = f"a model of {self._machine.name}, {self._cores} cores, on {host.description}"
        return replace(host, description=name, cores=self._cores, timing="simulated")

    def compile(self, text: str | None) -> float:
        """Simulates too, as other work cannot disturb that."""
        super().compile(text)
        call = self._call
        self._replay.reset()
        simulation = CallSimulation(
            self._machine,
            load_compiled(
                call.launcher.compiled(call.shapes, call.values),
                call.arrays,
                call.values,
                len(self._outputs),
                self._cores,
            ),
        )
        self._seconds = simulation.run(events=1).cycles / (self._machine.core.clock_ghz * 1e9)
        super().run()
        return 0

    def run(self) -> float:
        return self._seconds


ENGINE = SimEngine
