"""Whether time and memory grow no faster than the work: ten times the pixels, or the stages.

    python benchmarks/scaling.py

Each case runs in a process of its own, whose peak resident size includes the compiler and the
buffers. Working memory is the pipeline's own storage. Exits with 1 if any figure grows more
than a quarter faster, as run time does once a stage outgrows the cache.
"""

from __future__ import annotations

import multiprocessing
import os
import resource
import sys
import time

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


def main() -> int:
    os.environ["LANESCOPE_CACHE_DIR"] = ""
    cases = {
        "base": (BASE_STAGES, BASE_HEIGHT),
        f"{FACTOR}x pixels": (BASE_STAGES, BASE_HEIGHT * FACTOR),
        f"{FACTOR}x stages": (BASE_STAGES * FACTOR, BASE_HEIGHT),
    }
    is_met = True
    for schedule in ("root", "sliding"):
        rows = []
        for name, size in cases.items():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                rows.append(pool.apply(measure, (schedule, *size)))
            ratios = {key: value / rows[0][key] for key, value in rows[-1].items()}
            is_met &= max(ratios.values()) <= FACTOR * SLACK
            figures = [f"{key} {rows[-1][key]:6.2f} ({ratios[key]:4.1f}x)" for key in ratios]
            print(f"{schedule:8}{name:11}", *figures, sep="  ")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
