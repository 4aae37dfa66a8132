"""One run of the tuner: set-up, search, finals, and the result."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..base.errors import LanescopeError
from ..base.files import write_atomically
from ..profiler.target_table import split_target
from ..schedule.file_text import only_schedules
from .faults import reproducer
from .finals import Verdict, choose_finalists, is_as_good, ranked, run_finals, verdict_of_search
from .lab.local import LocalLab
from .lab.processes import Deadline, OutOfTime
from .outline import Outline
from .results import Result
from .search import Search, Strategy
from .space import Space, written_text
from .space.pins import pin_identity
from .store import Store
from .trials import START, Candidate, Job, Outcome, Trial
from .under_halide import HalideCheck

if TYPE_CHECKING:
    from .lab.cluster import ClusterLab

RESUMED = "resumed"
_MOST_REPRODUCERS = 3
_MOST_FOR_FINALS = 0.2  # of the budget
_CLOSING_SECONDS = 0.3  # to end the processes and write the result
_STOPPING_SECONDS = 6.0  # for the finals, once the user has stopped the search


@dataclass(frozen=True)
class Settings:
    budget: float  # seconds of wall time, for everything
    trials: Path  # the database
    pins: tuple[str, ...] = ()
    seed: int = 0
    fresh: bool = False  # ignore earlier trials
    cluster: str | None = None
    under_halide: bool = True  # also measure the gain there, if it is installed
    most_trials: int | None = None
    strategy: Callable[[Space, int], Strategy] = Search


class Listener:
    """Hears of a run as it goes, and can stop it."""

    def activity(self, text: str) -> None:
        """What the tuner turns to."""

    def trial(self, trial: Trial) -> None:
        """Those of an earlier run come first."""

    def should_stop(self) -> bool:
        return False


@dataclass
class _Study:
    outline: Outline
    space: Space
    number: int
    trials: list[Trial]
    resumed: int
    start: Outcome | None = None
    reproducers: list[Path] = field(default_factory=list)

    @property
    def recent(self) -> list[Trial]:
        return self.trials[self.resumed :]

    @property
    def start_text(self) -> str | None:
        """None to run the script's own directives, where no schedule file does just the same."""
        return None if self.outline.is_written_settled else written_text(self.outline)


def tune(
    job: Job, settings: Settings, listener: Listener | None = None, started: float | None = None
) -> Result:
    """`started` is when the budget began to run, by `time.monotonic`."""
    from threadpoolctl import threadpool_limits

    split_target(job.target)
    with contextlib.ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))  # idle BLAS threads spin, beside the timed runs
        return _Session(job, settings, listener or Listener(), stack, started).run()


