"""Oclgrind interprets the kernels, and reports races and accesses outside a buffer.

A CPU device runs a group's work-items one after another, which hides a missing barrier.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

DRIVER = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
pytestmark = pytest.mark.skipif(not DRIVER.exists(), reason="Debian's oclgrind is not installed")

SIZES = {
    "blur": (384, 48),
    "tile_metric": (256, 32),
    "sharpen": (96, 24),
    "corners": (90, 42),
    "demosaic": (64, 32),
    "pyramid": (64, 32),
    "equalize": (256, 8),
    "column_scan": (64, 20),
    "matmul": (64, 64),
    "conv_relu": (24, 1),
}
PRELUDE = """
from lanescope.engine.runtime.opencl.devices import choose_device
from tests.support.languages import load_example
from tests.support.opencl import OPENCL
assert "Oclgrind" in choose_device().name
def run(name, size):
    pipeline, outputs = load_example(name, "lanescope.halide")["build"]("gpu", *size)
    pipeline.realize(outputs, OPENCL)
"""
# Its rows lie backwards, so its first element is not at the start of a word.
FLIPPED = """
import lanescope.halide as hl, numpy as np
image, f, (x, y, xi) = hl.Buffer(np.ones((2, 13), np.uint8)[::-1]), hl.Func(), hl.vars("x y xi")
f[x] = sum(image[16 * x + at, row] for at in range(13) for row in range(2))
f.gpu_tile(x, xi, 1).realize([1], OPENCL)
"""


def complaints(code):
    environment = os.environ | {
        "OCL_ICD_VENDORS": str(DRIVER),
        "LANESCOPE_OPENCL_DEVICE": "oclgrind",
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_MAX_ERRORS": "5",
    }
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", PRELUDE + code],
        cwd=Path(__file__).parents[4],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_the_workloads_and_a_flipped_input_are_clean():
    assert complaints(f"for name, size in {SIZES}.items(): run(name, size)" + FLIPPED) == ""


def test_a_missing_barrier_would_show():
    sabotage = "from lanescope.engine.lower import gpu; gpu.insert_barriers = lambda kernel: None\n"
    assert "data race" in complaints(sabotage + "run('sharpen', (32, 8))")
