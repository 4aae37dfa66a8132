"""Gathers the recording of one pipeline on an OpenCL device."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ....engine.ir.printer import format_loop_nest
from ....engine.lower.gpu.kernel import Kernel
from ....engine.runtime.opencl.buffers import DeviceMirror
from ....engine.runtime.opencl.clocks import device_of
from ....engine.runtime.opencl.commands import (
    Command,
    CommandLog,
    host_seconds,
    logging_to,
)
from ....engine.runtime.opencl.executable import DevicePipeline
from ...calls import Call
from ...func_image import func_image
from ...options import Options
from ...recorders import Recorder
from ...recorders.counts import count_work
from ...recorders.device.ptx import ptx_listing
from ...recorders.device.timeline import Timeline
from ...recorders.device.totals import time_table
from ...recording import Recording
from ...recording.builder import RecordingBuilder
from ...replay import Replay
from ...target_table import GPU_TARGET
from ...timing import Stopwatch
from .figures import Totals, add_funcs, add_kernels
from .findings import explain_pipeline
from .further_runs import FurtherRuns
from .multiprocessors import DetailRun, Stage

_FIRST_RUNS_SHOWN = 4
_REPEATS_KEPT = 64  # from which the timeline takes the one with the median time

_Stretch = tuple[str, list[Command]]  # of the timeline, with its title


@dataclass(eq=False)
class _Run:
    title: str
    log: CommandLog = field(default_factory=CommandLog)
    seconds: float = 0.0
    length: int = 0  # of the log when the run ended; later commands fetch its results

    @property
    def commands(self) -> list[Command]:
        return self.log.commands[: self.length]


class OpenClRecorder(Recorder):
    def __init__(
        self,
        call: Call,
        compiled: Callable[[Call], DevicePipeline],
        builds: CommandLog,
        note: str | None,
        options: Options,
    ) -> None:
        self._compiled, self._builds, self._note, self._options = compiled, builds, note, options
        self._executable = compiled(call)
        self._replay = Replay(call)
        self._stopwatch = Stopwatch(options)
        self._totals = Totals()
        self._own: list[_Run] = []  # the script's first calls, and its latest
        self._repeats: list[_Run] = []

    def take(self, call: Call) -> None:
        run = _run(self._compiled(call), call, f"Run {self._stopwatch.runs + 1}")
        self._stopwatch.add(run.seconds)
        self._totals.add(run.commands)
        self._own[_FIRST_RUNS_SHOWN:] = [run]

    def finish(self) -> Recording:
        executable, replay = self._executable, self._replay
        builder = RecordingBuilder(replay.call.pipeline.name, GPU_TARGET)
        recording = builder.recording
        self._replayed("Warm-up")  # not timed: it moves the copies of the buffers to the device
        self._stopwatch.top_up(self._repeat, f"Timing {recording.name!r}")
        recording.runs = self._stopwatch.runs
        recording.seconds = self._stopwatch.timing(executable.compile_seconds)
        fetch = CommandLog()
        with logging_to(fetch):
            recording.output_digest = replay.digest()
        if self._options.images:
            recording.images = replay.images()

        self._add_listings(builder)
        repeats = sorted(self._repeats, key=lambda run: run.seconds)
        shown = [*self._own, *repeats[len(repeats) // 2 :][:1]]
        typical = shown[-1]
        add_kernels(builder, executable, self._totals)
        stages = self._add_lanes(builder, self._stretches(shown, fetch))
        counts = count_work(executable.plan.scheduled, replay)
        add_funcs(builder, executable, self._totals, stages, counts)
        first = self._builds.commands + self._own[0].log.commands
        recording.tables.append(time_table(first, "The build and the first run"))
        if typical is not self._own[0]:
            recording.tables.append(time_table(typical.commands, "A later run"))
        self._add_small_print(recording)
        # A script's later calls show the copies that it causes, which repeats do not.
        judged = self._own[-1] if len(self._own) > 1 else typical
        commands = judged.log.commands if len(self._own) > 1 else judged.commands
        seconds = judged.seconds + sum(map(host_seconds, commands[judged.length :]))
        explain_pipeline(builder, replay.call.pipeline, executable, counts, commands, seconds)
        executable.release_memory()
        return builder.finish()

    def request(self, what: str, **arguments: Any) -> Any:
        if what != "func_image":
            return super().request(what, **arguments)
        return func_image(self._replay, self._executable.plan.scheduled, arguments["name"])

    def _replayed(self, title: str) -> _Run:
        self._reset()
        return _run(self._executable, self._replay.call, title)

    def _reset(self) -> None:
        """The copy that undoes an update in place is the profiler's, and so no part of a run."""
        self._replay.reset()
        for array in self._replay.call.arrays if self._replay.needs_reset else ():
            if isinstance(mirror := array.device, DeviceMirror) and mirror.buffer is not None:
                with logging_to(None):
                    mirror.before_device_use()

    def _repeat(self) -> float:
        run = self._replayed(f"Run {self._stopwatch.runs + 1}")
        self._totals.add(run.commands)
        self._repeats = [*self._repeats[1 - _REPEATS_KEPT :], run]
        return run.seconds

    def _add_listings(self, builder: RecordingBuilder) -> None:
        executable = self._executable
        builder.listing("loop nest", "Loop nest", format_loop_nest(executable.plan.scheduled))
        if executable.program is not None:
            builder.listing("opencl", "OpenCL C", executable.program.module.listing)
            if ptx := executable.program.ptx:
                sites = {kernel.name: kernel.site for kernel in executable.plan.kernels}
                builder.listing("ptx", "PTX", ptx_listing(ptx, sites))
        if executable.host is not None:
            builder.listing("llvm", "LLVM IR (host)", executable.host.module.listing)

    def _stretches(self, shown: list[_Run], fetch: CommandLog) -> list[_Stretch]:
        """The window opens on the last stretch that has a title, so that one is a run."""
        stretches = [("Build", self._builds.commands)]
        for run in shown:
            run.log.settle()
            stretches += [(run.title, run.commands), ("", run.log.commands[run.length :])]
        if not any(c.activity.category == "copy out" for run in shown for c in run.log.commands):
            fetch.settle()
            for command in fetch.commands:
                note = "by the profiler: the script never read this result"
                command.activity = replace(command.activity, note=note)
            stretches.append(("", fetch.commands))
        return stretches

    def _add_lanes(
        self, builder: RecordingBuilder, stretches: list[_Stretch]
    ) -> dict[Kernel, Counter[Stage]]:
        """Lays the stretches end to end, with the further runs last. Gives the stages' times."""
        executable, recording = self._executable, builder.recording
        further = FurtherRuns(executable, self._reset, self._commands_of_run)
        if executable.program is not None:
            further.make(recording, self._totals, self._options)
        stretches = [*stretches, *further.stretches]
        timeline = Timeline(builder, [command for _, part in stretches for command in part])
        for title, commands in stretches:
            timeline.append(commands, title)
        timeline.finish(device_of)
        return further.add_to(builder, timeline)

    def _commands_of_run(self, detail: DetailRun | None) -> list[Command]:
        return _run(self._executable, self._replay.call, "", detail).commands

    def _add_small_print(self, recording: Recording) -> None:
        executable = self._executable
        recording.facts |= self._replay.call.facts() | device_of(executable.device.queue).facts()
        recording.facts["timeline"] = "the build and some of the runs, laid end to end"
        if self._note:
            recording.notes.insert(0, self._note)
        if not executable.plan.kernels:
            recording.notes.append(
                "No Func has a GPU schedule, so all of it ran on the host. Try gpu_tile."
            )
        if recording.runs == 1:
            recording.notes.append(
                "The time is that of a first run, with its copies to the device."
            )
        recording.notes += [
            r.message + "." for r in executable.plan.scheduled.remarks if r.rule.startswith("gpu-")
        ]


def _run(
    executable: DevicePipeline, call: Call, title: str, detail: DetailRun | None = None
) -> _Run:
    run = _Run(title)
    with logging_to(run.log):
        started = time.perf_counter()
        executable.run(call.arrays, call.values, detail)
        run.seconds = time.perf_counter() - started
    run.log.settle()
    run.length = len(run.log.commands)
    return run
