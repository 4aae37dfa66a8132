"""Compiles the pipeline again with probes, and records a typical run of it."""

from __future__ import annotations

import statistics
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ....engine.ir.stmt import For, Produce, Variable, walk
from ....engine.lower.instrument.counting import Tally, task_tally
from ....engine.lower.instrument.probes import Scope, ScopeKind, insert_probes
from ....engine.runtime.compiled import load_program
from ....engine.runtime.frames import Frame
from ....engine.runtime.pool import usable_cores
from ...replay import Replay
from .events import EventLogs, ProbedRun

SHORTEST_BLOCK = 3e-6  # seconds: two events then cost about 1% of it
_FEW = 8  # so few productions or tasks of a thread are timed, however short they are
_SECONDS, _SECONDS_IN_A_HURRY, _MOST_RUNS = 0.03, 0.012, 15
_TYPICAL = 0.1  # a run this near to the median may stand for all
_PROBES_SECONDS = 1e-6  # what they add even to the shortest run
_TASKS = ScopeKind.TASK, ScopeKind.BATCH
_LONG_RUN = 0.5  # seconds: such a run needs no warming up, and is made once


@dataclass
class ThreadRecord:
    scopes: list[Scope]
    run: ProbedRun  # the nearest to the median of plain runs; on a crowded machine the shortest
    # For each parallel loop: how many threads were at work during the outermost one around it.
    concurrency: dict[Variable, float]
    widths: dict[Variable, float]  # the same, as it would be with the cores to itself
    overhead: float | None  # of probed runs over plain ones, taken in turn

    def own_seconds(self) -> np.ndarray:
        """For each scope, the threads' time that went to it and to no block inside it."""
        return _own_nanoseconds(self.run, len(self.scopes)) * 1e-9


class Probed:
    """A probed copy of a frame's code, with the same arguments and arena."""

    def __init__(
        self,
        plain: Frame,
        replay: Replay,
        counts: Counter[Tally],
        func_seconds: Mapping[str, float],
    ) -> None:
        """`func_seconds` is roughly the threads' time in each Func's own loops, in one run."""
        self._plain, self._replay = plain, replay
        self._counts, self._func_seconds = counts, func_seconds
        self._blocks = 0
        program, self.scopes = insert_probes(plain.compiled.program, self._is_long)
        compiled = load_program(program, plain.compiled.isa)
        call = replay.call
        frame = Frame(compiled, call.arrays, call.values, plain.threads, arena_of=plain)
        tasks = sum(number for tally, number in counts.items() if tally.what == "tasks")
        # A parallel loop has at least one task, and cuts the blocks around it.
        self._logs = EventLogs(frame, self.scopes, 2 * self._blocks + 16 * tasks + 4096)

    def run(self) -> float:
        self._replay.reset()
        return self._logs.run()

    def run_plainly(self) -> float:
        self._replay.reset()
        return self._plain.run_timed()

    def record(
        self,
        run_seconds: float,
        crowded: bool = False,
        patience: float = 0.0,
        hurried: bool = False,
    ) -> ThreadRecord:
        """`run_seconds` is the median of plain runs. It tries for `patience` to match that."""
        if run_seconds >= _LONG_RUN:
            self.run()
            runs, overhead = [self._logs.read()], None
        else:
            runs, ratios, started = [], [], time.perf_counter()
            deadline = started + (_SECONDS_IN_A_HURRY if hurried else _SECONDS)
            while len(runs) < 3 or (len(runs) < _MOST_RUNS and time.perf_counter() < deadline):
                self.run()  # wakes the threads, which dozed off while the last run was read
                ratios.append(self.ratio(probed_first=len(runs) % 2 == 0))
                runs.append(self._logs.read())
            overhead = statistics.median(ratios) - 1
        scopes, concurrency = self.scopes, _concurrency(self.scopes, runs)
        if not crowded:
            typical = self._typical(runs, run_seconds, patience)
            return ThreadRecord(scopes, typical, concurrency, concurrency, overhead)
        # Which threads got a core in these few runs was luck, and must not decide the shares.
        shortest = min(runs, key=lambda run: run.length)
        widths = _widths(scopes, shortest, min(self._plain.threads, usable_cores()))
        return ThreadRecord(scopes, shortest, concurrency, widths, None)

    def _typical(self, runs: list[ProbedRun], median: float, patience: float) -> ProbedRun:
        """The machine's speed drifts, so the few runs so far may all be unlike the timed ones."""
        best = min(runs, key=lambda run: abs(run.length * 1e-9 - median))
        deadline = time.perf_counter() + patience - median
        while not is_typical(best.length * 1e-9, median) and time.perf_counter() < deadline:
            if abs(self.run() - median) < abs(best.length * 1e-9 - median):
                best = self._logs.read()
        return best

    def ratio(self, probed_first: bool) -> float:
        """The time of a probed run over that of a plain one beside it."""
        if probed_first:
            probed, plain = self.run(), self.run_plainly()
        else:
            plain, probed = self.run_plainly(), self.run()
        return probed / max(plain, 1e-9)

    def _is_long(self, stmt: Produce | For) -> bool:
        if isinstance(stmt, For):
            func, tally = stmt.site.func, task_tally(stmt)
        else:
            func, tally = stmt.func, Tally("productions", stmt.func)
        inside = {func} | {inner.func for inner in walk(stmt) if isinstance(inner, Produce)}
        seconds = sum(self._func_seconds.get(name, 0) for name in inside if name)
        number = self._counts[tally]
        is_long = number <= _FEW * self._plain.threads or seconds / number >= SHORTEST_BLOCK
        self._blocks += number if is_long else 0
        return is_long


