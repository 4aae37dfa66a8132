"""Fuzzes GPU schedules against the reference evaluator alone, in several processes.

    python -m tests.support.fuzz.gpu_batch --cases 2000 --jobs 16
    python -m tests.support.fuzz.gpu_batch --cases 2000 --jobs 16 --arithmetic
    python -m tests.support.fuzz.gpu_batch --cases 2000 --jobs 16 --loops

It suits a machine with a GPU and no Halide. To shrink a failure, give its seed to the fuzzer.
"""

import argparse
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support.fuzz.cases import SCHEDULES_PER_ALGORITHM, case
from tests.support.fuzz.engines import TOO_LONG, Engine, kind_of
from tests.support.fuzz.gpu_arithmetic import arithmetic_case
from tests.support.fuzz.gpu_loops import loops_case
from tests.support.fuzz.gpu_schedules import gpu
from tests.support.fuzz.judge import difference
from tests.support.fuzz.model import unscheduled

# A driver spins while it waits, and one thread of a GPU is slow at a Func that has no schedule.
MORE_TIME = "import signal; signal.setitimer(signal.ITIMER_PROF, 20); "


def schedule_case(seed):
    return case(seed, gpu)


def verdicts(seeds, deadline=float("inf"), make_case=schedule_case):
    """For each seed: passed, skipped, slow or failed, and why.

    A slow case has no verdict. Some schedules ask for a million launches, each with a copy.
    """
    engine, algorithm = Engine("lanescope.halide", "host-opencl"), None
    try:
        for seed in seeds:
            if time.monotonic() > deadline:
                return
            script = make_case(seed)
            if unscheduled(script) != algorithm:
                algorithm = unscheduled(script)
                expected = engine.run(algorithm, "reference")
            if expected.status != "ran":
                yield seed, "skipped", f"algorithm {expected.status}"
                continue
            ours = engine.run(MORE_TIME + script)
            if ours.message.startswith(TOO_LONG):
                yield seed, "slow", ours.message
            elif ours.status != "ran":
                yield seed, "skipped" if ours.status == "refused" else "failed", ours.message
            elif wrong := difference(ours.results, expected.results):
                yield seed, "failed", f"wrong result\n{wrong}"
            else:
                yield seed, "passed", ""
    finally:
        engine.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--cases", type=int, default=200, help="how many seeds")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--arithmetic", action="store_true", help="integers in serial loops")
    parser.add_argument("--loops", action="store_true", help="scans, products and the like")
    args = parser.parse_args()
    os.environ["PYTHONFAULTHANDLER"] = "1"  # so that a crash says where it was
    make_case = arithmetic_case if args.arithmetic else schedule_case
    make_case = loops_case if args.loops else make_case
    started, kinds, examples = time.monotonic(), Counter(), {}

    def work(job):
        seeds = range(args.first, args.first + args.cases)
        own = [seed for seed in seeds if seed // SCHEDULES_PER_ALGORITHM % args.jobs == job]
        found = []
        for seed, status, why in verdicts(own, started + args.seconds, make_case):
            found.append((seed, status, kind_of(why)))
            if status in ("failed", "slow"):
                print(f"seed {seed}: {why}", flush=True)
        return found

    with ThreadPoolExecutor(args.jobs) as pool:
        for found in pool.map(work, range(args.jobs)):
            for seed, *kind in found:
                kinds[tuple(kind)] += 1
                examples.setdefault(tuple(kind), seed)
    for kind, count in sorted(kinds.items()):
        print(f"{count:6} {kind[0]:8}{kind[1]} (such as {examples[kind]})")
    print(f"{kinds.total()} cases in {time.monotonic() - started:.0f} s")
    return 1 if any(status == "failed" for status, _ in kinds) else 0


if __name__ == "__main__":
    sys.exit(main())
