#!/usr/bin/env python3
"""What capturing adds to the wall time of a plain OpenCL program.

    python benchmarks/opencl_capture.py [PROGRAM ...]    # by default one in Python and one in C

A script runs in this process, plainly and captured in turn. So Python's start and the driver's
first build, which would hide the cost, are left out. A C or C++ source is built once, and then runs
with and without the layer in turn. Making the recording afterwards is shown apart. The figure is
the median ratio of neighbouring runs.
"""

from __future__ import annotations

import argparse
import gc
import runpy
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from lanescope.base.processes import Child
from lanescope.engine.runtime.opencl.layer import opencl_layer
from lanescope.engine.runtime.opencl.layer_log import read_logs
from lanescope.profiler.options import no_progress
from lanescope.programs import Program
from lanescope.programs.cpp.run import built
from lanescope.programs.opencl.hooks import capturing
from lanescope.programs.opencl.recording import record

ROOT = Path(__file__).parent.parent
PROGRAMS = [
    ROOT / "resources" / "examples" / "merge_sort.py",
    ROOT / "tests" / "programs" / "opencl" / "cases" / "two_kernels.c",
]


def plainly(script: Path) -> float:
    gc.collect()
    started = time.perf_counter()
    kept = runpy.run_path(str(script), run_name="__main__")
    seconds = time.perf_counter() - started
    kept.clear()  # not timed: a capture puts off the end of the script's context
    return seconds


def captured(script: Path) -> tuple[float, float]:
    recordings: list[object] = []
    gc.collect()
    started = time.perf_counter()
    with capturing(lambda recording, _: recordings.append(recording)):
        kept = runpy.run_path(str(script), run_name="__main__")
        ran = time.perf_counter()
    if not recordings:
        raise SystemExit(f"{script} launched nothing")
    seconds = ran - started, time.perf_counter() - ran
    kept.clear()
    return seconds


def natively(executable: Path, variables: dict[str, str] | None = None) -> float:
    started = time.perf_counter()
    with Child([executable], stdout=subprocess.DEVNULL, env=variables) as child:
        if child.wait():
            raise SystemExit(f"{executable.name} failed")
    return time.perf_counter() - started


def under_the_layer(executable: Path) -> tuple[float, float]:
    with opencl_layer(no_progress) as layer:
        seconds, ran = natively(executable, layer.variables), time.perf_counter()
        if record(executable.name, read_logs(layer.logs()), "") is None:
            raise SystemExit(f"{executable.name} launched nothing")
        return seconds, time.perf_counter() - ran


def compare(
    path: Path,
    alone: Callable[[Path], float],
    watched: Callable[[Path], tuple[float, float]],
    count: int,
) -> float:
    """Gives the percentage that capture adds."""
    alone(path)
    watched(path)
    rounds = []
    for number in range(count):
        if number % 2:
            rounds.append((alone(path), *watched(path)))
        else:
            later = watched(path)
            rounds.append((alone(path), *later))
    plain, with_capture, afterwards = map(statistics.median, zip(*rounds, strict=True))
    added = 100 * (statistics.median(during / before for before, during, _ in rounds) - 1)
    print(
        f"{path.stem}: alone {plain * 1e3:.1f} ms, captured {with_capture * 1e3:.1f} ms:"
        f" {added:+.1f}%; the recording takes {afterwards * 1e3:.1f} ms afterwards"
    )
    return added


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("programs", nargs="*", type=Path, default=PROGRAMS)
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--limit", type=float, default=5, help="percent")
    args = parser.parse_args()

    added = []
    for path in args.programs:
        if path.suffix == ".py":
            added.append(compare(path, plainly, captured, args.rounds))
        else:
            with built(Program.from_here(path), no_progress, uses_halide=False) as (_, executable):
                added.append(compare(executable, natively, under_the_layer, args.rounds))
    return 0 if max(added) < args.limit else 1


if __name__ == "__main__":
    sys.exit(main())
