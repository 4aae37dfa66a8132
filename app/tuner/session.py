"""One run of the tuner: set-up, search, finals, and the result."""

from __future__ import annotations

import contextlib
import hashlib
import time
from dataclasses import replace

from threadpoolctl import threadpool_limits

from ..base import system
from ..base.errors import LanescopeError
from ..base.files import write_atomically
from ..libhalide.installation import is_installed
from ..measure.judge import default_judge
from ..profiler.target_table import DEFAULT_TARGET, counterpart_of, traits_of
from ..programs.capture import Capture
from .analysis import outline_of
from .faults import reproducer
from .lab.cluster import ClusterLab
from .lab.finals import (
    Verdict,
    choose_finalists,
    is_as_good,
    is_far_behind,
    run_finals,
    verdict_of_search,
)
from .lab.local import LocalLab
from .lab.processes import Deadline, Host, OutOfTime
from .results import Result
from .settings import Listener, TuningSettings
from .sizes import SizeGain, Sizes, sizes_of
from .space import Space, plain_text, written_text
from .space.pins import pin_identity
from .store import TrialStore
from .study import Study, for_any_size, quicker_to_compile, rematches, rescored, resumed
from .trials import START, Candidate, Trial, TrialOutcome, TuningJob, ranked
from .under_halide import HalideCheck

Lab = LocalLab | ClusterLab

_NO_START = "the budget ran out before the starting schedule was timed"
_MOST_REPRODUCERS = 3
_MOST_FOR_FINALS = 0.2  # of the budget
_WHOLE_COMPILE, _MOST_FOR_WHOLE = 10, 0.12  # times a trial's cost, and as a share
_SIZE_SECONDS, _SIZE_GRACE_SECONDS = 0.7, 4.0  # to time the winner at one size
_REMATCHES_AT = (0.55, 0.9)  # shares of the search
_CLOSING_SECONDS = 0.3  # to end the processes and write the result
_CLOSING_RATE = 2e9  # bytes a second, at which the calls' buffers and the reference are freed
_STOPPING_SECONDS = 6.0  # for the finals, once the user has stopped the search
_CHECK_SECONDS, _MOST_FOR_CHECK = 1.0, 0.12  # left for the winner's check, and as a share
_CHECK_GRACE_SECONDS = 10.0  # beyond the budget: to give up on the check would waste the run


def tune(
    capture: Capture,
    settings: TuningSettings,
    listener: Listener | None = None,
    started: float | None = None,
) -> Result:
    """`started` is when the budget began to run, by `time.monotonic`.

    A program is never cut short, so the tuner gets half the budget however long that took.
    """
    system.require_fork("tuning")
    now = time.monotonic()
    started = max(started or now, now - settings.budget / 2)
    target = settings.target or (default_judge(capture) if settings.uses_halide else DEFAULT_TARGET)
    calls = capture.calls_of(settings.pipeline)
    with contextlib.ExitStack() as stack:
        stack.enter_context(capture.surroundings())
        stack.enter_context(threadpool_limits(1))  # idle BLAS threads spin, beside the timed runs
        sizes = sizes_of(calls, settings.sizes)
        limits = settings.tolerance, settings.memory_bytes
        job = TuningJob(sizes.calls, target, *limits, len(sizes.labels))
        return _Session(capture, job, sizes, settings, listener or Listener(), stack, started).run()


