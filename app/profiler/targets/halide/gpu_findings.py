"""Runs the GPU rules on Halide's kernels: their own figures, and our reading of the schedule."""

from __future__ import annotations

from dataclasses import replace

from ....base.errors import LanescopeError
from ....engine.lower.gpu import DeviceLimits, plan_for_device
from ....engine.lower.gpu.kernel import Kernel
from ....engine.runtime.opencl.commands import DeviceFacts
from ...findings.drafts import survived
from ...findings.gpu import explain
from ...findings.gpu.estimates import Rates
from ...findings.gpu.run import GpuRun
from ...recorders.counts import count_work
from ...recording.builder import RecordingBuilder
from ...replay import Replay
from .code import HalideCode

# Halide's kernels have run, so no limit of ours has a say.
_ANY_DEVICE = DeviceLimits(work_items=1 << 20, work_items_along=(1 << 20,) * 3, local_bytes=1 << 30)


def explain_kernels(
    builder: RecordingBuilder, code: HalideCode, run: GpuRun, device: DeviceFacts
) -> None:
    kernels: dict[str, Kernel] = {}
    rates, refusal = None, code.refusal
    if code.scheduled is not None:
        with survived(builder.recording, "The reading of the schedule"):
            try:
                plan = plan_for_device(replace(code.scheduled, remarks=[]), _ANY_DEVICE, True)
            except LanescopeError as error:
                refusal = error.cause
            else:
                counts = count_work(code.scheduled, Replay(code.call))
                run.read(code.call.pipeline, code.scheduled, counts)
                kernels, rates = {each.name: each for each in plan.kernels}, _rates(run, device)
    if refusal:
        builder.recording.notes.append(
            "Findings come from the kernels' figures alone. The others read Lanescope's own loops"
            f" for the pipeline, and it has none: {refusal}"
        )
    explain(builder, run, kernels, rates)


def _rates(run: GpuRun, facts: DeviceFacts) -> Rates | None:
    """They are measured through OpenCL, where that has the device too."""
    from ....engine.runtime.opencl.devices import choose_device
    from ...findings.gpu.roofline import rates_of

    try:
        device = choose_device(facts.name)
    except LanescopeError:
        return None
    run.local_bytes = device.limits.local_bytes
    return rates_of(device)
