"""Trials on this machine. Several compile at once, and all stand still while one is timed."""

from __future__ import annotations

import contextlib
import statistics
import time
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from typing import Any

from ...base.cores import usable_cores
from ...base.errors import LanescopeError
from ...measure.outputs import OutputCheck
from ...measure.timing import TURN_SECONDS, in_turns
from ...profiler.executable import Hardware
from ..sizes import is_much_slower, total_over_mean
from ..trials import (
    START,
    STILL_COMPILING,
    Candidate,
    CompiledTrial,
    Status,
    TrialOutcome,
    TuningJob,
)
from .processes import Deadline, Host, TrialProcess
from .verifier import Verifier

_MOST_WORKERS = 8
_MOST_COMPILES = 150  # in one process, as each leaks a little
_HOPELESS = 3  # times the best: one more run is enough to be sure
_CUT_SHORT = 20  # times the best
_CLOSE = 1.4  # times the best: it is timed in turn with the best, as a machine's speed wanders
_ALSO_RAN = 1.25  # times the best: on a device, to fetch and check its outputs would take too long
_STALE_SECONDS = 1.5  # after which the best is timed again, to follow the machine's speed
# Among many close schedules, some win a short duel by luck, and the best would drift to worse ones.
_DUEL_ROUNDS, _MOST_LOST = 9, 2
_LEAST_WIN = 1.01
_MOST_DRIFT = 1.25  # a best that slows by more is having a bad spell of its own


class TrialFailed(Exception):
    def __init__(self, outcome: TrialOutcome) -> None:
        self.outcome = outcome


@dataclass
class _Compiling:
    candidate: Candidate
    limit: float


@dataclass
class _Champion:
    worker: TrialProcess
    score: float
    seconds: float
    timed_at: float
    usual: float  # its seconds when it won


