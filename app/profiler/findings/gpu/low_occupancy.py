"""Few of a kernel's work-groups fit a compute unit, and those leave its units idle."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.pipeline import LoopKind
from ...formats.units import format_bytes, plural
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import fix, steps
from ..nests import trips
from .directives import MOST_THREADS, free_loop, is_own_directive, less_unrolling, spread
from .operations import operations_in, weight
from .run import WARP, GpuRun, Launched, loops_of

RULE = "low-occupancy"

_LOW, _ENOUGH = 0.25, 0.5
_IDLE = 0.45  # of its time: a kernel that is busier than this has threads enough
_USUAL_WARPS = 64  # that a compute unit holds
_MOST = 0.8  # of a kernel's operations
_ADVICE = {
    "registers": (
        "Unroll less, or keep less in each thread.",
        "Keep fewer values alive in each work-item: unroll less, and use smaller private arrays.",
    ),
    "local memory": (
        "Give the block more threads for the same tile, or keep less in local memory.",
        "Use smaller __local arrays, or a larger local size for the same arrays.",
    ),
    "work-group size": ("Give a block 128 or 256 threads.", "Give a local size of 128 or 256."),
}


def find(run: GpuRun) -> Iterator[FindingDraft]:
    for launched in run.kernels:
        stats, items = launched.stats, launched.work_items
        resident, share, cause = stats.resident_groups, stats.occupancy, stats.occupancy_limit
        if share is None and items and stats.local_bytes:
            resident, cause = max(1, run.local_bytes // stats.local_bytes), "local memory"
            share = resident * -(-items // WARP) / _USUAL_WARPS
        if not (resident and share and cause and items) or share > _LOW or launched.idle < _IDLE:
            continue
        if (launched.groups or 0) <= resident * run.compute_units:  # all are resident as it is
            continue
        size = format_bytes(stats.local_bytes or 0)
        takes = {
            "registers": f"Each work-item has {stats.registers} registers",
            "local memory": f"Each group takes {size} of local memory",
            "work-group size": "A compute unit holds only so many groups",
        }[cause]
        waits = next((f" Warps mostly wait for {reason}." for reason in stats.stalls), "")
        yield FindingDraft(
            launched.site,
            launched.share * min(1 - share / _ENOUGH, launched.idle),
            f"{launched.name} has {'about ' * (stats.occupancy is None)}{share:.0%} occupancy,"
            f" limited by {cause}",
            f"{takes}, so one compute unit runs {plural(resident, 'group')} of {items} work-items"
            f" at once.{waits}",
            launched.advice(*_ADVICE[cause]),
            list(less_unrolling(run, launched) if cause == "registers" else _fixes(run, launched)),
        )


def _fixes(run: GpuRun, launched: Launched) -> Iterator[Fix]:
    if (main := launched.main) is None or launched.kernel is None:
        return
    loop, room = free_loop(main), MOST_THREADS // 2 // (launched.work_items or 1)
    # Other stages would leave the new threads idle.
    work = {nest: weight(operations_in(nest, launched)) for nest in launched.nests}
    if loop and room > 1 and work[main] >= _MOST * sum(work.values()):
        thread = main.new_loop("thread")
        split = main.steps.split(loop, loop, thread, min(room, trips(loop)))
        if moved := spread(main, thread, LoopKind.GPU_THREAD, split):
            yield fix("Give the block more threads", moved)
    largest = max(launched.kernel.local, key=lambda storage: storage.bytes, default=None)
    for nest in launched.nests:
        threads = loops_of(nest, LoopKind.GPU_THREAD)
        is_plain = len(nest.func.stages) == 1 and not nest.definition.splits
        is_largest = largest is not None and nest.name == largest.func
        if is_largest and is_plain and is_own_directive(run, nest, threads):
            yield fix(f"Inline `{nest.name}`", steps(nest.func).compute_inline(), drops=threads)
