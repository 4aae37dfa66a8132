"""Pipelines on the `opencl` target."""

import re
from collections import Counter

import lanescope
import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.codegen.opencl import services
from lanescope.engine.runtime.nvidia import cupti
from lanescope.engine.runtime.opencl.devices import choose_device
from lanescope.engine.runtime.opencl.kernels import DeviceProgram
from lanescope.profiler.formats import validate
from lanescope.profiler.targets.opencl import further_runs, multiprocessors, recorder

from tests.support.counters import FakeSampler, samples_of
from tests.support.opencl import planned, text_at

x, y, xi, yi = hl.vars("x y xi yi")


def pipeline():
    """`table` is on the host, and `across` in local memory."""
    image = hl.Buffer(np.ones((66, 64), np.float32), "image")
    table, across, blur = hl.Func("table"), hl.Func("across"), hl.Func("blur")
    table[x] = hl.f32(x)
    across[x, y] = image[x, y] * table[x]
    blur[x, y] = across[x, y] + across[x, y + 2]
    table.compute_root()
    blur.gpu_tile(x, y, xi, yi, 16, 8)
    across.compute_at(blur, x).gpu_threads(x, y)
    return blur


def profiled(func, target="opencl", calls=3, runs=10):
    output = hl.Buffer(hl.Float(32), [64, 64])
    with lanescope.profile(target=target, runs=runs) as profile:
        for _ in range(calls):
            func.realize(output)
        assert output[5, 9] == 10
    (recording,) = profile.recordings
    validate(recording)
    return recording


@pytest.fixture(scope="module")
def recording():
    return profiled(pipeline(), "opencl:cpu")


def blocks(recording, name):
    lane = next(lane for lane in recording.lanes if lane.name == name)
    return [recording.kinds[kind] for kind in lane.kinds]


def test_the_figures_of_a_kernel(recording):
    (kernel,) = recording.kernels
    assert (recording.runs, kernel.name, kernel.launches) == (10, "blur_s0", 10)
    assert (kernel.work_group, kernel.local_bytes) == ((16, 10), 16 * 10 * 4)
    assert 0 < kernel.min <= kernel.seconds / 10 <= kernel.max
    moved = 4 * (66 * 64 + 64 + 64 * 64)
    assert kernel.bytes_per_second == pytest.approx(10 * moved / kernel.seconds)
    assert "device copy rate" in recording.facts


def test_the_lanes(recording):
    assert {kind.category for kind in blocks(recording, "Host")} == {
        "build",
        "compute",
        "enqueue",
        "wait",
    }
    copied = Counter(kind.name for kind in blocks(recording, "Copies in"))
    assert copied == {"image": 1, "table": len(blocks(recording, "Kernels"))}
    assert [kind.name for kind in blocks(recording, "Copies out")] == ["blur"]
    assert not any(lane.name.startswith("SM") for lane in recording.lanes)
    assert any("need an NVIDIA GPU" in note for note in recording.notes)


def test_a_kernels_block_leads_to_its_directive_and_its_code(recording):
    kind = blocks(recording, "Kernels")[0]
    assert "blur.gpu_tile" in text_at(recording.sites[kind.site].span)
    assert "void blur_s0(" in recording.listings[kind.listing].text.split("\n")[kind.code_line - 1]


def test_funcs_that_share_a_kernel_are_estimates(recording):
    rows = {row.name: row for row in recording.funcs}
    assert [rows[n].basis for n in ("table", "across", "blur")] == [
        "measured",
        "estimated",
        "estimated",
    ]
    assert sum(row.share for row in rows.values()) == pytest.approx(1)
    assert (rows["across"].points_computed, rows["across"].points_needed) == (64 * 80, 64 * 66)


def test_repeats_do_not_touch_an_output_that_is_updated_in_place():
    f = hl.Func("f")
    f[x] = hl.undef(hl.Int(32))
    f[x] += 1
    f.update().gpu_tile(x, xi, 4)
    counts = np.zeros(8, np.int32)
    with lanescope.profile(target="opencl", runs=6, images=True) as profile:
        f.realize(hl.Buffer(counts))
    (recording,) = profile.recordings
    assert counts.tolist() == recording.images["f"].tolist() == [1] * 8
    later = next(table for table in recording.tables if table.title == "A later run")
    assert not [row for row in later.rows if "copies" in row[0]]


def test_a_call_that_asks_for_metal_is_recorded_with_a_note():
    with lanescope.profile(runs=1) as profile:
        pipeline().realize([64, 64], hl.Target("host-metal"))
    (recording,) = profile.recordings
    assert recording.target == "opencl"
    assert "asks for Metal" in recording.notes[0]


@pytest.fixture
def stamping(monkeypatch):
    """Lets PoCL take stamps: its clock counts cycles, and it has three multiprocessors."""
    device = choose_device("cpu")
    assert not device.limits.runs_ptx
    portable = iter(
        ["nanoseconds = __builtin_readcyclecounter();", "multiprocessor = first / words % 3;"]
    )
    helpers = re.sub(r"asm volatile.*", lambda _: next(portable), services.STAMP_HELPERS)
    monkeypatch.setattr(services, "STAMP_HELPERS", helpers)
    monkeypatch.setattr(device, "runs_ptx", True)
    monkeypatch.setitem(vars(device), "timer_step", 1)
    monkeypatch.setattr(DeviceProgram, "ptx", None)


