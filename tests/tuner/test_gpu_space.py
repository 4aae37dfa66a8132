"""Where the tuner starts on a GPU, and what its first guesses make of scans and products."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from lanescope.engine.lower import build_program
from lanescope.engine.lower.gpu import DeviceLimits, plan_for_device
from lanescope.profiler.executable import Hardware
from lanescope.profiler.options import Options
from lanescope.profiler.replay import Replay
from lanescope.profiler.stand_in import StandIns
from lanescope.programs import Program, run_program
from lanescope.tuner.analysis import outline_of
from lanescope.tuner.space import Space
from lanescope.tuner.study import Study

from tests.support.opencl import commands

EXAMPLES = Path(str(files("lanescope.resources"))) / "examples"
GPU = Hardware("gpu", "a GPU", 132 << 10, timing="on a device")


def captured(folder, name, *arguments):
    (path := folder / "script.py").write_text(
        f"import runpy\nbuild = runpy.run_path({str(EXAMPLES / name)!r})['build']\n"
        f"pipeline, outputs = build{arguments}\npipeline.realize(outputs)\n"
    )
    capture = run_program(
        Program(path), Options("opencl" if "gpu" in arguments else "cpu"), timed=False
    )
    capture.check()
    return capture.calls[0]


def kernels_of(call, text):
    call = call.rescheduled(text)
    program = build_program(call.pipeline, call.shapes, call.values)
    return plan_for_device(program, DeviceLimits()).kernels


@pytest.mark.parametrize(("schedule", "is_simple"), [("none", True), ("cpu", True), ("gpu", False)])
def test_a_script_with_no_kernels_starts_from_a_simple_gpu_schedule(tmp_path, schedule, is_simple):
    call = captured(tmp_path, "sharpen.py", schedule, 128, 64)
    outline = outline_of(call)
    study = Study(outline, Space(outline, GPU), 0, [], 0)
    assert study.starts_simple == is_simple and not study.uses_host
    kernels = kernels_of(call, study.start_text)
    assert {kernel.group for kernel in kernels} == {(32, 8, 1) if is_simple else (38, 14, 1)}


def test_a_start_whose_output_is_left_to_the_host_is_not_said_to_be_kernel_time(tmp_path):
    call = captured(tmp_path, "sharpen.py", "none", 128, 64).rescheduled(
        "def schedule(funcs):\n"
        "    luma = funcs['luma'].compute_root()\n"
        "    luma.gpu_blocks(*luma.args())\n"
    )
    outline = outline_of(call)
    assert Study(outline, Space(outline, GPU), 0, [], 0).uses_host


def test_the_first_guess_gives_a_thread_the_whole_line_of_a_scan(tmp_path):
    call = captured(tmp_path, "column_scan.py", "none", 64, 1100)
    space = Space(outline_of(call), GPU)
    (kernel,) = kernels_of(call, space.plan(space.guesses()[0]).text)
    assert (kernel.groups, kernel.work_items) == (2, 32)


def test_the_first_guess_for_a_product_shares_its_operands(tmp_path):
    call = captured(tmp_path, "matmul.py", "none", 128, 64)
    space = Space(outline_of(call), GPU)
    (kernel,) = kernels_of(call, space.plan(space.guesses()[0]).text)
    assert len(kernel.local) == 2


def test_a_large_call_with_no_kernels_is_captured_on_the_device(tmp_path):
    pytest.importorskip("pyopencl")
    kept = captured(tmp_path, "column_scan.py", "none", 1024, 1024)
    on_cpu, call = (Replay(kept.with_features(frozenset(f))) for f in ((), ["opencl"]))
    on_cpu.call.run_plainly()
    with commands() as seen:
        StandIns().for_call(call.call).run_plainly()
    assert sum(each.startswith("kernel") for each in seen) == 4
    ours, theirs = (each.images()["smooth"].astype(int) for each in (call, on_cpu))
    assert np.abs(ours - theirs).max() <= 1
