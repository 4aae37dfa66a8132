"""`lanescope run`: profiles a script."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..profiler.options import NO_HALIDE, Options
from ..programs import default_target
from ._host import AlsoSent, Host, run_on_host
from ._interrupts import interruptible
from ._options import (
    CompilerWords,
    Module,
    ScriptArguments,
    Settings,
    TargetName,
    Threads,
    as_typed,
    parse_settings,
    program_from,
)
from ._outputs import STANDARD_OUTPUT, Csv, Json, Outputs, Save, Trace, prints_to_standard_error
from ._progress import status_line

if TYPE_CHECKING:
    from ..profiler.profile import Profile
    from ..programs.capture import Capture


def command(
    context: typer.Context,
    script: Annotated[
        str | None,
        typer.Argument(
            help="A Python script, a C or C++ source, or an OpenCL executable.", show_default=False
        ),
    ] = None,
    arguments: ScriptArguments = None,
    module: Module = None,
    target: TargetName = "",
    runs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Timed runs; by default until the time is steady."),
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
    no_halide: Annotated[
        bool,
        typer.Option(
            "--no-halide", envvar=NO_HALIDE, help="Do not also time Halide's code of each call."
        ),
    ] = False,
    save: Save = None,
    json: Json = None,
    trace: Trace = None,
    csv: Csv = None,
    compiler_words: CompilerWords = None,
    host: Host = None,
    send: AlsoSent = None,
) -> None:
    """Run a Python, C++ or OpenCL program, and profile each of its pipelines."""
    from ..programs import run_program
    from ..remote.returns import hand_back

    chosen = parse_settings(settings)
    program = program_from(script, module, arguments, schedule, threads, compiler_words)
    target = target or default_target(program)
    outputs = Outputs(save, json, trace, csv, sources=(program.path, *program.more_paths, schedule))
    if host:
        written_here = ("--save", "--json", "--trace", "--csv")
        run_on_host(context, program, local_options=written_here, take=outputs.deliver)
    # The script's own output must not end up inside the JSON.
    diverted = prints_to_standard_error() if json == STANDARD_OUTPUT else contextlib.nullcontext()
    with as_typed(program):
        with interruptible() as can_stop, status_line() as progress, diverted:
            options = Options(target, runs, pipeline, images, chosen, progress, can_stop=can_stop)
            capture = run_program(program, options)
            profile = capture.profile(live=not no_halide)
            if not (no_halide or capture.was_stopped):
                _add_halide(profile, capture)
        if not profile.recordings:
            print(
                f"{program.name} realised no pipeline, so there is nothing to profile.",
                *capture.notes or ["Call realize() on a Func or a Pipeline in it."],
                sep="\n",
                file=sys.stderr,
            )
        if not hand_back(profile.recordings):
            outputs.deliver(profile.recordings)
        capture.check()
    if capture.was_stopped:
        raise KeyboardInterrupt


def _add_halide(profile: Profile, capture: Capture) -> None:
    """Ctrl+C ends only this part, so that the profile of our code is still delivered."""
    from ..measure.under_halide import add_halide_to

    try:
        add_halide_to(profile, capture)
    except KeyboardInterrupt:
        capture.was_stopped = True
