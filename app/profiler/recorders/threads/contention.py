"""Tells how much slower the cores and their last cache are than at their best, between timed runs.

A hyperthread, ours or another tenant's, takes up to half of a core, and other cores evict our data
from the cache that they share. No scheduler reports either.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from statistics import fmean
from time import perf_counter

from ....engine.runtime.isa import Isa
from ...findings.cpu.conditions import Conditions, Slowdown
from ...findings.limits import Bandwidth, host_peaks
from ...findings.peak_loops import PeakLoops, Timer
from ..native import NativeExecutable

_APART = 0.01  # seconds between probes, which then disturb few of the timed runs
_FEWEST = 5  # probes of the cores
_STEPS = 15_000  # some tens of microseconds
_AGED_BYTES = 512 << 10
_AGEING_RUNS = 3  # a cache favours data that is used again and again, as a pipeline's is
_TASKS_A_THREAD = 2
_PIECES = 12  # for each thread of our pool, so that a slow core does not hold up a quick one
_LOOPS = {"dispatch": PeakLoops.dispatching, "units": PeakLoops.multiply_adds}


class ContentionProbe:
    def __init__(self, executable: NativeExecutable) -> None:
        self._executable, self._peaks = executable, host_peaks(executable.isa, 1)
        self._threads = host_peaks(executable.isa, executable.threads).threads
        self._alone: dict[str, list[float]] = {name: [] for name in _LOOPS}
        self._together: dict[str, list[float]] = {name: [] for name in _LOOPS}
        self._aged: list[Sequence[float]] = []
        self._next, self._ageing_runs = 0.0, 0

    def before_run(self) -> None:
        if not self._ageing_runs and perf_counter() >= self._next:
            self._probe_cores()
            self._probe_cache()
            self._next, self._ageing_runs = perf_counter() + _APART, _AGEING_RUNS

    def after_run(self) -> None:
        if self._ageing_runs:
            rates, self._ageing_runs = self._probe_cache(), self._ageing_runs - 1
            if not self._ageing_runs or perf_counter() >= self._next:
                self._aged.append(rates)
                self._ageing_runs = 0

    def result(self) -> Conditions:
        """Call it just after the timed runs."""
        while len(self._alone["units"]) < _FEWEST:
            self._probe_cores()
        alone, together = [], []
        for name, rates in self._alone.items():
            timer = _core_timer(self._executable.isa, name, 1)
            best = max(self._peaks.best(f"{name} probe", timer.twin), *rates)
            alone.append(best / _typical(rates))
            together.append(max(1.0, best / _typical(self._together[name] or rates)))
        aged = Bandwidth(*map(_typical, zip(*self._aged, strict=True))) if self._aged else None
        return Conditions(Slowdown(*alone), Slowdown(*together), aged)

    def _probe_cores(self) -> None:
        isa, threads = self._executable.isa, self._threads
        for name in _LOOPS:
            self._alone[name].append(_core_timer(isa, name, 1).rate())
        for name in _LOOPS if threads > 1 else ():
            # On the run's own pool, as the workers of another would spin into the next run.
            if time_tasks := self._executable.task_timer:
                tasks = _task_timers(isa, name, threads * _TASKS_A_THREAD)
                seconds = time_tasks([each.frame for each in tasks])
                self._together[name].append(fmean(tasks[0].work / each for each in seconds))
            else:
                timer = _core_timer(isa, name, threads)
                timer.rate()  # wakes the workers
                self._together[name].append(timer.rate() / threads)

    def _probe_cache(self) -> list[float]:
        return [timer.rate() for timer in _cache_timers(self._executable.isa)]


def _typical(rates: Sequence[float]) -> float:
    """The mean of the middle half."""
    ends = len(rates) // 4
    return fmean(sorted(rates)[ends : len(rates) - ends])


@cache
def _core_timer(isa: Isa, name: str, threads: int) -> Timer:
    pieces = _PIECES if threads > 1 else 1
    timer = _LOOPS[name](PeakLoops(isa, threads, pieces), _STEPS * min(2, pieces) // pieces)
    timer.rate()
    return timer


@cache
def _task_timers(isa: Isa, name: str, tasks: int) -> list[Timer]:
    return [_core_timer(isa, name, 1).twin() for _ in range(tasks)]


@cache
def _cache_timers(isa: Isa) -> tuple[Timer, Timer]:
    loops = PeakLoops(isa, 1)
    return loops.reading(_AGED_BYTES, 1), loops.copying(_AGED_BYTES, 1)
