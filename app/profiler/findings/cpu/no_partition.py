"""A boundary condition is paid for in the middle of a vector loop, not only at its edges."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.expr import postorder
from ....engine.ir.pipeline import Fuse, LoopKind
from ....schedule.directive import EnumArg
from ..drafts import FindingDraft
from ..fixes import can_name, fix, name_of
from ..nests import shown, trips
from . import directives
from .edges import boundary_of
from .instructions import census, lane_work
from .reach import is_opaque
from .run import CLAMPS, CpuRun

RULE = "no-partition"
TURN = -2  # it knows why a boundary condition is paid for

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
            and not any(map(is_opaque, postorder(access.coordinates)))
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
        host = next((each for each in run.nests if (forbidden or loop) in each.own_loops), nest)
        fused = {step.fused for step in host.definition.splits if isinstance(step, Fuse)}
        can_force = False
        if forbidden:
            loop, reason, can_force = forbidden, "the schedule forbids partitioning it", True
        elif name_of(loop) in fused:
            reason = "it is fused with another loop, which hides where the edges are"
        elif loop.kind is LoopKind.UNROLLED or trips(loop) <= 4:
            reason, can_force = "it has too few iterations away from the edges", True
        else:
            reason = "the compiler found no range of it where the clamp is idle"
        always = host.steps.partition(loop, EnumArg("Partition", "Always"))
        fixes = [fix("Partition the loop", always)] if can_force and can_name(loop) else []
        if (padded := boundary_of(run, nest, clamped[0])) and not forbidden:
            fixes += directives.ways_to_store(run, padded, [nest])
        clamp = f"the inlined boundary condition `{padded.name}`" if padded else "a clamp"
        yield FindingDraft(
            loop.site if forbidden else clamped[0].site,
            run.claim_lines(work),
            f"{shown(loop)} pays for the edges of `{clamped[0].storage.name}` all along: {reason}",
            f"In {nest.title}, {part:.0%} of the vectors are loaded through {clamp}, by"
            f" {census(work)}: {run.part_of_issuing(work):.0%} of its instructions' time.",
            "Let the loop be partitioned, or compute the clamped input as a Func of its own.",
            fixes,
            "compiler" if "compiler" in reason else "schedule",
        )
