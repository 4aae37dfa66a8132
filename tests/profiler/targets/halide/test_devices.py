"""Halide's own kernels. Each run has a process of its own, as no driver survives a later fork."""

import ctypes.util
import dataclasses
import os
import subprocess
import sys

import lanescope
import pytest
from lanescope.libhalide.compiler import compile_recipe
from lanescope.profiler.options import Options
from lanescope.profiler.target_table import traits_of, with_compiler
from lanescope.profiler.targets.halide.code import HalideCode
from lanescope.profiler.targets.halide.executable import recipe_of
from lanescope.profiler.targets.halide.kernels import HalideKernels
from lanescope.profiler.targets.halide.watched_runs import ptx_in
from lanescope.programs import Program, run_program

from tests.support.counters import fake_nvidia
from tests.support.device_recordings import kinds, launches, text_of

SCRIPT = """\
import halide as hl, numpy as np
x, y, xo, yo, xi, yi = hl.vars("x y xo yo xi yi")
source = hl.Buffer(np.ones((66, 66), np.float32))
across, down, total = hl.Func("across"), hl.Func("down"), hl.Func()
across[x, y] = source[x, y] + source[x + 1, y]
down[x, y] = across[x, y] + across[x, y + 1]
r = hl.RDom([(0, 64)])
total[y] = 0.0
total[y] += down[r.x, y]
if hl.get_jit_target_from_environment().has_feature(hl.TargetFeature.OpenCL):
    down.compute_root().gpu_tile(x, y, xo, yo, xi, yi, 16, 8)
    across.compute_at(down, xo).gpu_threads(x, y)
    total.gpu_tile(y, yo, yi, 32)
    total.update().gpu_tile(y, yo, yi, 16)
total.realize([64])
"""
IN_PLACE = """\
import halide as hl, numpy as np
x, xi, f = hl.Var("x"), hl.Var("xi"), hl.Func("f")
f[x] = hl.undef(hl.Int(32))
f[x] += 1
f.update().gpu_tile(x, xi, 4)
f.realize(hl.Buffer(np.full(8, 5, np.int32)))
"""
TRIALS = """\
import pathlib, sys
from lanescope.libhalide.loading import PipelineFrame
from lanescope.profiler.options import Options
from lanescope.profiler.replay import Replay
from lanescope.profiler.targets import open_target
from lanescope.programs import Program, run_program
timed = PipelineFrame.run_timed
PipelineFrame.run_timed = lambda *given, **named: timed(*given, **named) + 1e6  # on the host
for name in sys.argv[1:]:
    options = Options("halide:opencl:cpu")
    (call,) = run_program(Program(pathlib.Path(name).absolute()), options, False).calls
    executable = open_target(options).compile(Replay(call).call)
    print(executable.run(), executable.outputs()[0].sum())
"""


def profiled(folder, target, script=SCRIPT, **variables):
    (folder / "sums.py").write_text(script)
    words = ["run", "sums.py", "--target", target, "--runs", "3", "--images", "--save", "a.lanes"]
    command, environment = [sys.executable, "-m", "lanescope", *words], os.environ | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sums")
    finished = profiled(folder, "halide:opencl:0")
    assert finished.returncode == 0, finished.stderr
    return lanescope.load(folder / "a.lanes").recordings[0]


def test_kernels_are_totalled_by_func_and_stage(recording):
    assert recording.compiler == "halide"
    assert recording.images["total"].tolist() == [256] * 64
    assert launches(recording) == {"down_s0": 3, "total_s0": 3, "total_s1": 3}
    assert {k.name: k.work_group for k in recording.kernels}["total_s1"] == (16,)
    funcs = {func.name: func for func in recording.funcs}
    in_total = sum(k.seconds for k in recording.kernels if k.name.startswith("total"))
    assert funcs["total"].seconds == pytest.approx(in_total / 3)
    assert funcs["total"].share + funcs["down"].share == pytest.approx(1)


def test_buffers_stay_on_the_device_between_runs(recording):
    assert [k.name for k in kinds(recording, "Kernels")] == ["down_s0", "total_s0", "total_s1"] * 2
    assert len(kinds(recording, "Copies out")) == 1
    later = next(table for table in recording.tables if table.title == "A later run")
    assert not [row for row in later.rows if "copies" in row[0]]


def test_blocks_source_and_opencl_c_lead_to_each_other(recording):
    listing = recording.listings["opencl"]
    lines, update = listing.text.split("\n"), kinds(recording, "Kernels")[-1]
    assert "total.update().gpu_tile" in text_of(recording, update.site)
    assert "__kernel" in lines[update.code_line - 1] and "_s1_" in lines[update.code_line - 1]
    assert listing.sites[update.code_line - 1] == update.site
    stores = [site for line, site in zip(lines, listing.sites, strict=True) if "] = " in line]
    assert list(dict.fromkeys(recording.sites[site].span.line for site in stores)) == [5, 6, 8, 9]


