"""`lanescope fix`: tries the fixes of one finding."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..base.errors import LanescopeError
from ..profiler.target_table import DEFAULT_TARGET
from ._edits import save_edit, show_diff
from ._host import AlsoSent, Host, run_on_host
from ._interrupts import interruptible
from ._options import (
    CompilerWords,
    JudgeName,
    ScriptArguments,
    ScriptPath,
    Threads,
    UsesHalide,
    as_typed,
    program_from,
)
from ._outputs import prints_to_standard_error
from ._progress import status_line

if TYPE_CHECKING:
    from ..profiler.recording import Finding, Recording
    from ..rewrite.results import Attempt, FixTrial


def command(
    context: typer.Context,
    script: ScriptPath,
    arguments: ScriptArguments = None,
    finding: Annotated[
        str | None,
        typer.Option(
            metavar="RULE[:LINE]", help="Which finding; by default the costliest with a fix."
        ),
    ] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Write the best fix into the file, if it helped.")
    ] = False,
    choose: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Show, or apply, the Nth fix of the list instead."),
    ] = None,
    target: JudgeName = None,
    threads: Threads = None,
    pipeline: Annotated[
        str | None, typer.Option(metavar="NAME", help="Look only at this pipeline.")
    ] = None,
    schedule: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fix this schedule file, not the source.")
    ] = None,
    halide: UsesHalide = True,
    compiler_words: CompilerWords = None,
    host: Host = None,
    send: AlsoSent = None,
) -> None:
    """Check and time the fixes for a finding, and optionally apply the best."""
    from ..measure.judge import default_judge
    from ..profiler.options import Options
    from ..programs import run_program
    from ..rewrite.trials import try_fixes

    rule, _, line = (finding or "").partition(":")
    if line and not line.isdecimal():
        raise typer.BadParameter(f"{line!r} is not a line number", param_hint="--finding")
    program = program_from(script, None, arguments, schedule, threads, compiler_words)
    if host:
        run_on_host(context, program, edits_sources=apply)
    with as_typed(program), interruptible() as can_stop, status_line() as progress:
        options = Options(
            target or DEFAULT_TARGET, images=False, progress=progress, can_stop=can_stop
        )
        with prints_to_standard_error():
            capture = run_program(program, options, timed=False)
            capture.calls_of(pipeline)
            if target is None and halide:
                options = dataclasses.replace(options, target=default_judge(capture))
            calls = [call for call in capture.calls if pipeline in (None, call.name)]
            recordings = (
                dataclasses.replace(capture.on_target(options), calls=calls).profile().recordings
            )
            if chosen := _choose(recordings, rule, int(line or 0)):
                call = capture.call_for(chosen[0].name, chosen[0].facts.get("shapes"))
                trial = try_fixes(capture, call, chosen[1].fixes, options, halide)
    if chosen is None:
        print("No finding of this run has a fix to try.")
    else:
        if (choose or 1) > len(trial.attempts):
            raise LanescopeError(
                f"there is no fix {choose}", remedy=f"Choose from 1 to {len(trial.attempts)}."
            )
        attempt = trial.attempts[(choose or 1) - 1]
        is_wanted = trial.may_apply(attempt) and (attempt.here.helps or choose)
        edit = attempt.edit if is_wanted else None
        if apply and edit:
            save_edit(edit)  # first, as the reader of a pipe may leave early
        _print(*chosen, trial, attempt)
        if apply and edit:
            print(f"Applied to {', '.join(os.path.relpath(file.path) for file in edit.files)}.")
        elif apply or edit:
            print("Add --apply to write it into the file." if edit else "Nothing was applied.")
    with as_typed(program):
        capture.check()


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


def _print(recording: Recording, finding: Finding, trial: FixTrial, shown: Attempt) -> None:
    from ..profiler.formats.text_tables import Page

    page = Page(None)
    span = recording.sites[finding.site].span if finding.site >= 0 else None
    place = f"{os.path.basename(span.file)}:{span.line}: " if span else ""
    page.line(f"{place}{finding.message} [{finding.rule}]", "bold")
    for number, attempt in enumerate(trial.attempts, 1):
        page.line()
        page.line(f"{number}. {attempt.title}", "bold cyan")
        for each in (attempt.here, trial.halide if attempt is trial.best else None):
            if each is not None:
                style = "green" if each.helps else "yellow"
                page.line(f"  On {each.where}: {each.verdict} ({each.figures})", style)
    page.line()
    show_diff(page, shown.edit)
