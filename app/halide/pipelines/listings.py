"""A pipeline as text. Code is made for known shapes, so these first have to choose some."""

from __future__ import annotations

import html
from os import PathLike
from pathlib import Path

from ...base.files import write_atomically
from ...engine.ir.pipeline import Shape
from ...engine.ir.printer import format_program
from ...engine.ir.program import LoweredProgram
from ...engine.lower import CPU_PASSES, build_program, run_passes
from ..expressions.enums import StmtOutputFormat
from . import estimates
from .compiled import CompiledPipeline
from .loop_nest import LoopNest
from .shapes import describe


def _program(compiled: CompiledPipeline) -> tuple[LoweredProgram, list[Shape]]:
    """For the shapes of the latest run, or else for typical ones."""
    values = compiled.values()
    shapes = compiled.last_shapes
    if shapes is None:
        typical = list(map(estimates.typical_value, compiled.scalars))
        values = compiled.completed(typical, compiled.bound_inputs)
        shapes = estimates.typical_shapes(compiled.snapshot, values)
    return build_program(compiled.snapshot.definition, tuple(shapes), tuple(values)), shapes


def loop_nest(compiled: CompiledPipeline) -> str:
    body = _program(compiled)[0].body
    return "\n".join(LoopNest(compiled.snapshot.definition).lines(body))


def write_statement(
    compiled: CompiledPipeline,
    filename: str | PathLike[str],
    fmt: StmtOutputFormat,
    lowered: bool,
    name: str = "",
) -> None:
    program, shapes = _program(compiled)
    if lowered and not compiled.launcher.uses_gpu:
        program = run_passes(program, CPU_PASSES)
    lines = [
        f"// {image.name} is {describe([dim.extent for dim in shape])}"
        for image, shape in zip(compiled.snapshot.definition.images, shapes, strict=True)
    ]
    lines[:0] = [f"// {name}"] if name else []
    text = "\n".join([*lines, *format_program(program).lines, ""])
    if fmt is StmtOutputFormat.HTML:
        title = html.escape(name or program.name)
        head = f'<!DOCTYPE html>\n<meta charset="utf-8">\n<title>{title}</title>'
        text = f"{head}\n<pre>\n{html.escape(text)}</pre>\n"
    write_atomically(Path(filename), text)
