"""A boundary condition is paid for in the middle of a vector loop, not only at its edges."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.expr import postorder
from ....engine.ir.pipeline import LoopKind
from ....schedule.directive import EnumArg
from ..drafts import FindingDraft
from ..fixes import can_name, fix
from ..nests import shown, trips
from .instructions import census, lane_work, share_of
from .run import CLAMPS, CpuRun

RULE = "no-partition"

_MOSTLY = 0.5


def find(run: CpuRun) -> Iterator[FindingDraft]:
    for nest in run.hot_nests:
        if (lanes := nest.innermost(LoopKind.VECTORIZED)) is None:
            continue
        clamped = [
            access
            for access in nest.accesses
            if not access.is_indirect
            and any(e.op in CLAMPS and lanes.var in e.free for e in postorder(access.coordinates))
            and nest.stride(access, lanes) == 1
        ]
        part = run.clamped_part(nest) if clamped else 0
        work = lane_work(run, nest.name, clamped) if part > _MOSTLY else []
        moving = {var for access in clamped for var in access.coordinates[0].free}
        outer = [loop for loop in nest.loops if loop.var in moving and loop is not lanes]
        if not (work and outer):
            continue
        loop = max(outer, key=trips)
        forbidden = next((each for each in outer if each.partition == "never"), None)
        if forbidden:
            loop, reason = forbidden, "the schedule forbids partitioning it"
        elif loop.kind is LoopKind.UNROLLED or trips(loop) <= 4:
            reason = "it has too few iterations away from the edges"
        else:
            reason = "the compiler found no range of it where the clamp is idle"
        host = next((each for each in run.nests if loop in each.own_loops), nest)
        always = host.steps.partition(loop, EnumArg("Partition", "Always"))
        cost = share_of(work) * run.shares[nest] / run.shares_within[nest.name]
        yield FindingDraft(
            loop.site if forbidden else clamped[0].site,
            cost,
            f"{shown(loop)} pays for the edges of `{clamped[0].storage.name}` all along: {reason}",
            f"In {nest.title}, {part:.0%} of the vectors are loaded through a clamp, by"
            f" {census(work)}: {cost:.0%} of the run.",
            "Let the loop be partitioned, or compute the clamped input as a Func of its own.",
            [fix("Partition the loop", always)] if can_name(loop) else [],
            "compiler" if "compiler" in reason else "schedule",
        )
