"""Tells how much slower the cores are than at their best, while a pipeline is timed.

A hyperthread, ours or another tenant's, takes up to half of a core, and no scheduler reports it.
"""

from __future__ import annotations

from statistics import median
from time import perf_counter

from ....engine.runtime.isa import Isa
from ...findings.cpu.run import Contention
from ...findings.limits import host_peaks

_APART = 0.01  # seconds between probes, which then disturb few of the timed runs
_AT_THE_END = 7


class ContentionProbe:
    def __init__(self, isa: Isa, threads: int) -> None:
        self._isa, self._threads, self._alone = isa, threads, host_peaks(isa, 1)
        self._rates: list[float] = []
        self._next = 0.0

    def between_runs(self) -> None:
        if perf_counter() >= self._next:
            self._rates.append(self._alone.issuing_now())
            self._next = perf_counter() + _APART

    def result(self) -> Contention:
        """Call it just after the timed runs."""
        rates = self._rates or [self._alone.issuing_now() for _ in range(_AT_THE_END)]
        together, peaks = rates, host_peaks(self._isa, self._threads)
        if peaks.threads > 1:
            together = [peaks.issuing_now() for _ in range(_AT_THE_END)]
        best = max(self._alone.issuing(), *rates, *together)
        return Contention(best / median(rates), best / min(median(rates), median(together)))
