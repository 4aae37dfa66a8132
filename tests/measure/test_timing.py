import itertools
from types import SimpleNamespace

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.measure.timing import Contender, estimate_of, in_turns, measure_speedup
from lanescope.profiler.options import Options
from lanescope.profiler.targets import open_target


def test_a_gain_within_the_noise_is_not_sure():
    assert estimate_of([1.3, 0.9, 1.1, 1.2, 0.95, 1.05, 1.15]).low < 1
    assert estimate_of([1.1]).low < 1
    assert estimate_of([1.1] * 14 + [0.5]).low > 1
    assert estimate_of([1.001], is_exact=True).low > 1


@pytest.mark.parametrize("seconds", [40.0, 0.625])
def test_one_disturbed_round_does_not_hide_a_good_gain(seconds):
    old = SimpleNamespace(is_exact=False, turn=lambda: seconds)
    new = SimpleNamespace(turn=itertools.chain([50.0], itertools.repeat(0.5)).__next__)
    gain = measure_speedup(old, new, 0).gain
    assert gain.value == 2 * seconds and gain.low > 1


@pytest.mark.parametrize(("new", "rounds"), [(9.0, 2), (1.0, 8), (0.1, 3)])
def test_in_haste_only_a_close_race_gets_all_its_rounds(new, rounds):
    turns = []
    old = SimpleNamespace(is_exact=False, turn=lambda: turns.append(1) or 1.0)
    speedup = measure_speedup(old, SimpleNamespace(turn=lambda: new), -1, is_hasty=True)
    assert (len(turns), speedup.gain.value) == (rounds, pytest.approx(1 / new))


def test_a_steady_drift_falls_on_all_alike():
    clock = itertools.count()
    rounds = list(itertools.islice(in_turns([clock.__next__] * 3), 2))
    assert rounds == [[0, 1, 2], [5, 4, 3]]


@pytest.mark.parametrize("name", ["cpu", "sim:zen3", "npu", "opencl"])
def test_every_target_runs_a_call_in_place_again_and_again(calls, name):
    x, data = hl.Var("x"), np.arange(64, dtype=np.int32)
    image, doubled = hl.Buffer(data), hl.Func("doubled")
    doubled[x] = image[x] * 2
    if name == "opencl":
        doubled.gpu_tile(x, hl.Var("block"), hl.Var("thread"), 16)
    target = open_target(Options(name))
    doubled.realize(image, hl.Target("-".join(["host", *target.features])))

    old, new = Contender(target, calls[0]), Contender(target, calls[0])
    speedup = measure_speedup(old, new, 0)
    assert new.outputs()[0].tolist() == (data * 2).tolist()
    assert speedup.gain.low <= speedup.gain.value <= speedup.gain.high
    assert (speedup.gain.low == speedup.gain.high == 1) == target.traits.is_simulated
