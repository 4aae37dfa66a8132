"""Tunes a program, writes the schedule into its source, and runs that under plain Halide.

    python benchmarks/apply.py FOLDER [CASE ...] [--budget SECONDS]

The program as it was and as it is edited run with no Lanescope, and are timed in turn. The outputs
must agree, and the gain must be within 10% of what `tune` reported. FOLDER keeps the edits.
The exit status is 1 where a target is missed.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lanescope.base.compilers import find_compiler
from lanescope.base.processes import describe_exit
from lanescope.programs.cpp.toolchain import find_halide

PROGRAMS = Path(__file__).parent / "programs"
CPP_CASES = Path(__file__).parents[1] / "tests" / "programs" / "cpp" / "cases"
TOLERANCE, SECONDS, LEAST_ROUNDS = 0.1, 3, 3
UNITS = {"ns": 1e-9, "\N{MICRO SIGN}s": 1e-6, "ms": 1e-3, "s": 1}
RUN_SCRIPT = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
CALL_NLM = """
import halide as hl, numpy as np, nlm_generator
image = hl.Buffer(np.random.default_rng(0).random((3, 400, 600), np.float32)).copy()
with hl.GeneratorContext(hl.get_jit_target_from_environment()):
    nlm = nlm_generator.NLM().compile_to_callable()
nlm(image, 0.2, hl.Buffer(hl.Float(32), [600, 400, 3]))
"""


class Case(NamedTuple):
    files: list[Path]  # the first is the program
    dtype: str  # of its output
    slack: float  # by which an element may differ, as floats round differently
    python: str = ""  # what runs it, if it is not C++


CASES = {
    "isp": Case([PROGRAMS / "isp/isp.py", PROGRAMS / "isp/stages.py"], "u1", 1, RUN_SCRIPT),
    "nlm": Case([PROGRAMS / "nlm_generator.py"], "f4", 1e-4, CALL_NLM),
    "tile_metrics": Case([CPP_CASES / "tile_metrics.cpp"], "i2", 0),
    "sharpen": Case([CPP_CASES / "sharpen_generator.cpp"], "u1", 0),
}


def lanescope(*words: object) -> str:
    command = [sys.executable, "-m", "lanescope", *map(str, words)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def compiled(source: Path, output: Path, *flags: str) -> Path:
    if not output.exists():
        halide = find_halide()
        words = ["-std=c++17", *flags, *halide.compile_flags, source, *halide.link_flags]
        status, said = find_compiler().run([*words, "-o", output])
        if status:
            raise SystemExit(said)
    return output


def started(case: Case, folder: Path, timer: Path) -> subprocess.Popen[str]:
    source = folder / case.files[0].name
    if case.python:
        alone = "import sys; sys.modules['lanescope'] = None\n"
        command = [sys.executable, "-c", alone + case.python, str(source)]
    else:
        command = [str(compiled(source, folder / "program", "-DWITH_MAIN"))]
    variables = {**os.environ, "LD_PRELOAD": str(timer), "TIMER_OUTPUTS": "output"}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=folder, env=variables)


def seconds_of(program: subprocess.Popen[str]) -> float:
    assert program.stdin and program.stdout
    print(file=program.stdin, flush=True)
    for line in program.stdout:
        if line.startswith("timer "):
            return float(line.split()[1])
    raise SystemExit(f"The program {describe_exit(program.wait())} before it was timed.")


def reported_gain(headline: str) -> tuple[float, bool]:
    """From what `tune` prints. It gives only a least gain where the start is too slow to time."""
    if stated := re.search(r"([\d.]+)x\b", headline):
        return float(stated[1]), False
    times = [float(n) * UNITS[unit] for n, unit in re.findall(r"([\d.]+) (\w?s)\b", headline)]
    return times[-1] / times[0], "takes over" in headline


def timed_in_turn(*programs: subprocess.Popen[str]) -> list[list[float]]:
    rounds = [[*map(seconds_of, programs)]]  # the first waits for them to compile
    end = time.monotonic() + SECONDS
    while len(rounds) <= LEAST_ROUNDS or time.monotonic() < end:
        rounds.append([*map(seconds_of, programs)])
    return rounds[1:]


def measure(name: str, folder: Path, timer: Path, budget: float) -> bool:
    case, before, after = CASES[name], folder / "before", folder / "after"
    shutil.rmtree(after, ignore_errors=True)
    for copy in (before, after):
        copy.mkdir(parents=True, exist_ok=True)
        for file in case.files:
            shutil.copy(file, copy)
    source, schedule = after / case.files[0].name, folder / "tuned.py"
    report = lanescope("tune", source, "--budget", budget, "--fresh", "--out", schedule)
    (folder / "tune.txt").write_text(report)
    reported, is_least = reported_gain(report.splitlines()[1])
    (folder / "apply.txt").write_text(lanescope("apply", source, "--schedule", schedule))
    with started(case, before, timer) as old, started(case, after, timer) as new:
        pairs = timed_in_turn(old, new)
    gain = statistics.median(a / b for a, b in pairs)
    expected, found = (np.fromfile(each / "output.0", case.dtype) for each in (before, after))
    difference = np.abs(expected.astype(float) - found).max()
    times = (f"{1e3 * statistics.median(each):.3g} ms" for each in zip(*pairs, strict=True))
    said = "over " * is_least + f"{reported:.2f}x"
    print(f"| {name} | {' | '.join(times)} | {gain:.2f}x | {said} | {difference:.2g} |", flush=True)
    error = gain / reported - 1
    return error >= -TOLERANCE and (is_least or error <= TOLERANCE) and difference <= case.slack


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--budget", type=float, default=60)
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"there is no case {min(unknown)}")
    (folder := options.folder.resolve()).mkdir(parents=True, exist_ok=True)
    flags = "-shared", "-fPIC", "-fno-access-control", "-Wl,--no-as-needed"
    timer = compiled(PROGRAMS / "timer.cpp", folder / "timer.so", *flags)
    print("| Program | Before | After | Gain | Reported by `tune` | Largest difference |")
    print("|---" * 6 + "|")
    met = [measure(each, folder / each, timer, options.budget) for each in options.cases or CASES]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
