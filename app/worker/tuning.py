"""The request that runs the tuner."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..base.errors import LanescopeError
from ..profiler.target_table import DEFAULT_TARGET
from .messages import Context, Request
from .requests import ProfileScript

_REPORT_SECONDS = 0.5  # each report wakes the window, which disturbs the timing


class TrialRow(NamedTuple):
    """A trial, for the window."""

    number: int
    elapsed: float
    technique: str
    status: str
    seconds: float | None
    score: float  # seconds without drift, or a machine that speeds up would look like progress
    text: str | None
    detail: str
    is_timed_out: bool = False


class Tuned(NamedTuple):
    headline: str
    notes: list[str]
    text: str | None  # the schedule file, unless the starting schedule stands
    seconds: float | None
    gain: float | None
    remarks: tuple[str, ...] = ()  # those of the notes that the pane shows: each size, and noise


@dataclass(frozen=True)
class Tune(Request[Tuned]):
    """Publishes lists of `TrialRow`s as it goes."""

    run: ProfileScript
    budget: float
    trials: Path
    pins: tuple[str, ...] = ()
    most_trials: int | None = None
    uses_halide: bool = True  # it then judges in place of the default target
    sizes: tuple[str, ...] = ()

    def perform(self, context: Context) -> Tuned:
        # The window imports this module, and the tuner loads the compiler.
        from ..tuner.session import tune
        from ..tuner.settings import Listener, TuningSettings
        from ..tuner.trials import Trial

        started, budget = time.monotonic(), self.budget

        class Reporter(Listener):
            def __init__(self) -> None:
                self._rows: list[TrialRow] = []
                self._activity, self._reported_at = "", 0.0

            def activity(self, text: str) -> None:
                self._activity = text
                self.report()

            def trial(self, trial: Trial) -> None:
                made, found = trial.candidate, trial.outcome
                what = trial.number, trial.elapsed, made.technique, found.status, found.seconds
                why = found.detail, found.is_timed_out
                self._rows.append(TrialRow(*what, trial.score, made.text, *why))
                if time.monotonic() > self._reported_at + _REPORT_SECONDS:
                    self.report()

            def report(self) -> None:
                self._reported_at = time.monotonic()
                context.progress(self._activity, (self._reported_at - started) / budget)
                if self._rows:
                    context.publish(self._rows)
                    self._rows = []

        run = self.run
        with contextlib.suppress(OSError):  # opening the database says what is wrong
            self.trials.parent.mkdir(parents=True, exist_ok=True)
        target = None if run.target == DEFAULT_TARGET else run.target
        settings = TuningSettings(
            budget,
            self.trials,
            target,
            run.pipeline,
            self.pins,
            uses_halide=self.uses_halide,
            most_trials=self.most_trials,
            sizes=self.sizes,
        )
        result = tune(run.capture(context), settings, Reporter(), started)
        has_won = result.is_measured and result.verdict.winner is not None
        text, verdict = result.file_text() if has_won else None, result.verdict
        gain = verdict.gain.value if verdict.gain else None
        remarks = tuple(result.remarks())
        return Tuned(result.headline(), result.notes(), text, verdict.seconds, gain, remarks)

    def kinds(self) -> tuple[object, ...]:
        return Tuned, list[TrialRow]


@dataclass(frozen=True)
class CheckSchedule(Request[None]):
    """Raises an error if a schedule file is wrong on one of the run's calls, or at another size."""

    run: ProfileScript
    text: str

    def perform(self, context: Context) -> None:
        from ..tuner.checks import problem_with

        capture = self.run.capture(context)
        if problem := problem_with(capture, self.run.pipeline, self.run.target, self.text):
            raise LanescopeError(f"this schedule was not saved: {problem}", remedy="Pick another.")
