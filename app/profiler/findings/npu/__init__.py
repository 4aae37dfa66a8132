"""The rules for `npu`, which read an `NpuRun`."""

from __future__ import annotations

from ...recording.builder import RecordingBuilder
from ..drafts import add_findings, rules_in
from .run import NpuRun


def explain(builder: RecordingBuilder, run: NpuRun) -> None:
    add_findings(builder, rules_in(__name__), run, run.pipeline.funcs)
