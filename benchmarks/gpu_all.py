#!/usr/bin/env python3
"""Takes every GPU figure, in 20 minutes at most. It needs the extras nvidia and halide.

    python benchmarks/gpu_all.py FOLDER [STEP ...]
    python benchmarks/gpu_all.py FOLDER --shrink 32 --budget 15    # a dry run, on any OpenCL device

FOLDER gets each step's output, with its profiles and schedules. A step is stopped once it has used
its own seconds and those that the steps before it left. Without NVIDIA's driver, Halide runs
through OpenCL, and the steps that need counters fall short.
"""

from __future__ import annotations

import argparse
import ctypes
import subprocess
import sys
import time
from pathlib import Path

from lanescope.base.processes import Child

HERE = Path(__file__).parent


def has_cuda() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def steps(folder: Path, budget: float) -> dict[str, tuple[int, list[object]]]:
    """Each one's seconds, and its script with the arguments."""
    halide = "halide:cuda" if has_cuda() else "halide:opencl"
    targets = dict.fromkeys(["opencl", "halide:opencl", halide])
    tuner = ["gpu_tuner.py", "--budget", budget]
    return {
        "units": (120, ["gpu_units.py", *targets, "--save", folder / "units"]),
        "short": (100, ["gpu_units.py", *targets, "--shorter", 8, "--save", folder / "short"]),
        "recompute": (60, ["gpu_findings.py", "--target", halide, "recompute"]),
        "under-halide": (70, [*tuner, "--halide", folder / "both", "tile_metric_first_draft"]),
        "tuner": (380, [*tuner, folder / "tuned"]),
        "findings": (210, ["gpu_findings.py"]),
        "kernels": (260, ["gpu_kernels.py", *["--alone"] * (not has_cuda())]),
    }


def run(command: list[object], log: Path, seconds: float) -> str:
    script, *arguments = map(str, command)
    words = [sys.executable, "-u", HERE / script, *arguments]
    with log.open("w") as file, Child(words, stdout=file, stderr=file) as child:
        try:
            return "fell short" if child.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            return "was stopped"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="STEP", help=", ".join(steps(HERE, 0)))
    parser.add_argument("--shrink", type=int, default=1, help="divide each side by this")
    parser.add_argument("--budget", type=float, default=60, help="seconds for each tuning")
    args = parser.parse_intermixed_args()
    known = steps(args.folder, args.budget)
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"there is no step {unknown[0]!r}; there are {', '.join(known)}")
    args.folder.mkdir(parents=True, exist_ok=True)
    deadline, endings = time.monotonic(), {}
    for name in args.names or known:
        (seconds, command), started = known[name], time.monotonic()
        deadline, log = deadline + seconds, args.folder / f"{name}.txt"
        endings[name] = run([*command, "--shrink", args.shrink], log, deadline - started)
        print(f"== {name} {endings[name]} after {time.monotonic() - started:.0f} s")
        print(log.read_text(errors="replace"), flush=True)
    print(*(f"{name} {ending}" for name, ending in endings.items()), sep="; ")
    return any(ending != "passed" for ending in endings.values())


if __name__ == "__main__":
    sys.exit(main())
