"""Copies to and from global memory are so short that starting them is most of their time."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.codegen.npu.isa import Unit, View
from ...formats.units import format_bytes
from ..leads import Lead
from .run import NpuRun

RULE = "small-transfers"

_MOSTLY_STARTING = 0.6  # of a copy's cycles
_FEWEST = 8  # copies on a core


def find(run: NpuRun) -> Iterator[Lead]:
    dma = run.machine.dma
    for position, instruction in enumerate(run.kernel.instructions):
        count, cycles, target = int(run.runs[position]), run.busy[position], instruction.result
        starting = count * dma.global_start_cycles
        if instruction.unit not in (Unit.MTE2, Unit.MTE3) or not isinstance(target, View):
            continue
        if count < _FEWEST * run.cores or not _MOSTLY_STARTING * cycles <= starting <= cycles:
            continue
        is_load = instruction.unit is Unit.MTE2
        size = run.elements[position] * target.buffer.type.bytes / count
        even = dma.global_start_cycles * (dma.global_in_bytes if is_load else dma.global_out_bytes)
        yield Lead(
            instruction.site,
            run.share(starting),
            f"`{target.buffer.name}` is {'loaded' if is_load else 'stored'} {format_bytes(size)}"
            " at a time",
            f"Each of the {count:,} copies takes {dma.global_start_cycles:,} cycles to start,"
            f" {starting / cycles:.0%} of its time. Moving {format_bytes(even)} takes as long.",
            "Use larger tiles, or copy at a loop further out.",
        )
