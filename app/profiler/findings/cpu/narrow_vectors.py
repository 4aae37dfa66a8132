"""A loop's vectors fill only part of the core's."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.pipeline import LoopKind
from ..drafts import FindingDraft
from ..nests import shown, trips
from .run import CpuRun

RULE = "narrow-vectors"
TURN = 1


def find(run: CpuRun) -> Iterator[FindingDraft]:
    for nest in run.hot_nests:
        lanes = nest.innermost(LoopKind.VECTORIZED)
        if lanes and run.costs[nest].widening > 1 and lanes.site not in run.refused_vectors:
            fitting = run.lanes_for(nest.widest)
            yield FindingDraft(
                lanes.site,
                run.claim("vector_width", [nest]),
                f"The vectors of `{nest.name}` have {trips(lanes)} lanes, where {fitting} fit",
                f"{nest.title} {run.taking([nest])}. Its widest values are {nest.widest}, so a"
                f" vector along {shown(lanes)} fills {trips(lanes) * nest.widest.bytes} of a"
                f" register's {run.limits.vectors.vector_bytes} bytes.",
                f"Vectorize by {fitting}, along a loop that is long enough.",
            )
