"""`lanescope tune`: searches for a fast schedule, and writes it as a schedule file."""

from __future__ import annotations

import math
import os
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from ..base.errors import LanescopeError
from ..base.files import write_atomically
from ._host import AlsoSent, Host, run_on_host
from ._options import (
    CompilerWords,
    JudgeName,
    ScriptArguments,
    ScriptPath,
    UsesHalide,
    as_typed,
    check_output,
    program_from,
)
from ._outputs import STANDARD_OUTPUT, Outputs


def command(
    context: typer.Context,
    script: ScriptPath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The schedule file to write.")],
    arguments: ScriptArguments = None,
    budget: Annotated[
        float, typer.Option(metavar="SECONDS", help="Wall time for the whole run.")
    ] = 60,
    target: JudgeName = None,
    pipeline: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which pipeline; by default the first.")
    ] = None,
    schedule: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Start from this schedule file.")
    ] = None,
    pin: Annotated[
        list[str] | None, typer.Option(metavar="FUNC", help="Leave this Func as it is. Repeatable.")
    ] = None,
    size: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SIZES",
            help='Also tune for the output\'s 640x480, or "input=640x480 radius=3". Repeatable.',
        ),
    ] = None,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The result as JSON; - is standard output.")
    ] = None,
    trials: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where trials are kept; by default beside --out."),
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Do not resume earlier trials.")] = False,
    seed: Annotated[int, typer.Option(help="The search's random seed.")] = 0,
    max_trials: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="End the search after N trials.")
    ] = None,
    tolerance: Annotated[
        float, typer.Option(min=0, help="Relative error allowed in results made from floats.")
    ] = 1e-4,
    memory: Annotated[
        int | None, typer.Option(min=1, metavar="MIB", help="The memory limit of one trial.")
    ] = None,
    halide: UsesHalide = True,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run trials on a Dask cluster.")
    ] = None,
    compiler_words: CompilerWords = None,
    host: Host = None,
    send: AlsoSent = None,
) -> None:
    """Search for a fast schedule, and write it as a schedule file."""
    started = time.monotonic() - _age_of_process()
    if not (math.isfinite(budget) and budget > 0):
        raise typer.BadParameter("give a number of seconds above 0", param_hint="--budget")
    if not math.isfinite(tolerance):
        raise typer.BadParameter("give a number", param_hint="--tolerance")
    trials = trials or out.with_name(f"{out.stem}.trials.sqlite")
    program = program_from(script, None, arguments, schedule, None, compiler_words)
    check_output("--out", out, script, trials, *program.more_paths)
    if json and json != STANDARD_OUTPUT:
        check_output("--json", json, out, trials)
    report = Outputs(json=json, sources=(script, schedule, *program.more_paths)).json
    if host:
        outputs = [out, json] if json and json != STANDARD_OUTPUT else [out]
        run_on_host(context, program, outputs=outputs, kept_there=[trials])

    from ..tuner.report import json_text
    from ..tuner.session import tune
    from ..tuner.settings import TuningSettings
    from ._tuning import capture_whole, watching

    destination = out.absolute()  # the program may change the working folder
    settings = TuningSettings(
        budget,
        trials.absolute(),
        target,
        pipeline,
        tuple(pin or ()),
        seed,
        fresh,
        cluster,
        halide,
        max_trials,
        tolerance,
        (memory or 0) << 20,
        sizes=tuple(size or ()),
    )
    with as_typed(script):
        capture = capture_whole(program, settings, started)
        with watching(started, budget) as listener:
            result = tune(capture, settings, listener, started)
    notes = "\n".join(result.notes())
    if not result.is_measured:
        raise LanescopeError(
            f"no schedule for {result.pipeline} was measured{result.commonest_failure()}",
            remedy=f"{notes}\nRun it again with a larger --budget: it resumes from {trials}.",
        )
    text = result.file_text()
    if text is not None:
        write_atomically(destination, text)
    if report == STANDARD_OUTPUT:
        sys.stdout.write(json_text(result))
    elif report:
        write_atomically(report, json_text(result))
    ending = f"Wrote {out}" if text else f"{out} was not written"
    stream = sys.stderr if json == STANDARD_OUTPUT else sys.stdout
    print(result.pipeline, result.headline(), notes, ending, sep="\n", file=stream)


def _age_of_process() -> float:
    """Python's start-up is part of the budget. Called from a longer program, it is unknown."""
    try:
        ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    except (OSError, AttributeError, ValueError):
        return 0
    return age if 0 < age < 2 else 0
