#!/usr/bin/env python3
"""Compares the simulator's predictions for this host with measured times.

    python benchmarks/simulator.py              # every part
    python benchmarks/simulator.py loops full   # of: loops small full threads ranks speed scale
                                                #     halide gains calibrations

All parts but `threads` are of one thread. `halide` sets `halide:sim` beside `sim`, on the same
pipelines. `gains` sets the predicted speed-up of some changes of schedule beside the measured one.
`calibrations` compares the predictions of three new ones, and leaves yours alone.

Measuring needs a quiet machine, and simulating does not. With `--times FILE`, measured times are
kept by the hash of the machine code, and `--measure` takes more of them and does nothing else.
The exit status is 1 where a target is missed.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import itertools
import json
import math
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import simulator_cases as cases
from iced_x86 import Formatter, FormatterSyntax
from lanescope.engine.launcher import Launcher
from lanescope.engine.sim.x86.calibration.bench import NativeBench, TooBusy
from lanescope.engine.sim.x86.calibration.host import HOST, load_machine
from lanescope.engine.sim.x86.loading import CallSimulation
from lanescope.engine.sim.x86.model.machine import Machine
from lanescope.engine.sim.x86.simulation import Outcome
from lanescope.engine.sim.x86.verdicts import Experiments
from lanescope.halide.internal import call_of
from lanescope.profiler.calls import Call
from lanescope.profiler.options import Options
from lanescope.profiler.targets import open_target
from lanescope.profiler.targets.native import NativeTarget
from simulator_changes import CHANGES

ROUNDS = 5
LONGEST_WAIT = 0.1  # seconds, for a round to have the core to itself
WARMING_RUNS = 12  # L3 takes this many to settle
ROUND_SECONDS = 0.004
SPREADING_SECONDS = 0.05  # until the system has moved a woken worker to a core of its own
SHORTEST_TRIAL = 100e-6
STREAMING = "import numpy\nwords = numpy.ones(1 << 24)\nwhile True: words += 1"


machine_name = HOST


@functools.cache
def host() -> Machine:
    return load_machine(machine_name)


@functools.cache
def bench() -> NativeBench:
    return NativeBench()


class Case:
    def __init__(self, name: str, built: cases.Built, threads: int = 1, code: str = "cpu") -> None:
        """`code` is the target whose machine code is simulated."""
        self.name, self.threads = name, threads
        pipeline, arrays, values = call_of(*built)
        target = open_target(Options(code, is_quick=True))
        assert isinstance(target, NativeTarget)
        self.executable = target.compile(Call(Launcher(pipeline), arrays, values), threads)
        digest = hashlib.sha256(str(self.executable.code.assembly.text).encode()).hexdigest()
        self.key = f"{name} {threads} {digest[:12]}"

    def measure_round(self) -> float:
        """The median of some warm runs; of those that had the core to themselves, if any did."""
        run = self.executable.run
        warming = [run()]
        while len(warming) < WARMING_RUNS and sum(warming) < 2 * ROUND_SECONDS:
            warming.append(run())
        while self.threads > 1 and sum(warming) < SPREADING_SECONDS:
            warming.append(run())
        batch, times = 1 + int(SHORTEST_TRIAL / min(warming)), []
        alone: list[float] = []
        while len(times) < 2 or (sum(alone) < ROUND_SECONDS and sum(times) < LONGEST_WAIT):
            was_alone, started = bench().is_alone(), time.thread_time()
            wall = run(batch)
            times.append(wall if self.threads > 1 else min(wall, time.thread_time() - started))
            alone += times[-1:] * (was_alone and bench().is_alone())
        self.executable.release()
        return statistics.median(alone or times) / batch

    def simulate(self) -> tuple[CallSimulation, Outcome]:
        simulation = CallSimulation(host(), self.executable.for_simulation(self.threads))
        return simulation, simulation.run(events=1)


class Times:
    """A case's time is that of its best round, as other work can only slow one down."""

    def __init__(self, path: Path | None, measure_only: bool) -> None:
        self._path, self._measure_only = path, measure_only
        self._rounds = json.loads(path.read_text()) if path and path.exists() else {}

    def cycles(self, group: Sequence[Case]) -> list[float] | None:
        wanted = [case for case in group if self._measure_only or case.key not in self._rounds]
        for _, case in itertools.product(range(ROUNDS), wanted):
            self._rounds.setdefault(case.key, []).append(case.measure_round())
        if self._path and wanted:
            self._path.write_text(json.dumps(self._rounds))
        if self._measure_only:
            return None
        hertz = host().core.clock_ghz * 1e9
        return [min(self._rounds[case.key]) * hertz for case in group]


