"""Many work-items update the same few words of global memory, one at a time."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from ....engine.ir.pipeline import LoopKind
from ....engine.lower.gpu.atomics import collides
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import can_name, fix
from .run import GpuRun, Launched, loops_of, touches

RULE = "contended-atomics"

_MANY = 256  # updates of one element in one launch


def find(run: GpuRun) -> Iterator[FindingDraft]:
    for launched, kernel in run.lowered:
        atomic = [t for t in touches(kernel, kernel.buffers()) if t.store and t.store.atomic]
        # The compiler counts small integer tables in local memory: that flush never collides.
        contended = [each for each in atomic if each.store and collides(each.store, kernel)]
        if not contended:
            continue
        storage = contended[0].storage
        each_item = max(touch.times for touch in contended if touch.storage is storage)
        updates, size = each_item * kernel.work_items * kernel.groups, prod(storage.extents)
        if updates >= _MANY * size:
            yield FindingDraft(
                contended[0].site,
                launched.share * launched.slack,
                f"Work-items queue up to update `{storage.name}`",
                f"{kernel.name} makes {updates:,} atomic updates of global memory to {size:,}"
                f" element{'s' * (size > 1)}: {updates // size:,} each, one after another.",
                "Give each work-group or work-item a partial result with rfactor, and add those"
                " up at the end.",
                list(_partial_results(launched, size)),
            )


def _partial_results(launched: Launched, size: int) -> Iterator[Fix]:
    """For a table of one dimension at most, whose elements one work-group can hold."""
    nest = launched.main
    if nest is None or len(nest.func.args) > 1 or size > (launched.work_items or 0):
        return
    blocks = loops_of(nest, LoopKind.GPU_BLOCK)
    if len(blocks) != 1 or not (blocks[0].is_reduction and can_name(blocks[0])):
        return
    block, part = blocks[0], nest.new_loop("part")
    partial = nest.steps.rfactor(block, part, f"{nest.name}_parts").compute_root().gpu_blocks(part)
    total = nest.steps
    if nest.func.args and size > 1:
        partial = partial.gpu_threads(nest.arg(0))
        total = total.reorder(nest.arg(0), block).gpu_threads(nest.arg(0))
    yield fix("Give each work-group a partial result, with rfactor", partial, total)
