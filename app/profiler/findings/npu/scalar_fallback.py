"""A definition is left to the scalar unit."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.codegen.npu.isa import Unit
from ....engine.ir.pipeline import LoopKind
from ..cpu.directives import dense_loop, innermost
from ..drafts import FindingDraft
from ..fixes import fix
from .run import NpuRun

RULE = "scalar-fallback"


def find(run: NpuRun) -> Iterator[FindingDraft]:
    instructions = run.kernel.instructions
    for stage, remark in run.kernel.on_scalar_unit.items():
        own = [each.stage == stage and each.unit is Unit.SCALAR for each in instructions]
        cycles, offered = int(run.busy[own].sum()), []
        for nest in (each for each in run.nests if each.store.site == stage):
            if not nest.innermost(LoopKind.VECTORIZED) and (loop := dense_loop(nest)):
                lanes = run.machine.vector.step_bytes // nest.func.types[0].bytes
                vectors = innermost(nest, loop).vectorize(loop, lanes)
                offered = [fix("Vectorize the dense loop", vectors)]
        yield FindingDraft(
            remark.site,
            run.share(cycles),
            remark.message,
            f"Its {int(run.runs[own].sum()):,} scalar instructions take {cycles:,} cycles.",
            "The vector unit takes a vectorized loop that holds one definition and writes evenly"
            " spaced elements. For a sum, minimum or maximum, use atomic() and vectorize its RVar.",
            offered,
        )
