"""Funcs with a known split of work. The limits are wide, as samples and machines are noisy."""

import errno

import lanescope
import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.profiler.crowding import Crowding
from lanescope.profiler.recorders.threads import probed_runs, samplers

x, y = hl.Var("x"), hl.Var("y")


def churn(value, rounds):
    """One chain of dependent instructions, so its time is in proportion to `rounds`."""
    for _ in range(rounds):
        value = (value ^ (value >> 7)) * 40503
    return value


def chain(heavy_rounds=120, light_rounds=40):
    heavy, light, total = hl.Func("heavy"), hl.Func("light"), hl.Func("total")
    heavy[x, y] = churn(hl.u32(x + y * 977), heavy_rounds)
    light[x, y] = churn(heavy[x, y], light_rounds)
    total[x, y] = light[x, y] + 1
    return heavy, light, total


def profile_of(func, size=(64, 32)):
    with lanescope.profile(runs=5) as profile:
        func.realize(list(size))
    (recording,) = profile.recordings
    return recording, {row.name: row for row in recording.funcs}


class RefusedSampler(samplers.PerfSampler):
    def __init__(self, *arguments):
        raise OSError(errno.EPERM, "not in this container")


@pytest.fixture(params=["first allowed", "perf refused"])
def any_sampler(request, monkeypatch):
    if request.param == "perf refused":
        monkeypatch.setattr(samplers, "SAMPLERS", (RefusedSampler, samplers.SignalSampler))


def slow_loop(name, source, steps):
    """The same inner loop whatever `steps` is."""
    f, r = hl.Func(name), hl.RDom([(0, steps)])
    f[x, y] = source
    f[x, y] = churn(f[x, y] + hl.u32(r.x), 2)
    return f


@pytest.mark.parametrize("schedule", ["root", "rows of a parallel loop"])
def test_a_three_to_one_split_is_found(any_sampler, schedule):
    heavy = slow_loop("heavy", hl.u32(x + y), 600)
    light = slow_loop("light", heavy[x, y], 200)
    total = hl.Func("total")
    total[x, y] = light[x, y]
    for func in (heavy, light):
        func.compute_root() if schedule == "root" else func.compute_at(total.parallel(y), y)
    recording, rows = profile_of(total, (32, 16))
    assert rows["heavy"].share == pytest.approx(0.75, abs=0.1)
    assert rows["light"].share == pytest.approx(0.25, abs=0.1)
    assert sum(row.share for row in rows.values()) == pytest.approx(1)
    assert rows["heavy"].seconds == pytest.approx(rows["heavy"].share * recording.seconds.median)


def test_inlined_funcs_get_their_share(any_sampler):
    recording, rows = profile_of(chain()[2])
    assert rows["heavy"].inlined
    assert rows["heavy"].share == pytest.approx(0.75, abs=0.13)
    assert rows["light"].share == pytest.approx(0.25, abs=0.13)

    hottest = recording.sites[int(recording.site_shares.argmax())].span
    assert "40503" in recording.sources[hottest.file].split("\n")[hottest.line - 1]
    assembly = recording.listings["assembly"]
    assert assembly.basis == "estimated"
    assert assembly.shares.sum() == pytest.approx(1, abs=1e-3)


def test_time_in_a_library_goes_to_the_func_that_called_it(any_sampler):
    angles, total = hl.Func("angles"), hl.Func("total")
    angles[x, y] = hl.asinh(hl.atan2(hl.f64(x + 1), hl.f64(y + 1)))
    total[x, y] = churn(hl.u32(angles[x, y] * 1000), 2)
    angles.compute_root()
    recording, rows = profile_of(total)
    assembly = recording.listings["assembly"]
    calls = np.array(["call" in line for line in assembly.text.split("\n")])
    assert assembly.shares[calls].sum() > 0.6
    assert rows["angles"].share > 0.7


def test_with_no_sampler_shares_come_from_the_timeline(monkeypatch):
    monkeypatch.setattr(samplers, "SAMPLERS", (RefusedSampler,))
    heavy, _, total = chain(200, 1)
    heavy.compute_root()
    recording, rows = profile_of(total, (16, 16))
    assert rows["heavy"].basis == "measured"
    assert rows["heavy"].share > rows["total"].share
    assert rows["light"].share is None
    assert any("No samples" in note for note in recording.notes)


def test_shares_are_of_the_time_that_the_caller_waits(monkeypatch):
    """Equal work, of which one half is spread over four threads."""
    monkeypatch.setenv("HL_NUM_THREADS", "4")
    monkeypatch.setattr(probed_runs, "usable_cores", lambda: 4)
    monkeypatch.setattr(Crowding, "is_high", lambda self: True)  # so the machine has no say
    spread = slow_loop("spread", hl.u32(x + y), 300)
    serial = slow_loop("serial", spread[x, y], 300)
    total = hl.Func("total")
    total[x, y] = serial[x, y]
    spread.compute_root().parallel(y).update().parallel(y)
    serial.compute_root()
    recording, rows = profile_of(total, (32, 16))
    assert rows["serial"].share == pytest.approx(0.8, abs=0.1)
    assert rows["serial"].threads == 1
    assert recording.seconds.noisy
    assert any("had to wait for cores" in note for note in recording.notes)
