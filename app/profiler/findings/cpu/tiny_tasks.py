"""A parallel loop's tasks are so short, or it starts so often, that the pool's work shows."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.pipeline import LoopKind
from ....engine.lower.instrument.counting import task_tally
from ...formats.units import format_seconds, plural
from ..drafts import FindingDraft
from ..fixes import can_name, fix
from ..nests import shown, trips
from . import directives
from .run import CpuRun
from .threads import pool_seconds

RULE = "tiny-tasks"
IS_OF_THE_SCHEDULE = True

_GOOD_TASK = 1000  # times the cost of claiming one


def find(run: CpuRun) -> Iterator[FindingDraft]:
    limits = run.limits
    loops = {loop: nest for nest in run.nests for loop in nest.own_loops}
    for loop, host in loops.items():
        tasks = run.counts[task_tally(loop)] if loop.kind is LoopKind.PARALLEL else 0
        if not tasks:
            continue
        nests = [nest for nest in run.nests if loop in nest.loops]
        seconds, starts = run.share_of(nests) * run.seconds, -(-tasks // trips(loop))
        claiming, starting = pool_seconds(run, loop)
        idle = sum(run.steady[nest].parts["idle_threads"] for nest in nests)
        each, outer = (
            run.seconds_of(nests) * limits.threads / tasks,
            directives.free_loops(host)[:1],
        )
        if starting > claiming:
            message = f"The parallel loop {shown(loop)} is started {starts:,} times in a run"
            advice = "Make a loop further out parallel instead."
            moved = [host.steps.parallel(each) for each in outer if not each.is_reduction]
            offered = fix("Move the parallel loop outwards", *moved, drops=[loop])
        else:
            message = f"The tasks of {shown(loop)} are too short"
            advice = "Give each task several iterations."
            size = round(_GOOD_TASK * limits.task_seconds / max(each, limits.task_seconds))
            size = max(2, min(size, trips(loop) // (4 * limits.threads)))
            task = host.new_loop("task", loop.is_reduction)
            larger = host.steps.split(loop, task, loop, size).serial(loop)
            offered = fix("Make the tasks larger", larger)
        yield FindingDraft(
            loop.site,
            run.claim("idle_threads", nests, min(1.0, (claiming + starting) / (idle or 1))),
            message,
            f"{plural(tasks, 'task')} of `{host.name}` in {plural(starts, 'start')} share"
            f" {format_seconds(seconds)}. The pool needs about"
            f" {format_seconds(limits.task_seconds)} for a task, and"
            f" {format_seconds(limits.fork_seconds)} for a start.",
            advice,
            [offered] if can_name(loop) else [],
        )
