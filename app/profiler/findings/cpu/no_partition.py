"""A boundary condition is paid for in the middle of a vector loop, not only at its edges."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from ....engine.ir.expr import Op, postorder
from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import For, Store, expressions
from ...recording import Fix
from .. import fixes
from ..leads import Lead
from ..nests import Nest, name_of, placed, shown, trips
from .instructions import census, lane_work, share_of
from .run import CpuRun

RULE = "no-partition"

_CLAMPS = (Op.MIN, Op.MAX)
_MOSTLY = 0.5


def find(run: CpuRun) -> Iterator[Lead]:
    for nest in run.hot_nests:
        if (lanes := nest.innermost(LoopKind.VECTORIZED)) is None:
            continue
        clamped = [
            access
            for access in nest.accesses
            if not access.is_indirect
            and any(e.op in _CLAMPS and lanes.var in e.free for e in postorder(access.coordinates))
            and nest.stride(access, lanes) == 1
        ]
        part = _clamped_part(run, nest) if clamped else 0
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
        line = f"{host.subject}.partition({host.blank(loop)}, {{hl}}.Partition.Always)"
        cost = share_of(work) * run.shares[nest] / run.shares_within[nest.name]
        yield Lead(
            loop.site if forbidden else clamped[0].site,
            cost,
            f"{shown(loop)} pays for the edges of `{clamped[0].storage.name}` all along: {reason}",
            f"In {nest.title}, {part:.0%} of the vectors are loaded through a clamp, by"
            f" {census(work)}: {cost:.0%} of the run.",
            "Let the loop be partitioned, or compute the clamped input as a Func of its own.",
            [Fix("Partition the loop", [line])] if fixes.can_name(name_of(loop)) else [],
            "compiler" if "compiler" in reason else "schedule",
        )


def _clamped_part(run: CpuRun, nest: Nest) -> float:
    """Of the stage's vectors in the final program, those whose loads are still clamped."""
    clamped = total = 0
    for stmt, around in placed(run.program.body):
        is_own = isinstance(stmt, Store) and stmt.writes[0].storage.func == nest.name
        if isinstance(stmt, Store) and is_own and stmt.stage == nest.store.stage:
            loops = [loop for loop in around if isinstance(loop, For)]
            times, inner = prod(map(trips, loops)), {loop.var for loop in loops[-1:]}
            indexing = postorder(e.args[0] for e in postorder(expressions(stmt)) if e.op is Op.LOAD)
            total += times
            clamped += times * any(
                e.op in _CLAMPS and not e.reads and e.free & inner for e in indexing
            )
    return clamped / total if total else 0.0
