"""The `sim` target: the machine code of `cpu`, timed by a model of the core."""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar

from ....engine.machines.files import known_machines
from ....engine.sim.x86.calibration.host import (
    HOST,
    host_or_stand_in,
    kept_alignment,
    load_machine,
    usual_cores,
)
from ....engine.sim.x86.kernel import load_kernel
from ....engine.sim.x86.loading import CallSimulation
from ....engine.sim.x86.model.machine import KIND, MOST_CORES, Machine
from ...calls import Call
from ...executable import Executable, Hardware
from ...options import Options
from ...recorders import Recorder
from ...recorders.native import NativeExecutable
from ...recorders.simulation import Settings, SimulationRecorder
from ..base import Target
from ..cpu import CpuTarget
from ..native import NativeTarget


class SimTarget(Target):
    native: ClassVar[type[NativeTarget]] = CpuTarget  # whose code is simulated
    known_settings = ("cores", "caches", "instructions", "start", "end")

    def __init__(self, variant: str, options: Options) -> None:
        super().__init__(variant, options)
        self._native = self.native("", options)
        self._settings = Settings.parse(options.settings)
        # A file's mistakes show at once; calibration can wait until something is to be simulated.
        self._machine = None if variant in ("", HOST) else load_machine(variant, options.progress)

    @classmethod
    def variants(cls) -> list[str]:
        return list(known_machines(KIND))

    def recorder(self, call: Call) -> Recorder:
        return SimulationRecorder(call, self._native, self.machine, self._settings)

    def warm_up(self) -> list[int]:
        self.machine()
        load_kernel()  # once for all forks
        return self._native.warm_up()

    def compile(self, call: Call) -> Executable:
        native = self._native.compile(call, 1)
        return SimulatedExecutable(native, self.machine(), self._cores, self._settings.warm)

    def hardware(self, call: Call) -> Hardware:
        host, cores = self._native.hardware(call), self._cores
        name = f"a model of {self.machine().name}, {cores} cores, on {host.description}"
        return replace(host, description=name, cores=cores, timing="simulated")

    def machine(self) -> Machine:
        self._machine = self._machine or host_or_stand_in(self.options.progress)
        return self._machine

    @property
    def _cores(self) -> int:
        return min(self._settings.cores or usual_cores(self.machine()), MOST_CORES)


class SimulatedExecutable(Executable):
    """The time is the model's. The outputs come from a native run of the same code."""

    def __init__(self, native: NativeExecutable, machine: Machine, cores: int, warm: bool) -> None:
        super().__init__(native.call, native.compile_seconds)
        self._native, self._machine, self._cores, self._warm = native, machine, cores, warm

    def run(self) -> float:
        loaded = self._native.for_simulation(self._cores, kept_alignment(self._machine))
        simulation = CallSimulation(self._machine, loaded)
        cycles = simulation.run(warm=self._warm, events=1).cycles
        self._native.run()
        return cycles / (self._machine.core.clock_ghz * 1e9)

    def release(self) -> None:
        self._native.release()


TARGET = SimTarget