def llvm_mca(simulation: CallSimulation, outcome: Outcome) -> tuple[float | None, int]:
    """Its cycles for an iteration of the hottest loop, and how often that loop's block ran."""
    blocks = outcome.blocks
    hottest = int((blocks["runs"] * blocks["instructions"]).argmax())
    block, runs = simulation.tracer.blocks[hottest], int(blocks["runs"][hottest])
    if not shutil.which("llvm-mca") or block.last.near_branch_target != block.address:
        return None, runs
    formatter = Formatter(FormatterSyntax.GAS)
    formatter.rip_relative_addresses = formatter.gas_show_mnemonic_size_suffix = True
    lines = [formatter.format(traced.instruction) for traced in block.instructions[:-1]]
    text = "\n".join(["top:", *lines, f"{formatter.format_mnemonic(block.last)} top"])
    command = ["llvm-mca", "-mcpu=native", "-iterations=1000"]
    report = subprocess.run(command, input=text, capture_output=True, text=True).stdout
    total = re.search(r"Total Cycles:\s+(\d+)", report)
    return (int(total[1]) / 1000 if total else None), runs


def judge(errors: dict[str, float], most: float | None, worst: float = math.inf) -> bool:
    """The targets are for the cases that were kept out, where there are any."""
    kept_out = {name: error for name, error in errors.items() if name in cases.KEPT_OUT}
    for title, group in (("all", errors), ("kept out", kept_out)):
        if group:
            mean, largest = statistics.fmean(map(abs, group.values())), max(group.values(), key=abs)
            signed = statistics.fmean(group.values())
            print(f"{title}: mean error {mean:.1%}, signed {signed:+.1%}, worst {largest:+.0%}")
    if most:
        print(f"target: a mean of {most:.0%}" + f", and none over {worst:.0%}" * (worst < math.inf))
    return most is None or (mean <= most and abs(largest) <= worst)


def inner_loops(names: Sequence[str], times: Times) -> bool:
    """Each loop runs at two lengths; the difference leaves out what comes before and after it."""
    group = [Case(f"{n} x{scale}", cases.inner_loop(n, scale)) for n in names for scale in (1, 2)]
    if (cycles := times.cycles(group)) is None:
        return True
    print(f"\n{'Cycles an iteration':22}{'measured':>9}{'sim':>9}{'error':>8}{'llvm-mca':>10}")
    errors, peer_errors = {}, []
    for index, name in enumerate(names):
        short, long = (case.simulate() for case in group[2 * index : 2 * index + 2])
        (_, fewer), (peer, more) = llvm_mca(*short), llvm_mca(*long)
        measured = (cycles[2 * index + 1] - cycles[2 * index]) / (more - fewer)
        predicted = (long[1].cycles - short[1].cycles) / (more - fewer)
        errors[name] = predicted / measured - 1
        beside = f"{peer:10.2f}{peer / measured - 1:+8.1%}" if peer else ""
        peer_errors += [abs(peer / measured - 1)] if peer else []
        print(f"{name:22}{measured:9.2f}{predicted:9.2f}{errors[name]:+8.1%}{beside}")
    if peer_errors:
        print(
            f"llvm-mca: mean error {statistics.fmean(peer_errors):.1%} on {len(peer_errors)} loops"
        )
    return judge(errors, 0.10)


def pipelines(names: Sequence[str], times: Times, small: bool, threads: int = 1) -> bool:
    sizes = {name: cases.SMALL[name] if small else () for name in names}
    group = [Case(name, cases.workload(name, "cpu", sizes[name]), threads) for name in names]
    group = [case for case in group if threads == 1 or case.executable.is_parallel]
    if (cycles := times.cycles(group)) is None:
        return True
    title = ("In cache" if small else "Full size") + f", {threads} threads" * (threads > 1)
    print(f"\n{title:24}{'instructions':>14}{'measured':>14}{'sim':>14}{'error':>8}{'M/s':>6}")
    errors, instructions, seconds = {}, 0, 0.0
    group[0].simulate()  # loads the kernel
    for case, measured in zip(group, cycles, strict=True):
        started = time.process_time()
        _, outcome = case.simulate()
        spent = time.process_time() - started
        instructions, seconds = instructions + outcome.instructions, seconds + spent
        errors[case.name] = outcome.cycles / measured - 1
        print(
            f"{case.name:24}{outcome.instructions:14,}{measured:14,.0f}{outcome.cycles:14,}"
            f"{errors[case.name]:+8.1%}{outcome.instructions / spent / 1e6:6.0f}"
        )
    if threads > 1:
        return judge(errors, None)
    if small:
        return judge(errors, 0.10, 0.35)
    rate = instructions / seconds / 1e6
    print(f"{rate:.0f} M instructions a second, with tracing and warming (target 30)")
    return judge(errors, 0.15, 0.35) and rate >= 30


