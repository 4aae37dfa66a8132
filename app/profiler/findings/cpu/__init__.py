"""The rules for `cpu` and `sim`, which read a `CpuRun`."""

from __future__ import annotations

from ...recording.builder import RecordingBuilder
from ..drafts import add_findings, rules_in, survived
from ..roofline import cpu_roofline
from ..schedule_view import annotate_loop_nest, cache_levels
from .run import CpuRun


def explain(builder: RecordingBuilder, run: CpuRun) -> None:
    recording, limits = builder.recording, run.limits
    with survived(recording, "The schedule view"):
        annotate_loop_nest(builder, run.scheduled, run.counts, cache_levels(limits.caches))
    with survived(recording, "The roofline"):
        recording.roofline = cpu_roofline(
            recording.name, run.seconds, run.nests, run.rows, run.shares_within, limits
        )
    add_findings(builder, rules_in(__name__), run, run.pipeline.funcs)
