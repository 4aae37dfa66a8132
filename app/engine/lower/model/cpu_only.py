"""Refuses GPU loops on a target that has no GPU."""

from __future__ import annotations

from ....base.errors import HalideError
from ...ir.program import LoweredProgram
from ...ir.stmt import For, walk


def refuse_gpu_loops(program: LoweredProgram) -> LoweredProgram:
    for stmt in walk(program.body):
        if isinstance(stmt, For) and stmt.kind.value.startswith("gpu"):
            raise HalideError(
                f"the schedule of `{stmt.site.func}` needs a GPU, but the target has none",
                stmt.site.span,
                "Use the `opencl` target, or pick the schedule by `target.has_gpu_feature()`.",
            )
    return program