def halides_code(names: Sequence[str], times: Times, small: bool) -> bool:
    sizes = {name: cases.SMALL[name] if small else () for name in names}
    group = [
        Case(name, cases.workload(name, "cpu", sizes[name]), code=code)
        for name in names
        for code in ("cpu", "halide")
    ]
    if (cycles := times.cycles(group)) is None:
        return True
    pairs = zip(group, cycles, strict=True)
    errors = [case.simulate()[1].cycles / measured - 1 for case, measured in pairs]
    print(f"\n{'Error, in cache' if small else 'Error, full size':24}{'sim':>8}{'halide:sim':>12}")
    for name, ours, theirs in zip(names, errors[::2], errors[1::2], strict=True):
        print(f"{name:24}{ours:+8.1%}{theirs:+12.1%}")
    ours, theirs = (statistics.fmean(map(abs, errors[first::2])) for first in (0, 1))
    print(f"{'mean':24}{ours:8.1%}{theirs:12.1%} (target: at most 5 points more)")
    return theirs <= ours + 0.05


def gains(times: Times) -> bool:
    """The prediction simulates both schedules, as Try Fix does. The what-if changes the machine
    instead, and so is no prediction: a real change may remove a limit in part, or go beyond it."""
    group = [
        Case(f"{name} {after}", cases.with_buffer(*change(after)))
        for name, change in CHANGES.items()
        for after in (False, True)
    ]
    if (cycles := times.cycles(group)) is None:
        return True
    print(f"\n{'Speed-up':24}{'limit':>18}{'measured':>10}{'predicted':>10}{'what-if':>9}")
    close = [0, 0]
    for index, name in enumerate(CHANGES):
        before, after = (case.simulate() for case in group[2 * index : 2 * index + 2])
        experiments = Experiments(*before)
        verdicts = experiments.judge()
        saved = sum(experiments.cycles[loop] * v.cause.share for loop, v in verdicts.items())
        limit = verdicts[max(verdicts, key=experiments.cycles.__getitem__)].cause.name
        measured, whole = cycles[2 * index] / cycles[2 * index + 1], before[1].cycles
        predicted = whole / after[1].cycles, whole / (whole - saved)
        close = [
            n + (abs(each / measured - 1) <= 0.2) for n, each in zip(close, predicted, strict=True)
        ]
        print(f"{name:24}{limit:>18}{measured:10.2f}{predicted[0]:10.2f}{predicted[1]:9.2f}")
    print(f"within 20%: {close[0]} of {len(CHANGES)} (target 16); by the what-if alone, {close[1]}")
    return close[0] >= 16


def calibrations(names: Sequence[str]) -> bool:
    """Three on an idle machine, and one beside a process that streams through memory."""
    group = [
        Case(name, cases.workload(name, "cpu", size))
        for name in names
        for size in (cases.SMALL[name], ())
    ]
    predictions = []
    for is_busy in (False, False, True, False):
        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.dict(os.environ, XDG_CACHE_HOME=folder),
        ):
            host.cache_clear()
            with subprocess.Popen([sys.executable, "-c", STREAMING if is_busy else ""]) as other:
                try:
                    hertz = host().core.clock_ghz * 1e9
                except TooBusy as refusal:
                    print(f"{'Beside a busy process' if is_busy else 'Idle'}: {refusal.cause}")
                    continue
                finally:
                    other.kill()
            predictions.append([case.simulate()[1].cycles / hertz for case in group])
    host.cache_clear()
    spreads = [max(own) / min(own) - 1 for own in zip(*predictions, strict=True)]
    print(
        *(f"{case.name} {spread:.1%}" for case, spread in zip(group, spreads, strict=False)),
        sep=", ",
    )
    close = sum(spread <= 0.05 for spread in spreads)
    print(f"{len(predictions)} calibrations agree within 5% on {close} of {len(group)} cases")
    return len(predictions) >= 3 and close == len(group)