def is_typical(seconds: float, median: float) -> bool:
    return abs(seconds - median) <= max(_TYPICAL * median, _PROBES_SECONDS)


def _own_nanoseconds(run: ProbedRun, scopes: int) -> np.ndarray:
    return np.sum([np.bincount(own.scopes, own.durations, scopes) for own in run.own], axis=0)


def _concurrency(scopes: list[Scope], runs: list[ProbedRun]) -> dict[Variable, float]:
    """Below 1 where the pool's own work outweighs the tasks, which their Funcs then pay for."""
    forks = np.array([scope.fork for scope in scopes])
    found: dict[int, list[float]] = {}
    for run in runs:
        busy = np.bincount(forks, _own_nanoseconds(run, len(scopes)), len(scopes))
        waited = np.bincount(run.spans[0].scopes, run.spans[0].durations, len(scopes))
        for fork in np.flatnonzero((busy > 0) & (waited > 0)):
            found.setdefault(int(fork), []).append(busy[fork] / waited[fork])
    return _by_loop(scopes, {fork: statistics.median(ratios) for fork, ratios in found.items()})


def _widths(scopes: list[Scope], run: ProbedRun, threads: int) -> dict[Variable, float]:
    """As many threads as there are tasks to go round."""
    tasks: Counter[int] = Counter()
    for spans in run.spans:
        blocks = np.bincount(spans.scopes, minlength=len(scopes))
        batched = np.bincount(spans.scopes, spans.values, len(scopes))
        for index, scope in enumerate(scopes):
            if scope.kind in _TASKS:
                tasks[scope.fork] += (blocks if scope.kind is ScopeKind.TASK else batched)[index]
    starts = np.bincount(run.spans[0].scopes, minlength=len(scopes))
    widths = {
        fork: min(threads, n / starts[fork]) for fork, n in tasks.items() if n and starts[fork]
    }
    return _by_loop(scopes, widths)


def _by_loop(scopes: list[Scope], by_fork: Mapping[int, float]) -> dict[Variable, float]:
    return {
        scope.loop.var: float(by_fork[scope.fork])
        for scope in scopes
        if scope.kind in _TASKS and scope.loop and scope.fork in by_fork
    }
