"""Runs a call on several simulated cores, which take its parallel tasks as they fall idle.

The caller decides which core goes next, and when. The same sequence of steps always makes the same
traces, so any stretch of a run can be made again rather than stored.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .sandbox import Sandbox
from .tracer import ARGUMENTS, RSP, ThreadState, Tracer

# Addresses that hold no code: the tracer stops when it reaches one.
RETURNED, PARALLEL_FOR, IGNORED_CALL = 0x10, 0x20, 0x30
_STOPS = frozenset({RETURNED, PARALLEL_FOR, IGNORED_CALL})


class PoolCosts(NamedTuple):
    """Cycles that the thread pool takes."""

    wake: int = 0  # from the start of a parallel loop until another core joins in
    task: int = 0  # to claim one task
    join: int = 0  # from the end of the last task until the loop returns


@dataclass(eq=False)
class _Job:
    function: int
    closure: int
    parts: list[range]  # the tasks that nobody has taken yet
    unclaimed: int
    unfinished: int
    parent: _Job | None
    owner: int
    registers: np.ndarray  # the owner's, at the call
    opened: int
    ended: int

    def is_within(self, other: _Job) -> bool:
        return self is other or (self.parent is not None and self.parent.is_within(other))

    def claim(self, core: int) -> int:
        """As in the real pool, a thread empties its own part and then the following ones."""
        turns = (turn % len(self.parts) for turn in range(core, core + len(self.parts)))
        which = next(turn for turn in turns if self.parts[turn])
        index, self.parts[which] = self.parts[which][0], self.parts[which][1:]
        self.unclaimed -= 1
        return index


@dataclass(eq=False)
class _Thread:
    context: ThreadState
    running: bool = False
    tasks: list[_Job | None] = field(default_factory=list)  # the jobs whose tasks are on its stack
    awaited: list[_Job] = field(default_factory=list)


class Execution:
    def __init__(self, tracer: Tracer, sandbox: Sandbox, entry: int, costs: PoolCosts) -> None:
        self._tracer, self._sandbox, self._entry, self._costs = tracer, sandbox, entry, costs
        self.contexts = [ThreadState() for _ in range(sandbox.threads)]
        self.restart()

    def restart(self) -> None:
        sandbox = self._sandbox
        sandbox.reset()
        self.finished = False
        self.idle_cores_may_have_work = False
        self.tasks_started = 0
        self._jobs: list[_Job] = []
        self._threads = [_Thread(context) for context in self.contexts]
        first = self._threads[0]
        first.context.call(self._entry, sandbox.arguments, sandbox.stack_top(0), RETURNED)
        first.running = True
        first.tasks.append(None)

    def step(self, core: int, now: int) -> int | None:
        """Refills the trace of a core that got through its last one at cycle `now`.

        Returns the first cycle at which the new trace may start, or None if the core is idle.
        """
        thread = self._threads[core]
        context = thread.context
        context.words = 0
        if thread.running:
            self._serve_stop(core, now)
        earliest = 0 if thread.running else self._find_work(core, now)
        if earliest is not None:
            self._tracer.resume(context, _STOPS)
        return earliest

    def _serve_stop(self, core: int, now: int) -> None:
        thread = self._threads[core]
        context = thread.context
        if context.next_address == IGNORED_CALL:
            context.return_from_call()
        elif context.next_address == PARALLEL_FOR:
            function, closure, first, extent = context.registers[ARGUMENTS[1:5]].tolist()
            extent = max(extent, 0)
            count = max(1, min(extent, len(self._threads)))
            cuts = [first + extent * part // count for part in range(count + 1)]
            parts = [range(*ends) for ends in pairwise(cuts)]
            where = thread.tasks[-1], core, context.registers.copy()
            opened = _Job(function, closure, parts, extent, extent, *where, now, now)
            if extent:
                self._jobs.append(opened)
            thread.awaited.append(opened)
            thread.running, self.idle_cores_may_have_work = False, True
        elif context.next_address == RETURNED:
            thread.running = False
            job = thread.tasks.pop()
            if job is None:
                self.finished = True
                return
            job.unfinished -= 1
            job.ended = max(job.ended, now)
            self.idle_cores_may_have_work |= job.unfinished == 0

    def _find_work(self, core: int, now: int) -> int | None:
        thread, costs = self._threads[core], self._costs
        context, alone = thread.context, len(self._threads) == 1
        awaited = thread.awaited[-1] if thread.awaited else None
        if awaited and awaited.unfinished == 0:
            thread.awaited.pop()
            context.registers[:] = awaited.registers
            context.return_from_call()
            thread.running = True
            return 0 if alone else max(now, awaited.ended) + costs.join
        # A waiting thread's scratch memory is in use, so it helps only inside its own job.
        job = next((j for j in reversed(self._jobs) if not awaited or j.is_within(awaited)), None)
        if job is None:
            return None
        stack = int(awaited.registers[RSP]) - 64 if awaited else self._sandbox.stack_top(core)
        arguments = self._sandbox.thread_record(core), job.closure, job.claim(core)
        context.call(job.function, arguments, stack, RETURNED)
        if not job.unclaimed:
            self._jobs.remove(job)
        thread.tasks.append(job)
        thread.running = True
        self.tasks_started += 1
        if alone:
            return 0
        return max(now, job.opened + (0 if job.owner == core else costs.wake)) + costs.task
