"""Lanes and kernel totals of Halide's OpenCL code, from further runs under the OpenCL layer."""

from __future__ import annotations

import bisect
import time
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from ....base.errors import LanescopeError
from ....base.processes import call_in_child
from ....engine.runtime.messages import muted
from ....engine.runtime.opencl.commands import Command, device_seconds
from ....engine.runtime.opencl.layer import LOADER_NEEDED, opencl_layer
from ....engine.runtime.opencl.layer_log import read_logs
from ....engine.runtime.opencl.seen import SeenKernel
from ....libhalide.compiler import CompiledRecipe
from ...calls import Call
from ...findings.gpu import explain
from ...findings.gpu.run import GpuRun
from ...formats.units import plural
from ...options import Progress
from ...recorders.device.timeline import Timeline
from ...recorders.device.totals import kernel_stats, time_table
from ...recording.builder import RecordingBuilder
from ...replay import Replay
from .executable import HalideExecutable
from .kernels import HalideKernels

_MOST_RUNS = 1000


class _Run(NamedTuple):
    start: int  # on the layer's clock
    end: int
    seconds: float  # of Halide's code alone


def _repeat(call: Call, compiled: CompiledRecipe, count: int) -> list[_Run]:
    """Buffers stay on the device, and the results are fetched once, at the end."""
    replay, runs = Replay(call), []
    frame = HalideExecutable(replay.call, compiled).frame
    with muted():
        for number in range(count):
            if number and replay.needs_reset:
                frame.fetch()
                replay.reset()
                frame.outputs_changed()
            start = time.monotonic_ns()
            seconds = frame.run_timed(fetches=False)
            runs.append(_Run(start, time.monotonic_ns(), seconds))
        frame.fetch()
    return runs


class DeviceLanes:
    """A loader takes layers only as it starts, so the runs are made in a new process."""

    def __init__(
        self, call: Call, executable: HalideExecutable, runs: int, progress: Progress
    ) -> None:
        """`call` is a kept one. Raises an error where the layer cannot be used."""
        analysis, compiled = executable.analysis, replace(executable.compiled, listings=None)
        with opencl_layer(progress) as layer:
            progress(f"Recording the kernels of {call.name!r}", None)
            self._runs = call_in_child(
                _repeat,
                *(call, compiled, min(runs, _MOST_RUNS)),
                name="the process that records them",
                timeout=None,
                env=layer.variables,
            )
            self._seen = read_logs(layer.logs())
            if not layer.logs():
                raise LanescopeError("the OpenCL loader took no layer", remedy=LOADER_NEEDED)
        self._kernels = HalideKernels(analysis.conceptual, analysis.sites)
        self._starts = [command.called for command in self._seen.commands]

    def add_to(self, builder: RecordingBuilder) -> None:
        seen, recording, runs = self._seen, builder.recording, self._runs
        rows = self._name_kernels(builder)
        later = sorted(runs[1:], key=lambda run: run.seconds)
        typical = later[len(later) // 2] if later else None
        timeline = Timeline(builder, seen.commands)
        for run, title in ((runs[0], "The build and the first run"), (typical, "A later run")):
            if run:
                commands = self._between(run.start, run.end)
                timeline.append(commands, f"Run {runs.index(run) + 1}")
                recording.tables.append(time_table(commands, title))
        timeline.append(self._between(runs[-1].end, 2**63))
        timeline.finish(seen.devices.__getitem__)
        for stats in kernel_stats(seen.commands, rows):
            stats.site = builder.site(next(iter(rows[stats.name][0].activities.values())).site)
            while stats.work_group and len(stats.work_group) > 1 and stats.work_group[-1] == 1:
                stats.work_group = stats.work_group[:-1]
            recording.kernels.append(stats)
        device = next(iter(seen.devices.values()))
        recording.facts |= device.facts()
        recording.facts["timeline"] = "the first run and a typical one, laid end to end"
        recording.notes.append(
            f"Lanes and kernel totals are from {plural(len(runs), 'further run')} of the same code."
            " There are no multiprocessor lanes: Halide's kernels are never changed."
        )
        if typical:
            commands = self._between(typical.start, typical.end)
            explain(builder, GpuRun(commands, typical.seconds, device.compute_units))

    @property
    def has_kernels(self) -> bool:
        return bool(self._seen.kernels)

    def func_seconds(self) -> dict[str, float] | None:
        """In one run, by each kernel's own Func. None if the host computes some Funcs too."""
        kernels = {kernel: self._kernels.named(kernel.name) for kernel in self._seen.kernels}
        if self._kernels.computes_on_host or not all(kernels.values()):
            return None
        funcs = {
            launch: own.site.func
            for kernel, own in kernels.items()
            for launch in kernel.activities.values()
            if own and own.site
        }
        seconds: dict[str, float] = defaultdict(float)
        for command in self._seen.commands:
            if func := funcs.get(command.activity):
                seconds[func] += device_seconds(command) / len(self._runs)
        return seconds

    def _name_kernels(self, builder: RecordingBuilder) -> dict[str, list[SeenKernel]]:
        """Gives each launch its Func and stage, its directive, and its line of OpenCL C."""
        kernels, rows = self._seen.kernels, defaultdict(list)
        firsts: dict[str, int] = {}
        if ours := next((each for each in kernels if self._kernels.named(each.name)), None):
            text, firsts = self._kernels.listing(ours.program.source)
            builder.listing("opencl", "OpenCL C", text)
            for build in ours.program.builds:
                build.code_line = 1
        for kernel in kernels:
            own = self._kernels.named(kernel.name)
            label = own.label if own else kernel.name
            rows[label].append(kernel)
            for launch in kernel.activities.values():
                launch.name, launch.site = label, own.site if own else None
                launch.code_line = firsts.get(kernel.name)
        return rows

    def _between(self, start: int, end: int) -> list[Command]:
        low, high = (bisect.bisect_left(self._starts, each) for each in (start, end))
        return self._seen.commands[low:high]
