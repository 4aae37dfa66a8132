"""The rules for machine code on a CPU, which read a `CpuRun`, and the account that they divide."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

from ...recording.builder import RecordingBuilder
from ..drafts import rules_in, survived
from ..roofline import cpu_roofline
from ..schedule_view import annotate_loop_nest, cache_levels
from .account import by_func, divide_time, price_nests
from .claims import findings_of
from .memory import MemoryCosts
from .run import CpuRun


def explain(builder: RecordingBuilder, run: CpuRun) -> None:
    with survived(builder.recording, "The schedule view"):
        annotate_loop_nest(builder, run.scheduled, run.counts, cache_levels(run.limits.caches))
    account_for(builder, run)


def account_for(builder: RecordingBuilder, run: CpuRun, rules: Sequence[ModuleType] = ()) -> None:
    """Adds the roofline, the account and the findings. `rules` go before those of this folder."""
    recording = builder.recording
    with survived(recording, "The roofline"):
        recording.roofline = cpu_roofline(
            recording.name, run.seconds, run.nests, run.rows, run.shares_within, run.limits
        )
    if not run.nests or run.seconds <= 0:
        return
    with survived(recording, "The search for findings"):
        memory = MemoryCosts(run)
        price_nests(run, memory)
        measured = divide_time(run, memory)
        findings = findings_of(builder, run, [*rules, *rules_in(__name__)], measured)
        recording.findings += findings
        account = recording.account = by_func(run, measured)
        for func in (each for each in account.funcs if each.inlines):
            run.rows[func.name].share_with_inlined = func.seconds / run.seconds
        claimed = sum(part.seconds for finding in findings for part in finding.parts)
        above = account.above_floor
        recording.explained = min(1.0, claimed / above) if above > 0 else 1.0
