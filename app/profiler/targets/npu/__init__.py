"""The `npu` target: a simulated accelerator, from which the script also gets its results."""

from __future__ import annotations

import dataclasses
import time
from typing import Any, NamedTuple

from ....engine.codegen.npu import compile_kernel
from ....engine.codegen.npu.isa import NpuKernel
from ....engine.codegen.npu.listing import NpuListing, list_kernel
from ....engine.ir.printer import format_loop_nest
from ....engine.launcher import Launcher
from ....engine.lower import check_call
from ....engine.machines.files import known_machines
from ....engine.machines.npu import DEFAULT, KIND, MOST_CORES, load_machine
from ....engine.runtime import residency
from ....engine.sim.npu.simulation import DEFAULT_LIMIT, NpuOutcome, simulate
from ...calls import Call
from ...executable import Executable, Hardware
from ...func_image import func_image
from ...options import Options
from ...recorders import Recorder
from ...recording import Recording, Timing
from ...recording.builder import RecordingBuilder
from ...replay import Replay, digest_of, keep_images
from ...settings import LATEST_CYCLE, MOST_BLOCKS, whole_number
from ..base import Target
from .lanes import NpuTimeline
from .summaries import fill_summaries

NOT_VALIDATED = (
    "This is a model of a decoupled accelerator core. It has not been validated against silicon:"
    " compare schedules with it, but expect other cycles from real hardware."
)
_DEFAULT_BLOCKS = 500_000
_KEPT_KERNELS = 32


class _Compiled(NamedTuple):
    launcher: Launcher
    shapes: object
    kernel: NpuKernel
    listing: NpuListing
    seconds: float


class NpuTarget(Target):
    known_settings = ("cores", "instructions", "start", "limit")

    def __init__(self, variant: str, options: Options) -> None:
        super().__init__(variant, options)
        machine, given = load_machine(variant or DEFAULT), options.settings
        cores = whole_number(given, "cores", 1, MOST_CORES) or machine.core.cores
        core = dataclasses.replace(machine.core, cores=cores)
        self.machine = dataclasses.replace(machine, core=core)
        self.blocks = whole_number(given, "instructions", 1, MOST_BLOCKS) or _DEFAULT_BLOCKS
        self.start = whole_number(given, "start", 0, LATEST_CYCLE) or 0
        self.limit = whole_number(given, "limit", 1, 10**10) or DEFAULT_LIMIT
        self._compiled: list[_Compiled] = []

    @classmethod
    def variants(cls) -> list[str]:
        return list(known_machines(KIND))

    def recorder(self, call: Call) -> Recorder:
        return NpuRecorder(call, self)

    def compile(self, call: Call) -> Executable:
        return NpuExecutable(call, self)

    def hardware(self, call: Call) -> Hardware:
        machine = self.machine
        return Hardware(
            "npu",
            f"a model of {machine.name}, {machine.core.cores} cores",
            machine.core.cores,
            machine.vector.step_bytes,
            local_bytes=machine.buffers.ub,
            timing="simulated",
        )

    def compiled(self, call: Call) -> _Compiled:
        values = dict(zip(call.pipeline.params, call.values, strict=True))
        for each in self._compiled:
            baked = each.kernel.scheduled.baked.items()
            is_same = each.launcher is call.launcher and each.shapes == call.shapes
            if is_same and all(repr(values[param]) == repr(value) for param, value in baked):
                check_call(call.pipeline, call.shapes, call.values)
                return each
        began = time.perf_counter()
        kernel = compile_kernel(call.pipeline, call.shapes, call.values, self.machine)
        seconds = time.perf_counter() - began
        made = _Compiled(call.launcher, call.shapes, kernel, list_kernel(kernel), seconds)
        self._compiled = [made, *self._compiled[: _KEPT_KERNELS - 1]]
        return made


