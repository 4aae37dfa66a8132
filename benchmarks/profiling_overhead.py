"""What recording the thread timeline costs, against plain runs of the same pipeline.

    python benchmarks/profiling_overhead.py [SCRIPT ...]

It measures the last pipeline that each script realises, by default the examples. Probed and plain
runs alternate, and the figure is the median ratio of neighbouring runs.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from pathlib import Path

from lanescope.engine.runtime.pool import thread_count
from lanescope.profiler.options import Options
from lanescope.profiler.recorders.counts import count_work
from lanescope.profiler.recorders.threads.probed_runs import Probed
from lanescope.profiler.recorders.threads.sampling import take_samples
from lanescope.profiler.recorders.threads.shares import SampleShares
from lanescope.profiler.recording.machine import cpu_name
from lanescope.profiler.replay import Replay
from lanescope.profiler.targets.cpu import CpuTarget
from lanescope.programs import Program, run_program

EXAMPLES = Path(__file__).parent.parent / "resources" / "examples"
WORKLOADS = (
    *("blur", "tile_metric", "sharpen", "corners", "demosaic"),
    *("pyramid", "equalize", "column_scan", "matmul", "conv_relu"),
)
TARGET = 0.02


def measure(script: Path, seconds: float) -> tuple[float, int]:
    """The overhead, and the number of timed scopes."""
    capture = run_program(Program.from_here(script), Options())
    capture.check()
    replay = Replay(capture.calls[-1])
    executable = CpuTarget("", Options()).compile(replay.call)
    rough, code = min(executable.run() for _ in range(3)), executable.code

    samples = take_samples(executable, replay, code, rough, 0.1) if code else None
    if samples is None:
        sys.exit("This system allows no sampling, on which the choice of probes rests.")
    names = [func.name for func in executable.funcs]
    func_seconds = SampleShares(code, samples, names, names[-1]).seconds_within()
    counts = count_work(executable.lowered.scheduled, replay)
    probed = Probed(executable, executable.probed(counts, func_seconds), replay)
    blocks = sum(len(spans.starts) for spans in probed.record(rough).run.spans)

    ratios, deadline = [], time.perf_counter() + seconds
    while len(ratios) < 10 or time.perf_counter() < deadline:
        ratios.append(probed.ratio(probed_first=len(ratios) % 2 == 0))
    return statistics.median(ratios) - 1, blocks


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scripts", nargs="*", type=Path)
    parser.add_argument("--seconds", type=float, default=1.5, help="of runs, for each script")
    arguments = parser.parse_args()
    print(f"{cpu_name()}, {thread_count()} threads")
    print(f"{'':24}{'scopes':>8}{'overhead':>10}")
    overheads = []
    for script in arguments.scripts or [EXAMPLES / f"{name}.py" for name in WORKLOADS]:
        overhead, blocks = measure(script, arguments.seconds)
        overheads.append(overhead)
        print(f"{script.stem:24}{blocks:8}{overhead:+10.1%}", flush=True)
    mean = statistics.mean(overheads)
    print(f"mean {mean:+.1%}, worst {max(overheads):+.1%}; the target is a mean of {TARGET:.0%}")
    return 0 if mean <= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
