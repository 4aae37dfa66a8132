"""From samples of a GPU's counters to verdicts."""

import numpy as np
import pytest
from lanescope import LanescopeError
from lanescope.engine.runtime.nvidia.counters import BUSY
from lanescope.engine.runtime.opencl.commands import Activity, Command, DeviceFacts
from lanescope.profiler.recorders.device.sampling import SampledRun
from lanescope.profiler.recorders.device.units import AlignedRun, add_verdicts
from lanescope.profiler.recorders.device.verdicts import judge
from lanescope.profiler.recording import KernelStats
from lanescope.profiler.recording.builder import RecordingBuilder
from lanescope.profiler.settings import CounterSettings

from tests.support.counters import samples_of

EPOCH = 1_798_694_357_916_154_311  # too large for a float to hold each nanosecond
LEVELS = {"FMA": {"a": 90, "b": 10, "tiny": 5}, "L1": {"a": 20, "b": 80}}


def launches(*rows):
    """Of a name, a start and an end in microseconds."""
    times = [(name, EPOCH + 1000 * start, EPOCH + 1000 * end) for name, start, end in rows]
    return [Command(Activity("kernel", n), 0, 0, 0, times=(a, a, b)) for n, a, b in times]


def judged(commands, samples):
    builder = RecordingBuilder("p", "opencl")
    kernels = {c.activity.name: KernelStats(c.activity.name, 1, 1, 1, 1) for c in commands}
    builder.recording.kernels += kernels.values()
    add_verdicts(builder, DeviceFacts("H", 132, "", 1), [AlignedRun(SampledRun(samples, commands))])
    return kernels, " ".join(builder.recording.notes)


@pytest.mark.parametrize("offset", [0, EPOCH - 70_000, 2 * EPOCH])
def test_each_kernel_gets_its_own_samples_whatever_their_clock(offset):
    rows = [("a", 0, 100), ("b", 101, 200), ("tiny", 203, 206), ("a", 300, 400), ("b", 401, 500)]
    commands = launches(*rows)
    kernels, _ = judged(commands, samples_of(commands, LEVELS, 2000, offset))
    assert kernels["a"].units == pytest.approx({"FMA": 90, "L1": 20}, abs=1)
    assert kernels["b"].units == pytest.approx({"FMA": 10, "L1": 80}, abs=1)
    assert not kernels["tiny"].units and "too short" in kernels["tiny"].verdict


def test_launches_after_the_last_sample_are_left_out():
    commands = launches(("a", 0, 100), ("b", 900, 1000))
    kernels, notes = judged(commands, samples_of(commands[:1], LEVELS, 2000))
    assert (kernels["a"].limit, kernels["b"].verdict) == ("FMA", "")
    assert "1 of the launches still to come" in notes


def test_another_programs_work_gives_no_verdict():
    commands = launches(("a", 0, 100), ("b", 900, 1000))
    samples = samples_of(commands, LEVELS, 2000)
    samples.values[BUSY] = np.maximum(samples.values[BUSY], 60)
    kernels, notes = judged(commands, samples)
    assert not kernels["a"].verdict and "something else was using the GPU" in notes


@pytest.mark.parametrize(
    ("means", "groups", "verdict"),
    [
        ({"Integer": 93, "Issue": 55, "L1": 49}, 999, "the integer unit, at 93% of peak"),
        ({"FMA": 90, "Issue": 97}, 999, "the FMA unit, at 90%"),
        ({"FMA": 45, "Integer": 60, "Issue": 92}, 999, "instruction issue, at 92%"),
        ({"DRAM reads": 45, "DRAM writes": 46, "L2": 60}, 999, "DRAM bandwidth, at 91%"),
        ({"L1": 69, "Resident warps": 31}, 999, "latency, with 31% of warps resident"),
        ({"L1": 5}, 32, "having 32 work-groups for 132 multiprocessors"),
    ],
)
def test_verdicts(means, groups, verdict):
    judge(stats := KernelStats("k", 1, 1, 1, 1, groups=groups), means, 132)
    assert stats.verdict.startswith(f"limited by {verdict}")
    assert (stats.limit is None) == ("busiest" in stats.verdict)


def test_stalls_are_shares_of_the_resident_warps():
    means = {"Resident warps": 50, "barrier": 5, "global memory": 30, "Issue": 40}
    judge(stats := KernelStats("k", 1, 1, 1, 1), means, 132)
    assert list(stats.stalls.items()) == [
        ("global memory", 0.6),
        ("reasons that were not sampled", 0.25),
        ("barrier", 0.1),
    ]


@pytest.mark.parametrize("settings", [{"counters": "yes"}, {"interval": "1"}, {"interval": "x"}])
def test_bad_settings_are_named(settings):
    with pytest.raises(LanescopeError, match=f"the setting {next(iter(settings))} must be"):
        CounterSettings.of(settings)
