"""The arguments and options that the commands which run a script share."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ..base.errors import LanescopeError
from ..profiler.target_table import split_target


def check_target(target: str) -> str:
    try:
        split_target(target)
    except LanescopeError as error:
        raise typer.BadParameter(f"{error.cause}. {error.remedy}", param_hint="--target") from None
    return target


ScriptPath = Annotated[Path, typer.Argument(help="A Halide script.")]
ScriptArguments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[-- SCRIPT_ARGS]",
        help="For the script; for a generator, its inputs and parameters as NAME=VALUE.",
    ),
]
TargetName = Annotated[
    str,
    typer.Option(
        metavar="T",
        callback=check_target,
        help="cpu, sim[:MACHINE], npu[:MACHINE], opencl[:DEVICE] or halide.",
    ),
]
Threads = Annotated[int | None, typer.Option(min=1, metavar="N", help="Sets HL_NUM_THREADS.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting of the target. Repeatable."),
]


def use_threads(threads: int | None) -> None:
    if threads is not None:
        os.environ["HL_NUM_THREADS"] = str(threads)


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
