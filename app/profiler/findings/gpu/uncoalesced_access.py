"""Neighbouring work-items touch global memory far apart, so each costs a transaction of its own."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from ....engine.ir.build import as_int, sub
from ....engine.ir.pipeline import LoopKind
from ....engine.lower.gpu.kernel import Kernel
from ...formats.units import format_bytes
from ...recording import Fix
from ..drafts import WORTH_A_LOOK, FindingDraft
from ..fixes import can_name, fix
from ..nests import at_middles
from .run import WARP, GpuRun, Launched, Touch

RULE = "uncoalesced-access"

_LINE = 128  # bytes in a transaction
_FEWEST_LINES, _LEAST_WASTE = 8, 4


def find(run: GpuRun) -> Iterator[FindingDraft]:
    for launched in run.kernels:
        if launched.share >= WORTH_A_LOOK:
            yield from _in_kernel(run, launched)


def _in_kernel(run: GpuRun, launched: Launched) -> Iterator[FindingDraft]:
    alike: dict[object, list[Touch]] = {}
    for touch in launched.touches():
        alike.setdefault((touch.storage, touch.site.span, touch.bytes), []).append(touch)
    total, wasteful = 0, []
    for touches in alike.values():
        touch, times = touches[0], sum(each.times for each in touches)
        offsets = _offsets(launched.kernel, touch)
        needed = -(-len(set(offsets)) * touch.bytes // _LINE)
        lines = len({offset // _LINE for offset in offsets})
        total += max(lines, 1) * times
        if lines >= max(_FEWEST_LINES, _LEAST_WASTE * needed):
            wasteful.append((touch, offsets, lines, needed, (lines - needed) * times))
    for touch, offsets, lines, needed, waste in wasteful:
        step = format_bytes(next(abs(b - a) for a, b in pairwise(offsets) if a != b))
        yield FindingDraft(
            touch.site,
            launched.share * launched.slack * waste / total,
            f"Neighbouring work-items {'store' if touch.store else 'load'} `{touch.storage.name}`"
            f" {step} apart",
            f"In {launched.kernel.name}, {len(offsets)} work-items touch {lines} lines of {_LINE}"
            f" bytes, where {needed} would hold their data.",
            "Make the innermost thread loop the one that is dense in memory, or stage a tile in"
            " local memory with in_().",
            list(_swapped(run, launched.kernel, touch)),
        )


def _offsets(kernel: Kernel, touch: Touch) -> list[int]:
    """In bytes, for the first warp of a group in the middle; none where data decides them."""
    if touch.first.reads:
        return []
    width, height = kernel.group[:2]
    places = []
    for item in range(min(WARP, kernel.work_items)):
        local = item % width, item // width % height, item // (width * height)
        fixed = {
            var: min(max(local[where.dimension], var.low), var.high)
            for var, where in kernel.coordinates.items()
            if where.level == "local"
        }
        places.append(at_middles(touch.first, fixed))
    steps = (as_int(sub(place, places[0])) for place in places)
    return [step * touch.storage.type.bytes for step in steps if step is not None]


def _swapped(run: GpuRun, kernel: Kernel, touch: Touch) -> Iterator[Fix]:
    for nest in (each for each in run.nests if each.name == kernel.site.func):
        threads = [loop for loop in nest.own_loops if loop.kind is LoopKind.GPU_THREAD]
        accesses = [each for each in nest.accesses if each.storage is touch.storage]
        if accesses and all(can_name(loop) for loop in threads):
            for dense in (loop for loop in threads[:-1] if nest.stride(accesses[0], loop) == 1):
                order = [dense, *(loop for loop in reversed(threads) if loop is not dense)]
                yield fix("Make the dense thread loop innermost", nest.steps.reorder(*order))
