"""The request that runs the tuner."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .messages import Context, Request
from .requests import ProfileScript
from .scripts import isolated

_REPORT_SECONDS = 0.5  # each report wakes the window, which disturbs the timing


class Row(NamedTuple):
    """A trial, for the window."""

    number: int
    elapsed: float
    technique: str
    status: str
    seconds: float | None
    score: float
    text: str | None
    detail: str


class Tuned(NamedTuple):
    headline: str
    notes: list[str]
    text: str | None  # the schedule file, unless the starting schedule stands
    seconds: float | None
    gain: float | None


@dataclass(frozen=True)
class Tune(Request[Tuned]):
    """Publishes lists of Rows as it goes."""

    run: ProfileScript
    budget: float
    trials: Path
    pins: tuple[str, ...] = ()
    most_trials: int | None = None

    def perform(self, context: Context) -> Tuned:
        from ..programs.python.environments import package_folders
        from ..tuner.session import Listener, Settings, tune
        from ..tuner.trials import Job, Trial

        script, started, budget = self.run.script, time.monotonic(), self.budget

        class Reporter(Listener):
            def __init__(self) -> None:
                self._rows: list[Row] = []
                self._activity, self._reported_at = "", 0.0

            def activity(self, text: str) -> None:
                self._activity = text
                self.report()

            def trial(self, trial: Trial) -> None:
                made, found = trial.candidate, trial.outcome
                what = trial.number, trial.elapsed, made.technique, found.status, found.seconds
                self._rows.append(Row(*what, trial.score, made.text, found.detail))
                if time.monotonic() > self._reported_at + _REPORT_SECONDS:
                    self.report()

            def report(self) -> None:
                self._reported_at = time.monotonic()
                context.progress(self._activity, (self._reported_at - started) / budget)
                if self._rows:
                    context.publish(self._rows)
                    self._rows = []

        job = Job(
            str(script.path),
            self.run.target,
            script.for_generators,
            self.run.pipeline,
            None if script.schedule is None else str(script.schedule),
            script.texts,
            packages=tuple(map(str, package_folders(script.environment)))
            if script.environment
            else (),
        )
        settings = Settings(budget, self.trials, self.pins, most_trials=self.most_trials)
        with isolated(script, context):
            result = tune(job, settings, Reporter(), started)
        has_won = result.is_measured and result.verdict.winner is not None
        text, verdict = result.file_text() if has_won else None, result.verdict
        gain = verdict.gain[0] if verdict.gain else None
        return Tuned(result.headline(), result.notes(), text, verdict.seconds, gain)
