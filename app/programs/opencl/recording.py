"""The recording of a plain OpenCL program: one with no pipeline, and no timing code of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from ...base.source import Site
from ...engine.ir.program import Text
from ...engine.runtime.opencl.commands import host_seconds
from ...engine.runtime.opencl.seen import SeenKernel, SeenProgram, SeenRun
from ...profiler.findings.gpu import explain
from ...profiler.findings.gpu.run import GpuRun
from ...profiler.recorders.device.first_launches import first_launch_compiles
from ...profiler.recorders.device.ptx import ptx_listing
from ...profiler.recorders.device.resources import add_resources, code_of
from ...profiler.recorders.device.sampling import SampledRun, why_no_units
from ...profiler.recorders.device.timeline import Timeline
from ...profiler.recorders.device.totals import kernel_stats, time_table
from ...profiler.recorders.device.units import AlignedRun, add_unit_lanes, add_verdicts
from ...profiler.recording import Recording, Timing
from ...profiler.recording.builder import RecordingBuilder
from ...profiler.target_table import GPU_TARGET
from .counters import ProgramCounters
from .sources import definition, kernel_line, origins


def record(
    name: str, run: SeenRun, why_untimed: str, counters: ProgramCounters | None = None
) -> Recording | None:
    """None where the program sent nothing to a device."""
    commands = run.commands
    if not (sent := [command for command in commands if command.queue is not None]):
        return None
    builder = RecordingBuilder(name, GPU_TARGET)
    recording = builder.recording
    recording.compiler = None
    rows = _label_kernels(run.kernels, _add_listings(builder, run))
    pauses = [counters.pause] if counters and counters.pause else []
    for pause in pauses:
        pause.thread = next((c.thread for c in sent if c.called >= pause.returned), sent[0].thread)
    timeline = Timeline(builder, commands)
    timeline.append([*commands, *pauses])
    timeline.finish(run.devices.__getitem__)
    for stats in kernel_stats(sent, rows):
        stats.site = _definition(builder, rows[stats.name][0])
        recording.kernels.append(stats)

    device = run.devices[sent[0].queue]
    add_resources(recording, device, {name: code_of(row[0]) for name, row in rows.items()})
    _add_units(builder, timeline, run, counters)
    recording.runs = 1
    whole = timeline.length / 1e9 - sum(map(host_seconds, pauses))
    recording.seconds = Timing(whole, whole)
    run.first_launches = first_launch_compiles(commands)
    recording.tables.append(time_table(commands, "The whole program"))
    recording.facts |= device.facts()
    recording.notes += [
        "The program ran once. Its time runs from its first OpenCL call to its last command."
        " A finding's share of the run leaves out the time to build and create kernels.",
        "There are no multiprocessor lanes: a program's own kernels are never changed.",
    ]
    if run.dropped:
        recording.notes.append(
            f"The log was full after {len(commands):,} calls. {run.dropped:,} later ones are"
            " missing from the timeline and the totals."
        )
    if untimed := sum(command.times is None for command in sent):
        recording.notes.append(
            f"{untimed} of {len(sent)} commands have no device times, and are left out of the"
            f" totals: {why_untimed}."
        )
    # These findings are judged against the time without what the program's own rules cover.
    builds = sum(host_seconds(c) for c in commands if c.activity.category == "build")
    builds += sum(map(host_seconds, [*run.creations, *run.first_launches]))
    seconds = max(recording.seconds.median - builds, 1e-9)
    explain(builder, GpuRun(commands, seconds, device.compute_units))
    return builder.finish()


def _add_units(
    builder: RecordingBuilder, timeline: Timeline, run: SeenRun, counters: ProgramCounters | None
) -> None:
    notes = builder.recording.notes
    if counters is None:
        if run.kernels and any(device.nvidia_uuid for device in run.devices.values()):
            notes.append("For unit lanes and each kernel's verdict, run with --set counters=on.")
    elif counters.failure:
        notes.append(why_no_units(counters.failure))
    elif counters.samples and (device := counters.device):
        timed = (command for command in run.commands if command.times)
        sent = [c for c in timed if run.devices[c.queue].nvidia_uuid == device.nvidia_uuid]
        if not sent:
            notes.append(f"There are no unit lanes: {device.name} was sampled, and ran nothing.")
            return
        sampled = [AlignedRun(SampledRun(counters.samples, sent))]
        add_unit_lanes(builder, timeline, sampled)
        add_verdicts(builder, device, sampled)
        notes.append(
            "The counters were sampled during this one run, which can slow it a little. The wait"
            " for them to start is left out of its time. One run has room for only some of the"
            " reasons for which warps wait."
        )


def _text_of(program: SeenProgram) -> Hashable:
    return program.source if program.source.strip() else program


def _add_listings(builder: RecordingBuilder, run: SeenRun) -> dict[Hashable, int]:
    """All programs make one listing, in which each launch and build gets its line.

    Gives the number under which each text stands there.
    """
    kernels = defaultdict(list)
    for kernel in run.kernels:
        kernels[kernel.program].append(kernel)
    programs = [each for each in run.programs if each.builds or kernels[each]]
    numbers = {text: n for n, text in enumerate(dict.fromkeys(map(_text_of, programs)), 1)}
    code = Text([], [])
    firsts: dict[str, int] = {}
    for program in programs:
        if not (source := program.source).strip():
            continue
        if source not in firsts:
            if numbers[source] > 1:
                code.lines.extend(["", f"// ---- Program {numbers[source]} ----"])
                code.sites.extend([None, None])
            firsts[source] = len(code.lines)
            code.lines.extend(line.rstrip("\r") for line in source.split("\n"))
            code.sites.extend(span and Site(span) for span in origins(source, program.files))
        for build in program.builds:
            build.code_line = firsts[source] + 1
        for kernel in kernels[program]:
            line = kernel_line(source, kernel.name)
            for launch in kernel.activities.values():
                launch.code_line = None if line is None else firsts[source] + line
    if code.lines:
        builder.listing("opencl", "OpenCL C", code)
    ptx = Text([], [])
    for program in {each.ptx: each for each in programs if each.ptx}.values():
        lines = {k.name: next(iter(k.activities.values())).code_line for k in kernels[program]}
        sites = {name: code.sites[line - 1] for name, line in lines.items() if line}
        part = ptx_listing(program.ptx, sites)
        ptx.lines.extend(part.lines)
        ptx.sites.extend(part.sites)
    if ptx.lines:
        builder.listing("ptx", "PTX", ptx)
    return numbers


def _label_kernels(
    kernels: Sequence[SeenKernel], numbers: dict[Hashable, int]
) -> dict[str, list[SeenKernel]]:
    """Kernels of one name are one only if they are built from one text with the same options.

    Others are told apart by their program's number, and by the options that differ.
    """
    named, rows = defaultdict(list), defaultdict(list)
    for kernel in kernels:
        named[kernel.name].append(kernel)
    for name, namesakes in named.items():
        options: dict[Hashable, list[set[str]]] = defaultdict(list)
        for kernel in namesakes:
            options[_text_of(kernel.program)].append(set(_options_of(kernel.program)))
        shared = {text: set.intersection(*each) for text, each in options.items()}
        for kernel in namesakes:
            text = _text_of(kernel.program)
            own = " ".join(each for each in _options_of(kernel.program) if each not in shared[text])
            parts = [f"program {numbers[text]}"] * (len(options) > 1) + [own] * bool(own)
            label = f"{name} ({', '.join(parts)})" if parts else name
            rows[label].append(kernel)
            for launch in kernel.activities.values():
                launch.name = label
    return rows


def _options_of(program: SeenProgram) -> list[str]:
    """`-D N=4` is one option."""
    words = " ".join(program.options.split()).replace("-D ", "-D").replace("-I ", "-I")
    return words.split()


def _definition(builder: RecordingBuilder, kernel: SeenKernel) -> int:
    """The site of a kernel's own text where that was found, and else of its first launch."""
    launch = next(iter(kernel.activities.values()))
    if launch.code_line is not None:
        site = int(builder.recording.listings["opencl"].sites[launch.code_line - 1])
        if site >= 0:
            return site
    # The program came as a binary, or its literals have no line ends.
    span = definition(kernel.name, kernel.program.files)
    return builder.site(Site(span) if span else launch.site)
