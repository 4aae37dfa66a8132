"""The rules for kernels on a device, whoever compiled them. They read a `GpuRun`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from ....base.source import Site
from ....engine.lower.gpu.kernel import Kernel
from ....engine.runtime.opencl.commands import device_seconds
from ...recording import NONE
from ...recording.builder import RecordingBuilder
from ..drafts import add_findings, rules_in
from .estimates import Rates, least_seconds, nests_of
from .run import GpuRun, Launched


def explain(
    builder: RecordingBuilder,
    run: GpuRun,
    kernels: Mapping[str, Kernel] | None = None,
    rates: Rates | None = None,
) -> None:
    """The recording has its kernels' figures. `kernels` go by the same names."""
    recording, launches = builder.recording, Counter[str]()
    seconds: dict[str, float] = defaultdict(float)
    for command in run.of("kernel"):
        seconds[command.activity.name] += device_seconds(command)
        launches[command.activity.name] += 1
    run.kernels = []
    for stats in (each for each in recording.kernels if seconds[each.name]):
        time, kernel = seconds[stats.name], (kernels or {}).get(stats.name)
        site = Site(None) if stats.site == NONE else recording.sites[stats.site]
        launched = Launched(stats, kernel.site if kernel else site, min(1.0, time / run.seconds))
        if kernel:
            launched.kernel, launched.nests = kernel, nests_of(kernel, run.nests)
        if kernel and rates:
            least = least_seconds(kernel, launched.nests, launches[stats.name], rates)
            launched.slack = max(0.0, 1 - max(least) / time)
            launched.streaming = min(1.0, least[1] / time)
        run.kernels.append(launched)
    add_findings(builder, rules_in(__name__), run, list(run.definitions.values()))
