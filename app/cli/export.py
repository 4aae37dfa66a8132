"""`lanescope export`: writes a pipeline and its schedule for Halide itself."""

from __future__ import annotations

import contextlib
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ..base.errors import LanescopeError
from ..base.files import check_writable, write_atomically


class Language(StrEnum):
    PYTHON = "halide-python"
    CPP = "halide-cpp"


def command(
    script: Annotated[Path, typer.Argument(help="A Halide script.")],
    to: Annotated[Language, typer.Option(help="The language to write.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[-- SCRIPT_ARGS]", help="For the script.")
    ] = None,
    schedule: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Replace the script's own schedule.")
    ] = None,
    pipeline: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which, where the script has several.")
    ] = None,
    gpu: Annotated[
        bool, typer.Option("--gpu", help="Run the script as on the opencl target.")
    ] = False,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Also save the inputs, for the program to read."),
    ] = None,
) -> None:
    """Write a script's pipeline and schedule as Halide Python or C++."""
    from ..export import export_text
    from ..export.pipeline_text import identifiers
    from ..programs.python.first_calls import FirstCalls, capture

    if out.resolve() in (script.resolve(), schedule and schedule.resolve()):
        raise typer.BadParameter(f"this would overwrite {out}", param_hint="--out")
    check_writable(out)
    calls = FirstCalls(frozenset({"opencl"} if gpu else ()), keep_inputs=data is not None)
    with contextlib.redirect_stdout(sys.stderr):
        measured = capture(script, calls, arguments or (), schedule, pipeline)
    write_atomically(out, export_text(measured, to.value))
    if data is not None:
        try:
            data.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise LanescopeError(f"cannot make the folder {data}: {error.strerror}") from None
        names = identifiers(measured)
        for image, content in zip(measured.pipeline.inputs, measured.inputs, strict=True):
            write_atomically(data / f"{names[image]}.raw", content)
    print(f"Wrote {measured.pipeline.name} to {out}")
