"""A device's clocks are checked, not believed."""

import random

import numpy as np
import pyopencl as cl
import pytest
from lanescope.engine.runtime.opencl import clocks
from lanescope.engine.runtime.opencl.commands import Activity, CommandLog
from lanescope.engine.runtime.opencl.devices import choose_device


def measured_unit(monkeypatch, device_clock, latency=50_000):
    now, chance = 10**12, random.Random(0)

    def sleep(seconds):
        nonlocal now
        now += round(seconds * 1e9)

    class Probe:
        def stamp(self):
            before = now
            sleep(latency * chance.uniform(1, 3) / 1e9)
            return before, int(device_clock(chance.randint(before, now))), now

    monkeypatch.setattr(clocks.time, "sleep", sleep)
    return clocks._measure_unit(Probe())


@pytest.mark.parametrize("latency", [20_000, 1_000_000])
@pytest.mark.parametrize("unit", [125 / 3, 1000, 0.5])
def test_another_unit_is_measured(monkeypatch, unit, latency):
    found = measured_unit(monkeypatch, lambda time: time / unit + 77, latency)
    assert found == pytest.approx(unit, rel=0.005)


@pytest.mark.parametrize("latency", [20_000, 10_000_000])
def test_nanoseconds_are_left_exactly_as_they_are(monkeypatch, latency):
    assert measured_unit(monkeypatch, lambda time: time * 1.0001, latency) == 1


@pytest.mark.parametrize("clock", [lambda time: 5, lambda time: time % 70_000])
def test_times_that_follow_no_clock_give_no_unit(monkeypatch, clock):
    assert measured_unit(monkeypatch, clock) is None


def test_logged_times_are_converted(monkeypatch):
    queue, log = choose_device().queue, CommandLog()
    assert clocks.event_unit(queue) == 1
    monkeypatch.setitem(clocks._units, queue.device.int_ptr, 40.0)
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 1 << 20)
    event = cl.enqueue_copy(queue, buffer, np.zeros(1 << 20, np.uint8))
    log.add(Activity("copy in", "write"), 0, queue, event)
    log.settle(patience=60)
    _, start, end = log.commands[0].times
    assert end - start == 40 * (event.profile.end - event.profile.start) > 0
    assert clocks.event_seconds(event) == pytest.approx((end - start) / 1e9)


@pytest.mark.parametrize(("read", "step"), [("now = 7 + reads / 9 * 32;", 32), ("now = 7;", None)])
def test_the_step_of_the_timer_that_kernels_read(read, step):
    assert clocks.timer_step(choose_device().queue, read) == step