class _Session:
    def __init__(
        self,
        capture: Capture,
        job: TuningJob,
        sizes: Sizes,
        settings: TuningSettings,
        listener: Listener,
        stack: contextlib.ExitStack,
        started: float,
    ) -> None:
        self._capture, self._job, self._sizes, self._settings = capture, job, sizes, settings
        self._listener, self._stack, self._started = listener, stack, started
        closing = min(_CLOSING_SECONDS + job.bytes / _CLOSING_RATE, settings.budget / 20)
        self._end = started + settings.budget - closing
        self._store = stack.enter_context(contextlib.closing(TrialStore(settings.trials)))
        self._halide: HalideCheck | None = None

    def run(self) -> Result:
        lab, study = self._set_up()
        self._listener.activity("Searching")
        with contextlib.suppress(OutOfTime):
            self._search(lab, study)
        if not lab.has_reference:
            raise self._too_soon()
        if self._listener.should_stop():
            self._end = min(self._end, time.monotonic() + _STOPPING_SECONDS)
        self._listener.activity("Timing the finalists")
        verdict, winner = self._finals(lab, study)
        under_halide = None
        if self._halide and winner is not None:
            self._listener.activity("Timing under Halide")
            under_halide = self._halide.measure(winner, Deadline(self._end))
        outline = study.outline
        failure = self._capture.failure
        return Result(
            outline.name,
            self._job.target,
            lab.hardware.description,
            lab.hardware.timing == "simulated",
            winner or study.start_text or written_text(outline),
            verdict,
            under_halide,
            study.trials,
            study.resumed,
            tuple(outline.keys[name] for name in sorted(study.space.pinned)),
            tuple(study.reproducers),
            outline.uncopyable,
            outline.is_written_settled and (winner is None or bool(study.space.pinned)),
            tuple(study.dropped),
            str(failure) if failure else "",
            study.starts_simple,
            tuple(study.at_sizes),
            self._sizes.labels[: len(self._job.searched)],
            self._sizes.untimed,
            study.uses_host,
        )

    def _finals(self, lab: Lab, study: Study) -> tuple[Verdict, str | None]:
        """Also gives the winner's text, unless the starting schedule stands."""
        start, trials = study.start, study.recent
        check = Deadline(self._end + _CHECK_GRACE_SECONDS)
        while check.left and (finalists := self._finalists(study, trials)):
            verdict = self._contest(lab, study, finalists, self._finals_deadline(lab, study))
            problems, winner = dict(verdict.rejected), verdict.winner
            if winner is not None:
                text = finalists[winner].candidate.text or ""
                self._listener.activity("Checking the winner at other sizes")
                if self._halide:
                    with contextlib.suppress(OutOfTime):
                        self._halide.begin(text, check)
                problem = lab.problem_with(text, check) or self._loss(lab, study, text, check)
                if problem is not None:
                    problems[winner] = problem
            study.dropped += [why for n, why in problems.items() if n in (0, winner)]
            if winner is not None and winner not in problems:
                return verdict, text
            if winner is None and (verdict.seconds is not None or not problems):
                return verdict, None
            texts = {finalists[n].candidate.text for n in problems}
            numbers = {finalists[n].number for n in problems}
            trials = [
                t for t in trials if t.candidate.text not in texts and t.number not in numbers
            ]
        seconds = start.seconds if start and start.status == "ok" else None
        return Verdict(None, seconds, seconds), None

    def _finalists(self, study: Study, trials: list[Trial]) -> list[Trial]:
        """The best comes first, and then those that may be as fast and quicker to compile."""
        if not (finalists := choose_finalists(trials)):
            return []
        best, known = finalists[0], self._halide.only_choice if self._halide else None
        if known and known in trials and is_as_good(known, best):
            return [known]
        quicker = [t for t in quicker_to_compile(ranked(trials), study.space) if t not in finalists]
        finalists[2:2] = quicker + for_any_size(best, study.space)
        return [trial for trial in finalists if not is_far_behind(trial, best)]

    def _finals_deadline(self, lab: Lab, study: Study) -> Deadline:
        left = self._end - self._checking(lab, study) - self._sizing(study) - time.monotonic()
        if self._halide:
            most = max(0.6 * left, left - self._timing(study))
            left -= min(self._halide.reserve(study.start), most)
        return Deadline.after(left)

    def _loss(self, lab: Lab, study: Study, text: str, deadline: Deadline) -> str | None:
        """Times the winner at each of several sizes, and says where it is much the slower."""
        labels, start, gains = self._sizes.labels, study.start, []
        if len(labels) == 1:
            return None
        self._listener.activity("Timing the winner at each size")
        known = None if start and start.status == "slow" else start  # it may end at a smaller size
        for size, label in enumerate(labels):
            left = max(self._end - time.monotonic(), min(deadline.left, _SIZE_GRACE_SECONDS))
            share = Deadline.after(left / min(len(labels) - size, 2))
            found = _run_finals(lab, [text], study.start_text, known, share, size)
            gains.append(gain := _size_gain(label, found))
            if gain.gain and gain.is_much_worse:
                return f"at {label}, it has {gain.gain.value:.2f} of the starting schedule's speed"
        study.at_sizes = gains
        return None

    def _contest(
        self, lab: Lab, study: Study, finalists: list[Trial], deadline: Deadline
    ) -> Verdict:
        texts, start = [trial.candidate.text or "" for trial in finalists], study.start
        verdict = _run_finals(lab, texts, study.start_text, start, deadline)
        if verdict.seconds is None and verdict.rejected:
            return verdict  # the search's word for a schedule no longer holds
        if start is None and verdict.start_seconds is None and study.outline.written_directives:
            return Verdict(None, None, None, problem=_NO_START)  # it may be the faster
        works = start is not None and start.status == "ok"
        if verdict.seconds is None or (works and verdict.start_seconds is None):
            first = next(n for n in range(len(finalists)) if n not in dict(verdict.rejected))
            found = verdict_of_search(first, finalists[first], start, verdict.problem)
            return replace(found, rejected=verdict.rejected)
        return verdict

    def _labs(self) -> tuple[Lab, LocalLab | None]:
        """The second is where Halide measures a gain that our compiler has judged."""
        job, settings, traits = self._job, self._settings, traits_of(self._job.target)
        if settings.cluster is not None:
            cluster = ClusterLab(settings.cluster, job, settings.budget)
            return self._stack.enter_context(contextlib.closing(cluster)), None
        other = None
        if settings.uses_halide and traits.compiler != "halide" and is_installed():
            other = counterpart_of(job.target)
        host = self._stack.enter_context(contextlib.closing(Host(job, [other] if other else [])))
        beside = LocalLab(host, replace(job, target=other), settings.budget) if other else None
        return LocalLab(host, job, settings.budget), beside

    def _set_up(self) -> tuple[Lab, Study]:
        job, settings = self._job, self._settings
        self._listener.activity("Reading the pipeline")
        lab, beside = self._labs()
        outline = outline_of(job.calls[0], job.calls[1:])
        try:
            lab.open(Deadline(self._end, self._listener.should_stop), plain_text(outline))
        except OutOfTime:
            raise self._too_soon() from None
        space = Space(outline, lab.hardware, settings.pins, self._sizes.has_one_region)
        pinned = pin_identity(outline, space.pinned)
        identity = outline.digest, job.target, lab.hardware.description, job.tolerance, pinned
        others = self._sizes.labels[1 : len(job.searched)]  # which a trial's time depends on
        digest = hashlib.sha256(repr((*identity, sorted(space.pinned), *others)).encode())
        key, description = digest.hexdigest()[:32], lab.hardware.description
        number = self._store.study(key, outline.name, job.target, description, settings.fresh)
        trials = self._store.trials(number)
        study = Study(outline, space, number, trials, len(trials))
        self._halide = HalideCheck(beside, study.start_text, settings.budget) if beside else None
        return lab, study

    def _too_soon(self) -> LanescopeError:
        cause = "stopped" if self._listener.should_stop() else "the budget ran out"
        return LanescopeError(
            f"{cause} before the reference output was computed",
            remedy="Give a larger budget, or tune at a smaller size.",
        )

    def _search(self, lab: Lab, study: Study) -> None:
        settings, listener = self._settings, self._listener
        strategy = settings.strategy(study.space, settings.seed + study.resumed)
        # Each run scores against its own best, so across runs only the plain times compare.
        study.trials[:] = [rescored(trial) for trial in study.trials]
        for trial in study.trials:
            strategy.observe(trial)
            listener.trial(trial)
        before = study.trials[-1].elapsed if study.trials else 0.0
        queue = [resumed(trial, study.space) for trial in ranked(study.trials)[:3]]
        start: Candidate | None = Candidate(START, study.start_text)
        deadline = Deadline(self._end - self._reserve(lab, study), listener.should_stop)
        submitted, began = 0, time.monotonic()
        rematches_at = [] if lab.hardware.timing == "simulated" else list(_REMATCHES_AT)
        while deadline.left:
            done, best = study.recent, study.best
            if self._halide:
                spent = (time.monotonic() - self._started) / settings.budget
                self._halide.advance(spent, best, deadline)
            while lab.room > 0 and deadline.left:
                progress = (time.monotonic() - began) / max(deadline.at - began, 1e-3)
                if rematches_at and progress > rematches_at[0]:
                    queue += rematches(done)
                    del rematches_at[0]
                # The script's own start may take for ever, so it waits for a time to be held to.
                has_waited = best is not None or len(done) >= 4 or submitted >= 16
                is_due = has_waited or study.starts_simple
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
                deadline.at = self._end - self._reserve(lab, study)

    def _record(self, study: Study, trial: Trial) -> None:
        self._store.add(study.number, trial)
        study.trials.append(trial)
        if trial.candidate.technique == START:
            study.start = trial.outcome
        if trial.outcome.status == "fault" and len(study.reproducers) < _MOST_REPRODUCERS:
            stem = self._store.path.name.partition(".")[0]
            path = self._store.path.with_name(f"{stem}.fault-{study.number}-{trial.number}.py")
            program = self._capture.program
            write_atomically(path, reproducer(program, self._job.target, study.outline, trial))
            study.reproducers.append(path)
        self._listener.trial(trial)

    def _reserve(self, lab: Lab, study: Study) -> float:
        """The seconds to leave after the search. With no result yet, only the check needs any."""
        if study.best is None:
            return self._checking(lab, study)
        halide = self._halide.reserve(study.start) if self._halide else 0
        return self._timing(study) + self._checking(lab, study) + self._sizing(study) + halide

    def _sizing(self, study: Study) -> float:
        """The seconds that it takes to time the winner at each size."""
        if (best := study.best) is None or self._job.sizes == 1:
            return 0
        each = _SIZE_SECONDS + min(best.outcome.cost, 1) + 100 * best.score
        return min(each * self._job.sizes, _MOST_FOR_FINALS * self._settings.budget)

    def _checking(self, lab: Lab, study: Study) -> float:
        """The seconds that the winner's check takes. On a GPU, the driver compiles it again."""
        seconds, best = lab.screening_seconds, study.best
        if best and lab.hardware.kind == "gpu":
            seconds += best.outcome.cost
        return min(max(seconds, _CHECK_SECONDS), _MOST_FOR_CHECK * self._settings.budget)

    def _timing(self, study: Study) -> float:
        """The seconds that the finals need."""
        finalists = choose_finalists(study.recent)
        # They compile side by side, and their machine code is in the cache.
        compiling = sum(min(t.outcome.cost, 1) for t in finalists) / 3 if finalists else 1
        timing = 2.5 + (300 * finalists[0].score if finalists else 0)
        if study.start and study.start.status == "ok":
            timing += min(study.start.cost, 1) + 3 * (study.start.seconds or 0)
        reserve = min(compiling + timing, _MOST_FOR_FINALS * self._settings.budget)
        if finalists and not study.space.hardware.knows_sizes:  # only one branch has been compiled
            whole = _WHOLE_COMPILE * finalists[0].outcome.cost
            reserve += min(whole, _MOST_FOR_WHOLE * self._settings.budget)
        return reserve


def _run_finals(
    lab: Lab,
    texts: list[str],
    start: str | None,
    known: TrialOutcome | None,
    deadline: Deadline,
    size: int | None = None,
) -> Verdict:
    if isinstance(lab, LocalLab):
        return run_finals(lab, texts, start, known, deadline, size=size)
    return lab.run_finals(texts, start, known, deadline, size)


def _size_gain(label: str, verdict: Verdict) -> SizeGain:
    seconds, gain = verdict.finalist_seconds, verdict.gain
    return SizeGain(label, seconds, verdict.start_seconds, gain, verdict.is_start_bound)
