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
_FEWEST, _AT_THE_END = 3, 7


class ContentionProbe:
    def __init__(self, isa: Isa, threads: int, shares_our_pool: bool) -> None:
        """Our workers spin after a probe, which would slow a run on any other pool."""
        self._alone, self._all = host_peaks(isa, 1), host_peaks(isa, threads)
        self._is_together = shares_our_pool and self._all.threads > 1
        self._rates: list[float] = []
        self._together: list[float] = []
        self._next = 0.0

    def between_runs(self) -> None:
        if perf_counter() >= self._next:
            self._rates.append(self._alone.issuing_now())
            if self._is_together:
                self._together.append(self._all.issuing_now())
            self._next = perf_counter() + _APART

    def result(self) -> Contention:
        """Call it just after the timed runs."""
        rates = self._rates or [self._alone.issuing_now() for _ in range(_AT_THE_END)]
        together = self._together if self._all.threads > 1 else rates
        if len(together) < _FEWEST:
            together = together + [self._all.issuing_now() for _ in range(_AT_THE_END)]
        best = max(self._alone.issuing(), *rates, *together)
        return Contention(best / median(rates), best / min(median(rates), median(together)))
