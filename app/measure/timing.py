"""Times schedules in short turns, so that whatever else the machine does falls on all alike."""

from __future__ import annotations

import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..profiler.calls import Call
from ..profiler.crowding import Crowding
from ..profiler.recording import Timing
from ..profiler.recording.compare import Estimate, estimate_median
from ..profiler.replay import Replay
from ..profiler.targets.base import Target
from ..profiler.timing import median_interval

TURN_SECONDS = 0.008  # of runs, for one figure
_FEWEST_RUNS, _MOST_RUNS = 3, 200  # in a turn
_FEWEST_ROUNDS, _FEWEST_LONG_ROUNDS, _LONG_SECONDS = 8, 3, 3.0
_LIKELY_GAIN = 1.15  # which noise alone seldom gives a median
_CLEAR_GAIN = 1.5  # which it hardly gives even a few rounds in a row


class Contender:
    """A call, compiled for a target, with buffers of its own."""

    def __init__(self, target: Target, call: Call) -> None:
        self._traits, self._replay = target.traits, Replay(call)
        self.executable = target.compile(self._replay.call)
        self.executable.poison_outputs()
        self._seconds: float | None = None

    @property
    def is_exact(self) -> bool:
        """Whether every run takes the same time."""
        return self._traits.is_simulated

    def run(self) -> float:
        if self._seconds is None or not self.is_exact:
            self._replay.reset()
            self._seconds = self.executable.run()
        return self._seconds

    def outputs(self) -> list[np.ndarray]:
        """It runs if need be. They are its own buffers, which later runs write again."""
        if self._seconds is None:
            self.run()
        if self._traits.runs_on == "gpu":  # whose new memory may hold another run's results
            self.executable.poison_outputs()
            self.run()
        return self.executable.outputs()

    def turn(self, seconds: float = TURN_SECONDS) -> float:
        """The median of the runs that fit, without the first, which warms the caches."""
        if self.is_exact:
            return self.run()
        if self._seconds is None:
            self.run()
        with self.executable.steadied():
            started, times = time.perf_counter(), [self.run()]
            is_long = times[0] > 4 * seconds
            while not is_long and len(times) < _MOST_RUNS:
                times.append(self.run())
                is_enough = len(times) > _FEWEST_RUNS or sum(times) > 3 * seconds
                if is_enough and time.perf_counter() - started > seconds:
                    break
        return statistics.median_low(times[1:] or times)


def in_turns(turns: Sequence[Callable[[], float]]) -> Iterator[list[float]]:
    """Round after round, a time from each. Every other round goes backwards, to cancel drift."""
    for step in itertools.cycle((1, -1)):
        yield [turn() for turn in turns[::step]][::step]


def estimate_of(figures: Sequence[float], is_exact: bool = False) -> Estimate:
    """The median of times or of their ratios, with the interval that a profile's time has."""
    samples = np.array(figures)
    timing = Timing(float(np.median(samples)), min(figures), samples=samples)
    timing.basis, timing.interval = (
        "simulated" if is_exact else "measured",
        median_interval(samples),
    )
    return estimate_median(timing)


class Speedup(NamedTuple):
    old: float  # seconds
    new: float
    gain: Estimate  # old over new, round by round. It is surely faster where `gain.low > 1`.
    is_noisy: bool = False


def speedup_of(rounds: Sequence[Sequence[float]], is_exact: bool = False) -> Speedup:
    """Each round holds the old time and the new."""
    old, new = (statistics.median(column) for column in zip(*rounds, strict=True))
    return Speedup(old, new, estimate_of([a / max(b, 1e-12) for a, b in rounds], is_exact))


def measure_speedup(
    old: Contender, new: Contender, seconds: float = 0.4, is_hasty: bool = False
) -> Speedup:
    """If it `is_hasty`, a few rounds do where every one says the same, by a wide margin."""
    crowding, started, rounds = Crowding(), time.perf_counter(), []
    for times in in_turns([old.turn, new.turn]):
        rounds.append(times)
        elapsed = time.perf_counter() - started
        fewest = _FEWEST_LONG_ROUNDS if elapsed > _LONG_SECONDS else _FEWEST_ROUNDS
        if old.is_exact or (is_hasty and _is_plain(rounds, elapsed > seconds)):
            break
        if elapsed > seconds and len(rounds) >= fewest:
            # Among so few rounds, one that was disturbed puts even a good gain in doubt.
            gain = speedup_of(rounds).gain
            if gain.value < _LIKELY_GAIN or gain.low > 1 or len(rounds) >= 3 * _FEWEST_ROUNDS:
                break
    is_noisy = not old.is_exact and crowding.is_high()
    return speedup_of(rounds, old.is_exact)._replace(is_noisy=is_noisy)


def _is_plain(rounds: Sequence[Sequence[float]], is_overdue: bool) -> bool:
    """A loser needs no exact figure. A winner gets its time, as it is ranked by one."""
    loses = all(new > _CLEAR_GAIN * old for old, new in rounds)
    wins = all(old > _CLEAR_GAIN * new for old, new in rounds)
    return (loses and len(rounds) > 1) or (
        wins and is_overdue and len(rounds) >= _FEWEST_LONG_ROUNDS
    )
