"""What the halide and halide:sim targets say of Halide's machine code."""

import linecache
import subprocess
import sys

import lanescope
import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.sim.x86.calibration.host import load_machine
from lanescope.engine.sim.x86.loading import CallSimulation
from lanescope.libhalide.attribution import twin
from lanescope.libhalide.installation import install_dir
from lanescope.profiler.formats import validate
from lanescope.profiler.options import Options
from lanescope.profiler.session import profile_calls
from lanescope.profiler.targets import open_target
from lanescope.profiler.targets.halide.report import ProfilerTotals
from lanescope.programs import Program, run_program

from tests.support.findings import use_avx2
from tests.support.halide_code import HEIGHT, WIDTH, call_for, everything


def record(call, target="halide", **settings):
    options = Options(target, runs=3, is_quick=True, settings=settings)
    (recording,) = profile_calls([call.kept()], options).recordings
    validate(recording)
    return recording


def text_of(site):
    span = site.span
    return linecache.getline(span.file, span.line)[span.column : span.end_column]


def run(tmp_path, text, target="halide"):
    (path := tmp_path / "script.py").write_text(text)
    capture = run_program(Program.from_here(path), Options(target, runs=3, is_quick=True))
    capture.check()
    (recording,) = capture.profile(False).recordings
    validate(recording)
    return recording


def test_each_task_is_in_a_lane_and_each_allocation_is_counted(monkeypatch):
    monkeypatch.setenv("HL_NUM_THREADS", "2")
    recording = record(everything())
    assert [lane.name for lane in recording.lanes][:2] == ["Thread 0", "Thread 1"]
    indices = [
        index
        for lane in recording.lanes
        if "Loop index" in lane.columns
        for kind, index in zip(lane.kinds, lane.columns["Loop index"].values, strict=True)
        if recording.kinds[kind].name == "mixed" and recording.kinds[kind].category == "task"
    ]
    assert sorted(indices) == list(range(HEIGHT + 1))
    tasks = {recording.kinds[k].name for lane in recording.lanes for k in lane.kinds}
    assert {"wave", "out"} <= tasks  # the two sides of async_
    funcs = {func.name: func for func in recording.funcs}
    assert sum(func.share for func in recording.funcs) == pytest.approx(1)
    assert (funcs["rows"].allocations, funcs["wave"].peak_bytes) == (HEIGHT + 1, 4 * WIDTH * 4)
    assert funcs["rows"].points_computed == 2 * WIDTH * (HEIGHT + 1)
    assert max(recording.counters[0].values) >= 4 * WIDTH * (HEIGHT + 1) * 4
    assert recording.roofline.whole.seconds == recording.seconds.median


@pytest.mark.parametrize("cores", [1, 3])
def test_the_simulator_runs_async_and_repeats_itself(cores):
    call = everything()
    executable = open_target(Options("halide", is_quick=True)).compile(call, threads=2)
    loaded = executable.for_simulation(cores)
    simulation = CallSimulation(load_machine("zen3"), loaded)
    outcome = simulation.run()
    executable.run()
    assert loaded.sandbox.copies[-1].tobytes() == call.outputs[0].data.tobytes()
    assert outcome.uses.any(axis=1).sum() == cores
    again = simulation.window(outcome.window.start, outcome.window.end)
    assert len(again.events) > 1000
    starts = [
        set(zip(w.events["core"], w.events["start"], strict=True)) for w in (again, outcome.window)
    ]
    assert len(starts[0] & starts[1]) > 0.9 * len(starts[0])


def test_instructions_lead_to_their_stage_loop_and_load(monkeypatch):
    use_avx2(monkeypatch)
    x, y = hl.vars("x y")
    first, second = (hl.Buffer(np.ones((8, 66), np.float32), name) for name in ("first", "second"))
    inner, root, out = hl.Func("inner"), hl.Func("root"), hl.Func("out")
    inner[x, y] = first[x, y] + 1
    root[x, y] = hl.sqrt(inner[x, y])  # it has no loop of its own
    out[x, y] = root[x, y] / (second[x, y] + second[x + 2, y])
    out[x, y] = hl.floor(out[x, y])
    out.vectorize(x, 8)
    root.compute_at(out, x).vectorize(x)
    recording = record(call_for(out, hl.Buffer(hl.Float(32), [64, 8])), "halide:sim:zen3")

    def places(key, word):
        listing = recording.listings[key]
        lines = zip(listing.text.split("\n"), listing.sites, strict=True)
        sites = {recording.sites[site] for line, site in lines if word in line and site >= 0}
        return {(site.func, text_of(site), site.span.line, site.approximate) for site in sites}

    line = recording.sites[recording.funcs[0].site].span.line  # where `inner` is defined
    assert places("assembly", "vsqrtps") == {("root", "root[x, y]", line + 1, True)}
    assert places("llvm", "sqrt") == places("assembly", "vsqrtps")
    assert places("loop nest", "sqrt") == {("root", "root[x, y]", line + 1, False)}
    assert places("assembly", "vdivps") == {("out", "out[x, y]", line + 2, True)}
    assert {place[2] for place in places("assembly", "vrounds")} == {line + 3}
    assert places("loop nest", "for (out.s0.x") == {("out", "vectorize(x, 8)", line + 4, False)}
    exact = {text for _, text, _, approximate in places("assembly", "") if not approximate}
    assert {"first[x, y]", "vectorize(x, 8)"} <= exact
    assert not any("second" in text for text in exact)  # either of its two reads might be the one
    assert [func.share is None for func in recording.funcs] == [True, False, False]


