"""Much of the run is on one thread, while others could help."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import Allocate, For
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import fix, steps
from ..nests import Nest, shown, trips
from . import directives
from .run import CpuRun

RULE = "not-parallel"
IS_OF_THE_SCHEDULE = True

_SHORTEST = 20  # times the cost of starting a parallel loop
_TASKS_A_THREAD = 8


def find(run: CpuRun) -> Iterator[FindingDraft]:
    threads = run.limits.threads
    by_loop: dict[For, list[Nest]] = {}
    for nest in run.nests if threads > 1 else ():
        if nest.loops and not nest.innermost(LoopKind.PARALLEL):
            by_loop.setdefault(nest.loops[0], []).append(nest)
    for outermost, nests in by_loop.items():
        host = next((nest for nest in nests if outermost in nest.own_loops), None)
        if host is None or run.seconds_of(nests) < _SHORTEST * run.limits.fork_seconds:
            continue
        pure = [loop for loop in directives.free_loops(host) if not loop.is_reduction]
        loop = next(
            (each for each in pure if trips(each) >= 2 * threads), pure[0] if pure else None
        )
        if loop is not None:
            advice, offered = f"Make {shown(loop)} parallel.", [_parallel(run, host, loop, nests)]
        elif directives.is_plain_reduction(host) and _accumulates(host):
            advice = f"Give each slice of {shown(outermost)} a partial result, with rfactor."
            offered = [_factored(run, host, outermost)]
        else:
            advice = f"The iterations of {shown(outermost)} depend on each other. Do several such"
            advice, offered = f"{advice} runs at once, or move other work out of the loop.", []
        taking = run.taking(nests)
        if any(nest.name != host.name for nest in nests):
            taking = f"takes {run.share_of(nests):.0%} of the run, with all that is computed in it"
        yield FindingDraft(
            host.store.site,
            run.claim("idle_threads", nests),
            f"`{host.name}` runs on one thread of {threads}",
            f"{host.title} {taking}. None of its loops is parallel.",
            advice,
            offered,
        )


def _accumulates(nest: Nest) -> bool:
    """It reads only the element that it writes, which a scan does not."""
    write = nest.accesses[-1]
    return all(a.element is write.element for a in nest.accesses if a.storage.func == nest.name)


def _parallel(run: CpuRun, host: Nest, loop: For, nests: list[Nest]) -> Fix:
    """In strips, so that a window still slides inside each."""
    outside = host.own_loops[: host.own_loops.index(loop)]
    # Whatever is stored outside the loop and computed inside it must now be stored for each task.
    shared = {
        nest.name
        for nest in nests
        for each in nest.around[: nest.around.index(loop) if loop in nest.around else 0]
        if isinstance(each, Allocate) and each.storage.func == nest.name != host.name
    }
    rows = max(1, trips(loop) // (_TASKS_A_THREAD * run.limits.threads))
    if rows == 1 and not shared and not outside:
        return fix("Run the outer loop of {parallel} in parallel", host.steps.parallel(loop))
    strip = host.new_loop("strip")
    split = host.steps.split(loop, strip, loop, rows)
    return fix(
        "Run the outer loop of {parallel} in parallel",
        (split.reorder(*reversed(outside), strip) if outside else split).parallel(strip),
        *(steps(run.funcs[name]).store_at(host.func, strip) for name in sorted(shared)),
    )


def _factored(run: CpuRun, host: Nest, loop: For) -> Fix:
    piece, part = host.new_loop("piece", True), host.new_loop("part")
    size = -(-trips(loop) // (2 * run.limits.threads))
    partial = host.steps.split(loop, piece, loop, size).rfactor(piece, part, f"{host.name}_parts")
    return fix(
        "Reduce slices in parallel, with rfactor", partial.compute_root().update(0).parallel(part)
    )