def test_a_detail_run_splits_each_work_group_by_func(stamping):
    recording = profiled(pipeline(), "opencl:cpu")
    lanes = [lane for lane in recording.lanes if lane.name.startswith("SM") and len(lane.starts)]
    assert len(lanes) == 3
    seen = {}
    for number, lane in enumerate(lanes):
        for group, kind in zip(lane.columns["work-group"].values, lane.kinds, strict=True):
            assert group % 3 == number
            seen.setdefault(int(group), []).append(recording.kinds[kind].name)
    assert seen == {group: ["across", "blur"] for group in range(32)}
    kind = blocks(recording, "SM 0")[0]
    assert "across[x, y] =" in text_at(recording.sites[kind.site].span)
    assert recording.sites[recording.listings["opencl"].sites[kind.code_line - 1]].func == "across"
    assert recording.kernels[0].launches == 10
    assert "%" in recording.facts["detail run"]


@pytest.fixture
def sampling(stamping, monkeypatch):
    """Gives PoCL counters, by which FMA is at 90% in each kernel of the latest run."""
    runs, real = [], recorder._run

    def run(*arguments):
        runs.append(real(*arguments))
        return runs[-1]

    class Sampler(FakeSampler):
        def stop(self):
            return samples_of(runs[-1].commands, {"FMA": 90}, interval=200)

    monkeypatch.setattr(recorder, "_run", run)
    monkeypatch.setattr(further_runs, "Sampler", Sampler)
    monkeypatch.setattr(further_runs, "require_nvidia", lambda device: b"")


def test_sampled_runs_give_lanes_and_verdicts_and_stay_out_of_the_figures(sampling):
    recording = profiled(pipeline(), "opencl:cpu")
    (kernel,) = recording.kernels
    assert (recording.runs, len(recording.seconds.samples), kernel.launches) == (10, 10, 10)
    assert kernel.verdict == "limited by the FMA unit, at 90% of peak"
    assert {kind.name for kind in blocks(recording, "Runs")[-2:]} == {"Sampled run", "Detail run"}
    lanes = {lane.name: lane for lane in recording.lanes}
    assert len(lanes["FMA"].shares.known) == 2
    assert lanes["SM 0"].parent == "Multiprocessors"


def test_counters_can_be_turned_off(sampling):
    with lanescope.profile(target="opencl:cpu", runs=1, settings={"counters": "off"}) as profile:
        pipeline().realize([64, 64])
    names = {lane.name for lane in profile.recordings[0].lanes}
    assert "SM 0" in names and "FMA" not in names


def test_forbidden_counters_cost_one_note_and_nothing_else(sampling, monkeypatch):
    monkeypatch.setattr(cupti, "exported", lambda name: lambda *_: 35)
    monkeypatch.setattr(FakeSampler, "open", lambda *_: cupti.call("cuptiPmSamplingEnable"))
    recording = profiled(pipeline(), "opencl:cpu")
    (note,) = (note for note in recording.notes if "unit lanes" in note)
    assert "only administrators" in note and "ERR_NVGPUCTRPERM" in note
    assert blocks(recording, "SM 0") and recording.kernels[0].launches == 10


def test_without_cupti_only_the_units_are_missing(stamping, monkeypatch):
    monkeypatch.setattr(cupti, "WHEEL", "lanescope-no-such-wheel")
    recording = profiled(pipeline(), "opencl:cpu")
    (note,) = (note for note in recording.notes if "unit lanes" in note)
    assert "CUPTI is not installed" in note and "lanescope[nvidia]" in note
    assert blocks(recording, "SM 0") and recording.kernels[0].launches == 10


@pytest.mark.parametrize(("step", "words"), [(10**12, "rounded to that"), (None, "not advance")])
def test_a_coarse_clock_does_not_share_a_kernel_out(stamping, monkeypatch, step, words):
    monkeypatch.setitem(vars(choose_device("cpu")), "timer_step", step)
    recording = profiled(pipeline(), "opencl:cpu")
    assert any(words in note for note in recording.notes)
    monkeypatch.setattr(choose_device("cpu"), "runs_ptx", False)
    counted = profiled(pipeline(), "opencl:cpu")
    found, expected = ({f.name: f.share for f in each.funcs} for each in (recording, counted))
    assert found["across"] / found["blur"] == pytest.approx(expected["across"] / expected["blur"])


def test_launches_beyond_the_cap_are_said_to_be_missing(stamping, monkeypatch):
    monkeypatch.setattr(multiprocessors, "MAX_BLOCKS", 10)
    assert any("too many work-groups" in note for note in profiled(pipeline(), "opencl:cpu").notes)


@pytest.mark.parametrize(("rows", "stages", "stamps"), [(4, [1, 1], 8), (64, [2], 1)])
def test_stages_that_alternate_too_often_are_merged(rows, stages, stamps):
    across, blur = hl.Func("across"), hl.Func("blur")
    across[x, y] = x * y
    blur[x, y] = across[x, y] + across[x + 1, y]
    blur.tile(x, y, xi, yi, 16, rows).gpu_blocks(x, y).gpu_threads(xi)
    across.compute_at(blur, yi).gpu_threads(x)
    plan = services.plan_stamps(planned(blur, [64, 64]).kernels[0])
    assert ([len(stage) for stage in plan.stages], plan.words - 3) == (stages, stamps)
