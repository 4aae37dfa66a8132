"""A boundary condition is paid for in the middle of a vector loop, not only at its edges."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.expr import Expr, Op, postorder
from ....engine.ir.pipeline import FuncDef, Fuse, LoopKind
from ....schedule.directive import EnumArg
from ..drafts import FindingDraft
from ..fixes import can_name, fix, name_of
from ..nests import shown, trips
from . import directives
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
        if not forbidden and (padded := _clamping(run, clamped[0].buffer)):
            fixes += directives.ways_to_store(run, padded, [nest])
        cost = share_of(work) * run.shares[nest] / run.shares_within[nest.name]
        yield FindingDraft(
            loop.site if forbidden else clamped[0].site,
            cost,
            f"{shown(loop)} pays for the edges of `{clamped[0].storage.name}` all along: {reason}",
            f"In {nest.title}, {part:.0%} of the vectors are loaded through a clamp, by"
            f" {census(work)}: {cost:.0%} of the run.",
            "Let the loop be partitioned, or compute the clamped input as a Func of its own.",
            fixes,
            "compiler" if "compiler" in reason else "schedule",
        )


def _clamping(run: CpuRun, buffer: str) -> FuncDef | None:
    """The inlined Func that reads a buffer through a clamp. Stored, it has loops of its own."""

    def is_clamped_read(e: Expr) -> bool:
        source = e.image if e.op is Op.IMAGE else e.callee.func if e.op is Op.CALL else None
        is_read = source is not None and source.name == buffer
        return is_read and any(each.op in CLAMPS for each in postorder(e.args))

    inlined = (run.funcs[name] for name, row in run.rows.items() if row.inlined)
    found = [f for f in inlined if any(map(is_clamped_read, postorder(f.stages[0].values)))]
    return found[0] if len(found) == 1 else None
