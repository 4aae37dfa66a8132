"""The headline figure: how often to run, and how far to trust the median."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable
from time import perf_counter

import numpy as np

from .crowding import Crowding
from .options import Options
from .recording import Timing

ENOUGH_OWN_CALLS = 50  # a script that calls this often has chosen its own number of runs
# After so many seconds of repeats, an interval this close to the median is steady.
_STEADY = ((0.05, 0.01), (0.12, 0.03), (0.5, 0.05), (1.5, math.inf))
_STEADY_WHEN_QUICK = ((0.04, 0.03), (0.07, math.inf))
_FEWEST_RUNS, _MOST_RUNS = 10, 20_000
_SLOW_SECONDS, _FEWEST_SLOW_RUNS = 3.0, 4  # after this long, fewer runs are enough
_BATCHES = 12
_NOISY_INTERVAL, _NOISY_SPREAD = 0.05, 0.25


def median_interval(samples: np.ndarray) -> tuple[float, float] | None:
    """95% confidence, from order statistics; None where there are too few samples.

    Neighbouring runs are alike when the machine drifts, so the interval also has to hold for the
    medians of consecutive batches.
    """
    if len(samples) < 6:
        return None
    low, high = _ranked_interval(samples)
    if len(samples) >= 2 * _BATCHES:
        medians = np.array([_median(batch) for batch in np.array_split(samples, _BATCHES)])
        batch_low, batch_high = _ranked_interval(medians)
        low, high = min(low, batch_low), max(high, batch_high)
    return low, high


def _ranked_interval(samples: np.ndarray) -> tuple[float, float]:
    ordered, count = np.sort(samples), len(samples)
    outside = max(0, math.floor((count - 1) / 2 - 0.98 * math.sqrt(count)))
    return float(ordered[outside]), float(ordered[count - 1 - outside])


def _median(samples: np.ndarray) -> float:
    ordered, count = np.sort(samples), len(samples)
    return float(ordered[(count - 1) // 2] + ordered[count // 2]) / 2


def _uncertainty(samples: np.ndarray) -> float:
    """Half the interval, as a share of the median."""
    low, high = median_interval(samples) or (samples.min(), samples.max())
    return (high - low) / 2 / max(_median(samples), 1e-12)


class Stopwatch:
    """Collects the seconds of each timed run. The first counts as a run, but stands apart."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._samples = array("d")
        self._was_crowded = False

    @property
    def runs(self) -> int:
        return len(self._samples)

    def add(self, seconds: float) -> None:
        self._samples.append(seconds)

    def top_up(self, run_once: Callable[[], float], activity: str = "Timing") -> None:
        """Repeats up to the number of runs that was asked for, or else until steady."""
        wanted = self._options.runs
        if self.runs >= (wanted or ENOUGH_OWN_CALLS):
            return
        crowding, started = Crowding(), perf_counter()
        next_look = 0.0
        while self.runs < (wanted or _MOST_RUNS):
            self.add(run_once())
            elapsed = perf_counter() - started
            if elapsed >= next_look:
                if wanted is None and self._is_steady(elapsed):
                    break
                self._options.progress(activity, self.runs / wanted if wanted else None)
                next_look = elapsed + 0.025
        self._was_crowded = crowding.is_high()

    def timing(self, compile: float | None = None) -> Timing:
        warm = self._warm()
        median = _median(warm)
        spread = np.ptp(np.sort(warm)[[len(warm) // 4, len(warm) * 3 // 4]])
        unsteady = _uncertainty(warm) > _NOISY_INTERVAL or spread > _NOISY_SPREAD * median
        return Timing(
            median=median,
            min=float(warm.min()),
            interval=median_interval(warm),
            samples=np.array(self._samples),
            compile=compile,
            first_run=self._samples[0],
            noisy=bool(unsteady or self._was_crowded),
        )

    def _warm(self) -> np.ndarray:
        return np.array(self._samples[1:] or self._samples)

    def _is_steady(self, elapsed: float) -> bool:
        if self.runs < _FEWEST_RUNS:
            return elapsed >= _SLOW_SECONDS and self.runs >= _FEWEST_SLOW_RUNS
        steps = _STEADY_WHEN_QUICK if self._options.is_quick else _STEADY
        allowed = [limit for seconds, limit in steps if elapsed >= seconds]
        return bool(allowed) and _uncertainty(self._warm()) <= allowed[-1]
