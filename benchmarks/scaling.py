"""Whether time and memory grow no faster than the work: ten times the pixels, or the stages.

    python benchmarks/scaling.py

Each case runs in a process of its own, whose peak resident size includes the compiler and the
buffers. Working memory is the pipeline's own storage. Pixels grow twice: from stages that fit in
the cache to stages that do not, and again from there. A plain copy of the image shows what the
machine alone makes of each step. Exits with 1 if any figure grows more than a quarter faster.
"""

from __future__ import annotations

import multiprocessing
import os
import resource
import sys
import time
import timeit
from itertools import pairwise

import lanescope.halide as hl
import numpy as np
from lanescope.engine.codegen.llvm import emit_llvm
from lanescope.engine.lower import lower
from lanescope.engine.runtime.isa import host_isa
from lanescope.engine.runtime.pool import thread_count
from lanescope.halide.internal import call_of

FACTOR = 10
SLACK = 1.25  # for noise
BASE_STAGES, BASE_HEIGHT, WIDTH = 10, 400, 2048


def chain(schedule: str, stages: int, height: int) -> hl.Func:
    """Stencils that alternate between rows and columns."""
    pixels = np.random.default_rng(0).random((height, WIDTH), np.float32)
    x, y, yi = hl.vars("x y yi")
    funcs = [hl.BoundaryConditions.repeat_edge(hl.Buffer(pixels))]
    for n in range(stages):
        source, stage, (dx, dy) = funcs[-1], hl.Func(f"stage{n}"), (n % 2, 1 - n % 2)
        stage[x, y] = (source[x - dx, y - dy] + source[x, y] + source[x + dx, y + dy]) * 0.3125
        funcs.append(stage)
    last = funcs[-1].vectorize(x, 16)
    last.split(y, y, yi, 200).parallel(y)
    for stage in funcs[1:-1]:
        stage.vectorize(x, 16)
        if schedule == "root":
            stage.compute_root().parallel(y, 8)
        else:
            stage.store_at(last, y).compute_at(last, yi)
    return last


def measure(schedule: str, stages: int, height: int) -> dict[str, float]:
    chain(schedule, 1, 200).realize([WIDTH, 200])  # pays the start-up
    func, output = chain(schedule, stages, height), hl.Buffer(hl.Float(32), [WIDTH, height])
    times = []
    for _ in range(12):
        started = time.perf_counter()
        func.realize(output)
        times.append(time.perf_counter() - started)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    call, isa = call_of(func, [output]), host_isa()
    program = lower(call.pipeline, [array.shape for array in call.arrays], call.values)
    working = emit_llvm(program, isa.triple, isa.features).arena_bytes(thread_count())
    return {
        "compile s": times[0] - min(times),
        "run ms": min(times) * 1e3,
        "working MB": working / 1e6,
        "process MB": peak / 1e3,
    }


def copy_seconds(height: int) -> float:
    source, target = np.ones((2, height, WIDTH), np.float32)
    return min(timeit.repeat(lambda: np.copyto(target, source), number=1, repeat=12))


def main() -> int:
    os.environ["LANESCOPE_CACHE_DIR"] = ""
    heights = [BASE_HEIGHT * FACTOR**n for n in range(3)]
    cases = {  # the stages, the height, and the case that it is compared with
        "base": (BASE_STAGES, heights[0], "base"),
        "pixels": (BASE_STAGES, heights[1], "base"),
        "pixels again": (BASE_STAGES, heights[2], "pixels"),
        "stages": (BASE_STAGES * FACTOR, heights[0], "base"),
    }
    is_met = True
    for schedule in ("root", "sliding"):
        rows = {}
        for name, (stages, height, smaller) in cases.items():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                row = rows[name] = pool.apply(measure, (schedule, stages, height))
            ratios = {key: value / rows[smaller][key] for key, value in row.items()}
            is_met &= max(ratios.values()) <= FACTOR * SLACK
            figures = [f"{key} {row[key]:7.2f} ({ratios[key]:4.1f}x)" for key in ratios]
            print(f"{schedule:8}{name:13}", *figures, sep="  ")
    steps = [f"{b / a:.1f}x" for a, b in pairwise(map(copy_seconds, heights))]
    print("a plain copy:", ", then ".join(steps))
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
