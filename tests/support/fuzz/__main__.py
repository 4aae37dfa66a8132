"""The differential fuzzer, `python -m tests.support.fuzz`. See docs/contributing/testing.md."""

import argparse
import contextlib
import itertools
import pkgutil
import sys
import time
from collections import Counter
from pathlib import Path

from tests.support.fuzz.cases import case
from tests.support.fuzz.judge import OF_THE_ALGORITHM, Judge
from tests.support.fuzz.shrink import case_in, shrink, stand_alone


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.support.fuzz", description=__doc__)
    add = parser.add_argument
    add("replay", nargs="*", help="seeds or saved scripts to judge, instead of a range of seeds")
    add("--first", type=int, default=0, help="the first seed")
    add("--cases", type=int, default=1000, help="how many must pass or fail; skips do not count")
    add("--schedules", default="tests.support.fuzz.schedules:cpu", help="MODULE:FUNCTION")
    add("--types", type=lambda text: text.split(","), help="such as uint8,float32")
    add("--target", help="run under a profile of this target, such as sim; or library:arm-64-linux")
    add("--jit-target", default="host", help="HL_JIT_TARGET for both compilers")
    add("--thorough", action="store_true", help="give Halide every schedule")
    add("--shrink", type=float, default=60, metavar="SECONDS", help="for the first of each kind")
    add("--out", type=Path, default=Path("build/fuzz"), help="the folder for failing scripts")
    return parser.parse_args()


def save(judge, script, verdict, path, seconds):
    def still_fails(candidate):
        nonlocal verdict
        again = judge.judge(candidate, suspect=verdict.kind)
        same = again[:2] == verdict[:2] and (" too." in again.detail) <= (" too." in verdict.detail)
        verdict = again if same else verdict
        return same

    path.parent.mkdir(parents=True, exist_ok=True)
    script = shrink(script, still_fails, seconds) if seconds else script
    path.write_text(stand_alone(script, verdict))


def main():
    arguments = parse_arguments()
    schedule = pkgutil.resolve_name(arguments.schedules)
    kinds, totals, examples, started = Counter(), Counter(), {}, time.monotonic()
    reported = None  # the algorithm of the latest failure
    judge = Judge(arguments.target, arguments.jit_target, arguments.thorough)
    with judge, contextlib.suppress(KeyboardInterrupt):  # the totals so far still count
        for name in arguments.replay or map(str, itertools.count(arguments.first)):
            if name.isdigit():
                script = case(int(name), schedule, arguments.types)
            else:
                script = case_in(Path(name).read_text())
            verdict = judge.judge(script)
            totals[verdict.status] += 1
            kinds[verdict[:2]] += 1
            examples.setdefault(verdict[:2], name)
            is_repeat = verdict.kind in OF_THE_ALGORITHM and judge.algorithm == reported
            if verdict.status == "failed" and not is_repeat:
                reported = judge.algorithm
                path = arguments.out / f"{Path(name).stem}.py"
                is_new = kinds[verdict[:2]] == 1 or arguments.replay
                save(judge, script, verdict, path, arguments.shrink if is_new else 0)
                print(f"{path}: {verdict.kind}", flush=True)
            elif arguments.replay:
                print(f"{name}:", *verdict, flush=True)
            if totals.total() % 100 == 0:
                print(f"up to seed {name}: {dict(totals)}", flush=True)
            if totals["passed"] + totals["failed"] >= arguments.cases:
                break
    for (status, kind), count in sorted(kinds.items()):
        print(f"{count:6} {status:8}{kind} (such as {examples[status, kind]})")
    print(f"{dict(totals)} in {time.monotonic() - started:.0f} s")
    return 1 if totals["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
