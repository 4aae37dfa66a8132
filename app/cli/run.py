"""`lanescope run`: profiles a script."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from ._interrupts import interruptible
from ._options import (
    ScriptArguments,
    Settings,
    TargetName,
    Threads,
    as_typed,
    parse_settings,
    use_threads,
)
from ._outputs import STANDARD_OUTPUT, Csv, Json, Outputs, Save, Trace
from ._progress import status_line


def command(
    script: Annotated[Path, typer.Argument(help="A Halide or PyOpenCL script.")],
    arguments: ScriptArguments = None,
    target: TargetName = "cpu",
    runs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Timed runs. Without it: until steady."),
    ] = None,
    threads: Threads = None,
    pipeline: Annotated[
        str | None, typer.Option(metavar="NAME", help="Profile only this pipeline.")
    ] = None,
    schedule: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Replace the script's own schedule.")
    ] = None,
    settings: Settings = None,
    images: Annotated[
        bool, typer.Option("--images", help="Keep inputs and outputs in the saved profile.")
    ] = False,
    save: Save = None,
    json: Json = None,
    trace: Trace = None,
    csv: Csv = None,
) -> None:
    """Run a script as Python would, and profile each pipeline that it realises."""
    from ..profiler.options import Options
    from ..programs.python import profile_script

    chosen = parse_settings(settings)
    outputs = Outputs(save, json, trace, csv, sources=(script, schedule))
    use_threads(threads)
    # The script's own output must not end up inside the JSON.
    destination = sys.stderr if json == STANDARD_OUTPUT else sys.stdout
    with (
        interruptible(),
        as_typed(script),
        status_line() as progress,
        contextlib.redirect_stdout(destination),
    ):
        options = Options(target, runs, pipeline, images, chosen, progress)
        profile = profile_script(
            script, options, args=arguments or (), schedule=schedule, live=False
        )
    if not profile.recordings:
        print(
            f"{script} realised no pipeline, so there is nothing to profile.\n"
            "Call realize() on a Func or a Pipeline in it.",
            file=sys.stderr,
        )
    outputs.deliver(profile.recordings)
