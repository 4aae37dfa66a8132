"""Hands a pipeline's run on a device to the findings, the roofline and the schedule view."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ....engine.ir.pipeline import PipelineDef
from ....engine.lower.instrument.counting import Tally
from ....engine.runtime.opencl.commands import Command
from ....engine.runtime.opencl.executable import DevicePipeline
from ...findings.drafts import survived
from ...findings.gpu import explain
from ...findings.gpu.roofline import gpu_roofline, rates_of
from ...findings.gpu.run import GpuRun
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
    run.local_bytes = device.limits.local_bytes
    with survived(recording, "The schedule view"):
        local = ("local memory", device.limits.local_bytes)
        annotate_loop_nest(builder, plan.scheduled, counts, in_groups=[local])
    rates = None
    with survived(recording, "The roofline"):
        run.read(pipeline, plan.scheduled, counts)
        if plan.kernels and (rates := rates_of(device)):
            recording.roofline = gpu_roofline(recording, rates, plan.kernels, run.nests)
    explain(builder, run, {kernel.name: kernel for kernel in plan.kernels}, rates)
