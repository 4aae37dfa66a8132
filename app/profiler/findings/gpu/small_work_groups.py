"""A work-group is too small to fill the vector lanes of one warp."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.pipeline import LoopKind
from ...formats.units import plural
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import can_name, fix
from .directives import USUAL_GROUP, tiling_of
from .run import WARP, GpuRun, Launched, loops_of

RULE = "small-work-groups"


def find(run: GpuRun) -> Iterator[FindingDraft]:
    for launched in run.kernels:
        items, groups = launched.work_items, launched.groups
        if not items or not groups or 2 * items > WARP:
            continue
        if groups * items >= WARP * run.compute_units:  # or they could not fill warps anyway
            yield FindingDraft(
                launched.site,
                launched.share * min(1 - items / WARP, launched.slack if launched.kernel else 1),
                f"{launched.name} has {plural(items, 'work-item')} in a work-group",
                f"A GPU runs {WARP} or more work-items of one group in step, so {WARP - items} of"
                f" every {WARP} stay unused in each of its {groups:,} groups.",
                launched.advice(
                    "Give a block 128 or 256 threads, with gpu_tile.",
                    "Give a local size of 128 or 256, or none so that the driver chooses. Round the"
                    " global size up to a multiple of it, and test the index in the kernel.",
                ),
                list(_larger(run, launched)),
            )


def _larger(run: GpuRun, launched: Launched) -> Iterator[Fix]:
    nest, title = launched.main, "Make larger work-groups"
    if tiling := tiling_of(run, nest):
        yield fix(title, tiling.resized(USUAL_GROUP[len(tiling.splits)]), drops=tiling.drops)
    elif nest and not loops_of(nest, LoopKind.GPU_THREAD) and len(launched.nests) == 1:
        loop = loops_of(nest, LoopKind.GPU_BLOCK)[-1]
        if can_name(loop) and not loop.is_reduction:
            thread = nest.new_loop("thread")
            yield fix(title, nest.steps.split(loop, loop, thread, 128).gpu_threads(thread))
