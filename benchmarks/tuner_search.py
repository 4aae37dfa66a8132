#!/usr/bin/env python3
"""The tuner's search against random sampling and OpenTuner's default ensemble.

    pip install opentuner
    python benchmarks/tuner_search.py resources/examples/{sharpen,matmul}.py --budget 60

All three get the same space, the same measuring and the same wall time, from no schedule. A figure
is the winner's time in the finals. Without OpenTuner installed, its column is left out.
"""

from __future__ import annotations

import argparse
import importlib.util
import logging
import random
import statistics
import sys
import tempfile
from pathlib import Path

from lanescope.programs import Program, run_program
from lanescope.tuner.search import Search
from lanescope.tuner.session import tune
from lanescope.tuner.settings import TuningSettings
from lanescope.tuner.space import Space
from lanescope.tuner.trials import Candidate, Trial

UNSCHEDULED = Path(__file__).parent / "unscheduled.py"
FAILED = 1e9  # seconds, as OpenTuner is told


class RandomSampling:
    def __init__(self, space: Space, seed: int) -> None:
        self._space, self._rng = space, random.Random(seed)

    def propose(self, progress: float) -> Candidate:
        plan = self._space.plan({}, lambda key, options: self._rng.choice(options))
        return Candidate("random", plan.text, plan.genes)

    def observe(self, trial: Trial) -> None:
        pass


class OpenTuner:
    """Its parameters are all the knobs that random schedules show. A size is an ordered one."""

    def __init__(self, space: Space, seed: int) -> None:
        import opentuner
        from opentuner.api import TuningRunManager
        from opentuner.measurement.interface import DefaultMeasurementInterface
        from opentuner.search import manipulator

        random.seed(seed)
        knobs: dict[str, set] = {}
        for _ in range(100):
            plan = space.plan({}, lambda key, options: random.choice(options))
            for key, choice in plan.choices.items():
                knobs.setdefault(key, set()).update(choice.options)
        self._space = space
        # To OpenTuner, a "/" in a name is a path.
        self._knobs = {key.replace("/", ":"): sorted(options) for key, options in knobs.items()}
        parameters = manipulator.ConfigurationManipulator()
        for key, options in self._knobs.items():
            if isinstance(options[0], str):
                parameters.add_parameter(manipulator.EnumParameter(key, range(len(options))))
            else:
                parameters.add_parameter(manipulator.IntegerParameter(key, 0, len(options) - 1))
        args = opentuner.default_argparser().parse_args(["--database", "sqlite://", "--no-dups"])
        opentuner.tuningrunmain.init_logging = lambda: logging.disable(logging.ERROR)
        names = dict(project_name="lanescope", program_name="tune", program_version="1")
        interface = DefaultMeasurementInterface(args=args, manipulator=parameters, **names)
        self._manager = TuningRunManager(interface, args)
        self._result = opentuner.resultsdb.models.Result
        self._waiting: dict[str | None, list] = {}
        self._scores: dict[str | None, float] = {}

    def propose(self, progress: float) -> Candidate | None:
        for _ in range(200):
            wanted = self._manager.get_next_desired_result()
            if wanted is None:
                continue
            data = wanted.configuration.data
            genes = {key.replace(":", "/"): self._knobs[key][int(n)] for key, n in data.items()}
            plan = self._space.plan(genes)
            if plan.text in self._scores:  # a repeat costs it no trial
                self._manager.report_result(wanted, self._result(time=self._scores[plan.text]))
            elif plan.text in self._waiting:
                self._waiting[plan.text].append(wanted)
            else:
                self._waiting[plan.text] = [wanted]
                return Candidate("opentuner", plan.text, plan.genes)
        return None

    def observe(self, trial: Trial) -> None:
        self._scores[trial.candidate.text] = score = min(trial.score, FAILED)
        for wanted in self._waiting.pop(trial.candidate.text, ()):
            self._manager.report_result(wanted, self._result(time=score))


def best_time(workload: Path, strategy: type, budget: float, seed: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        trials = Path(folder, "trials.sqlite")
        settings = TuningSettings(budget, trials, seed=seed, uses_halide=False, strategy=strategy)
        program = Program.from_here(UNSCHEDULED, [str(workload)])
        result = tune(run_program(program, settings.capture_options, timed=False), settings)
    return result.verdict.seconds or float("inf")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="+", type=Path)
    parser.add_argument("--budget", type=float, default=60, help="seconds for each run")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    strategies = [Search, RandomSampling] + [OpenTuner] * bool(
        importlib.util.find_spec("opentuner")
    )

    has_won = True
    for workload in args.workloads:
        times = {strategy: [] for strategy in strategies}
        for seed in args.seeds:
            for strategy in strategies:
                times[strategy].append(best_time(workload, strategy, args.budget, seed))
        medians = [statistics.median(each) for each in times.values()]
        for (strategy, each), median in zip(times.items(), medians, strict=True):
            seeds = " ".join(f"{seconds * 1e3:.3f}" for seconds in each)
            print(f"{workload.stem:12} {strategy.__name__:15} {median * 1e3:8.3f} ms ({seeds})")
        has_won &= medians[0] < min(medians[1:])
    return 0 if has_won else 1


if __name__ == "__main__":
    sys.exit(main())
