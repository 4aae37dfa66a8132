"""On a made-up clock, so that nothing here depends on the machine."""

import itertools

import numpy as np
import pytest
from lanescope.profiler import crowding, timing
from lanescope.profiler.options import Options


@pytest.fixture
def measure(monkeypatch):
    def measure(own, repeats, runs=None, waiting=0.0):
        clock, repeats = [0.0], iter(repeats)

        def run_once():
            seconds = next(repeats)
            clock[0] += seconds
            return seconds

        monkeypatch.setattr(timing, "perf_counter", lambda: clock[0])
        monkeypatch.setattr(crowding, "perf_counter", lambda: clock[0])
        monkeypatch.setattr(crowding, "seconds_waited", lambda _: {"1": 0, "2": clock[0] * waiting})
        stopwatch = timing.Stopwatch(Options(runs=runs))
        for seconds in own:
            stopwatch.add(seconds)
        stopwatch.top_up(run_once)
        return stopwatch.timing()

    return measure


def test_the_first_run_counts_but_stands_apart(measure):
    result = measure([5.0], [1.0, 3.0, 2.0], runs=4)
    assert (result.first_run, result.median, result.min) == (5.0, 2.0, 1.0)
    assert result.samples.tolist() == [5.0, 1.0, 3.0, 2.0]


@pytest.mark.parametrize(("own", "runs"), [(100, None), (7, 3), (1, 1)])
def test_enough_calls_of_the_script_need_no_repeats(measure, own, runs):
    assert len(measure([0.001] * own, [], runs).samples) == own


@pytest.mark.parametrize(("seconds", "fewest", "most"), [(0.0002, 200, 500), (2.0, 4, 5)])
def test_short_and_long_pipelines_both_settle(measure, seconds, fewest, most):
    result = measure([seconds * 3], itertools.repeat(seconds))
    assert fewest <= len(result.samples) <= most
    assert result.median == seconds
    assert not result.noisy


def test_a_drifting_machine_is_called_noisy(measure):
    result = measure([0.001], (0.001 * 1.01**i for i in itertools.count()))
    assert result.noisy
    assert 1.5 <= result.samples.sum() < 1.6
    assert result.interval[1] > 2 * result.interval[0]


def test_a_steady_figure_on_a_crowded_machine_is_noisy_too(measure):
    assert measure([0.001], itertools.repeat(0.001), waiting=0.5).noisy


@pytest.mark.parametrize("count", [6, 10, 23, 200])
def test_the_interval_holds_the_true_median(count):
    draws = np.random.default_rng(1).lognormal(0, 0.3, (600, count))
    intervals = np.array([timing.median_interval(samples) for samples in draws])
    assert 0.93 <= np.mean((intervals[:, 0] <= 1) & (intervals[:, 1] >= 1)) < 1
