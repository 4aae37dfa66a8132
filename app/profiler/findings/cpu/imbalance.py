"""Threads stand idle in a parallel loop: it has too few tasks, or uneven ones."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import For
from ...formats.units import plural
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import can_name, fix
from ..nests import Nest, shown, trips
from . import directives
from .run import CpuRun
from .threads import varies

RULE = "imbalance"
IS_OF_THE_SCHEDULE = True
TURN = 1  # after the pool's own work

_WELL_USED = 0.9  # of the threads
_LONG_TASK = 20  # times the cost of starting the loop: for shorter ones, waking up is what idles


def find(run: CpuRun) -> Iterator[FindingDraft]:
    threads = run.limits.threads
    by_loop: dict[For, list[Nest]] = {}
    for nest in run.nests if threads > 1 else ():
        if parallel := [loop for loop in nest.loops if loop.kind is LoopKind.PARALLEL]:
            by_loop.setdefault(parallel[0], []).append(nest)
    for loop, nests in by_loop.items():
        tasks = trips(loop)
        is_nested = any(nest.innermost(LoopKind.PARALLEL) is not loop for nest in nests)
        if is_nested or run.seconds_of(nests) < _LONG_TASK * run.limits.fork_seconds:
            continue
        at_work = tasks / -(-tasks // threads)
        message = f"{shown(loop)} has {plural(tasks, 'task')} for {threads} threads"
        seen = run.at_work.get(loop.site, threads)
        # Idle threads alone prove nothing, as other work may have held their cores.
        if seen < 0.9 * at_work and any(varies(nest, loop) for nest in nests):
            at_work, message = seen, f"The {tasks:,} tasks of {shown(loop)} are uneven"
        if at_work < _WELL_USED * threads:
            host = next((nest for nest in nests if loop in nest.own_loops), None)
            yield FindingDraft(
                loop.site,
                run.claim("idle_threads", nests),
                message,
                f"On average {at_work:.1f} of {threads} threads are at work in this loop, which"
                f" takes {run.share_of(nests):.0%} of the run.",
                "Make more and smaller tasks: split by less, or share out the next loop too.",
                list(_finer(host, loop)) if host else [],
            )
        elif run.wake_seconds:
            yield FindingDraft(
                loop.site,
                run.claim("idle_threads", nests),
                f"Threads stand idle as the parallel loop {shown(loop)} starts and ends",
                f"Halide's workers sleep until a parallel loop starts. On average {seen:.1f} of"
                f" {threads} threads are at work on this one's {plural(tasks, 'task')}.",
                "Do more work in one parallel loop: compute producers inside it, or give a call"
                " more data. Smaller tasks end closer together.",
            )


def _finer(host: Nest, loop: For) -> Iterator[Fix]:
    inside = host.own_loops[host.own_loops.index(loop) + 1 :]
    usable = [each for each in directives.free_loops(host) if not each.is_reduction]
    if len(inside) > 1 and inside[0] in usable and can_name(loop):
        yield fix("Share out the next loop too", host.steps.parallel(inside[0]))
