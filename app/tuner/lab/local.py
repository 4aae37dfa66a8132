"""Trials on this machine. Several compile at once, and all stand still while one is timed."""

from __future__ import annotations

import contextlib
import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from ...base.errors import LanescopeError
from ...profiler.executable import Hardware
from ..outline import Outline
from ..space import plain_text
from ..trials import START, Candidate, Job, Outcome
from .checking import Difference
from .processes import Deadline, Host, Worker

SAMPLE_SECONDS = 0.008  # of runs, for one figure
_MOST_WORKERS = 8
_MOST_COMPILES = 150  # in one process, as each leaks a little
_HOPELESS = 3  # times the best: one more run is enough to be sure
_CUT_SHORT = 20  # times the best
_CLOSE = 1.08  # times the best: it is timed again, in turn with the best
_STALE_SECONDS = 1.5  # after which the best is timed again, to follow the machine's speed
_DUEL_ROUNDS = 5
_MOST_DRIFT = 1.25  # a best that slows by more is having a bad spell of its own


class Failed(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


@dataclass
class _Compiling:
    candidate: Candidate
    started: float
    limit: float


@dataclass
class _Champion:
    worker: Worker
    score: float
    seconds: float
    timed_at: float
    usual: float  # its seconds when it won


class LocalLab:
    def __init__(
        self, job: Job, budget: float, environment: Mapping[str, str] | None = None
    ) -> None:
        """Starts the script, and returns at once. `budget` scales the limits on a trial."""
        self.job, self._budget, self._environment = job, budget, environment or {}
        self._temporary = tempfile.TemporaryDirectory(prefix="lanescope-tune-")
        self._folder = Path(self._temporary.name)
        self._host = Host(job, self._folder, False, self._environment)
        self._written_host = None if job.target == "halide" else self._host
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []
        self._compiling: dict[Worker, _Compiling] = {}
        self._champion: _Champion | None = None
        self._paused_seconds = 0.0
        self._compile_times: list[float] = []
        self._has_floats: bool | None = None  # None until there is a reference
        self.hardware = Hardware("cpu", "")
        self.neighbour: LocalLab | None = None  # whose processes also stand still for a timing

    def outline(self, deadline: Deadline) -> Outline | None:
        self._host.wait_until_ready(deadline)
        return self._host.outline

    def open(self, deadline: Deadline, outline: Outline | None = None) -> Outline:
        """Waits for the script, and computes the reference. Halide must be given the outline."""
        outline = outline or self.outline(deadline)
        assert outline is not None
        worker = self._worker(deadline)
        try:
            self.hardware = self.ask(worker, deadline, "hardware")
            self.ask(worker, deadline, "reference", plain_text(outline))
        except Failed as failure:
            cause, _, remedy = failure.outcome.detail.partition("\n")
            if self.hardware.description:
                cause = f"cannot compute the reference output of {outline.name}: {cause}"
            raise LanescopeError(cause, remedy=remedy) from None
        self._has_floats = outline.has_floats
        worker.compiles += 1
        self._release(worker)
        return outline

    def close(self) -> None:
        for host in {self._host, self._written_host}:
            if host is not None:
                host.close()
        for worker in self._workers:
            worker.connection.close()
        self._temporary.cleanup()

    @property
    def compilers(self) -> int:
        from ...engine.runtime.pool import usable_cores  # LLVM loads while the script runs

        return min(usable_cores() - (self.hardware.timing == "on a device"), _MOST_WORKERS) or 1

    @property
    def room(self) -> int:
        """How many more candidates it can start on now."""
        return self.compilers - len(self._compiling)

    @property
    def is_busy(self) -> bool:
        return bool(self._compiling)

    def _worker(self, deadline: Deadline, as_written: bool = False) -> Worker:
        host = self._host
        if as_written:
            self._written_host = host = self._written_host or Host(
                self.job, self._folder, True, self._environment
            )
        if self._idle and host is self._host:
            return self._idle.pop()
        self._workers = [worker for worker in self._workers if worker.is_alive]
        self._workers.append(host.fork(deadline))
        return self._workers[-1]

    def _release(self, worker: Worker) -> None:
        if worker.is_alive and worker.host.is_reusable and worker.compiles < _MOST_COMPILES:
            self._idle.append(worker)
        else:
            worker.end()

    def _clock(self) -> float:
        """It stands still while the compilers do."""
        return time.monotonic() - self._paused_seconds

    def start_compiling(self, text: str | None, deadline: Deadline) -> Worker:
        worker = self._worker(deadline, as_written=text is None)
        worker.compiles += 1
        worker.send("compile", text)
        return worker

    def submit(self, candidate: Candidate, deadline: Deadline) -> None:
        limit = max(self._budget / 3, 20)
        if len(self._compile_times) >= 4 and candidate.technique != START:
            limit = min(limit, max(self._budget / 30, 6 * statistics.median(self._compile_times)))
        worker = self.start_compiling(candidate.text, deadline)
        self._compiling[worker] = _Compiling(candidate, self._clock(), limit)

    def collect(self, deadline: Deadline) -> list[tuple[Candidate, Outcome]]:
        """Waits a moment for a compile to end, and tries what it made."""
        ready = wait([worker.connection for worker in self._compiling], min(deadline.left, 0.1))
        for worker, work in self._compiling.items():
            spent = self._clock() - work.started
            if worker.connection not in ready and spent < work.limit:
                continue
            del self._compiling[worker]
            started = time.monotonic()
            if worker.connection in ready:
                outcome = self._try(worker, work.candidate, spent, deadline)
            else:
                worker.end()
                outcome = Outcome(
                    "unfinished", detail=f"it was still compiling after {spent:.2g} s"
                )
            if self._champion is None or worker is not self._champion.worker:
                self._release(worker)
            return [(work.candidate, replace(outcome, cost=spent + time.monotonic() - started))]
        return []

    def abandon(self) -> None:
        """Ends the trials that are under way."""
        for worker in self._compiling:
            worker.end()
        self._compiling.clear()
        if self._champion is not None:
            self._release(self._champion.worker)
            self._champion = None

    @contextlib.contextmanager
    def quiet(self) -> Iterator[None]:
        """`time` stops the other processes. They go on when this ends."""
        started = time.monotonic()
        try:
            yield
        finally:
            for worker in self._all_workers:
                worker.pause(False)
            if self.hardware.timing == "on the cores":
                self._paused_seconds += time.monotonic() - started

    def ask(
        self, worker: Worker, deadline: Deadline, *request: object, limit: float = float("inf")
    ) -> Any:
        answer = worker.ask(deadline, limit, *request)
        if isinstance(answer, Outcome):
            raise Failed(answer)
        return answer

    @property
    def _all_workers(self) -> list[Worker]:
        return self._workers + (self.neighbour._workers if self.neighbour else [])

    def _alone(self, worker: Worker) -> None:
        if self.hardware.timing == "on the cores":
            for other in self._all_workers:
                if other is not worker:
                    other.pause(True)
            worker.pause(False)

    def first_run(self, worker: Worker, deadline: Deadline, limit: float, slack: float) -> float:
        """Raises Failed. `slack` is for what is not the pipeline, such as an upload."""
        self._alone(worker)
        try:
            return self.ask(worker, deadline, "run", limit=limit + slack)
        except Failed as failure:
            if failure.outcome.status == "slow":
                raise Failed(replace(failure.outcome, seconds=limit)) from None
            raise

    def check(self, worker: Worker, deadline: Deadline) -> None:
        if self._has_floats is None:
            return
        self._alone(worker)
        difference: Difference | None = self.ask(worker, deadline, "check", self._has_floats)
        if difference is not None:
            status: Any = "inexact" if difference.may_be_rounding else "fault"
            detail = difference.message
            if self._host.script_runs > 1 or worker.host is not self._host:
                detail += " (the script ran again for it, and must make the same inputs each time)"
            raise Failed(Outcome(status, detail=detail))

    def time(
        self, worker: Worker, deadline: Deadline, usual: float, seconds: float = SAMPLE_SECONDS
    ) -> float:
        """`usual` is what one run took before."""
        if self.hardware.timing == "simulated":
            return usual
        self._alone(worker)
        return self.ask(worker, deadline, "time", seconds, limit=5 + 20 * usual)

    def _try(
        self, worker: Worker, candidate: Candidate, spent: float, deadline: Deadline
    ) -> Outcome:
        slack = worker.receive()
        if isinstance(slack, Outcome):
            return slack
        self._compile_times.append(spent)
        best = self._champion
        limit = max(0.1, _CUT_SHORT * best.seconds) if best else max(self._budget / 8, 2)
        if candidate.technique == START:
            limit = max(limit, self._budget / 40)
        try:
            with self.quiet():
                seconds = self.first_run(worker, deadline, limit, slack)
                is_hopeless = best is not None and seconds > _HOPELESS * best.seconds
                if not is_hopeless or seconds < 0.1:
                    seconds = self.time(
                        worker, deadline, seconds, 0 if is_hopeless else SAMPLE_SECONDS
                    )
                self.check(worker, deadline)
                return self._rank(worker, seconds, deadline)
        except Failed as failure:
            return failure.outcome

    def _rank(self, worker: Worker, seconds: float, deadline: Deadline) -> Outcome:
        """Scores it against the best so far, timed at nearly the same moment."""
        best = self._champion
        if best is None or not best.worker.is_alive:
            self._champion = _Champion(worker, seconds, seconds, time.monotonic(), seconds)
            return Outcome("ok", seconds, seconds)
        times, ratios, quickest = [seconds], [], float("inf")
        if seconds < _CLOSE * best.seconds or time.monotonic() > best.timed_at + _STALE_SECONDS:
            while self._retime(best, deadline):
                ratios.append(times[-1] / best.seconds)
                quickest = min(quickest, best.seconds)
                is_clear = min(ratios) > 1.01 or (len(ratios) > 2 and max(ratios) < 0.9)
                if is_clear or len(ratios) == _DUEL_ROUNDS:
                    break
                times.append(self.time(worker, deadline, seconds))
        # A disturbance only adds time, so the challenger must also win at the best of both.
        ratio = seconds / best.seconds
        if ratios:
            ratio = max(statistics.median(ratios), min(times) / quickest)
        seconds = statistics.median(times)
        ratio = max(ratio, seconds / (_MOST_DRIFT * best.usual))
        score = best.score * ratio
        if ratio < 1:
            self._release(best.worker)
            self._champion = _Champion(worker, score, seconds, time.monotonic(), seconds)
        return Outcome("ok", seconds, score)

    def _retime(self, best: _Champion, deadline: Deadline) -> bool:
        try:
            best.seconds = self.time(best.worker, deadline, best.seconds)
        except Failed:  # which is not the challenger's fault
            return False
        best.timed_at = time.monotonic()
        return True
