"""A kernel has fewer work-groups than the device has multiprocessors."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.pipeline import LoopKind
from ...formats.units import plural
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import can_name, fix
from ..nests import trips
from .run import WARP, GpuRun, Launched, loops_of

RULE = "few-work-groups"

_WELL_USED = 0.75
_MOST_GRID_LOOPS = 3


def find(run: GpuRun) -> Iterator[FindingDraft]:
    for launched in run.kernels:
        kernel, groups, units = launched.kernel, launched.groups, run.compute_units
        if groups < _WELL_USED * units:
            yield FindingDraft(
                kernel.site,
                launched.share * min(1 - groups / units, launched.slack),
                f"{kernel.name} has {plural(groups, 'work-group')} for {units} compute units",
                f"{units - groups} of them get no work. The kernel has"
                f" {plural(kernel.work_items, 'work-item')} in a group, and takes"
                f" {launched.share:.0%} of the run.",
                "Use smaller tiles, or make another loop a block loop. Split a reduction over"
                " groups with rfactor or atomic.",
                list(_smaller_groups(run, launched)),
            )


def _smaller_groups(run: GpuRun, launched: Launched) -> Iterator[Fix]:
    """Part of the outer thread loop becomes a block loop."""
    if (nest := run.main_nest(launched.kernel)) is None:
        return
    threads, blocks = loops_of(nest, LoopKind.GPU_THREAD), loops_of(nest, LoopKind.GPU_BLOCK)
    if not threads or len(blocks) >= _MOST_GRID_LOOPS or not can_name(threads[0]):
        return
    loop, wanted = threads[0], -(-2 * run.compute_units // launched.groups)
    parts = min(wanted, launched.kernel.work_items // WARP, trips(loop))
    if parts > 1:
        size = trips(loop) >> parts.bit_length() - 1
        group = nest.new_loop("group", loop.is_reduction)
        split = nest.steps.split(loop, group, loop, size)
        yield fix("Make more and smaller work-groups", split.gpu_blocks(group))
