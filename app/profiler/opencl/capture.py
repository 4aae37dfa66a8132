"""Profiles a plain PyOpenCL program: one with no pipeline, and no timing code of its own."""

from __future__ import annotations

import sys
from collections import defaultdict
from pathlib import Path

from ...base.source import Site
from ...engine.ir.program import Text
from ...engine.runtime.opencl.commands import Activity, Command, host_seconds
from ..findings.gpu import explain
from ..findings.gpu.run import GpuRun
from ..options import Options
from ..recording import Recording, Timing
from ..recording.builder import RecordingBuilder
from ..target_table import GPU_TARGET
from .hooks import Hooks, SeenKernel
from .sources import kernel_line, origins
from .timeline import Timeline
from .totals import device_facts, kernel_stats, time_table

_PATIENCE = 30.0  # seconds, for commands that the script left running


class Capture:
    """Logs PyOpenCL's calls while it is entered. The script runs once, and never waits for us."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._hooks = Hooks()

    def __enter__(self) -> Capture:
        self._hooks.install()
        return self

    def __exit__(self, *_: object) -> None:
        self._hooks.remove()

    def recordings(self) -> list[Recording]:
        """One recording, or none where the script sent nothing to a device."""
        commands = self._hooks.log.commands
        sent = [command for command in commands if command.queue is not None]
        if not sent:
            return []
        self._hooks.flush()
        self._hooks.log.settle(_PATIENCE)
        builder = RecordingBuilder(self._name(), GPU_TARGET)
        builder.recording.compiler = None
        self._add_listings(builder)
        timeline = Timeline(builder, commands)
        timeline.append(commands)
        timeline.finish()
        self._add_kernels(builder, sent)

        recording = builder.recording
        recording.runs = 1
        recording.seconds = Timing(timeline.length / 1e9, timeline.length / 1e9)
        recording.tables.append(time_table(commands, "The whole program"))
        recording.facts |= device_facts(sent[0].queue.device)
        recording.notes += [
            "The program ran once. Its time runs from its first OpenCL call to its last command.",
            "There are no multiprocessor lanes: a program's own kernels are never changed.",
        ]
        if untimed := sum(command.times is None for command in sent):
            recording.notes.append(
                f"{untimed} of {len(sent)} commands have no device times, and are left out of the"
                " totals: they failed, did not end, or went to a queue made before the profile."
            )
        # Findings are judged against the time without builds, which happen only once.
        builds = sum(host_seconds(c) for c in commands if c.activity.category == "build")
        seconds = max(recording.seconds.median - builds, 1e-9)
        explain(builder, GpuRun(commands, seconds, sent[0].queue.device.max_compute_units))
        return [builder.finish()]

    def _name(self) -> str:
        programs = self._hooks.programs.values()
        script = next((program.files[-1] for program in programs if program.files), "")
        main = getattr(sys.modules.get("__main__"), "__file__", "")
        site = self._hooks.log.commands[0].activity.site
        innermost = site.span.file if site and site.span else "program"
        return Path(script if script and script != main else innermost).stem

    def _add_listings(self, builder: RecordingBuilder) -> None:
        """All programs make one listing, in which each launch and build gets its line."""
        kernels = defaultdict(list)
        for kernel in self._hooks.kernels.values():
            kernels[kernel.program].append(kernel)
        code, ptx = Text([], []), []
        firsts: dict[str, int] = {}
        for program in self._hooks.programs.values():
            if not program.source.strip():  # it was made from a binary
                continue
            if program.source not in firsts:
                if firsts:
                    code.lines.extend(["", f"// ---- Program {len(firsts) + 1} ----"])
                    code.sites.extend([None, None])
                firsts[program.source] = len(code.lines)
                code.lines.extend(program.source.split("\n"))
                spans = origins(program.source, program.files)
                code.sites.extend(Site(span) if span else None for span in spans)
                if program.handle.devices[0].platform.name.strip() == "NVIDIA CUDA":
                    ptx += program.handle.binaries[0].decode(errors="replace").splitlines()
            first = firsts[program.source]
            for build in program.builds:
                build.code_line = first + 1
            for kernel in kernels[program]:
                line = kernel_line(program.source, kernel.name)
                for launch in kernel.activities.values():
                    launch.code_line = None if line is None else first + line
        if code.lines:
            builder.listing("opencl", "OpenCL C", code)
        if ptx:
            builder.listing("ptx", "PTX", Text(ptx, [None] * len(ptx)))

    def _add_kernels(self, builder: RecordingBuilder, sent: list[Command]) -> None:
        named: dict[str, list[SeenKernel]] = defaultdict(list)
        for kernel in self._hooks.kernels.values():
            named[kernel.name].append(kernel)
        launches: dict[str, list[Command]] = defaultdict(list)
        for command in sent:
            if command.activity.category == "kernel" and command.times is not None:
                launches[command.activity.name].append(command)
        for name, commands in launches.items():
            stats = kernel_stats(name, commands)
            stats.site = _definition(builder, commands[0].activity)
            shapes = set().union(*(kernel.work_groups for kernel in named[name]))
            if len(shapes) == 1 and (shape := shapes.pop()):
                stats.work_group = tuple(map(int, shape))
            stats.local_bytes = max(kernel.local_bytes for kernel in named[name])
            stats.private_bytes = max(kernel.private_bytes for kernel in named[name])
            builder.recording.kernels.append(stats)
        builder.recording.kernels.sort(key=lambda stats: -stats.seconds)


def _definition(builder: RecordingBuilder, launch: Activity) -> int:
    """The site of a kernel's own text where that was found, and else of its first launch."""
    if launch.code_line is not None:
        site = int(builder.recording.listings["opencl"].sites[launch.code_line - 1])
        if site >= 0:
            return site
    return builder.site(launch.site)
