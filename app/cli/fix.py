"""`lanescope fix`: tries the fixes of one finding."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..base.errors import LanescopeError
from ._interrupts import interruptible
from ._options import ScriptArguments, ScriptPath, TargetName, Threads, as_typed, use_threads
from ._progress import status_line

if TYPE_CHECKING:
    from ..profiler.recording import Finding, Recording
    from ..worker.fixes import Trial
    from ..workspace.document import Document


def command(
    script: ScriptPath,
    arguments: ScriptArguments = None,
    finding: Annotated[
        str | None,
        typer.Option(
            metavar="RULE[:LINE]", help="Which finding. Without it: the costliest that has a fix."
        ),
    ] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Write the best fix into the file, if it helped.")
    ] = False,
    target: TargetName = "cpu",
    threads: Threads = None,
    pipeline: Annotated[
        str | None, typer.Option(metavar="NAME", help="Look only at this pipeline.")
    ] = None,
    schedule: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use, and fix, this schedule file.")
    ] = None,
    halide: Annotated[
        bool, typer.Option(help="Also measure the best fix under Halide, if it is installed.")
    ] = True,
) -> None:
    """Build a finding's fixes, check their output, and measure them against the script as it is."""
    from ..profiler.options import Options
    from ..programs import Program, run_program
    from ..worker.fixes import TryFixes
    from ..worker.messages import Context
    from ..worker.requests import ProfileScript
    from ..workspace.document import Document

    rule, _, line = (finding or "").partition(":")
    if line and not line.isdecimal():
        raise typer.BadParameter(f"{line!r} is not a line number", param_hint="--finding")
    use_threads(threads)
    with as_typed(schedule or script):
        source = Document.open(Path(os.path.abspath(schedule or script)))
    described = Program(
        Path(os.path.abspath(script)),
        {str(source.path): source.text},
        tuple(arguments or ()),
        schedule=source.path if schedule else None,
        folder=Path.cwd(),
    )
    with (
        interruptible(),
        as_typed(script),
        status_line() as progress,
        contextlib.redirect_stdout(sys.stderr),
    ):
        options = Options(target, pipeline=pipeline, images=False, progress=progress)
        chosen = _choose(run_program(described, options).profile().recordings, rule, int(line or 0))
        if chosen is not None:
            recording, shapes = chosen[0], chosen[0].facts.get("shapes")
            run = ProfileScript(described, target)
            request = TryFixes(run, recording.name, shapes, chosen[1].fixes, halide)
            trial = request.perform(Context(progress, lambda _: None))
    if chosen is None:
        print("No finding of this run has a fix to try.")
        return
    if apply and trial.best.here.helps:
        _write(source, trial.best.text or "")  # first, as the reader of a pipe may leave early
    _print(*chosen, trial)
    if apply and trial.best.here.helps:
        print(f"Applied to {schedule or script}.")
    elif trial.best.here.helps:
        print("Add --apply to write it into the file.")
    elif apply:
        print("Nothing was applied.")


def _write(source: Document, text: str) -> None:
    from ..workspace.document import ChangedOnDisk

    source.edit(text)
    try:
        source.save()
    except ChangedOnDisk as error:
        raise LanescopeError(error.cause, remedy="Run the command again.") from None


def _choose(recordings: list[Recording], rule: str, line: int) -> tuple[Recording, Finding] | None:
    def line_of(recording: Recording, finding: Finding) -> int:
        span = recording.sites[finding.site].span if finding.site >= 0 else None
        return span.line if span else 0

    offered = [(r, finding) for r in recordings for finding in r.findings if finding.fixes]
    offered.sort(
        key=lambda pair: -(pair[1].cost or 0) * pair[0].seconds.median if pair[0].seconds else 0
    )
    for recording, finding in offered:
        if rule in ("", finding.rule) and line in (0, line_of(recording, finding)):
            return recording, finding
    if rule:
        names = ", ".join(f"{finding.rule}:{line_of(r, finding)}" for r, finding in offered)
        raise LanescopeError(
            f"this run has no finding {rule}{f':{line}' * bool(line)} with a fix",
            remedy=f"Choose from {names}." if names else "",
        )
    return None


def _print(recording: Recording, finding: Finding, trial: Trial) -> None:
    from ..profiler.formats.text_tables import Page

    page = Page(None)
    span = recording.sites[finding.site].span if finding.site >= 0 else None
    place = f"{os.path.basename(span.file)}:{span.line}: " if span else ""
    page.line(f"{place}{finding.message} [{finding.rule}]", "bold")
    for attempt in trial.attempts:
        page.line()
        page.line(attempt.title, "bold cyan")
        for each in (attempt.here, trial.halide if attempt is trial.best else None):
            if each is not None:
                style = "green" if each.helps else "yellow"
                page.line(f"  On {each.where}: {each.verdict} ({each.figures})", style)
    page.line()
    for line in trial.diff():
        page.line(line, {"+": "green", "-": "red"}.get(line[:1], ""))
