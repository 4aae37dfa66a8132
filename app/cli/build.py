"""`lanescope build`: writes a static library that takes the place of Halide's own."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

import typer

from ._host import AlsoSent, Host, run_on_host
from ._interrupts import interruptible
from ._options import CompilerWords, ScriptArguments, ScriptPath, as_typed, program_from
from ._outputs import prints_to_standard_error
from ._progress import status_line


def command(
    context: typer.Context,
    source: ScriptPath,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The function's name.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where NAME.a and NAME.h go.")],
    arguments: ScriptArguments = None,
    schedule: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Replace the program's own schedule.")
    ] = None,
    pipeline: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which pipeline, if there are several.")
    ] = None,
    shape: Annotated[
        list[str] | None,
        typer.Option(
            "--shape",
            "--size",
            metavar="SIZES",
            help='One more shape: the output\'s 640x480, or "input=640x480 radius=3". Repeatable.',
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(
            metavar="T[,T...]",
            help="Halide targets, such as x86-64-linux-avx2,x86-64-linux or arm-64-linux."
            " The library chooses among them as it runs.",
        ),
    ] = None,
    no_halide: Annotated[
        bool, typer.Option("--no-halide", help="Leave Halide's code out: other shapes then fail.")
    ] = False,
    no_timing: Annotated[
        bool, typer.Option("--no-timing", help="Keep Lanescope's code even where it is slower.")
    ] = False,
    compiler_words: CompilerWords = None,
    host: Host = None,
    send: AlsoSent = None,
) -> None:
    """Build a pipeline into a C library with Halide's calling convention."""
    from ..library.building import build_library
    from ..library.results import LibraryOrder, files_of
    from ..profiler.formats.text_tables import Page
    from ..profiler.options import Options

    program = program_from(source, None, arguments, schedule, None, compiler_words)
    folder = Path(os.path.abspath(out))  # the program may change the working folder
    paths = files_of(folder, name)
    if host:
        run_on_host(context, program, outputs=paths)
    targets = tuple(each for listed in target or () for each in listed.split(","))
    order = LibraryOrder(name, pipeline, targets, tuple(shape or ()), not no_halide, not no_timing)
    with as_typed(program), interruptible() as can_stop, status_line() as progress:
        options = Options(progress=progress, can_stop=can_stop)
        with prints_to_standard_error():
            library = build_library(program, order, options)
    library.save(folder, name)
    page = Page(None)
    for line in library.lines():
        page.line(line)
    page.line(f"Wrote {' and '.join(str(out / path.name) for path in paths)}")
