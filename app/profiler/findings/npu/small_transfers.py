"""Copies to and from global memory are so short that starting them is most of their time."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ....engine.codegen.npu.isa import NpuInstruction, Unit, View
from ....engine.ir.pipeline import LoopKind
from ...formats.units import format_bytes
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import can_name, fix
from ..nests import trips
from .run import NpuRun

RULE = "small-transfers"

_MOSTLY_STARTING = 0.6  # of a copy's cycles
_FEWEST = 8  # copies on a core
_MOST_JOINED = 16  # tiles: many more might not fit the scratchpad


def find(run: NpuRun) -> Iterator[FindingDraft]:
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
        yield FindingDraft(
            instruction.site,
            run.gain_if({position: 1 - starting / cycles}),
            f"`{target.buffer.name}` is {'loaded' if is_load else 'stored'} {format_bytes(size)}"
            " at a time",
            f"Each of the {count:,} copies takes {dma.global_start_cycles:,} cycles to start,"
            f" {starting / cycles:.0%} of its time. Moving {format_bytes(even)} takes as long.",
            "Use larger tiles, or copy at a loop further out.",
            list(_larger_tiles(run, instruction, even / size)),
        )


def _larger_tiles(run: NpuRun, copy: NpuInstruction, shortfall: float) -> Iterator[Fix]:
    """Joins several iterations of the loop that the tile is made at, which keeps its name."""
    views = (view for view in (*copy.reads, copy.result) if isinstance(view, View))
    around = (run.loops_around(view.buffer.site.func or "") for view in views)
    loop = next((loops[-1] for loops in around if loops), None)
    host = next((nest for nest in run.nests if loop in nest.own_loops), None)
    if loop is None or host is None or loop.is_reduction or not can_name(loop):
        return
    tiles = host.new_loop("tiles")
    most = min(trips(loop) // (run.cores if loop.kind is LoopKind.PARALLEL else 1), _MOST_JOINED)
    count = min(most, 1 << math.ceil(math.log2(max(2 * shortfall, 2))))
    if count > 1:
        joined = host.steps.split(loop, loop, tiles, count)
        yield fix("Make the tiles larger", joined.serial(tiles) if run.cores > 1 else joined)