def test_undoing_an_update_in_place_is_no_part_of_a_run(tmp_path):
    finished = profiled(tmp_path, "halide:opencl", IN_PLACE)
    assert finished.returncode == 0, finished.stderr
    (recording,) = lanescope.load(tmp_path / "a.lanes").recordings
    assert recording.images["f"].tolist() == [6] * 8
    later = next(table for table in recording.tables if table.title == "A later run")
    assert not [row for row in later.rows if "copies" in row[0]]


def test_without_a_c_compiler_the_time_and_the_shares_remain(tmp_path):
    finished = profiled(tmp_path, "halide:opencl", CC="no-such-compiler", LANESCOPE_CACHE_DIR="")
    assert finished.returncode == 0, finished.stderr
    (recording,) = lanescope.load(tmp_path / "a.lanes").recordings
    assert recording.runs == 3 and not recording.kernels
    assert any("no kernel lanes" in note and "apt install" in note for note in recording.notes)


def test_cuda_runs_or_says_what_is_missing(tmp_path):
    finished = profiled(tmp_path, "halide:cuda")
    if ctypes.util.find_library("cuda"):
        assert "cuda" in lanescope.load(tmp_path / "a.lanes").recordings[0].facts["halide target"]
    else:
        assert finished.returncode == 1 and "needs NVIDIA's driver" in finished.stderr


def on_a_fake_driver(folder, cupti_version):
    script = SCRIPT.replace("TargetFeature.OpenCL", "TargetFeature.CUDA")
    finished = profiled(folder, "halide:cuda", script, **fake_nvidia(folder, cupti_version))
    assert finished.returncode == 0, finished.stderr
    (recording,) = lanescope.load(folder / "a.lanes").recordings
    assert recording.runs == 3 and ".entry" in recording.listings["ptx"].text
    return recording


def test_cuda_without_cupti_keeps_the_time_and_the_code(tmp_path):
    recording = on_a_fake_driver(tmp_path, "12.0.0")
    (note,) = (note for note in recording.notes if "lanescope[nvidia]" in note)
    assert note.startswith("There are no kernel lanes") and not recording.kernels


def test_cuda_without_the_right_to_read_counters_keeps_the_kernels(tmp_path):
    recording = on_a_fake_driver(tmp_path, "13.0.0")
    (note,) = (note for note in recording.notes if "unit lanes" in note)
    assert "only administrators" in note
    assert launches(recording) == {"down_s0": 3, "total_s0": 3, "total_s1": 3}
    assert [kernel.max for kernel in recording.kernels] == [5e-6] * 3


def test_trials_are_timed_by_their_kernels_unless_the_host_computes_too(tmp_path):
    (tmp_path / "sums.py").write_text(SCRIPT)
    (tmp_path / "mixed.py").write_text(SCRIPT.replace("    total.", "    # "))
    command = [sys.executable, "-c", TRIALS, "sums.py", "mixed.py"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    (kernels, sum_of_sums), (mixed, sum_of_mixed) = map(str.split, finished.stdout.splitlines())
    assert 0 < float(kernels) < 1e6 < float(mixed)
    assert sum_of_sums == sum_of_mixed == str(256.0 * 64)


def test_halides_ptx_leads_to_the_stages_and_directives(tmp_path):
    (tmp_path / "sums.py").write_text(SCRIPT.replace("if hl.get_jit", "if 1: # "))
    (call,) = run_program(Program(tmp_path / "sums.py"), Options("halide:sim:zen3"), False).calls
    recipe = dataclasses.replace(recipe_of(call), target="host-cuda")
    code = HalideCode(call, compile_recipe(recipe, listings=True))
    text, firsts = HalideKernels(code.conceptual, code.sites).ptx_listing(ptx_in(code.compiled))
    assert sorted(text.sites[line - 1].span.line for line in firsts.values()) == [11, 13, 14]
    stores = [site for line, site in zip(text.lines, text.sites, strict=True) if "\tst." in line]
    found = {(site.span.line, site.approximate) for site in stores}
    assert found == {(5, True), (6, True), (8, False), (9, False)}


def test_each_compiler_has_the_same_devices():
    assert with_compiler("opencl:gpu", "halide") == "halide:opencl:gpu"
    assert with_compiler("halide:cuda", "lanescope") == "opencl"
    assert traits_of("halide:opencl:a:b").name == "halide:opencl"
