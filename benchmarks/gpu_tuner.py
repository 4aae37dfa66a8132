#!/usr/bin/env python3
"""Tunes workloads on a GPU from no schedule, and holds their kernel times against targets.

    python benchmarks/gpu_tuner.py FOLDER [--budget 60] [--shrink N] [NAME ...]

FOLDER gets a schedule file for each. A time is that of the tuner's finals, which measure the winner
afresh. Floors and targets are an H100's: bytes at 3.0 TB/s, or arithmetic at 67 TFLOP/s.
"""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path

from lanescope.programs import Program, run_program
from lanescope.tuner.session import tune
from lanescope.tuner.settings import TuningSettings

HERE = Path(__file__).parent
# The length of a side, the floor and the target, in microseconds.
WORKLOADS = {
    "column_scan": (8192, 112, 450),
    "matmul": (4096, 2051, 3200),
    "tile_metric_first_draft": (16384, 95, 125),
    "sharpen": (8192, 537, 805),
    "pyramid": (8192, 179, 268),
    "demosaic": (8192, 112, 168),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--budget", type=float, default=60, help="seconds for each")
    parser.add_argument("--shrink", type=int, default=1, help="divide each side by this")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    missed = 0
    for name in args.names:
        side, floor, target = WORKLOADS[name]
        script, sizes = HERE.parent / "resources" / "examples" / f"{name}.py", [side // args.shrink]
        program = Program.from_here(HERE / "unscheduled.py", [str(script), *map(str, sizes * 2)])
        trials, started = args.folder / f"{name}.trials.sqlite", time.monotonic()
        settings = TuningSettings(
            args.budget, trials, "opencl", seed=args.seed, fresh=True, uses_halide=False
        )
        capture = run_program(program, settings.capture_options, timed=False)
        capture.check()
        result = tune(capture, settings, started=started)
        (args.folder / f"{name}.py").write_text(result.file_text() or "")
        found = (result.verdict.seconds or float("inf")) * 1e6
        missed += found > target
        print(f"{name}: {found:.0f} us, {found / floor:.2f}x the floor; the target is {target} us")
        lines = [result.headline(), *result.notes(), f"In {time.monotonic() - started:.1f} s."]
        print("".join(f"    {line}\n" for line in lines), end="", flush=True)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
