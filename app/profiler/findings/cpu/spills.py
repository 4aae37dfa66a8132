"""A hot loop has more live values than there are registers."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import For
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import can_name, fix
from ..nests import Nest, shown, trips
from .run import CpuRun

RULE = "spills"

_FEWEST = 4  # stack slots


def find(run: CpuRun) -> Iterator[FindingDraft]:
    for name in dict.fromkeys(nest.name for nest in run.hot_nests):
        nests = [nest for nest in run.hot_nests if nest.name == name]
        ran = (line for line in run.lines(name) if line.issuing)
        moves = [(line, *move) for line in ran if (move := line.decoded.vector_slots)]
        # A slot that is only read here holds a constant, and costs no more than any other load.
        slots = {slot for _, at, is_store in moves if is_store for slot in at}
        slots &= {slot for _, at, is_store in moves if not is_store for slot in at}
        if len(slots) < _FEWEST:
            continue
        spills = [line for line, at, _ in moves if slots.intersection(at)]
        nest = max(nests, key=lambda each: run.steady[each].seconds)
        lanes = nest.innermost(LoopKind.VECTORIZED)
        unrolled = [loop for loop in nest.loops if loop.kind is LoopKind.UNROLLED]
        widest = max((access.storage.type for access in nest.accesses), key=lambda t: t.bytes)
        vectors = run.limits.vectors
        each = vectors.registers_for(widest.with_lanes(trips(lanes))) if lanes else 1
        wide = [lanes] if lanes and each > 1 else []
        asked = sorted(unrolled + wide, key=lambda loop: -(each if loop is lanes else trips(loop)))
        copies = each * prod(map(trips, unrolled))
        yield FindingDraft(
            asked[0].site if asked else nest.store.site,
            run.claim_lines(spills),
            f"`{name}` needs more than the {vectors.vector_registers} vector registers",
            f"{len(spills):,} instructions move values to and from {len(slots):,} stack slots."
            + f" One iteration holds {copies} vectors of each value." * (copies > 1),
            "Use a smaller tile, unroll less, or use narrower vectors."
            if asked
            else "Store one of the Funcs that are inlined here, so that less is live at once.",
            [
                offered
                for loop in asked[:2]
                if loop is not lanes
                for offered in _fewer_at_once(nest, loop)
            ],
            "schedule" if asked else "compiler",
        )


def _fewer_at_once(nest: Nest, unrolled: For) -> Iterator[Fix]:
    """Outside a reduction, each copy of the loop finishes its results before the next starts."""
    loops = [loop for loop in nest.own_loops if can_name(loop)]
    first = next((n for n, loop in enumerate(loops) if loop.is_reduction), len(loops))
    if unrolled in loops[first:] and not unrolled.is_reduction:
        inside = (loop for loop in reversed(loops[first:]) if loop is not unrolled)
        moved = nest.steps.reorder(*inside, unrolled)
        yield fix(f"Move {shown(unrolled)} outside the reduction", moved)
    else:
        yield fix(f"Do not unroll {shown(unrolled)}", drops=[unrolled])
