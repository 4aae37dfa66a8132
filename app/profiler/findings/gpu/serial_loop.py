"""A kernel has few threads, and each runs a long loop, so nothing hides its waits."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import For
from ....engine.lower.gpu.atomics import as_reduction
from ....schedule.directive import LoopArg
from ...formats.units import format_seconds, plural
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import can_name, fix
from ..nests import Nest, shown, trips
from .directives import MOST_GRID_LOOPS, free_loop, spread
from .run import GpuRun, Launched, serial_in_kernel

RULE = "serial-loop"

_ENOUGH = 256  # work-items for each compute unit
_LONG, _LONG_SECONDS = 256, 50e-6  # iterations, and a launch where only its time tells
_FEWEST_TERMS = 32  # that each part of a reduction keeps


def find(run: GpuRun) -> Iterator[FindingDraft]:
    for launched in run.kernels:
        threads, stats = (launched.groups or 0) * (launched.work_items or 0), launched.stats
        enough = _ENOUGH * run.compute_units
        if not 0 < 2 * threads <= enough:
            continue
        nest = max(launched.nests, key=_iterations, default=None)
        if nest and _iterations(nest) >= _LONG:
            longest = max(serial_in_kernel(nest), key=trips)
            work = f"Each runs {nest.title} {_iterations(nest):,} times, along {shown(longest)}."
        elif not nest and stats.max >= _LONG_SECONDS:
            work = f"They run for {format_seconds(stats.max)}, so each has a long loop."
        else:
            continue
        yield FindingDraft(
            launched.site,
            launched.share * min(1 - threads / enough, launched.idle),
            f"{launched.name} has only {plural(threads, 'work-item')}, each with a long loop",
            f"{work} {plural(run.compute_units, 'compute unit')} need about {enough:,} work-items"
            " to hide the waits for memory.",
            launched.advice(
                "Make the loop a block loop, or split a reduction with rfactor. Compute"
                " a scan at the thread loop of its consumer, which then runs along it.",
                "Make the loop a dimension of the global range. For a sum, let each work-item add"
                " up a part, and combine the parts in local memory or a second kernel.",
            ),
            list(_more_threads(launched, nest, 8 * enough // threads)) if nest else [],
        )


def _iterations(nest: Nest) -> int:
    return prod(map(trips, serial_in_kernel(nest)))


def _more_threads(launched: Launched, hot: Nest, wanted: int) -> Iterator[Fix]:
    if (nest := launched.main) is None:
        return
    if (loop := free_loop(nest)) and (moved := spread(nest, loop, LoopKind.GPU_BLOCK, nest.steps)):
        yield fix("Make the loop a block loop", moved)
    sums = [each for each in serial_in_kernel(nest) if each.is_reduction and can_name(each)]
    write, *others = nest.store.writes
    if hot is nest and sums and not others and as_reduction(write):
        yield from _partial_results(nest, sums[0], wanted)


def _partial_results(nest: Nest, loop: For, wanted: int) -> Iterator[Fix]:
    args = [LoopArg(arg) for arg in nest.func.args]
    if not 0 < len(args) < MOST_GRID_LOOPS:
        return
    size = max(trips(loop) // wanted, _FEWEST_TERMS * trips(loop) // _iterations(nest), 1)
    outer, part = nest.new_loop("outer", is_reduction=True), nest.new_loop("part")
    split = nest.steps.split(loop, outer, loop, 1 << (size - 1).bit_length())
    partial = split.rfactor(outer, part, f"{nest.name}_parts").compute_root()
    partial = partial.gpu_tile(args[0], nest.new_loop("thread"), 128).gpu_blocks(*args[1:], part)
    if moved := spread(nest, part, LoopKind.GPU_BLOCK, partial.update(0)):
        yield fix("Share the reduction among work-groups, with rfactor", moved)
