"""Runs an executable with probes, and records a typical run of it."""

from __future__ import annotations

import statistics
import time
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ....base.cores import usable_cores
from ....engine.lower.instrument.probes import ProbeScope, ScopeKind
from ...replay import Replay
from ..events import ProbedRun, Probes
from ..native import NativeExecutable
from .descheduled import Pause, Pauses, watching

_SECONDS, _SECONDS_WHEN_QUICK, _MOST_RUNS = 0.03, 0.012, 15
_TYPICAL = 0.1  # a run this near to the median may stand for all
_PROBES_SECONDS = 1e-6  # what they add even to the shortest run
_TASKS = ScopeKind.TASK, ScopeKind.BATCH
_LONG_RUN = 0.5  # seconds: such a run needs no warming up, and is made once


@dataclass
class ThreadRecord:
    scopes: list[ProbeScope]
    run: ProbedRun  # the nearest to the median of plain runs; on a crowded machine the shortest
    # For each parallel loop: how many threads were at work during the outermost one around it.
    concurrency: dict[Hashable, float]
    widths: dict[Hashable, float]  # the same, as it would be with the cores to itself
    overhead: float | None  # of probed runs over plain ones, taken in turn
    pauses: list[list[Pause]] = field(default_factory=list)  # of each thread, in `run`

    def own_seconds(self) -> np.ndarray:
        """For each scope, the threads' time that went to it and to no block inside it."""
        return _own_nanoseconds(self.run, len(self.scopes)) * 1e-9


class Probed:
    _watcher: Pauses  # while it records

    def __init__(self, plain: NativeExecutable, probes: Probes, replay: Replay) -> None:
        self._plain, self._probes, self._replay = plain, probes, replay
        self.scopes = probes.scopes
        self._pauses: dict[int, list[list[Pause]]] = {}  # by when each run began

    def run(self) -> float:
        self._replay.reset()
        return self._probes.run()

    def run_plainly(self) -> float:
        self._replay.reset()
        return self._plain.run()

    def record(
        self,
        run_seconds: float,
        crowded: bool = False,
        patience: float = 0.0,
        is_quick: bool = False,
    ) -> ThreadRecord:
        """`run_seconds` is the median of plain runs. It tries for `patience` to match that."""
        with watching(self._plain.thread_ids()) as self._watcher:
            record = self._record(run_seconds, crowded, patience, is_quick)
        record.pauses = self._pauses[record.run.began]
        return record

    def _read(self) -> ProbedRun:
        run = self._probes.read()
        self._pauses[run.began] = self._watcher.of(run)
        return run

    def _record(
        self, run_seconds: float, crowded: bool, patience: float, is_quick: bool
    ) -> ThreadRecord:
        if run_seconds >= _LONG_RUN:
            self.run()
            runs, overhead = [self._read()], None
        else:
            runs, ratios, started = [], [], time.perf_counter()
            deadline = started + (_SECONDS_WHEN_QUICK if is_quick else _SECONDS)
            while len(runs) < 3 or (len(runs) < _MOST_RUNS and time.perf_counter() < deadline):
                self.run()  # wakes the threads, which dozed off while the last run was read
                ratios.append(self.ratio(probed_first=len(runs) % 2 == 0))
                runs.append(self._read())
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
                best = self._read()
            self._watcher.forget()
        return best

    def ratio(self, probed_first: bool) -> float:
        """The time of a probed run over that of a plain one beside it."""
        if probed_first:
            probed, plain = self.run(), self.run_plainly()
        else:
            plain, probed = self.run_plainly(), self.run()
        return probed / max(plain, 1e-9)


def is_typical(seconds: float, median: float) -> bool:
    return abs(seconds - median) <= max(_TYPICAL * median, _PROBES_SECONDS)


def _own_nanoseconds(run: ProbedRun, scopes: int) -> np.ndarray:
    return np.sum([np.bincount(own.scopes, own.durations, scopes) for own in run.own], axis=0)


def _concurrency(scopes: list[ProbeScope], runs: list[ProbedRun]) -> dict[Hashable, float]:
    """Below 1 where the pool's own work outweighs the tasks, which their Funcs then pay for."""
    forks = np.array([scope.fork for scope in scopes])
    found: dict[int, list[float]] = {}
    for run in runs:
        busy = np.bincount(forks, _own_nanoseconds(run, len(scopes)), len(scopes))
        waited = np.bincount(run.spans[0].scopes, run.spans[0].durations, len(scopes))
        for fork in np.flatnonzero((busy > 0) & (waited > 0)):
            found.setdefault(int(fork), []).append(busy[fork] / waited[fork])
    return _by_loop(scopes, {fork: statistics.median(ratios) for fork, ratios in found.items()})


def _widths(scopes: list[ProbeScope], run: ProbedRun, threads: int) -> dict[Hashable, float]:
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


def _by_loop(scopes: list[ProbeScope], by_fork: Mapping[int, float]) -> dict[Hashable, float]:
    return {
        scope.loop.var: float(by_fork[scope.fork])
        for scope in scopes
        if scope.kind in _TASKS and scope.loop and scope.fork in by_fork
    }