def kendall_tau(first: Sequence[float], second: Sequence[float]) -> float:
    pairs = list(itertools.combinations(zip(first, second, strict=True), 2))
    products = [(a[0] - b[0]) * (a[1] - b[1]) for a, b in pairs]
    return (sum(p > 0 for p in products) - sum(p < 0 for p in products)) / len(pairs)


def ranks(names: Sequence[str], seeds: range, times: Times) -> bool:
    taus = []
    for name in names:
        group = [Case(f"{name} {n}", cases.random_schedule(name, n)) for n in seeds]
        if (cycles := times.cycles(group)) is not None:
            predicted = [case.simulate()[1].cycles for case in group]
            errors = [abs(p / m - 1) for p, m in zip(predicted, cycles, strict=True)]
            taus.append(kendall_tau(cycles, predicted))
            print(
                f"{len(seeds)} schedules of {name}: Kendall tau {taus[-1]:.2f} (target 0.8),"
                f" mean error {statistics.fmean(errors):.1%}, worst {max(errors):.0%},"
                f" slowest {max(cycles) / min(cycles):.0f}x the fastest"
            )
    return all(tau >= 0.8 for tau in taus)


def first_timeline() -> bool:
    """A new process each time, which compiles the pipeline from a warm cache."""
    command = [sys.executable, "-m", "lanescope", "run", str(cases.EXAMPLES / "blur.py")]
    seconds = []
    for _ in range(4):
        started = time.perf_counter()
        subprocess.run([*command, "--target", "sim"], check=True, capture_output=True)
        seconds.append(time.perf_counter() - started)
    median = statistics.median(seconds[1:])
    print(f"lanescope run blur.py --target sim: {median:.2f} s (target 3)")
    return median <= 3


def scale() -> bool:
    """Run it on its own: the peak is that of the whole process."""
    simulation, outcome = Case("matmul", cases.workload("matmul", "cpu", (1664, 1664))).simulate()
    started = time.perf_counter()
    simulation.window(outcome.cycles * 9 // 10, outcome.cycles)
    zoom = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(
        f"{outcome.instructions:,} instructions: peak memory {peak / 1e6:.0f} MB (target 1000);"
        f" detail near the end in {zoom:.1f} s"
    )
    return peak < 1e9 <= outcome.instructions


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--only", help="a regular expression for the names of the cases")
    parser.add_argument(
        "--without-kept-out", action="store_true", help="use it to work on the model"
    )
    parser.add_argument("--times", type=Path, help="a file that keeps measured times")
    parser.add_argument("--measure", action="store_true", help="only add to that file")
    parser.add_argument("--kept-out", action="store_true", help="only those cases")
    parser.add_argument("--machine", default=HOST, help="a file of an earlier calibration")
    args = parser.parse_args()
    global machine_name
    machine_name = args.machine
    times = Times(args.times, args.measure)

    def chosen(names: Sequence[str]) -> list[str]:
        hidden = cases.KEPT_OUT if args.without_kept_out else ()
        names = [name for name in names if name in cases.KEPT_OUT or not args.kept_out]
        return [name for name in names if name not in hidden and re.search(args.only or "", name)]

    seeds = range(len(cases.KEPT_OUT_SEEDS)) if args.without_kept_out else cases.KEPT_OUT_SEEDS
    parts = {
        "scale": scale,
        "loops": lambda: inner_loops(chosen(cases.INNER_LOOPS), times),
        "small": lambda: pipelines(chosen(list(cases.SMALL)), times, small=True),
        "full": lambda: pipelines(chosen(list(cases.SMALL)), times, small=False),
        "threads": lambda: all(
            pipelines(chosen(list(cases.SMALL)), times, small, threads=2) for small in (True, False)
        ),
        "ranks": lambda: ranks(chosen(list(cases.RANKED)), seeds, times),
        "halide": lambda: all(
            [halides_code(chosen(list(cases.SMALL)), times, small) for small in (True, False)]
        ),
        "gains": lambda: gains(times),
        "calibrations": lambda: calibrations(chosen(list(cases.SMALL))),
        "speed": first_timeline,
    }
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(parts)}")
    return 0 if all([parts[part]() for part in args.parts or parts]) else 1


if __name__ == "__main__":
    sys.exit(main())
