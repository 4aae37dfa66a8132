"""From each Func at the root, applies the top fix again and again, as `lanescope fix --apply` does.

    python benchmarks/repeated_fixes.py [--target halide] [--fixes N] [--keep FOLDER] [WORKLOAD ...]

The result is then timed in turn with the workload's written schedule. With --keep, the schedules
stay in that folder, and a later run goes on from them: with --fixes 0, it only times them again.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from lanescope.measure.timing import Contender, measure_speedup
from lanescope.profiler.formats.explanations import format_ratio
from lanescope.profiler.formats.units import format_seconds
from lanescope.profiler.options import Options
from lanescope.profiler.recording.machine import cpu_name
from lanescope.profiler.targets import open_target
from lanescope.programs import Program, run_program
from lanescope.rewrite.trials import try_fixes
from workload_forms import WORKLOADS, program_of

HEADERS = "Workload", "Fixed", "Written", "Ratio", "Fixes"
NEAR = 2


def apply_top_fix(program: Program, options: Options) -> str | None:
    """Its rule and its gain, if it helped."""
    capture = run_program(program, options, timed=False)
    (recording,) = capture.profile().recordings
    if (finding := next((each for each in recording.findings if each.fixes), None)) is None:
        return None
    trial = try_fixes(capture, capture.calls[0], finding.fixes, options)
    if not (trial.can_apply and trial.best.here.helps and trial.best.edit):
        return None
    for file in trial.best.edit.files:
        file.path.write_text(file.after)
    return f"{finding.rule} {format_ratio(trial.best.here.gain)}"


def contender(program: Program, options: Options) -> Contender:
    capture = run_program(program, options, timed=False)
    with capture.surroundings():
        return Contender(open_target(options), capture.calls[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--fixes", type=int, default=8, help="the most for a workload")
    given = parser.parse_args()
    options, near = Options(given.target, images=False, is_quick=True), 0
    print(f"| {' | '.join(HEADERS)} |\n{'|---' * len(HEADERS)}|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (given.keep or Path(scratch)).absolute()
        for name in given.workloads:
            program, fixes = program_of(name, "root", folder), list[str]()
            while len(fixes) < given.fixes:
                if (applied := apply_top_fix(program, options)) is None:
                    break
                fixes.append(applied)
            written = contender(program_of(name, "written", folder), options)
            fixed, best, ratio, _ = measure_speedup(contender(program, options), written)
            near += ratio.value <= NEAR
            cells = name, *map(format_seconds, (fixed, best)), format_ratio(ratio.value)
            print(f"| {' | '.join(cells)} | {', '.join(fixes)} |", flush=True)
    print(f"\n{cpu_name()}, {given.target}: {near} of {len(given.workloads)} are within {NEAR}x.")


if __name__ == "__main__":
    main()
