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

from ..engine.errors import LanescopeError
from ..engine.files import write_atomically
from ..profiler.targets import split_target
from .faults import reproducer
from .finals import Verdict, run_finals
from .lab.local import LocalLab
from .lab.processes import Deadline, OutOfTime
from .outline import Outline
from .results import Result
from .search import Search, Strategy
from .space import Space, written_text
from .store import Store
from .trials import START, Candidate, Job, Outcome, Trial

if TYPE_CHECKING:
    from .lab.cluster import ClusterLab

RESUMED = "resumed"
_FINALISTS = 5
_MOST_REPRODUCERS = 3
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
        self._checks_halide = (
            settings.under_halide
            and split_target(job.target)[0] in ("cpu", "sim", "opencl")
            and settings.cluster is None
            and importlib.util.find_spec("halide") is not None
        )

    def _local_lab(self, job: Job, **environment: str) -> LocalLab:
        lab = LocalLab(job, self._settings.budget, environment)
        return self._stack.enter_context(contextlib.closing(lab))

    def run(self) -> Result:
        lab, study = self._set_up()
        gpu = {"HL_JIT_TARGET": "host-opencl"} if self._job.target.startswith("opencl") else {}
        halide_lab = None
        if self._checks_halide:  # its script runs now, so that it is ready when time is short
            halide_lab = self._local_lab(replace(self._job, target="halide"), **gpu)
        self._listener.activity("Searching")
        with contextlib.suppress(OutOfTime):
            self._search(lab, study)
        if self._listener.should_stop():
            self._end = min(self._end, time.monotonic() + _STOPPING_SECONDS)
        finalists = self._finalists(study)
        self._listener.activity("Timing the finalists")
        start = written_text(study.outline)
        left = self._end - time.monotonic()
        deadline = Deadline.after(left - min(self._halide_seconds(study), 0.6 * left))
        texts = [trial.candidate.text or "" for trial in finalists]
        if not finalists:
            works = study.start is not None and study.start.status == "ok"
            seconds = study.start.seconds if study.start and works else None
            verdict = Verdict(None, seconds, seconds)
        elif isinstance(lab, LocalLab):
            verdict = run_finals(lab, texts, start, study.start, deadline)
        else:
            verdict = lab.run_finals(texts, start, study.start, deadline)
        if finalists and verdict.seconds is None:
            verdict = _from_search(finalists[0], study.start, verdict.problem)
        text = start if verdict.winner is None else texts[verdict.winner]
        under_halide = None
        if halide_lab is not None and verdict.winner is not None:
            under_halide = self._under_halide(halide_lab, texts[verdict.winner], start)
        return Result(
            study.outline.name,
            self._job.target,
            lab.hardware.description,
            lab.hardware.timing == "simulated",
            text,
            verdict,
            under_halide,
            study.trials,
            study.resumed,
            tuple(study.outline.keys[name] for name in sorted(study.space.pinned)),
            tuple(study.reproducers),
            study.outline.uncopyable,
        )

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
        pinned = [outline.written[name].statements for name in sorted(space.pinned)]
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
        earlier = sorted((t for t in study.trials if _is_finalist(t)), key=lambda t: t.score)
        # Their schedules are made anew from the genes, as a file's text is never run.
        queue = [
            Candidate(RESUMED, study.space.plan(trial.candidate.genes).text, trial.candidate.genes)
            for trial in earlier[:3]
        ]
        start: Candidate | None = Candidate(START, written_text(study.outline))
        deadline = Deadline(self._end - self._reserve(study), listener.should_stop)
        submitted = 0
        while deadline.left:
            done = study.trials[study.resumed :]
            while lab.room > 0 and deadline.left:
                progress = (time.monotonic() - self._started) / settings.budget
                # The start may take for ever, so it waits for a time to be held against.
                is_due = any(map(_is_finalist, done)) or len(done) >= 4 or submitted >= 16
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

    def _finalists(self, study: _Study) -> list[Trial]:
        recent = study.trials[study.resumed :]
        ranked = sorted(filter(_is_finalist, recent), key=lambda trial: trial.score)
        close = [trial for trial in ranked[:_FINALISTS] if trial.score <= 1.15 * ranked[0].score]
        # Scores build on each other, so one bad duel could otherwise bury the true best.
        quickest = sorted(ranked, key=lambda trial: trial.outcome.seconds or 0)[:2]
        as_good = [trial for trial in ranked if trial.score <= 1.03 * ranked[0].score]
        shortest = sorted(as_good, key=lambda trial: len(trial.candidate.text or ""))[:1]
        chosen = {each.number: each for each in (*close[:1], *shortest, *quickest, *close[1:])}
        return list(chosen.values())[:_FINALISTS]

    def _reserve(self, study: _Study) -> float:
        """The seconds to leave for the finals."""
        finalists = self._finalists(study)
        compiling = sum(trial.outcome.cost for trial in finalists[:3]) if finalists else 1
        timing = 1.6 + (100 * finalists[0].score if finalists else 0)
        return min(compiling + timing + self._halide_seconds(study), self._settings.budget * 0.3)

    def _halide_seconds(self, study: _Study) -> float:
        """Halide takes several times as long as we do to compile the same schedule."""
        slowest = max((trial.outcome.cost for trial in self._finalists(study)), default=0)
        return 2 + 5 * slowest if self._checks_halide else 0

    def _under_halide(self, lab: LocalLab, winner: str, start: str | None) -> Verdict:
        self._listener.activity("Timing under Halide")
        try:
            return run_finals(lab, [winner], start, None, Deadline(self._end))
        except LanescopeError as error:
            return Verdict(None, None, None, problem=error.cause)


def _is_finalist(trial: Trial) -> bool:
    return trial.outcome.status == "ok" and trial.candidate.technique != START


def _rescored(trial: Trial) -> Trial:
    return replace(trial, outcome=replace(trial.outcome, score=trial.outcome.seconds))


def _from_search(best: Trial, start: Outcome | None, problem: str) -> Verdict:
    """With no finals, only a wide margin in the search displaces the starting schedule."""
    seconds, old = best.outcome.seconds or 0, start.seconds if start else None
    problem = f"the finalists were not timed again: {problem}"
    if old is not None and old < 1.3 * seconds:
        return Verdict(None, old, old, problem=problem)
    is_bound = start is not None and start.status == "slow"
    return Verdict(0, seconds, old, is_bound, problem=problem)