def test_without_the_twin_loops_still_tell_and_a_note_says_so(monkeypatch):
    use_avx2(monkeypatch)
    monkeypatch.setattr(twin, "with_debug_lines", lambda ir: "what our LLVM cannot read")
    recording = record(everything(), "halide:sim:zen3")
    assert max(recording.funcs, key=lambda func: func.share).name == "wave"
    assert any("placed only by the loop" in note for note in recording.notes)


def test_the_rules_read_halides_instructions(monkeypatch):
    use_avx2(monkeypatch)
    x, y = hl.vars("x y")
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(np.ones((16, 512), np.float32)))

    def rules(partition):
        f = hl.Func("f")
        f[x, y] = image[x - 1, y] + image[x + 1, y]
        f.vectorize(x, 8).partition(x, partition)
        recording = record(call_for(f, hl.Buffer(hl.Float(32), [512, 16])), "halide:sim:zen3")
        return [finding.rule for finding in recording.findings]

    assert rules(hl.Partition.Never)[0] == "no-partition"
    assert "no-partition" not in rules(hl.Partition.Auto)


def test_a_call_in_our_language_runs_halides_code_and_gives_both_times():
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x * 3
    with lanescope.profile(target="halide", runs=3) as profile:
        assert np.asarray(f.realize([4])).tolist() == [0, 3, 6, 9]
    (recording,) = profile.recordings
    seconds = recording.facts["time under the JIT"]
    assert all(text in " ".join(recording.notes) for text in ("may differ", seconds))


EXTERN = """
#include "HalideRuntime.h"
extern "C" int slow(halide_buffer_t *out) {
    for (int x = 0; out->host && x < out->dim[0].extent; x++) {
        volatile int sum = 0;
        for (int k = 0; k < 500; k++) sum = sum + x;
        ((int *)out->host)[x] = sum;
    }
    return 0;
}
"""


@pytest.mark.parametrize("target", ["halide", "halide:sim:zen3"])
def test_an_extern_stage_gets_its_share_and_the_rest_says_why_it_is_missing(tmp_path, target):
    library = tmp_path / "slow.so"
    command = ["g++", "-shared", "-fPIC", f"-I{install_dir()}/include", "-xc++", "-", "-o", library]
    subprocess.run(command, input=EXTERN, text=True, check=True)
    recording = run(
        tmp_path,
        f"""import ctypes, halide as hl
ctypes.CDLL({str(library)!r}, ctypes.RTLD_GLOBAL)
x, made, used = hl.Var("x"), hl.Func("made"), hl.Func("used")
made.define_extern("slow", [], hl.Int(32), 1)
used[x] = made[x] + 1
made.compute_root()
used.realize([256])
""",
        target,
    )
    funcs = {func.name: func for func in recording.funcs}
    assert funcs["made"].share > 0.9
    assert recording.sites[funcs["used"].site].span.line == 5
    assert recording.images["used"].tolist() == [500 * x + 1 for x in range(256)]
    assert any("Nothing was examined" in note and "extern" in note for note in recording.notes)


GPU = """\
import halide as hl
x, y, xi, yi = hl.vars("x y xi yi")
r = hl.RDom([(0, 100)])
root, wave, doubled = hl.Func("root"), hl.Func("wave"), hl.Func("doubled")
root[x, y] = hl.sqrt(x + y)
wave[x, y] = hl.sum(hl.sin(root[x, y] + r))
doubled[x, y] = wave[x, y] * 2
root.compute_root()
wave.compute_root().gpu_tile(x, y, xi, yi, 16, 16)
doubled.realize([128, 128], hl.get_host_target().with_feature(hl.TargetFeature.OpenCL))
"""


def test_a_gpu_schedule_has_whole_shares_of_its_own_funcs(tmp_path):
    (tmp_path / "gpu.py").write_text(GPU)
    command = [
        "run",
        "gpu.py",
        "--target",
        "halide",
        "--runs",
        "3",
        "--images",
        "--save",
        "g.lanes",
    ]
    # In a process of its own, as a driver does not survive the forks of later tests.
    subprocess.run([sys.executable, "-m", "lanescope", *command], cwd=tmp_path, check=True)
    (recording,) = lanescope.load(tmp_path / "g.lanes").recordings
    shares = {func.name: func.share or 0 for func in recording.funcs}
    assert set(shares) == {"root", "sum", "wave", "doubled"}
    assert sum(shares.values()) == pytest.approx(1) and shares["wave"] > 0.5
    assert recording.images["doubled"][0, 0] == pytest.approx(
        2 * np.sin(np.arange(100)).sum(), 1e-3
    )


def test_the_headings_of_halides_report_are_no_funcs():
    totals = ProfilerTotals()
    totals.add(
        " total time: 4 ms  samples: 10  runs: 1  time per run: 4 ms\n"
        "  \x1b[90m\x1b[3m[funcs ::::::::::  3.200ms (80.0%) ::::]\x1b[0m\n"
        "    root:    0.400ms (10.0%)   threads: 1.000  peak: 64  num: 1  avg: 64\n"
        "    wave:    2.800ms (70.0%)   threads: 0.000\n"
        "  \x1b[90m\x1b[3m[buffer copies to device :::  0.800ms (20.0%) ::::]\x1b[0m\n"
        "    root:    0.800ms (20.0%)   threads: 1.000\n"
    )
    assert {name: row.samples for name, row in totals.rows.items()} == {"root": 1, "wave": 7}
    assert totals.copies == {("root", "to device"): 2}
