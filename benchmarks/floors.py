"""How far each workload is from its floor on this machine.

    python benchmarks/floors.py [--target opencl] [--threads N] [SCRIPT ...]

The floor is the longer of two times: to stream the inputs and outputs at the bandwidth measured for
that much data, and to do the algorithm's arithmetic at the measured multiply-add rate.
"""

from __future__ import annotations

import argparse
import os
from importlib.resources import files
from pathlib import Path

from lanescope.profiler.formats.explanations import distance, format_rate, format_ratio
from lanescope.profiler.formats.units import format_seconds
from lanescope.profiler.options import Options
from lanescope.profiler.recording.machine import cpu_name
from lanescope.programs import Program, run_program

WORKLOADS = (
    *("blur", "column_scan", "conv_relu", "corners", "demosaic"),
    *("equalize", "matmul", "pyramid", "sharpen", "tile_metric"),
)
HEADERS = "Workload", "Time", "Floor", "Distance", "Set by", "Bandwidth", "Arithmetic", "Findings"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", type=Path, help="in place of the ten workloads")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    if options.threads:
        os.environ["HL_NUM_THREADS"] = str(options.threads)
    examples = Path(str(files("lanescope.resources"))) / "examples"
    print(f"| {' | '.join(HEADERS)} |\n{'|---' * len(HEADERS)}|")
    disturbed, where = [], cpu_name()
    for script in options.scripts or [examples / f"{name}.py" for name in WORKLOADS]:
        capture = run_program(Program.from_here(script), Options(options.target, images=False))
        for recording in capture.profile().recordings:
            if (roofline := recording.roofline) is None or recording.seconds is None:
                continue
            whole = roofline.whole
            cells = [
                script.stem,
                format_seconds(whole.seconds),
                format_seconds(whole.floor),
                format_ratio(distance(whole) or 0),
                whole.bound,
                format_rate(roofline.bytes_per_second, "B"),
                format_rate(roofline.operations_per_second, "op"),
                ", ".join(f"{each.rule} {each.cost:.0%}" for each in recording.findings),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
            disturbed += [script.stem] * (roofline.rough or recording.seconds.noisy)
            facts = recording.facts
            where = facts.get("device") or f"{cpu_name()}, threads: {facts.get('threads')}"
    print(f"\n{where}")
    if disturbed:
        print(f"Other work disturbed {', '.join(disturbed)}: run it again on a quiet machine.")


if __name__ == "__main__":
    main()
