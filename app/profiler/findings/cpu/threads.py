"""How many threads are at work in a nest: as its loops allow, and as the timeline saw."""

from __future__ import annotations

from math import prod

from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import For
from ....engine.lower.instrument.counting import task_tally
from ..nests import Nest, trips
from .run import CpuRun


def parallel_loops(nest: Nest) -> list[For]:
    return [loop for loop in nest.loops if loop.kind is LoopKind.PARALLEL]


def measured_threads(run: CpuRun, nest: Nest) -> float | None:
    """None where other work may have held their cores."""
    loops = parallel_loops(nest)
    return run.at_work.get(loops[0].site) if loops else 1.0


def planned_threads(run: CpuRun, nest: Nest, busy: float | None = None) -> float:
    """With `busy`, its seconds of work on all threads, the pool's own work counts against it."""
    loops, threads = parallel_loops(nest), run.limits.threads
    if not loops:
        return 1.0
    tasks = prod(map(trips, loops))
    at_work = tasks / -(-tasks // threads)
    if varies(nest, loops[0]):  # only the timeline can tell
        at_work = min(at_work, measured_threads(run, nest) or at_work)
    if not busy:
        return at_work
    inside = [each for each in run.nests if loops[0] in each.loops]
    part = nest.count / sum(each.count for each in inside)
    pool = part * sum(sum(pool_seconds(run, loop)) for loop in loops)
    if run.wake_seconds:  # a late worker also ends out of step, by half a task
        late = part * run.wake_seconds + busy * threads / tasks / 2
        pool += late * (1 - 1 / threads)
    return busy * threads / (busy * threads / at_work + pool)


def pool_seconds(run: CpuRun, loop: For) -> tuple[float, float]:
    """For claiming a parallel loop's tasks, and for starting it each time but the first."""
    limits, tasks = run.model, run.counts[task_tally(loop)]
    starts = max(1, -(-tasks // trips(loop)))
    claiming = tasks * limits.task_seconds / limits.threads
    return claiming, (starts - 1) * limits.fork_seconds * (limits.threads > 1)


def varies(nest: Nest, loop: For) -> bool:
    """Whether the task's number decides how much it does."""
    inside = nest.around[nest.around.index(loop) + 1 :]
    controls = [each.extent for each in inside if isinstance(each, For)]
    controls += [each.condition for each in nest.conditions if each in inside]
    return any(loop.var in e.free for e in controls)
