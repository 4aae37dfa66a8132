"""The work-items of a warp touch different words of one bank of local memory, one at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ....engine.ir.stmt import Store
from ....engine.lower.gpu.kernel import Kernel
from ....schedule.directive import LoopArg
from ...recording import Fix
from ..drafts import WORTH_A_LOOK, FindingDraft
from ..fixes import fix, steps
from .estimates import costs_of, repeated
from .run import GpuRun, Launched, Touch, touches

RULE = "bank-conflicts"

_BANKS, _WORD = 32, 4
_ISSUE_WIDTH = 4  # warps' instructions in a cycle, against one access to local memory
_NOTABLE = 0.3  # of local memory's cycles


class _Conflict(NamedTuple):
    touch: Touch
    ways: int
    cycles: int  # that each work-item's warp loses in all


def find(run: GpuRun) -> Iterator[FindingDraft]:
    for launched in run.kernels:
        if launched.share < WORTH_A_LOOK:
            continue
        stats, kernel = launched.stats, launched.kernel
        conflicts, needed = _conflicts(kernel) if kernel else ([], 0)
        lost = sum(conflict.cycles for conflict in conflicts)
        if stats.bank_conflicts is not None:
            share = stats.bank_conflicts
            # A kernel that waits for DRAM hides its conflicts behind that.
            room = min(1 - stats.units.get("DRAM", 0) / 100, launched.slack if kernel else 1)
            cost = min(share * stats.units.get("L1", 100) / 100, room)
            evidence = [
                f"By the device's counters, they take {share:.0%} of local memory's cycles."
            ]
        elif kernel and lost:
            share = lost / (lost + needed)
            cost, evidence = min(lost / (lost + max(needed, _issue(kernel))), launched.slack), []
        else:
            continue
        if share < _NOTABLE:
            continue
        worst = max(conflicts, key=lambda conflict: conflict.cycles, default=None)
        if worst:
            verb = "store" if worst.touch.store else "load"
            evidence.insert(
                0,
                f"Where a warp {verb}s `{worst.touch.storage.name}`, {worst.ways} different words"
                f" lie in one of the {_BANKS} banks.",
            )
        yield FindingDraft(
            worst.touch.site if worst else launched.site,
            launched.share * cost,
            f"{launched.name} has bank conflicts in local memory",
            " ".join(evidence),
            launched.advice(
                "Pad each row by one word with align_storage, or store it along the thread loop.",
                "Pad each row of the __local array by one element, as in tile[32][33], or let"
                " neighbouring work-items touch neighbouring elements.",
            ),
            list(_laid_out(launched, worst.touch)) if worst else [],
        )


def _conflicts(kernel: Kernel) -> tuple[list[_Conflict], int]:
    """Also gives the cycles that local memory would need with none."""
    alike: dict[object, list[Touch]] = {}
    for touch in touches(kernel, kernel.local):
        alike.setdefault((touch.storage, touch.site.span, touch.bytes), []).append(touch)
    conflicts, needed = [], 0
    for touch, *others in alike.values():
        times = sum(each.times for each in (touch, *others))
        width, offsets = max(1, touch.bytes // _WORD), touch.offsets(kernel)
        # A wide access is served for a half or a quarter of the warp at a time.
        parts = [offsets[n : n + _BANKS // width] for n in range(0, len(offsets), _BANKS // width)]
        words = ({at // _WORD + n for at in part for n in range(width)} for part in parts)
        ways = [max(Counter(word % _BANKS for word in each).values()) for each in words] or [1]
        needed += len(ways) * times
        if max(ways) > 1:
            conflicts.append(_Conflict(touch, max(ways), (sum(ways) - len(ways)) * times))
    return conflicts, needed


def _issue(kernel: Kernel) -> float:
    """The cycles that a warp's instructions need."""
    stores = ((s, n) for s, n in repeated(kernel.body, 1, both_arms=False) if isinstance(s, Store))
    in_registers = frozenset(kernel.private)
    return sum(costs_of(store, in_registers).total() * n for store, n in stores) / _ISSUE_WIDTH


def _laid_out(launched: Launched, touch: Touch) -> Iterator[Fix]:
    storage = touch.storage
    func = next((nest.func for nest in launched.nests if nest.name == storage.func), None)
    if func is None or len(storage.extents) < 2:
        return
    first, second, *others = (LoopArg(dim.var) for dim in func.storage)
    unit = max(touch.bytes, _WORD) // storage.type.bytes
    row = -(-storage.extents[func.args.index(first.name)] // unit) | 1  # an odd number of them
    yield fix("Pad its rows", steps(func).align_storage(first, row * unit))
    yield fix("Store it transposed", steps(func).reorder_storage(second, first, *others))
