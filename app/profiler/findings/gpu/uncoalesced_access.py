"""Neighbouring work-items touch global memory far apart, so each costs a transaction of its own."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from ....engine.ir.pipeline import LoopKind
from ....engine.lower.gpu.kernel import Kernel
from ...formats.units import format_bytes
from ...recording import Fix
from ..drafts import WORTH_A_LOOK, FindingDraft
from ..fixes import can_name, fix
from .run import GpuRun, Launched, Touch, touches

RULE = "uncoalesced-access"

_LINE = 128  # bytes in a transaction
_FEWEST_LINES, _LEAST_WASTE = 8, 4


def find(run: GpuRun) -> Iterator[FindingDraft]:
    for launched, kernel in run.lowered:
        if launched.share >= WORTH_A_LOOK:
            yield from _in_kernel(run, launched, kernel)


def _in_kernel(run: GpuRun, launched: Launched, kernel: Kernel) -> Iterator[FindingDraft]:
    alike: dict[object, list[Touch]] = {}
    for touch in touches(kernel, set(kernel.buffers())):
        alike.setdefault((touch.storage, touch.site.span, touch.bytes), []).append(touch)
    total, wasteful = 0, []
    for same in alike.values():
        touch, times = same[0], sum(each.times for each in same)
        offsets = touch.offsets(kernel)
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
            f"In {kernel.name}, {len(offsets)} work-items touch {lines} lines of {_LINE}"
            f" bytes, where {needed} would hold their data.",
            "Make the innermost thread loop the one that is dense in memory, or stage a tile in"
            " local memory with in_().",
            list(_swapped(run, kernel, touch)),
        )


def _swapped(run: GpuRun, kernel: Kernel, touch: Touch) -> Iterator[Fix]:
    for nest in (each for each in run.nests if each.name == kernel.site.func):
        threads = [loop for loop in nest.own_loops if loop.kind is LoopKind.GPU_THREAD]
        accesses = [each for each in nest.accesses if each.storage is touch.storage]
        if accesses and all(can_name(loop) for loop in threads):
            for dense in (loop for loop in threads[:-1] if nest.stride(accesses[0], loop) == 1):
                order = [dense, *(loop for loop in reversed(threads) if loop is not dense)]
                yield fix("Make the dense thread loop innermost", nest.steps.reorder(*order))
