"""A hot loop works on one element at a time."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import For
from ..drafts import FindingDraft
from ..fixes import fix
from ..nests import Nest, shown, trips
from . import directives
from .run import CpuRun

RULE = "not-vectorized"
TURN = 1

_SHORTEST = 4  # iterations


def find(run: CpuRun) -> Iterator[FindingDraft]:
    refused = run.refused_vectors
    for nest in run.hot_nests:
        lanes = [loop for loop in nest.loops if loop.kind is LoopKind.VECTORIZED]
        if any(loop.site not in refused for loop in lanes):
            continue
        cost = run.claim("vector_width", [nest])
        evidence = (
            f"{nest.title} {run.taking([nest])}. It does {round(nest.count):,} points one at a"
            f" time, and a vector holds {run.lanes_for(nest.widest)} of {nest.widest}."
        )
        if lanes:
            reason = refused[lanes[-1].site].partition(": ")[2]
            message = f"{shown(lanes[-1])} is marked for vectors, but stays scalar: {reason}"
            advice = "Vectorize another loop, or turn the condition into a select."
            if nest.accesses[-1].is_indirect:
                advice = "A scatter has no vector form. Use rfactor, and vectorize the merge."
            yield FindingDraft(lanes[-1].site, cost, message, evidence, advice, cause="compiler")
        elif chosen := _choose(run, nest):
            host, loop = chosen
            vectors = directives.innermost(host, loop)
            vectors = vectors.atomic() if loop.is_reduction else vectors
            vectors = vectors.vectorize(loop, directives.lanes_along(run, host, loop))
            yield FindingDraft(
                nest.store.site,
                cost,
                f"`{nest.name}` is not vectorized",
                evidence,
                f"Vectorize {shown(loop)} of `{host.name}`.",
                [fix("Vectorize the dense loop of {vectorize}", vectors)],
            )
        elif run.is_far:
            reason, advice = "its loops are too short", "Compute it further out, or inline it."
            if nest.accesses[-1].is_indirect:
                reason = "data decides where it writes"
                advice = "A scatter has no vector form. Store what it needs in a Func that has."
            elif any(loop.is_reduction for loop in nest.own_loops):
                reason = "its iterations depend on each other"
                advice = "Do several rows or partial results at once, one in each vector lane."
            message = f"`{nest.name}` is not vectorized, as {reason}"
            yield FindingDraft(nest.store.site, cost, message, evidence, advice)


def _choose(run: CpuRun, nest: Nest) -> tuple[Nest, For] | None:
    """A scatter or a scan has no loop to offer."""
    if (loop := directives.dense_loop(nest)) and trips(loop) >= _SHORTEST:
        return nest, loop
    write = nest.accesses[-1]
    for loop in reversed(directives.free_loops(nest)):
        strides = {nest.stride(access, loop) for access in nest.accesses}
        is_dense = strides <= {0, 1, -1} and nest.stride(write, loop) == 0
        if is_dense and trips(loop) >= 4 * _SHORTEST and directives.is_plain_reduction(nest):
            return nest, loop
    # A Func that is computed for one point at a time takes its lanes from its consumer.
    outer = next((loop for loop in reversed(nest.loops) if loop not in nest.own_loops), None)
    for host in (each for each in run.nests if outer in each.own_loops):
        if (loop := directives.dense_loop(host)) and trips(loop) >= _SHORTEST:
            return host, loop
    pure = [loop for loop in directives.free_loops(nest) if not loop.is_reduction]
    return next(((nest, loop) for loop in reversed(pure) if trips(loop) >= _SHORTEST), None)
