"""A device's times are moved to the host's clock."""

import pytest
from lanescope.engine.runtime.opencl.commands import Activity, Command
from lanescope.profiler.recorders.device.timeline import executions

KERNEL, QUEUE = Activity("kernel", "k"), object()


def launch(called, device_clock, call=4_000):
    """It is stamped 2 us into its call, starts 30 us later, and runs for 7 us."""
    times = tuple(device_clock(called + after) for after in (2_000, 32_000, 39_000))
    return Command(KERNEL, called, called + call, 1, QUEUE, times=times)


@pytest.mark.parametrize("rate", [1, 1.0001, 0.9999])
def test_starts_are_within_a_call_of_the_truth_even_where_clocks_drift(rate):
    def device_clock(time):
        return 1_700_000_000_000_000_000 + round(time * rate)

    commands = [launch(time, device_clock) for time in range(10**9, 6 * 10**9, 10**7)]
    for command, ran in executions(commands).items():
        assert ran.start == pytest.approx(command.called + 32_000, abs=4_000)
        assert ran.end - ran.start == pytest.approx(7_000, abs=2)


def test_a_driver_that_leaves_the_queued_time_unset_never_runs_before_the_call():
    commands = [launch(time, lambda t: t + 555) for time in (10**9, 2 * 10**9)]
    for command in commands:
        command.times = (0, *command.times[1:])
    assert all(ran.start >= command.called for command, ran in executions(commands).items())
