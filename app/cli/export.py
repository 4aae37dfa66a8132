"""`lanescope export`: writes a pipeline and its schedule for Halide itself."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..base.errors import LanescopeError
from ..base.files import write_atomically
from ..profiler.target_table import DEFAULT_TARGET, GPU_TARGET, HALIDE_TARGET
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

if TYPE_CHECKING:
    from ..engine.ir.program import Text


class ExportFormat(StrEnum):
    PYTHON = "halide-python"
    CPP = "halide-cpp"
    ARM = "halide-arm"
    OUR_ARM = "lanescope-arm"


_ASSEMBLERS = {ExportFormat.ARM: HALIDE_TARGET, ExportFormat.OUR_ARM: DEFAULT_TARGET}


def command(
    context: typer.Context,
    script: ScriptPath,
    to: Annotated[
        ExportFormat, typer.Option(help="A Halide program, or either compiler's ARM assembly.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    arguments: ScriptArguments = None,
    schedule: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Replace the script's own schedule.")
    ] = None,
    pipeline: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which pipeline, if there are several.")
    ] = None,
    gpu: Annotated[bool, typer.Option("--gpu", help="Export the program's GPU schedule.")] = False,
    generator: Annotated[
        bool, typer.Option("--generator", help="Write a Generator, which accepts any shape.")
    ] = False,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Also save the inputs, for the program to read."),
    ] = None,
    compiler_words: CompilerWords = None,
    host: Host = None,
    send: AlsoSent = None,
) -> None:
    """Write a script's pipeline and schedule as Halide Python or C++, or as ARM assembly."""
    from ..export import export_text
    from ..export.measured import Measured
    from ..export.pipeline_text import identifiers
    from ..profiler.options import Options
    from ..profiler.targets import arm_assembly
    from ..programs import run_program

    program = program_from(script, None, arguments, schedule, None, compiler_words)
    check_output("--out", out, script, schedule, *program.more_paths)
    if host and data:
        raise typer.BadParameter("the inputs cannot be fetched from a host", param_hint="--data")
    if host:
        run_on_host(context, program, outputs=[out])
    with as_typed(program):
        with interruptible() as can_stop, prints_to_standard_error():
            target = GPU_TARGET if gpu else DEFAULT_TARGET
            options = Options(target, pipeline=pipeline, can_stop=can_stop)
            capture = run_program(program, options, timed=False)
        call = capture.calls_of(pipeline)[0]
        if pipeline is None and len(capture.names) > 1:
            raise LanescopeError(
                f"{script} realises several pipelines",
                remedy=f"Choose from {', '.join(capture.names)} with --pipeline.",
            )
        measured = Measured(call.pipeline, call.shapes, tuple(call.values), call.features)
        with capture.surroundings():
            names = identifiers(measured)
            if to in _ASSEMBLERS:
                text = _with_places(arm_assembly(call, _ASSEMBLERS[to]))
            else:
                text = export_text(measured, to.value, generator)
        write_atomically(out, text)
        if data is not None:
            try:
                data.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise LanescopeError(f"cannot make the folder {data}: {error.strerror}") from None
            for image, array in zip(call.pipeline.inputs, call.arrays, strict=False):
                write_atomically(data / f"{names[image]}.raw", array.data.tobytes())
        print(f"Wrote {call.name} to {out}")
        capture.check()


def _with_places(assembly: Text) -> str:
    lines = []
    for line, site in zip(assembly.lines, assembly.sites, strict=True):
        place = f" {Path(site.span.file).name}:{site.span.line}" if site and site.span else ""
        lines.append(f"{line:<56} // {site.func}{place}" if site and site.func else line)
    return "\n".join([*lines, ""])