class NpuExecutable(Executable):
    def __init__(self, call: Call, target: NpuTarget) -> None:
        compiled = target.compiled(call)
        super().__init__(call, compiled.seconds)
        self._target, self._kernel = target, compiled.kernel

    def simulate(self) -> NpuOutcome:
        """Which also computes the outputs."""
        call, target = self.call, self._target

        def report(instructions: int) -> None:
            target.options.progress(
                f"Simulating {call.name!r}: {instructions:,} instructions", None
            )

        residency.before_host_run(call.arrays[: len(call.pipeline.inputs)], call.outputs)
        arguments = call.arrays, call.values, target.machine
        return simulate(self._kernel, *arguments, limit=target.limit, progress=report)

    def run(self) -> float:
        return self.simulate().cycles / (self._target.machine.core.clock_ghz * 1e9)


class NpuRecorder(Recorder):
    """Simulates every call, and shows the first."""

    def __init__(self, call: Call, target: NpuTarget) -> None:
        self._target, self._compiled, self._replay = target, target.compiled(call), Replay(call)
        self._builder = RecordingBuilder(call.pipeline.name, target.options.target)
        self._cycles: list[int] = []

    def take(self, call: Call) -> None:
        outcome = NpuExecutable(call, self._target).simulate()
        if not self._cycles:
            self._keep(call, outcome)
        self._cycles.append(outcome.cycles)

    def _keep(self, call: Call, outcome: NpuOutcome) -> None:
        self._outcome, recording = outcome, self._builder.recording
        inputs, names = len(call.pipeline.inputs), [image.name for image in call.pipeline.images]
        arrays = [*self._replay.call.arrays[:inputs], *call.arrays[inputs:]]
        named = [(name, array.data) for name, array in zip(names, arrays, strict=True)]
        recording.output_digest = digest_of(data for _, data in named[inputs:])
        if self._target.options.images:
            keep_images(recording.images, named[inputs:] + named[:inputs])

    def finish(self) -> Recording:
        builder, outcome, machine = self._builder, self._outcome, self._target.machine
        recording, (_, _, kernel, listing, compile_seconds) = builder.recording, self._compiled
        seconds = outcome.cycles / (machine.core.clock_ghz * 1e9)
        recording.runs, recording.cycles = len(self._cycles), outcome.cycles
        recording.seconds = Timing(seconds, seconds, "simulated", compile=compile_seconds)
        recording.unit, recording.timeline_basis = "cycles", "simulated"
        builder.listing("loop nest", "Loop nest", format_loop_nest(kernel.scheduled))
        builder.listing("npu", "NPU", listing.text)
        self._timeline = NpuTimeline(builder, kernel, listing, outcome, machine.core.cores)
        fill_summaries(builder, kernel, listing, outcome, self._timeline, machine, self._replay)
        self._timeline.fill(recording, self._target.start, outcome.cycles, self._target.blocks)
        recording.facts |= self._replay.call.facts() | {
            "machine": f"{machine.name}: {machine.description}".removesuffix(": "),
            "clock": f"{machine.core.clock_ghz:g} GHz",
            "cores": str(len(outcome.cores)),
            "instructions": f"{outcome.instructions:,}",
        }
        recording.notes.append(NOT_VALIDATED)
        if len(set(self._cycles)) > 1:
            recording.notes.append(
                f"The calls took from {min(self._cycles):,} to {max(self._cycles):,} cycles, as"
                " their data differed. This is the first."
            )
        return builder.finish()

    def request(self, what: str, **arguments: Any) -> Any:
        if what == "func_image":
            return func_image(self._replay, self._compiled.kernel.scheduled, arguments["name"])
        if what != "detail":
            return super().request(what, **arguments)
        recording = dataclasses.replace(self._builder.recording)
        start, end = int(arguments["start"]), int(arguments["end"])
        self._timeline.fill(recording, start, end, self._target.blocks)
        return recording


TARGET = NpuTarget
