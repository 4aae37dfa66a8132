"""The untimed runs on an NVIDIA device: those that sample its counters, and the detail run."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Callable

from ....base.errors import LanescopeError
from ....engine.lower.gpu.kernel import Kernel
from ....engine.runtime.nvidia.sampler import Sampler
from ....engine.runtime.opencl.clocks import device_of
from ....engine.runtime.opencl.commands import Command, device_seconds
from ....engine.runtime.opencl.executable import DevicePipeline
from ...options import Options
from ...recorders.device.sampling import SampledRun, require_nvidia, sample, why_no_units
from ...recorders.device.timeline import Timeline
from ...recorders.device.units import (
    AlignedRun,
    add_sampling_cost,
    add_unit_lanes,
    add_verdicts,
)
from ...recording import Recording
from ...recording.builder import RecordingBuilder
from ...settings import CounterSettings
from .figures import Totals
from .multiprocessors import DetailRun, Stage

_FAITHFUL = 1.1  # the most that stamps may slow a run down, for the window to open on it


class FurtherRuns:
    def __init__(
        self,
        executable: DevicePipeline,
        reset: Callable[[], object],
        run: Callable[[DetailRun | None], list[Command]],
    ) -> None:
        self._executable, self._reset, self._run = executable, reset, run
        self._passes: list[SampledRun] = []
        self._detail: DetailRun | None = None
        self._sampled_detail: list[SampledRun] = []
        self._interval: int | None = None
        self._seconds = 0.0  # of a plain run
        self.stretches: list[tuple[str, list[Command]]] = []  # the window opens on the last

    def make(self, recording: Recording, totals: Totals, options: Options) -> None:
        device, settings = self._executable.device, CounterSettings.of(options.settings)
        if not device.runs_ptx:
            recording.notes.append(
                "There are no multiprocessor lanes, unit lanes or verdicts: they need an NVIDIA"
                f" GPU, and this is {device.name}."
            )
            return
        self._interval = settings.interval
        with contextlib.ExitStack() as stack:
            sampler = None
            try:
                if settings.counters is not False:
                    options.progress(f"Sampling the units of {recording.name!r}", None)
                    sampler = self._sample_units(stack.enter_context(Sampler()))
            except LanescopeError as error:
                recording.notes.append(why_no_units(error))
            try:
                options.progress(f"Recording the multiprocessors of {recording.name!r}", None)
                self._note_cost(recording, totals, self._run_in_detail(sampler))
            except LanescopeError as error:
                recording.notes.append(f"There are no multiprocessor lanes: {error.cause}")

    def add_to(self, builder: RecordingBuilder, timeline: Timeline) -> dict[Kernel, Counter[Stage]]:
        """Once the timeline has the `stretches`. Gives the time of each kernel's stages."""
        executable = self._executable
        if passes := list(map(AlignedRun, self._passes)):
            add_unit_lanes(builder, timeline, [passes[0], *map(AlignedRun, self._sampled_detail)])
            add_verdicts(builder, device_of(executable.device.queue), passes)
            add_sampling_cost(builder, passes, builder.recording.kernels)
        if self._detail is None or executable.program is None:
            return {}
        return self._detail.add_lanes(builder, timeline.ran, executable.program.module)

    def _sample_units(self, sampler: Sampler) -> Sampler:
        count = sampler.open(require_nvidia(device_of(self._executable.device.queue)))
        self._reset()
        started = time.perf_counter()
        self._run(None)
        self._seconds = time.perf_counter() - started
        self._passes = [self._sample(sampler, number, None) for number in range(count)]
        self.stretches.append(("Sampled run", list(self._passes[0].commands)))
        return sampler

    def _sample(self, sampler: Sampler, number: int, detail: DetailRun | None) -> SampledRun:
        def ready() -> None:
            self._reset()
            if detail:
                detail.again()

        seconds = self._seconds * (2 if detail else 1)
        found = sample(sampler, number, seconds, self._interval, ready, lambda: self._run(detail))
        return SampledRun(*found)

    def _run_in_detail(self, sampler: Sampler | None) -> list[Command]:
        detail = DetailRun(self._executable)
        plain = self._executable.program.kernels if self._executable.program else []
        for stamped, shown in zip(detail.program.kernels, plain, strict=True):
            stamped.activity.code_line = shown.activity.code_line
            stamped.activity.note = "detail run: with time stamps, and left out of the totals"
        if sampler:
            self._sampled_detail = [self._sample(sampler, 0, detail)]
            commands = list(self._sampled_detail[0].commands)
        else:
            for _ in range(2):  # the first allocates the stamps' buffers
                self._reset()
                detail.again()
                commands = self._run(detail)
        self._detail = detail
        return commands

    def _note_cost(self, recording: Recording, totals: Totals, commands: list[Command]) -> None:
        stamped = sum(device_seconds(c) for c in commands if c.activity.category == "kernel")
        plain = sum(kernel.seconds for kernel in totals.kernels.values()) / totals.runs
        place = len(self.stretches) if stamped <= _FAITHFUL * plain else 0
        self.stretches.insert(place, ("Detail run", commands))
        cost = f"{stamped / plain - 1:+.1%}" if plain else "an unknown amount"
        recording.facts["detail run"] = f"kernel time {cost} against the timed runs"
        recording.notes.append(
            "The multiprocessor lanes come from one further run that is not timed. Its stamps"
            f" changed the kernels' time by {cost}. Busy shares are of that time."
        )
        if self._detail and self._detail.left_out:
            recording.notes.append(
                f"{self._detail.left_out:,} launches have too many work-groups to show, and are"
                " missing from the multiprocessor lanes."
            )
