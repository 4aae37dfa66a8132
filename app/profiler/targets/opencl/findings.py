"""Hands a pipeline's run on a device to the findings, the roofline and the schedule view."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ....engine.ir.pipeline import PipelineDef
from ....engine.lower.instrument.counting import Tally
from ....engine.runtime.opencl.commands import Command, device_seconds
from ....engine.runtime.opencl.executable import DevicePipeline
from ...findings.drafts import survived
from ...findings.gpu import explain
from ...findings.gpu.roofline import gpu_roofline
from ...findings.gpu.run import GpuRun, Launched
from ...findings.nests import find_nests
from ...findings.schedule_view import annotate_loop_nest
from ...recording.builder import RecordingBuilder


def explain_pipeline(
    builder: RecordingBuilder,
    pipeline: PipelineDef,
    executable: DevicePipeline,
    counts: Counter[Tally],
    commands: Sequence[Command],
    seconds: float,
) -> None:
    """`commands` are those of one typical run, which took `seconds`."""
    recording, plan, device = builder.recording, executable.plan, executable.device
    run = GpuRun(commands, seconds, device.handle.max_compute_units)
    with survived(recording, "The schedule view"):
        local = ("local memory", device.limits.local_bytes)
        annotate_loop_nest(builder, plan.scheduled, counts, in_groups=[local])
    with survived(recording, "The roofline"):
        run.nests = find_nests(pipeline, plan.scheduled, counts)
        recording.roofline = gpu_roofline(recording, device, plan.kernels, run.nests)
    parts = recording.roofline.parts if recording.roofline else []
    slack = {part.name: max(0.0, 1 - part.floor / part.seconds) for part in parts if part.seconds}
    times: dict[str, float] = {}
    for command in run.of("kernel"):
        name = command.activity.name
        times[name] = times.get(name, 0.0) + device_seconds(command)
    run.kernels = [
        Launched(kernel, min(1.0, times[kernel.name] / seconds), slack.get(kernel.name, 0.5))
        for kernel in plan.kernels
        if kernel.name in times
    ]
    explain(builder, run)
