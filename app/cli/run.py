"""`lanescope run`: profiles a script."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..engine.errors import LanescopeError
from ._interrupts import interruptible
from ._outputs import STANDARD_OUTPUT, Csv, Json, Outputs, Save, Trace

if TYPE_CHECKING:
    from ..profiler.options import Progress

TargetName = Annotated[
    str,
    typer.Option(metavar="T", help="cpu, sim[:MACHINE], npu[:MACHINE], opencl[:DEVICE] or halide."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting of the target. Repeatable."),
]


def command(
    script: Annotated[Path, typer.Argument(help="A Halide or PyOpenCL script.")],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- SCRIPT_ARGS]",
            help="For the script; for a generator, its inputs and parameters as NAME=VALUE.",
        ),
    ] = None,
    target: TargetName = "cpu",
    runs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Timed runs. Without it: until steady."),
    ] = None,
    threads: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Sets HL_NUM_THREADS.")
    ] = None,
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
    from ..script import profile_script

    check_target(target)
    chosen = parse_settings(settings)
    outputs = Outputs(save, json, trace, csv, source=script)
    if threads is not None:
        os.environ["HL_NUM_THREADS"] = str(threads)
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


def check_target(target: str) -> None:
    from ..profiler.targets import split_target

    try:
        split_target(target)
    except LanescopeError as error:
        raise typer.BadParameter(f"{error.cause}. {error.remedy}", param_hint="--target") from None


def parse_settings(settings: list[str] | None) -> dict[str, str]:
    for setting in settings or ():
        if "=" not in setting:
            raise typer.BadParameter(f"{setting!r} is not KEY=VALUE", param_hint="--set")
    return dict(setting.split("=", 1) for setting in settings or ())


@contextlib.contextmanager
def as_typed(script: Path) -> Iterator[None]:
    """Errors name the script, and the files beside it, by the path that the user gave."""
    folder = os.path.join(os.path.dirname(os.path.abspath(script)), "")
    typed = os.path.join(os.path.dirname(script), "")
    try:
        yield
    except LanescopeError as error:
        if folder == os.sep:
            raise
        raise LanescopeError(str(error).replace(folder, typed)) from error


@contextlib.contextmanager
def status_line() -> Iterator[Progress]:
    """Shows progress on a terminal. It has no thread of its own to disturb the timing."""
    from ..profiler.options import RUNNING, no_progress

    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn
    from rich.progress import Progress as Bar

    bar = Bar(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        console=Console(file=sys.stderr),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )

    def show(activity: str, done: float | None) -> None:
        for task in bar.task_ids:
            bar.remove_task(task)
        if activity == RUNNING:
            bar.live.stop()
            return
        task = bar.add_task(activity, total=None if done is None else 1)
        bar.update(task, completed=done)
        bar.live.start()
        bar.refresh()

    try:
        yield show
    finally:
        bar.live.stop()