class _Session:
    def __init__(
        self,
        job: Job,
        settings: Settings,
        listener: Listener,
        stack: contextlib.ExitStack,
        started: float | None,
    ) -> None:
        self._job, self._settings, self._listener, self._stack = job, settings, listener, stack
        self._started = time.monotonic() if started is None else started
        self._end = self._started + settings.budget - min(_CLOSING_SECONDS, settings.budget / 20)
        self._store = stack.enter_context(contextlib.closing(Store(settings.trials)))
        self._halide: HalideCheck | None = None

    def _local_lab(self, job: Job, **environment: str) -> LocalLab:
        lab = LocalLab(job, self._settings.budget, environment)
        return self._stack.enter_context(contextlib.closing(lab))

    def run(self) -> Result:
        lab, study = self._set_up()
        if isinstance(lab, LocalLab):
            self._halide = self._halide_check(lab, study)
        self._listener.activity("Searching")
        with contextlib.suppress(OutOfTime):
            self._search(lab, study)
        if self._listener.should_stop():
            self._end = min(self._end, time.monotonic() + _STOPPING_SECONDS)
        self._listener.activity("Timing the finalists")
        verdict, winner = self._finals(lab, study)
        under_halide = None
        if self._halide and winner is not None:
            self._listener.activity("Timing under Halide")
            under_halide = self._halide.measure(winner, Deadline(self._end))
        outline = study.outline
        return Result(
            outline.name,
            self._job.target,
            lab.hardware.description,
            lab.hardware.timing == "simulated",
            winner or written_text(outline),
            verdict,
            under_halide,
            study.trials,
            study.resumed,
            tuple(outline.keys[name] for name in sorted(study.space.pinned)),
            tuple(study.reproducers),
            outline.uncopyable,
            outline.is_written_settled and (winner is None or bool(study.space.pinned)),
        )

    def _halide_check(self, lab: LocalLab, study: _Study) -> HalideCheck | None:
        target = split_target(self._job.target)[0]
        is_wanted = self._settings.under_halide and target in ("cpu", "sim", "opencl")
        if not is_wanted or importlib.util.find_spec("halide") is None:
            return None
        gpu = {"HL_JIT_TARGET": "host-opencl"} if target == "opencl" else {}
        lab.neighbour = self._local_lab(replace(self._job, target="halide"), **gpu)
        return HalideCheck(lab.neighbour, study.start_text, self._settings.budget)

    def _finals(self, lab: LocalLab | ClusterLab, study: _Study) -> tuple[Verdict, str | None]:
        """Also gives the winner's text, unless the starting schedule stands."""
        finalists, start = choose_finalists(study.recent), study.start
        works = start is not None and start.status == "ok"
        if not finalists:
            seconds = start.seconds if start and works else None
            return Verdict(None, seconds, seconds), None
        left = self._end - time.monotonic()
        if self._halide:
            left -= min(self._halide.reserve(start), max(0.6 * left, left - self._timing(study)))
            if (known := self._halide.only_choice) and is_as_good(known, finalists[0]):
                finalists = [known]
        texts = [trial.candidate.text or "" for trial in finalists]
        contest = texts, study.start_text, start, Deadline.after(left)
        verdict = (
            run_finals(lab, *contest) if isinstance(lab, LocalLab) else lab.run_finals(*contest)
        )
        if verdict.seconds is None or (works and verdict.start_seconds is None):
            verdict = verdict_of_search(finalists[0], start, verdict.problem)
        return verdict, None if verdict.winner is None else texts[verdict.winner]

    def _set_up(self) -> tuple[LocalLab | ClusterLab, _Study]:
        job, settings = self._job, self._settings
        deadline = Deadline(self._end, self._listener.should_stop)
        self._listener.activity("Running the script")
        try:
            outline = None
            lab: LocalLab | ClusterLab
            if settings.cluster is not None:
                from .lab.cluster import ClusterLab

                lab = ClusterLab(settings.cluster, job, settings.budget)
                self._stack.callback(lab.close)
            else:
                lab = self._local_lab(job)
            if job.target == "halide":  # the space comes from our own reading of the script
                with contextlib.closing(LocalLab(replace(job, target="cpu"), 0)) as reader:
                    outline = reader.outline(deadline)
            outline = lab.open(deadline, outline)
        except OutOfTime:
            cause = "stopped" if self._listener.should_stop() else "the budget ran out"
            raise LanescopeError(
                f"{cause} before the script had run and the reference output was computed",
                remedy="Give a larger budget, or tune at a smaller size.",
            ) from None
        space = Space(outline, lab.hardware, settings.pins)
        pinned = pin_identity(outline, space.pinned)
        identity = outline.digest, job.target, lab.hardware.description, job.tolerance, pinned
        key = hashlib.sha256(repr((*identity, sorted(space.pinned))).encode()).hexdigest()[:32]
        description = lab.hardware.description
        number = self._store.study(key, outline.name, job.target, description, settings.fresh)
        trials = self._store.trials(number)
        return lab, _Study(outline, space, number, trials, len(trials))

    def _search(self, lab: LocalLab | ClusterLab, study: _Study) -> None:
        settings, listener = self._settings, self._listener
        strategy = settings.strategy(study.space, settings.seed + study.resumed)
        # Each run scores against its own best, so across runs only the plain times compare.
        study.trials[:] = [_rescored(trial) for trial in study.trials]
        for trial in study.trials:
            strategy.observe(trial)
            listener.trial(trial)
        before = study.trials[-1].elapsed if study.trials else 0.0
        queue = [_resumed(trial, study.space) for trial in ranked(study.trials)[:3]]
        start: Candidate | None = Candidate(START, study.start_text)
        deadline = Deadline(self._end - self._reserve(study), listener.should_stop)
        submitted, began = 0, time.monotonic()
        while deadline.left:
            done = study.recent
            best = next(iter(ranked(done)), None)
            if self._halide:
                spent = (time.monotonic() - self._started) / settings.budget
                self._halide.advance(spent, best, deadline)
            while lab.room > 0 and deadline.left:
                progress = (time.monotonic() - began) / max(deadline.at - began, 1e-3)
                # The start may take for ever, so it waits for a time to be held against.
                is_due = best is not None or len(done) >= 4 or submitted >= 16
                candidate = None
                if not (start and is_due) and submitted != settings.most_trials:
                    candidate = queue.pop(0) if queue else strategy.propose(progress)
                    submitted += candidate is not None
                if candidate is None and (is_due or not lab.is_busy):
                    candidate, start = start, None
                if candidate is None:
                    break
                lab.submit(candidate, deadline)
            if not lab.is_busy:
                break
            for candidate, outcome in lab.collect(deadline):
                elapsed = before + time.monotonic() - self._started
                trial = Trial(len(study.trials) + 1, elapsed, candidate, outcome)
                self._record(study, trial)
                strategy.observe(trial)
                deadline.at = self._end - self._reserve(study)

    def _record(self, study: _Study, trial: Trial) -> None:
        self._store.add(study.number, trial)
        study.trials.append(trial)
        if trial.candidate.technique == START:
            study.start = trial.outcome
        if trial.outcome.status == "fault" and len(study.reproducers) < _MOST_REPRODUCERS:
            stem = self._store.path.name.partition(".")[0]
            path = self._store.path.with_name(f"{stem}.fault-{study.number}-{trial.number}.py")
            write_atomically(path, reproducer(self._job, study.outline, trial))
            study.reproducers.append(path)
        self._listener.trial(trial)

    def _reserve(self, study: _Study) -> float:
        """The seconds to leave after the search."""
        return self._timing(study) + (self._halide.reserve(study.start) if self._halide else 0)

    def _timing(self, study: _Study) -> float:
        """The seconds that the finals need."""
        finalists = choose_finalists(study.recent)
        # They compile side by side, and their machine code is in the cache.
        compiling = sum(trial.outcome.cost for trial in finalists) / 3 if finalists else 1
        timing = 2.5 + (300 * finalists[0].score if finalists else 0)
        if study.start and study.start.status == "ok":
            timing += study.start.cost + 3 * (study.start.seconds or 0)
        return min(compiling + timing, _MOST_FOR_FINALS * self._settings.budget)


def _resumed(trial: Trial, space: Space) -> Candidate:
    """As it was stored, since another version may make something else of the same genes."""
    text, genes = trial.candidate.text or "", trial.candidate.genes
    return Candidate(RESUMED, text if only_schedules(text) else space.plan(genes).text, genes)


def _rescored(trial: Trial) -> Trial:
    return replace(trial, outcome=replace(trial.outcome, score=trial.outcome.seconds))
