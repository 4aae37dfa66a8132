"""Lanes, totals and verdicts of Halide's kernels, from runs that were watched."""

from __future__ import annotations

import bisect
import os
from collections import defaultdict

from ....engine.runtime.opencl.commands import Command, DeviceFacts, device_seconds
from ....engine.runtime.opencl.seen import SeenKernel
from ...findings.gpu.run import GpuRun
from ...formats.units import plural
from ...recorders.device.ptx import ptx_listing
from ...recorders.device.resources import add_resources, code_of
from ...recorders.device.sampling import SampledRun
from ...recorders.device.timeline import Timeline
from ...recorders.device.totals import kernel_stats, time_table
from ...recorders.device.units import (
    AlignedRun,
    add_sampling_cost,
    add_unit_lanes,
    add_verdicts,
)
from ...recording import Recording
from ...recording.builder import RecordingBuilder
from .code import HalideCode
from .gpu_findings import explain_kernels
from .kernels import HalideKernels
from .watched_runs import Run, WatchedRuns

_REGISTERS_VARIABLE, _HALIDES_REGISTERS = "HL_CUDA_JIT_MAX_REGISTERS", 64


class DeviceLanes:
    def __init__(self, watched: WatchedRuns, kernels: HalideKernels, is_cuda: bool) -> None:
        self._watched, self._seen, self._runs = watched, watched.seen, watched.runs
        self._kernels, self._is_cuda = kernels, is_cuda
        self._starts = [command.called for command in self._seen.commands]
        self._unsampled = self._between(0, watched.fetched)

    def add_to(self, builder: RecordingBuilder, code: HalideCode) -> None:
        seen, recording, runs = self._seen, builder.recording, self._runs
        rows = self._name_kernels(builder)
        device = next(iter(seen.devices.values()))
        later = sorted(runs[1:], key=lambda run: run.seconds)
        typical = later[len(later) // 2] if later else None
        timeline = Timeline(builder, seen.commands)
        for run, title in ((runs[0], "The build and the first run"), (typical, "A later run")):
            if run:
                timeline.append(self._of(run), f"Run {runs.index(run) + 1}")
                recording.tables.append(time_table(self._of(run), title))
        timeline.append(self._between(runs[-1].end, self._watched.fetched))
        sampled = [SampledRun(samples, self._of(run)) for samples, run in self._watched.passes]
        for first in sampled[:1]:
            timeline.append(first.commands, "Sampled run")
        timeline.finish(seen.devices.__getitem__)
        for stats in kernel_stats(self._unsampled, rows):
            stats.site = builder.site(next(iter(rows[stats.name][0].activities.values())).site)
            while stats.work_group and len(stats.work_group) > 1 and stats.work_group[-1] == 1:
                stats.work_group = stats.work_group[:-1]
            recording.kernels.append(stats)
        self._add_resources(recording, device, rows)
        if passes := list(map(AlignedRun, sampled)):
            add_unit_lanes(builder, timeline, passes[:1])
            add_verdicts(builder, device, passes)
            add_sampling_cost(builder, passes, recording.kernels)
        recording.facts |= device.facts()
        recording.facts["timeline"] = "some of the runs, laid end to end"
        recording.notes += [
            f"Lanes and kernel totals are from {plural(len(runs), 'further run')} of the same code."
            " There are no multiprocessor lanes: Halide's kernels are never changed.",
            *self._watched.notes,
        ]
        # A first run holds the build and the uploads, so only its kernels are judged.
        commands = [c for c in self._of(typical or runs[0]) if typical or _is_kernel(c)]
        seconds = typical.seconds if typical else sum(map(device_seconds, commands))
        if seconds:
            explain_kernels(builder, code, GpuRun(commands, seconds, device.compute_units), device)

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
        for command in self._unsampled:
            if func := funcs.get(command.activity):
                seconds[func] += device_seconds(command) / len(self._runs)
        return seconds

    def _add_resources(
        self, recording: Recording, device: DeviceFacts, rows: dict[str, list[SeenKernel]]
    ) -> None:
        most = None
        if self._is_cuda:
            asked = os.environ.get(_REGISTERS_VARIABLE, "")
            most = int(asked) if asked.isdecimal() else _HALIDES_REGISTERS
        add_resources(
            recording, device, {name: code_of(row[0], most) for name, row in rows.items()}
        )
        if any(stats.spill_bytes and stats.registers == most for stats in recording.kernels):
            recording.notes.append(
                f"Halide's CUDA runtime allows a thread {most} registers, and a kernel spills."
                f" {_REGISTERS_VARIABLE} sets that limit."
            )

    def _name_kernels(self, builder: RecordingBuilder) -> dict[str, list[SeenKernel]]:
        """Gives each launch its Func and stage, its directive, and its line of OpenCL C or PTX."""
        kernels, rows = self._seen.kernels, defaultdict(list)
        owns = {kernel.name: self._kernels.named(kernel.name) for kernel in kernels}
        firsts: dict[str, int] = {}
        key = "ptx" if self._is_cuda else "opencl"
        if program := next((each.program for each in kernels if owns[each.name]), None):
            if self._is_cuda:
                text, firsts = self._kernels.ptx_listing(program.ptx)
                builder.listing(key, "PTX", text)
            else:
                text, firsts = self._kernels.listing(program.source)
                builder.listing(key, "OpenCL C", text)
                if program.ptx:
                    sites = {name: own.site for name, own in owns.items() if own}
                    builder.listing("ptx", "PTX", ptx_listing(program.ptx, sites))
            for build in program.builds:
                build.listing, build.code_line = key, 1
        for kernel in kernels:
            own = owns[kernel.name]
            label = own.label if own else kernel.name
            rows[label].append(kernel)
            for launch in kernel.activities.values():
                launch.name, launch.site = label, own.site if own else None
                launch.listing, launch.code_line = key, firsts.get(kernel.name)
        return rows

    def _of(self, run: Run) -> list[Command]:
        return self._between(run.start, run.end)

    def _between(self, start: int, end: int) -> list[Command]:
        low, high = (bisect.bisect_left(self._starts, each) for each in (start, end))
        return self._seen.commands[low:high]


def _is_kernel(command: Command) -> bool:
    return command.activity.category == "kernel"
