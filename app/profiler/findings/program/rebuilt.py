"""The program defines one pipeline again and again, and each is compiled."""

from __future__ import annotations

from collections.abc import Iterator

from ....base.source import Site
from ...formats.units import format_seconds
from ..drafts import FindingDraft
from .run import FEWEST_REPEATS, ProgramEvidence

RULE = "rebuilt"


def find(run: ProgramEvidence) -> Iterator[FindingDraft]:
    builds = [build for build in run.builds if build.is_new]
    if len(again := builds[1:]) < FEWEST_REPEATS:
        return
    defining, compiling = sum(b.defining for b in again), sum(b.compiling for b in again)
    evidence = (
        f"After the first, defining it took {format_seconds(defining)} and compiling it"
        f" {format_seconds(compiling)}, of the program's {format_seconds(run.seconds)}. Its calls"
        f" took {format_seconds(run.calling)}."
    )
    if not again[-1].by_halide:
        evidence += " Halide compiles each build too, and keeps no cache of code."
    advice = "Build it once around an ImageParam, keep it, and call it with each new image."
    if (variants := len({build.variant for build in builds})) > 1:
        evidence += f"\nThe builds have {variants:,} different sets of constants."
        advice += " Make each number that changes a Param."
    yield FindingDraft(
        Site(again[-1].span),
        (defining + compiling) / run.seconds,
        f"`{run.name}` is built and compiled {len(builds):,} times",
        evidence,
        advice,
    )
