#!/usr/bin/env python3
"""How long large pipelines take from definition to first result, here and under Halide.

    python benchmarks/compile_time.py [--rounds N] [NAME...]

Each round starts a fresh process for each compiler, warms it up on a trivial pipeline, and turns
the cache of compiled code off. It fails if results differ, or if Lanescope is the slower.
"""

import argparse
import importlib
import multiprocessing
import os
import statistics
import sys
import time

import numpy as np
from large_pipelines import HEIGHT, PIPELINES, WIDTH
from side_by_side import agree, funcs_by_name, warm_up


def first_result(module, name):
    """The seconds on the clock and of all threads, the result, and the number of Funcs."""
    hl = importlib.import_module(module)
    warm_up(hl)
    started, used = time.perf_counter(), time.process_time()
    output = PIPELINES[name](hl)
    result = output.realize([WIDTH, HEIGHT])
    seconds = time.perf_counter() - started, time.process_time() - used
    return seconds, np.array(result), len(funcs_by_name(hl, hl.Pipeline(output)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=", ".join(PIPELINES))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(PIPELINES):
        parser.error(f"there is no pipeline {unknown.pop()}")
    os.environ["LANESCOPE_CACHE_DIR"] = ""
    met = True
    for name in arguments.names or PIPELINES:
        runs = {"lanescope.halide": [], "halide": []}
        for _ in range(arguments.rounds):
            for module, results in runs.items():
                with multiprocessing.get_context("spawn").Pool(1) as process:
                    results.append(process.apply(first_result, (module, name)))
        (ours, our_cpu), (theirs, their_cpu) = (
            [statistics.median(run[0][clock] for run in results) for clock in (0, 1)]
            for results in runs.values()
        )
        _, wanted, funcs = runs["halide"][0]
        same = agree(runs["lanescope.halide"][0][1], wanted)
        met &= same and ours <= theirs
        print(
            f"{name:16} {funcs:3} Funcs, {'same' if same else 'DIFFERS'}: {ours:5.2f} s, Halide"
            f" {theirs:5.2f} s, {theirs / ours:4.2f}x | CPU {our_cpu:5.2f} s, {their_cpu:5.2f} s",
            flush=True,
        )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
