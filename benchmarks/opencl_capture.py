#!/usr/bin/env python3
"""What capturing adds to the wall time of a plain PyOpenCL program.

    python benchmarks/opencl_capture.py [SCRIPT]      # by default the merge sort

The script runs in this process, plainly and captured in turn. So Python's start and the driver's
first build, which would hide the cost, are left out. Making the recording afterwards is shown
apart. The figure is the median ratio of neighbouring runs.
"""

from __future__ import annotations

import argparse
import gc
import runpy
import statistics
import sys
import time
from pathlib import Path

from lanescope.programs.opencl.hooks import capturing

MERGE_SORT = Path(__file__).parent.parent / "resources" / "examples" / "merge_sort.py"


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
    with capturing(recordings.extend):
        kept = runpy.run_path(str(script), run_name="__main__")
        ran = time.perf_counter()
    if not recordings:
        raise SystemExit(f"{script} launched nothing")
    seconds = ran - started, time.perf_counter() - ran
    kept.clear()
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("script", nargs="?", type=Path, default=MERGE_SORT)
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--limit", type=float, default=5, help="percent")
    args = parser.parse_args()

    plainly(args.script)
    captured(args.script)
    rounds = []
    for number in range(args.rounds):
        if number % 2:
            rounds.append((plainly(args.script), *captured(args.script)))
        else:
            later = captured(args.script)
            rounds.append((plainly(args.script), *later))
    alone, with_capture, afterwards = map(statistics.median, zip(*rounds, strict=True))
    added = 100 * (statistics.median(during / plain for plain, during, _ in rounds) - 1)
    print(
        f"alone {alone * 1e3:.1f} ms, captured {with_capture * 1e3:.1f} ms: {added:+.1f}%;"
        f" the recording takes {afterwards * 1e3:.1f} ms afterwards"
    )
    return 0 if added < args.limit else 1


if __name__ == "__main__":
    sys.exit(main())
