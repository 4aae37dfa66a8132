"""How much of each workload's time above its floor the findings explain, in three forms.

python benchmarks/explained.py [--target halide] [--forms none root written] [WORKLOAD ...]

Evidence that comes to more than a Func's time is cut to fit, which hides its error from the share
explained. So that is given too, as a share of the run.
"""

from __future__ import annotations

import argparse
import statistics
import tempfile
from pathlib import Path

from lanescope.profiler.formats.explanations import distance, format_ratio
from lanescope.profiler.formats.units import format_seconds
from lanescope.profiler.options import Options
from lanescope.profiler.recording.machine import cpu_name
from lanescope.programs import run_program
from workload_forms import FORMS, WORKLOADS, program_of

HEADERS = "Workload", "Form", "Time", "Distance", "Explained", "Overpriced", "Findings"
FAR, WANTED = 3, 0.8
TOO_MUCH_TO_INLINE = {("pyramid", "none")}  # Halide had not compiled it after 90 s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    options = parser.parse_args()
    print(f"| {' | '.join(HEADERS)} |\n{'|---' * len(HEADERS)}|")
    shares, excesses = [], []
    for name in options.workloads:
        for form in options.forms:
            if options.target.startswith("halide") and (name, form) in TOO_MUCH_TO_INLINE:
                continue
            with tempfile.TemporaryDirectory() as folder:
                program = program_of(name, form, Path(folder))
                capture = run_program(program, Options(options.target, images=False))
                (recording,) = capture.profile().recordings
            assert recording.roofline and recording.seconds and recording.explained is not None
            times = distance(recording.roofline.whole) or 0
            shares += [recording.explained] * (times > FAR)
            assert recording.account
            excess = recording.account.excess / recording.account.seconds
            excesses += [excess] * (times > FAR)
            cells = [
                name,
                form,
                format_seconds(recording.seconds.median) + " (noisy)" * recording.seconds.noisy,
                format_ratio(times),
                f"{recording.explained:.0%}",
                f"{excess:.0%}",
                ", ".join(f"{each.rule} {each.cost:.0%}" for each in recording.findings[:3]),
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
    print(
        f"\n{cpu_name()}, {options.target}: {sum(share >= WANTED for share in shares)} of the"
        f" {len(shares)} runs over {FAR} times their floor are at least {WANTED:.0%} explained;"
        f" the least is {min(shares, default=1):.0%}. The evidence overshoots the time by a median"
        f" of {statistics.median(excesses or [0]):.0%}, and by"
        f" {max(excesses, default=0):.0%} at most."
    )


if __name__ == "__main__":
    main()