class LocalLab:
    def __init__(self, host: Host, job: TuningJob, budget: float) -> None:
        """`budget` scales the limits on a trial."""
        self.host, self.job, self._budget = host, job, budget
        self._idle: list[TrialProcess] = []
        self._compiling: dict[TrialProcess, _Compiling] = {}
        self._champion: _Champion | None = None
        self._compile_times: list[float] = []
        self._start_times: list[float] = []  # at each size, where there are several
        self._referee: TrialProcess | None = None  # while it computes the reference
        self._verifier: Verifier | None = None  # None until there is a reference
        self.hardware = Hardware("cpu", "")

    def open(self, deadline: Deadline, reference: str | None = None) -> None:
        """Outputs are checked against those of the `reference` schedule, which is begun here."""
        worker = self._worker(deadline)
        try:
            self.hardware = self.ask(worker, deadline, "hardware")
        except TrialFailed as failure:
            raise _error(failure.outcome) from None
        if reference is None:
            self._release(worker)
            return
        worker.send("reference", reference)
        self._referee, self._verifier = worker, Verifier(self.host, self.job, reference, deadline)

    def await_reference(self, deadline: Deadline) -> None:
        if (worker := self._referee) is not None:
            deadline.wait_for(worker.connection)
            if isinstance(answer := worker.receive(), TrialOutcome):
                name = self.job.calls[0].name
                raise _error(answer, f"cannot compute the reference output of {name}: ")
            self._referee = None
            self._release(worker)

    @property
    def has_reference(self) -> bool:
        return self._verifier is not None and self._referee is None

    def problem_with(self, text: str, deadline: Deadline) -> str | None:
        """What is wrong with a schedule on the program's other calls, or at other sizes."""
        assert self._verifier is not None
        return self._verifier.problem_with(text, deadline)

    @property
    def screening_seconds(self) -> float:
        """What the part of `problem_with` took that makes no machine code."""
        return self._verifier.screening_seconds if self._verifier else 0

    @property
    def compilers(self) -> int:
        return min(usable_cores() - (self.hardware.timing == "on a device"), _MOST_WORKERS) or 1

    @property
    def room(self) -> int:
        """How many more candidates it can start on now."""
        return self.compilers - len(self._compiling)

    @property
    def is_busy(self) -> bool:
        return bool(self._compiling)

    @property
    def _is_exact(self) -> bool:
        return self.hardware.timing == "simulated"

    def _worker(self, deadline: Deadline) -> TrialProcess:
        return self._idle.pop() if self._idle else self.host.fork(self.job.target, deadline)

    def _release(self, worker: TrialProcess) -> None:
        if worker.is_alive and worker.compiles < _MOST_COMPILES:
            self._idle.append(worker)
        else:
            worker.end()

    def start_compiling(
        self,
        text: str | None,
        deadline: Deadline,
        is_whole: bool = True,
        size: int | None = None,
        launches: bool = False,
    ) -> TrialProcess:
        """Unless it `is_whole`, only what the call runs may be compiled.

        `size` picks one of the job's calls, in place of those that the search times. With
        `launches`, it also runs once on a GPU, as only then does Halide have the driver compile.
        """
        worker = self._worker(deadline)
        worker.compiles += 1
        worker.patience = total_over_mean(self.job.searched) if size is None else 1
        worker.send("compile", text, is_whole, size, launches)
        return worker

    def submit(self, candidate: Candidate, deadline: Deadline) -> None:
        limit = max(self._budget / 3, 20)
        if candidate.technique == START:
            # With everything inlined, Halide may compile for ever, and little is lost by stopping.
            # On a GPU, the start always has a schedule.
            if not self.job.calls[0].schedule and self.hardware.kind != "gpu":
                limit = max(self._budget / 10, 5)
        elif len(self._compile_times) >= 4:
            limit = min(limit, max(self._budget / 30, 6 * statistics.median(self._compile_times)))
        worker = self.start_compiling(candidate.text, deadline, candidate.technique == START)
        self._compiling[worker] = _Compiling(candidate, limit)

    def collect(self, deadline: Deadline) -> list[tuple[Candidate, TrialOutcome]]:
        """Waits a moment for a compile to end, and tries what it made."""
        self.await_reference(deadline)
        ready = wait([worker.connection for worker in self._compiling], min(deadline.left, 0.1))
        for worker, work in self._compiling.items():
            spent = worker.waited
            if worker.connection not in ready and spent < work.limit:
                continue
            del self._compiling[worker]
            started = time.monotonic()
            if worker.connection in ready:
                outcome = self._try(worker, work.candidate, spent, deadline)
            else:
                worker.end()
                outcome = TrialOutcome(
                    "unfinished", detail=f"{STILL_COMPILING} after {spent:.2g} s"
                )
            if self._champion is None or worker is not self._champion.worker:
                self._release(worker)
            return [(work.candidate, replace(outcome, cost=spent + time.monotonic() - started))]
        return []

    def abandon(self) -> None:
        """Ends the trials that are under way."""
        for worker in self._compiling:
            worker.kill()
        self._compiling.clear()
        if self._champion is not None:
            self._release(self._champion.worker)
            self._champion = None

    def ask(
        self,
        worker: TrialProcess,
        deadline: Deadline,
        *request: object,
        limit: float = float("inf"),
    ) -> Any:
        answer = worker.ask(deadline, limit, *request)
        if isinstance(answer, TrialOutcome):
            raise TrialFailed(answer)
        return answer

    def _alone(self, worker: TrialProcess) -> None:
        if self.hardware.timing == "on the cores":
            self.host.leave_alone(worker)

    def first_run(
        self, worker: TrialProcess, deadline: Deadline, limit: float, slack: float
    ) -> float:
        """Raises TrialFailed. `slack` is for what is not the pipeline, such as an upload."""
        self._alone(worker)
        try:
            return self.ask(worker, deadline, "run", limit=limit * worker.patience + slack)
        except TrialFailed as failure:
            if failure.outcome.status == "slow":
                raise TrialFailed(replace(failure.outcome, seconds=limit)) from None
            raise

    def check(self, worker: TrialProcess, deadline: Deadline) -> None:
        if not self.has_reference:
            return
        self._alone(worker)
        check: OutputCheck = self.ask(worker, deadline, "check")
        if not check.is_right:
            status: Status = "inexact" if check.may_be_rounding else "fault"
            if status == "fault" and self.job.calls[0].is_in_place:  # where the order matters
                raise TrialFailed(TrialOutcome("refused", detail=f"in place, {check.detail}"))
            raise TrialFailed(TrialOutcome(status, detail=check.detail))

    def time(
        self, worker: TrialProcess, deadline: Deadline, usual: float, seconds: float = TURN_SECONDS
    ) -> float:
        """`usual` is what one run took before."""
        if self._is_exact:
            return usual
        self._alone(worker)
        return self.ask(worker, deadline, "time", seconds, limit=5 + 20 * usual * worker.patience)

    def _try(
        self, worker: TrialProcess, candidate: Candidate, spent: float, deadline: Deadline
    ) -> TrialOutcome:
        built: CompiledTrial | TrialOutcome = worker.receive()
        if isinstance(built, TrialOutcome):
            return built
        self._compile_times.append(spent)
        best = self._champion
        limit = max(0.1, _CUT_SHORT * best.seconds) if best else max(self._budget / 8, 2)
        if candidate.technique == START:
            limit = max(limit, self._budget / 40)
        try:
            with self.host.timing():
                seconds = self.first_run(worker, deadline, limit, built.slack)
                is_hopeless = best is not None and seconds > _HOPELESS * best.seconds
                if not is_hopeless or seconds < 0.1:
                    seconds = self.time(
                        worker, deadline, seconds, 0 if is_hopeless else TURN_SECONDS
                    )
                is_behind = best is not None and seconds > _ALSO_RAN * best.seconds
                if not (is_behind and self.hardware.timing == "on a device"):  # the finals check
                    self.check(worker, deadline)
                if len(self.job.searched) > 1:
                    self._hold_to_start(worker, candidate, seconds, deadline)
                seconds, score = self._score(worker, seconds, deadline)
        except TrialFailed as failure:
            return failure.outcome
        if best is None or not best.worker.is_alive or score < best.score:
            # The search builds on the best, so that must not be one which can never win.
            text = None if candidate.technique == START else candidate.text
            if text and self._verifier and (problem := self._verifier.screen(text, deadline)):
                return TrialOutcome("refused", detail=problem)
            if best is not None:
                self._release(best.worker)
            self._champion = _Champion(worker, score, seconds, time.monotonic(), seconds)
        return TrialOutcome("ok", seconds, score)

    def _hold_to_start(
        self, worker: TrialProcess, candidate: Candidate, seconds: float, deadline: Deadline
    ) -> None:
        """The search must not build on a schedule that gains at one size by losing at another."""
        times: list[float] = self.ask(worker, deadline, "times")
        if candidate.technique == START:
            self._start_times = times
        drift = 1 if self._is_exact else _CLOSE
        if any(
            is_much_slower(a, drift * b) for a, b in zip(times, self._start_times, strict=False)
        ):
            detail = "at one of the sizes, it is much slower than the starting schedule"
            raise TrialFailed(TrialOutcome("refused", seconds, detail=detail))

    def _score(
        self, worker: TrialProcess, seconds: float, deadline: Deadline
    ) -> tuple[float, float]:
        """Its time, and its score against the best so far, timed at nearly the same moment."""
        best = self._champion
        if best is None or not best.worker.is_alive:
            return seconds, seconds
        ratio, timed = seconds / best.seconds, [seconds]
        if ratio < _CLOSE or time.monotonic() > best.timed_at + _STALE_SECONDS:
            rounds = []

            def challenger() -> float:
                return timed.pop() if timed else self.time(worker, deadline, seconds)

            for times in in_turns([challenger, lambda: self._retime(best, deadline)]):
                rounds.append(times)
                ratios = [new / old for new, old in rounds]
                is_beaten = sum(each * _LEAST_WIN > 1 for each in ratios) > _MOST_LOST
                is_clear = min(ratios) > 1.1 or (len(ratios) > 3 and max(ratios) < 0.85)
                if is_beaten or is_clear or len(rounds) == _DUEL_ROUNDS or self._is_exact:
                    break
            new, old = zip(*rounds, strict=True)
            # A disturbance only adds time, so the challenger must also win at the best of both.
            ratio = max(statistics.median(ratios), min(new) / min(old), is_beaten)
            seconds = statistics.median(new)
        return seconds, best.score * max(ratio, seconds / (_MOST_DRIFT * best.usual))

    def _retime(self, best: _Champion, deadline: Deadline) -> float:
        with contextlib.suppress(TrialFailed):  # which is not the challenger's fault
            if best.worker.is_alive:
                best.seconds = self.time(best.worker, deadline, best.seconds)
                best.timed_at = time.monotonic()
        return best.seconds


def _error(outcome: TrialOutcome, heading: str = "") -> LanescopeError:
    cause, _, remedy = outcome.detail.partition("\n")
    return LanescopeError(heading + cause, remedy=remedy)
