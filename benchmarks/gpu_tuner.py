#!/usr/bin/env python3
"""Tunes workloads on a GPU from no schedule, and holds their kernel times against targets.

    python benchmarks/gpu_tuner.py FOLDER [--budget 60] [--shrink N] [--halide] [NAME ...]

FOLDER gets a schedule file for each. A time is that of the tuner's finals, which measure the winner
afresh. The floor is the fewest bytes at this device's copy rate, or the arithmetic at 67 TFLOP/s.
The targets are for an H100, which copies 3.0 TB/s. A run that outlasts its budget misses too.
With --halide, the winner must get a time under Halide, and need not meet its target.
"""

from __future__ import annotations

import argparse
import sys
import time
from pathlib import Path

from lanescope.engine.runtime.opencl.devices import choose_device
from lanescope.programs import Program, run_program
from lanescope.tuner.session import tune
from lanescope.tuner.settings import TuningSettings

HERE = Path(__file__).parent
# The length of a side, the fewest MiB and float operations, and the target in microseconds.
WORKLOADS = {
    "column_scan": (8192, 320, 0, 450),
    "matmul": (4096, 192, 2 * 4096**3, 3200),
    "tile_metric_first_draft": (16384, 272, 0, 125),
    "sharpen": (8192, 1536, 0, 805),
    "pyramid": (8192, 512, 0, 268),
    "demosaic": (8192, 320, 0, 168),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--budget", type=float, default=60, help="seconds for each")
    parser.add_argument("--shrink", type=int, default=1, help="divide each side by this")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--halide", action="store_true", help="time the winner under Halide too")
    args = parser.parse_intermixed_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    missed, rate = 0, choose_device().copy_rate
    print(f"{choose_device().name} copies {rate / 1e12:.2f} TB/s")
    for name in args.names:
        side, size, operations, target = WORKLOADS[name]
        floor = 1e6 * max((size << 20) / rate, operations / args.shrink / 67e12) / args.shrink**2
        script, sizes = HERE.parent / "resources" / "examples" / f"{name}.py", [side // args.shrink]
        program = Program.from_here(HERE / "unscheduled.py", [str(script), *map(str, sizes * 2)])
        trials, started = args.folder / f"{name}.trials.sqlite", time.monotonic()
        settings = TuningSettings(
            args.budget, trials, "opencl", seed=args.seed, fresh=True, uses_halide=args.halide
        )
        capture = run_program(program, settings.capture_options, timed=False)
        capture.check()
        result = tune(capture, settings, started=started)
        (args.folder / f"{name}.py").write_text(result.file_text() or "")
        found = (result.verdict.seconds or float("inf")) * 1e6
        spent, halides = time.monotonic() - started, result.under_halide
        missed += not (halides and halides.seconds) if args.halide else found > target
        missed += spent > args.budget
        print(
            f"{name}: {found:.0f} us, {found / floor:.2f}x the floor, {floor:.0f}; target {target}"
        )
        lines = [result.headline(), *result.notes(), f"In {spent:.1f} s."]
        print("".join(f"    {line}\n" for line in lines), end="", flush=True)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
