#!/usr/bin/env python3
"""Whether four kernels that are bound by one unit each get that verdict, on an NVIDIA GPU.

    python benchmarks/gpu_units.py                        # needs the extras nvidia and halide
    python benchmarks/gpu_units.py opencl --save FOLDER   # one target, keeping its profile
    python benchmarks/gpu_units.py --shorter 8            # kernels of about 0.1 ms

A unit's busy span is the longest stretch of the sampled run in which its lane is above half of the
kernel's figure, but for dips of up to 8 us. It must be within 5% of the kernel's event, at its
start and in its length.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import lanescope
import numpy as np
from lanescope.profiler.formats.explanations import describe_resources, describe_stalls
from lanescope.profiler.recording import Recording

SCRIPT = Path(__file__).with_name("bound_kernels.py")
LIMITS = {"dram_s0": "DRAM", "fma_s0": "FMA", "special_s0": "Special functions", "l1_s0": "L1"}
TOLERANCE = 0.05
STEP, DIP = 250, 8000  # nanoseconds


def sampled_block(recording: Recording, lane: str, name: str, after: int = 0) -> tuple[int, int]:
    (found,) = (each for each in recording.lanes if each.name == lane)
    return next(
        (int(start), int(length))
        for start, length, kind in zip(found.starts, found.durations, found.kinds, strict=True)
        if start >= after and recording.kinds[kind].name == name
    )


def busy_span(recording: Recording, unit: str, level: float) -> tuple[int, int]:
    """Its start and its length, from the lanes' values alone."""
    first, length = sampled_block(recording, "Runs", "Sampled run")
    levels = np.zeros(length // STEP + 2)
    for lane in recording.lanes:
        if (shares := lane.shares) and lane.name in (unit, f"{unit} reads", f"{unit} writes"):
            for start, span, value in zip(
                shares.starts, shares.durations, shares.values, strict=True
            ):
                if first <= start < first + length:
                    levels[(start - first) // STEP : (start + span - first) // STEP] += value
    changes = np.diff(levels > level, prepend=False, append=False)
    rises, falls = np.flatnonzero(changes).reshape(-1, 2).T
    is_gap = (rises[1:] - falls[:-1]) * STEP > DIP
    rises, falls = rises[np.r_[True, is_gap]], falls[np.r_[is_gap, True]]
    longest = (falls - rises).argmax()
    return first + int(rises[longest]) * STEP, int(falls[longest] - rises[longest]) * STEP


def check(recording: Recording) -> bool:
    kernels = {kernel.name: kernel for kernel in recording.kernels}
    if not any(kernel.units for kernel in kernels.values()):
        print(*recording.notes, sep="\n")
        return False
    run, passed = sampled_block(recording, "Runs", "Sampled run")[0], True
    for name, unit in LIMITS.items():
        kernel = kernels[name]
        start, length = sampled_block(recording, "Kernels", name, run)
        rise, span = busy_span(recording, unit, kernel.units[unit] / 200)
        errors = span / length - 1, (rise - start) / length
        is_right = kernel.limit == unit and max(map(abs, errors)) <= TOLERANCE
        passed &= is_right
        print(f"  {name:11}{kernel.verdict}{'' if is_right else '  WRONG'}")
        print(f"    event {length / 1e3:.1f} us, span {errors[0]:+.1%}, start {errors[1]:+.1%}")
        print(f"    {describe_resources(kernel)}; {describe_stalls(kernel)}")
    print(f"  {recording.facts['device']}; {recording.facts['counters']}")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", default=["opencl", "halide:opencl", "halide:cuda"])
    parser.add_argument("--save", metavar="FOLDER", help="keep the profiles")
    parser.add_argument("--shorter", type=int, default=1, choices=(1, 2, 4, 8), help="times")
    parser.add_argument("--shrink", type=int, default=1, help="as if to divide each side by this")
    args = parser.parse_args()
    if args.save:
        Path(args.save).mkdir(parents=True, exist_ok=True)
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        for target in args.targets:
            print(target, flush=True)
            path = Path(args.save or scratch, f"{target.replace(':', '-')}.lanes")
            words = ["run", SCRIPT, "--target", target, "--runs", "15", "--save", path]
            words += ["--", str(args.shorter), str(min(args.shrink**2, 8192))]
            ran = subprocess.run(
                [sys.executable, "-m", "lanescope", *words], stdout=subprocess.PIPE
            )
            passed &= not ran.returncode and check(lanescope.load(path).recordings[0])
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
