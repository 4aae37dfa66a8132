"""Copies and arithmetic take turns, as each tile has one slot."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.codegen.npu.isa import NpuBuffer, Opcode, Unit, View
from ....engine.ir.pipeline import LoopKind
from ..drafts import FindingDraft
from ..fixes import Steps, can_name, fix, steps
from ..nests import level
from .run import NpuRun

RULE = "no-overlap"

_COPYING, _COMPUTING = (Unit.MTE2, Unit.MTE3), (Unit.VECTOR, Unit.CUBE)
_WELL_HIDDEN = 0.75  # of the run, for the busiest unit


def find(run: NpuRun) -> Iterator[FindingDraft]:
    shares, kernel = run.unit_shares, run.kernel
    busiest = max(shares, key=shares.__getitem__)
    refilled = [
        each.detail
        for each, times in zip(kernel.instructions, run.runs.tolist(), strict=True)
        if each.opcode is Opcode.ALLOC and times > run.cores and each.detail.slots == 1
    ]
    copied = {
        view.buffer
        for each in kernel.instructions
        for view in (*each.reads, each.result)
        if each.unit in _COPYING and isinstance(view, View)
    }
    tiles = [tile for tile in dict.fromkeys(refilled) if tile in copied]
    if not tiles or shares[busiest] > _WELL_HIDDEN:
        return
    figures = (f"{u.name} {shares[u]:.0%}" for u in (*_COPYING, *_COMPUTING) if shares[u] >= 0.01)
    rings = [ring for tile in tiles if (ring := _double_buffered(run, tile))]
    yield FindingDraft(
        tiles[0].site,
        run.experiments.gain(waits=False),
        "Copies and arithmetic do not overlap",
        f"No unit is busy for more than {shares[busiest]:.0%} of the run ({', '.join(figures)})."
        f" A copy must wait for the one slot of {', '.join(f'`{t.name}`' for t in tiles)}.",
        "Make each copy a Func in a scratchpad, hoist its storage out of the tile loop, and give"
        " it two slots with ring_buffer(2).",
        [fix("Double-buffer the tiles", *dict.fromkeys(rings))] if rings else [],
    )


def _double_buffered(run: NpuRun, tile: NpuBuffer) -> Steps | None:
    name = tile.site.func or ""
    loops = run.loops_around(name)
    if not loops or loops[-1].kind is not LoopKind.SERIAL:
        return None
    parallel = [loop for loop in loops if loop.kind is LoopKind.PARALLEL]
    if parallel and not can_name(parallel[-1]):
        return None
    func = steps(next(func for func in run.pipeline.funcs if func.name == name))
    if parallel:
        return func.hoist_storage(*level(parallel[-1], run.nests)).ring_buffer(2).async_()
    return func.hoist_storage_root().ring_buffer(2).async_()
