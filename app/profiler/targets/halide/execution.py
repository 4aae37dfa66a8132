"""Stands in for Halide's thread pool in the simulator: one queue of tasks, with semaphores.

Each task has a stack of its own. So one that waits for others never holds up a task that its core
takes meanwhile, and `async_` needs no more threads than there are cores.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ....base.errors import HalideError, LanescopeError
from ....engine.sim.x86.execution import IGNORED_CALL, PARALLEL_FOR, RETURNED, Execution, PoolCosts
from ....engine.sim.x86.sandbox import Sandbox
from ....engine.sim.x86.tracer import ARGUMENTS, REGISTERS, RSP, ThreadState, Tracer
from ....libhalide.runtime import HalideRuntime

# Further addresses that hold no code.
PARALLEL_TASKS, SEMAPHORE_INIT, SEMAPHORE_RELEASE, FAILED = 0x40, 0x50, 0x60, 0x70
_RUN_NATIVELY = {
    0x80: "halide_memoization_cache_lookup",
    0x90: "halide_memoization_cache_store",
    0xA0: "halide_memoization_cache_release",
}
STOPS = {
    "halide_do_par_for": PARALLEL_FOR,
    "halide_do_parallel_tasks": PARALLEL_TASKS,
    "halide_semaphore_init": SEMAPHORE_INIT,
    "halide_semaphore_release": SEMAPHORE_RELEASE,
    "halide_print": IGNORED_CALL,
    "halide_trace_helper": IGNORED_CALL,
    **{name: address for address, name in _RUN_NATIVELY.items()},
}
_ALL_STOPS = frozenset({RETURNED, FAILED, *STOPS.values()})
_TASK = struct.Struct("4Q4i?7x")  # halide_parallel_task_t
_ACQUIRE = struct.Struct("Qi4x")  # halide_semaphore_acquire_t
_RAX = REGISTERS.index("rax")


class Setup(NamedTuple):
    prepare: Callable[[], None]  # empties the heap, and writes the arguments into the arena
    stacks: Sequence[int]  # the top of each
    cache: HalideRuntime | None  # where the pipeline memoizes


@dataclass(eq=False)
class _Fiber:
    """A running task, or the pipeline itself."""

    stack: int
    job: _Job | None
    awaits: int = 0  # tasks
    registers: np.ndarray = field(default_factory=lambda: np.zeros(0))  # while it waits
    ready: int = 0  # the cycle at which the last of those ended


@dataclass(eq=False)
class _Job:
    function: int
    closure: int
    indices: range  # that nobody has taken yet
    waiter: _Fiber
    owner: int
    opened: int
    takes_range: bool = False  # it is a halide_loop_task_t
    semaphores: list[tuple[int, ...]] = field(default_factory=list)  # and what each task needs
    is_serial: bool = False
    running: int = 0


class HalideExecution(Execution):
    def __init__(
        self, tracer: Tracer, sandbox: Sandbox, entry: int, costs: PoolCosts, setup: Setup
    ) -> None:
        self._setup = setup
        super().__init__(tracer, sandbox, entry, costs)

    def restart(self) -> None:
        sandbox, setup = self._sandbox, self._setup
        sandbox.reset()
        setup.prepare()
        if setup.cache and not sandbox.keeps_arena:
            setup.cache.call("halide_memoization_cache_cleanup")
        self.finished = self.idle_cores_may_have_work = False
        self.tasks_started = 0
        self._queue: list[_Job] = []
        self._stacks = list(setup.stacks)
        self._semaphores: dict[int, tuple[int, int]] = {}  # each one's count, and since when
        self._waiting: list[list[_Fiber]] = [[] for _ in self.contexts]
        self._running: list[_Fiber | None] = [None] * len(self.contexts)
        main = self._running[0] = _Fiber(self._stacks.pop(), None)
        self.contexts[0].call(self._entry, [sandbox.arena.ctypes.data], main.stack, RETURNED)

    def step(self, core: int, now: int) -> int | None:
        context = self.contexts[core]
        context.words = 0
        if fiber := self._running[core]:
            self._serve(core, fiber, now)
        earliest = 0 if self._running[core] else self._take_work(core, now)
        if earliest is not None:
            self._tracer.resume(context, _ALL_STOPS)
        return earliest

    def _serve(self, core: int, fiber: _Fiber, now: int) -> None:
        context = self.contexts[core]
        stop, words = context.next_address, context.registers[ARGUMENTS].tolist()
        if stop == FAILED or (stop == RETURNED and _int32(context.registers[_RAX])):
            raise HalideError(
                "the pipeline stops with an error in the simulator",
                remedy="Run it on the target halide, to see Halide's message.",
            )
        if stop == RETURNED:
            self._finish(core, fiber, now)
        elif stop == PARALLEL_FOR:
            indices = _indices(_int32(words[2]), _int32(words[3]))
            self._fork(core, fiber, [_Job(words[1], words[4], indices, fiber, core, now)])
        elif stop == PARALLEL_TASKS:
            jobs = []
            for task in _read(_TASK, words[2], _int32(words[1])):
                function, closure, _, acquires, count, first, extent, _, is_serial = task
                job = _Job(function, closure, _indices(first, extent), fiber, core, now, True)
                job.semaphores, job.is_serial = _read(_ACQUIRE, acquires, count), bool(is_serial)
                jobs.append(job)
            self._fork(core, fiber, jobs[::-1])  # the first is taken first
        elif stop in (SEMAPHORE_INIT, SEMAPHORE_RELEASE):
            held = self._semaphores[words[0]][0] if stop == SEMAPHORE_RELEASE else 0
            self._semaphores[words[0]] = held + _int32(words[1]), now
            self.idle_cores_may_have_work = True
            _return(context, 0)
        elif stop in _RUN_NATIVELY and self._setup.cache:
            on_stack = struct.unpack("2q", ctypes.string_at(int(context.registers[RSP]) + 8, 16))
            _return(context, self._setup.cache.call(_RUN_NATIVELY[stop], *words, *on_stack))
        elif stop == IGNORED_CALL:
            _return(context, 0)

    def _fork(self, core: int, fiber: _Fiber, jobs: list[_Job]) -> None:
        self._queue += [job for job in jobs if job.indices]
        fiber.awaits = sum(len(job.indices) for job in jobs)
        fiber.registers = self.contexts[core].registers.copy()
        self._waiting[core].append(fiber)
        self._running[core], self.idle_cores_may_have_work = None, True

    def _finish(self, core: int, fiber: _Fiber, now: int) -> None:
        self._running[core], job = None, fiber.job
        self._stacks.append(fiber.stack)
        if job is None:
            self.finished = True
            return
        job.running -= 1
        job.waiter.awaits -= 1
        job.waiter.ready = max(job.waiter.ready, now)
        if job.is_serial:
            job.opened = max(job.opened, now)
        self.idle_cores_may_have_work = True

    def _take_work(self, core: int, now: int) -> int | None:
        context, costs, alone = self.contexts[core], self._costs, len(self.contexts) == 1
        if done := next((each for each in self._waiting[core] if not each.awaits), None):
            self._waiting[core].remove(done)
            self._running[core], context.registers[:] = done, done.registers
            _return(context, 0)
            return 0 if alone else max(now, done.ready) + costs.join
        job = next(filter(self._can_start, reversed(self._queue)), None)
        if job is None or not self._stacks:
            self._check_progress()
            return None
        opened = job.opened
        for address, count in job.semaphores:
            held, since = self._semaphores[address]
            self._semaphores[address], opened = (held - count, since), max(opened, since)
        index, job.indices = job.indices[0], job.indices[1:]
        if not job.indices:
            self._queue.remove(job)
        job.running += 1
        fiber = self._running[core] = _Fiber(self._stacks.pop(), job)
        arguments = (0, index, 1, job.closure, 0) if job.takes_range else (0, index, job.closure)
        context.call(job.function, arguments, fiber.stack, RETURNED)
        self.tasks_started += 1
        wake = 0 if job.owner == core else costs.wake
        return 0 if alone else max(now, opened + wake) + costs.task

    def _can_start(self, job: _Job) -> bool:
        has_enough = all(self._semaphores[at][0] >= count for at, count in job.semaphores)
        return has_enough and not (job.is_serial and job.running)

    def _check_progress(self) -> None:
        waiting = [fiber for fibers in self._waiting for fiber in fibers]
        if waiting and not any(self._running) and all(fiber.awaits for fiber in waiting):
            raise LanescopeError("the pipeline's tasks all wait for each other in the simulator")


def _return(context: ThreadState, value: int) -> None:
    context.registers[_RAX] = value
    context.return_from_call()


def _int32(word: int) -> int:
    return ctypes.c_int32(word).value


def _indices(first: int, extent: int) -> range:
    return range(first, first + extent)


def _read(record: struct.Struct, address: int, count: int) -> list[tuple[int, ...]]:
    return list(record.iter_unpack(ctypes.string_at(address, record.size * count))) if count else []
