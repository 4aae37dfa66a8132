"""A bound is tested in every vector of a loop, and not only in the last."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.pipeline import LoopKind
from ....engine.runtime.decoding import Flow
from ....schedule.directive import EnumArg
from ..cpu.instructions import census, is_whole_vector_access
from ..cpu.run import Line
from ..drafts import FindingDraft
from ..fixes import can_name, fix
from ..nests import shown, trips
from .run import HalideRun

RULE = "masked-vectors"
TURN = -3

_MOSTLY = 0.5


def find(run: HalideRun) -> Iterator[FindingDraft]:
    for nest in run.hot_nests:
        lanes = nest.innermost(LoopKind.VECTORIZED)
        stores = [store for store in run.stores_of(nest) if store.is_predicated]
        part, work = run.part_of(nest, stores), list(filter(_tests_lanes, run.lines_of(stores)))
        if lanes is None or part <= _MOSTLY or not work:
            continue
        moving = {var for at in nest.accesses[-1].coordinates[:1] for var in at.free}
        loops = (loop for loop in nest.own_loops if loop.var in moving and can_name(loop))
        forbidden = [loop for loop in loops if loop.partition == "never"]
        site, condition = lanes.site, nest.definition.predicate
        fixes = [fix("Leave the loop scalar", drops=[lanes])]
        if condition is not None:
            site, reason = condition.site or site, "a `where` limits its domain"
            advice = "Give the RDom bounds that need no `where`, or move the test into a `select`."
        elif forbidden:
            reason, advice = "the schedule forbids partitioning it", "Let the loop be partitioned."
            auto = EnumArg("Partition", "Auto")
            fixes = [fix("Partition the loop", *(nest.steps.partition(e, auto) for e in forbidden))]
        else:
            reason = "most of them are its tail"
            advice = "Use vectors that divide the loop's extent, or vectorize a longer loop."
        yield FindingDraft(
            site,
            run.claim_lines(work),
            f"{shown(lanes)} tests its bounds in {part:.0%} of its vectors: {reason}",
            f"In {nest.title}, {census(work)} load and store the {trips(lanes)} vector lanes"
            f" under a mask: {run.part_of_issuing(work):.0%} of its instructions' time.",
            advice,
            fixes,
        )


def _tests_lanes(line: Line) -> bool:
    """AVX2 has masks for elements of 32 and 64 bits. Narrower ones, and NEON, get branches."""
    return (
        line.decoded.is_masked_access
        or line.decoded.flow is Flow.BRANCH
        or (bool(line.buffer) and not is_whole_vector_access(line))
    )
