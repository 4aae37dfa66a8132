"""`lanescope compare`: what changed between two profiles, and a gate for CI."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..base.errors import LanescopeError
from ._progress import progress_bar

if TYPE_CHECKING:
    from ..profiler.recording import Recording
    from ..profiler.recording.compare import Comparison


def command(
    old: Annotated[Path, typer.Argument(help="A profile, a JSON report or a trace.")],
    new: Annotated[Path, typer.Argument(help="The one to compare it with.")],
    fail_slower: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            min=0,
            help="Exit with 1 if a pipeline is slower by more than this, beyond the noise.",
        ),
    ] = None,
) -> None:
    """Print what changed between two profiles."""
    from ..profiler.formats.comparison import print_comparison
    from ..profiler.formats.text_tables import Page
    from ..profiler.recording.compare import compare_recordings, pair_recordings

    if fail_slower is not None and not math.isfinite(fail_slower):
        raise typer.BadParameter("--fail-slower takes a number")
    pairs = pair_recordings(_load(old), _load(new))
    page = Page()
    comparisons = []
    for index, (before, after) in enumerate(pairs):
        if index:
            page.line()
        if before is not None and after is not None:
            comparisons.append(compare_recordings(before, after))
            print_comparison(comparisons[-1], page)
        elif lone := before or after:
            page.line(f"{lone.name} is only in {old if before else new}", "yellow")
    if not any(comparison.total.relative for comparison in comparisons):
        raise LanescopeError(
            f"{old} and {new} have no timed pipeline in common",
            remedy="Where a file holds several pipelines, they are matched by name.",
        )
    if fail_slower is not None:
        _enforce(comparisons, fail_slower, new)


def _load(path: Path) -> list[Recording]:
    from ..profiler.formats import load

    with progress_bar(f"Reading {path.name}") as progress:
        return load(path, progress)


def _enforce(comparisons: list[Comparison], percent: float, new: Path) -> None:
    slower = [
        f"{new}: {total.name!r} is {total.relative.value:.1%} slower (at least "
        f"{total.relative.low:.1%}), and the limit is {percent:g}%"
        for total in (comparison.total for comparison in comparisons)
        if total.relative and total.slower_by_more_than(percent / 100)
    ]
    if slower:
        raise LanescopeError("\n".join(slower))
