"""How long the `npu` target takes to compile, simulate and record a 1024 x 1024 operator.

python benchmarks/npu.py
"""

from __future__ import annotations

import runpy
import statistics
import sys
import time
from collections.abc import Callable
from importlib.resources import files

import lanescope
import lanescope.halide as hl
import numpy as np

TARGET_SECONDS = 2.0
REPEATS = 3
SIDE = 1024


def add_rows(values: np.ndarray) -> np.ndarray:
    """With only `vectorize`, so the compiler stages each row."""
    x, y, total = hl.Var("x"), hl.Var("y"), hl.Func("total")
    total[x, y] = hl.Buffer(values)[x, y] + hl.Buffer(values.T.copy())[x, y]
    return np.array(total.vectorize(x, 64).realize([SIDE, SIDE]))


def measure(name: str, operator: Callable[[], np.ndarray], expected: np.ndarray) -> float:
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        with lanescope.profile("npu") as profile:
            result = operator()
        times.append(time.perf_counter() - began)
        np.testing.assert_allclose(result, expected, 1e-5, 1e-7)
    recording = profile.recordings[0]
    print(
        f"{name:<24} median {statistics.median(times):.2f} s, slowest {max(times):.2f} s;"
        f" {recording.facts['instructions']} instructions, {recording.cycles:,} cycles"
    )
    return max(times)


def main() -> int:
    sys.modules["halide"] = hl
    swish = runpy.run_path(str(files("lanescope.resources") / "examples/npu/swish.py"))["swish"]
    values = np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32)
    flat = values.ravel()
    swished = flat / (1 + np.exp(-flat))
    slowest = max(
        measure("swish, single buffered", lambda: swish(flat, 1), swished),
        measure("swish, double buffered", lambda: swish(flat, 2), swished),
        measure("add, a row at a time", lambda: add_rows(values), values + values.T),
    )
    print(f"target: under {TARGET_SECONDS:g} s; {'met' if slowest < TARGET_SECONDS else 'missed'}")
    return int(slowest >= TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
