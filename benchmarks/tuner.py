#!/usr/bin/env python3
"""Tunes workloads from no schedule, then sets the results beside Halide's best.

    python benchmarks/tuner.py FOLDER                  # the twelve workloads and the first draft
    python benchmarks/tuner.py FOLDER --compiler lanescope
    python benchmarks/tuner.py FOLDER benchmarks/pipelines/*.py --budget 30

FOLDER gets a schedule file for each. The baseline is the faster of the written schedule and
Adams2019, both under Halide: see side_by_side.py.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
NAMES = """blur tile_metric sharpen corners demosaic pyramid equalize column_scan matmul conv_relu
    tile_metric_first_draft""".split()  # noqa: SIM905


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("workloads", nargs="*", type=Path)
    parser.add_argument("--budget", default="60", help="seconds for each")
    parser.add_argument("--compiler", choices=("halide", "lanescope"), default="halide")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--no-comparison", action="store_true", help="only tune")
    args = parser.parse_args()
    examples = HERE.parent / "resources" / "examples"
    workloads = args.workloads or [examples / f"{name}.py" for name in NAMES]
    if not args.workloads:
        workloads += sorted((HERE / "workloads").glob("*.py"))

    is_halides = args.compiler == "halide"
    args.folder.mkdir(parents=True, exist_ok=True)
    for path in workloads:
        started = time.monotonic()
        command = [sys.executable, "-m", "lanescope", "tune", HERE / "unscheduled.py", "--fresh"]
        options = ["--budget", args.budget, "--seed", args.seed, "--out", args.folder / path.name]
        options += ["--target", "halide" if is_halides else "cpu"]
        options += ["--json", args.folder / f"{path.stem}.json"]
        subprocess.run([*command, *options, "--", path], check=True)
        print(f"in {time.monotonic() - started:.1f} s\n", flush=True)
    if args.no_comparison:
        return 0
    comparison = [sys.executable, HERE / "side_by_side.py", "--tuned", args.folder]
    comparison += ["--module", "halide" if is_halides else "lanescope.halide"]
    status, draft = 0, "1.5" if is_halides else "2"
    for is_draft, mean, worst in ((False, "1.3", "0.95"), (True, draft, draft)):
        if paths := [path for path in workloads if path.stem.endswith("draft") == is_draft]:
            limits = ["--mean", mean, "--worst", worst]
            status |= subprocess.run([*comparison, *limits, *paths]).returncode
    return status


if __name__ == "__main__":
    sys.exit(main())
