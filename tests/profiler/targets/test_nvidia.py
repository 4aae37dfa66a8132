"""A profile that was recorded on an NVIDIA GPU."""

import io

import lanescope
import numpy as np
import pytest
from lanescope.engine.runtime.nvidia.counters import UNITS
from lanescope.profiler.formats.json_report import json_report, read_json_report
from lanescope.profiler.formats.terminal import print_report
from lanescope.profiler.recorders.device.verdicts import judge
from lanescope.profiler.recording import KernelStats

from benchmarks.gpu_units import LIMITS, check
from tests.support.counters import RECORDED
from tests.support.device_recordings import kinds, lane, text_of

TARGETS = ["opencl", "halide:opencl", "halide:cuda"]


@pytest.fixture(scope="module")
def recordings():
    return {each.target: each for each in lanescope.load(RECORDED).recordings}


@pytest.mark.parametrize("target", TARGETS)
def test_each_units_lane_is_busy_while_its_kernel_runs(recordings, target):
    assert check(recordings[target])
    assert {each.name for each in recordings[target].lanes} >= UNITS.keys()


@pytest.mark.parametrize("target", TARGETS)
def test_the_recorded_figures_give_the_four_verdicts(recordings, target):
    for kernel in recordings[target].kernels:
        judge(again := KernelStats(kernel.name, 1, 1, 1, 1), kernel.units, 132)
        assert again.limit == LIMITS[kernel.name]
        assert 0.9 < sum(kernel.stalls.values()) <= 1.02
        assert kernel.units["Resident warps"] <= 100 * kernel.occupancy + 1


@pytest.mark.parametrize("target", TARGETS)
def test_a_sample_leads_to_its_kernels_code_and_back_to_the_source(recordings, target):
    recording = recordings[target]
    shares = lane(recording, "DRAM reads").shares
    kind = recording.kinds[np.bincount(shares.kinds, shares.values).argmax()]
    assert kind in kinds(recording, "Kernels") and "dram.gpu_blocks" in text_of(
        recording, kind.site
    )
    listing = recording.listings[kind.listing]
    assert "dram_s0" in listing.text.split("\n")[kind.code_line - 1]
    assert listing.sites[kind.code_line - 1] == kind.site


def test_the_terminal_gives_verdicts_and_one_line_for_the_multiprocessors(recordings):
    print_report([recordings["opencl"]], page := io.StringIO())
    assert "dram_s0: limited by DRAM bandwidth, at 9" in page.getvalue()
    assert "Multiprocessors (132, each" in page.getvalue() and "SM 0" not in page.getvalue()


def test_the_json_report_has_each_kernels_units(recordings):
    report = json_report([recordings["halide:cuda"]])
    units = {each["name"]: each["units"] for each in report["recordings"][0]["kernels"]}
    assert units["fma_s0"]["FMA"] > 90 and units["fma_s0"]["DRAM"] < 5
    assert {each.name: each.units for each in read_json_report(report)[0].kernels} == units
