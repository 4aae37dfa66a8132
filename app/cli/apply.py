"""`lanescope apply`: writes a schedule file's schedule into the program's own source."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

import typer

from ..base.errors import LanescopeError
from ..profiler.target_table import DEFAULT_TARGET, GPU_TARGET
from ._edits import save_edit, show_diff
from ._host import AlsoSent, Host, run_on_host
from ._interrupts import interruptible
from ._options import (
    CompilerWords,
    ScriptArguments,
    ScriptPath,
    as_typed,
    check_output,
    program_from,
)
from ._outputs import prints_to_standard_error
from ._progress import status_line


def command(
    context: typer.Context,
    source: ScriptPath,
    schedule: Annotated[Path, typer.Option(metavar="FILE", help="The schedule file to apply.")],
    arguments: ScriptArguments = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the edited source here instead.")
    ] = None,
    pipeline: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which pipeline; by default the first.")
    ] = None,
    gpu: Annotated[bool, typer.Option("--gpu", help="Replace the program's GPU schedule.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Only show the edit.")] = False,
    compiler_words: CompilerWords = None,
    host: Host = None,
    send: AlsoSent = None,
) -> None:
    """Write a schedule file's directives into the program's source."""
    from ..profiler.formats.text_tables import Page
    from ..profiler.options import Options
    from ..rewrite.applying import capture_to_edit, write_schedule
    from ..rewrite.results import FileEdit

    program = program_from(source, None, arguments, None, None, compiler_words)
    file = Path(os.path.abspath(schedule))
    if not file.is_file():
        raise LanescopeError(f"{schedule}: there is no such file")
    destination = out and Path(os.path.abspath(out))
    if out:
        check_output("--out", out, file, *program.more_paths)
    if host:
        run_on_host(context, program, inputs=[file], outputs=[out], edits_sources=not (out or diff))
    with as_typed(program), interruptible() as can_stop, status_line() as progress:
        options = Options(
            GPU_TARGET if gpu else DEFAULT_TARGET, progress=progress, can_stop=can_stop
        )
        with prints_to_standard_error():
            capture = capture_to_edit(program, options, pipeline)
            edit, notes = write_schedule(capture, capture.calls_of(pipeline)[0], file, options)
    names = [os.path.relpath(each.path) for each in edit.files]
    if out and any(each.path != program.path for each in edit.files) and not diff:
        raise LanescopeError(
            f"the edit is of {' and '.join(names)}, and --out takes the place of {source} alone",
            remedy="See it with --diff. To make it, leave out --out.",
        )
    if destination and not edit.files:
        text = capture.sources[str(program.path)]
        edit = edit._replace(files=(FileEdit(program.path, text, text),))
    if not diff:
        save_edit(edit, destination)  # first, as the reader of a pipe may leave early
    page = Page(None)
    show_diff(page, edit)
    for note in (*notes, *capture.notes):
        page.line(note)
    if edit.files and not diff:
        print(f"Wrote {out or ', '.join(names)}")
    with as_typed(program):
        capture.check()
