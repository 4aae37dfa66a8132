"""The rules for `opencl`, which read a `GpuRun`."""

from __future__ import annotations

from ...recording.builder import RecordingBuilder
from ..drafts import add_findings, rules_in
from .run import GpuRun


def explain(builder: RecordingBuilder, run: GpuRun) -> None:
    add_findings(builder, rules_in(__name__), run, [nest.func for nest in run.nests])
