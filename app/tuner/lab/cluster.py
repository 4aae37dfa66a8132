"""Trials on a dask.distributed cluster. Each machine runs a LocalLab, one batch at a time."""

from __future__ import annotations

import contextlib
import os
import pickle
import socket
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from ...base import system
from ...base.errors import LanescopeError
from ...profiler.executable import Hardware
from ..trials import Candidate, TrialOutcome, TuningJob
from .finals import Verdict, run_finals
from .local import LocalLab
from .processes import Deadline, Host, OutOfTime

_POLL_SECONDS = 0.02
_ROLL_CALL_SECONDS = 0.5
_CONNECT_SECONDS = 10
_NO_ANSWER = "the cluster gave no answer within the budget"
T = TypeVar("T")
_Results = list[tuple[Candidate, TrialOutcome]]


class ClusterLab:
    def __init__(self, address: str, job: TuningJob, budget: float) -> None:
        try:
            from distributed import Client  # an optional package
        except ImportError:
            remedy = "Install it with: pip install 'lanescope[cluster]'"
            raise LanescopeError("--cluster needs dask.distributed", remedy=remedy) from None
        self._token, self._job, self._budget = uuid.uuid4().hex, job, budget
        self._address = address
        try:
            self._client = Client(
                address, timeout=min(_CONNECT_SECONDS, budget), set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise LanescopeError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._batches: dict[str, int] = {}  # by worker: how many it compiles at once
        self._running: dict[str, tuple[Any, list[Candidate]]] = {}
        self._waiting: list[Candidate] = []
        self._called_at = 0.0
        self.hardware = Hardware("cpu", "")
        self.screening_seconds = 0.0  # only the workers know

    def _present(self) -> list[str]:
        return list(self._client.nthreads())

    def _start(self, worker: str, function: Callable[..., Any], *arguments: object) -> Any:
        call = _Task(function, self._token, arguments)
        return self._client.submit(call, workers=[worker], pure=False, key=f"tune-{uuid.uuid4()}")

    def open(self, deadline: Deadline, reference: str) -> None:
        """Uses the workers whose hardware is the commonest, so that all times compare."""
        opening = pickle.dumps(self._job), self._budget, reference, deadline.left
        futures = {worker: self._start(worker, _open, *opening) for worker in self._present()}
        if not futures:
            raise LanescopeError(f"the cluster at {self._address} has no workers")
        while not all(futures[w].done() for w in self._present() if w in futures):
            if not deadline.left:
                raise OutOfTime
            time.sleep(5 * _POLL_SECONDS)
        answers = {w: f.result() for w, f in futures.items() if f.status == "finished"}
        if not answers:
            error = next((f.exception() for f in futures.values() if f.status == "error"), None)
            if isinstance(error, LanescopeError | OutOfTime):
                raise error
            raise LanescopeError(
                f"no worker of the cluster could run the pipeline: {error or 'they have gone'}",
                remedy="Each needs this version of Lanescope, and Halide for its targets.",
            )
        self.hardware = Counter(hardware for hardware, _ in answers.values()).most_common(1)[0][0]
        for worker, (hardware, compilers) in answers.items():
            if hardware == self.hardware:
                self._batches[worker] = 2 * compilers

    @property
    def has_reference(self) -> bool:
        return bool(self.hardware.description)

    @property
    def room(self) -> int:
        idle = (size for worker, size in self._batches.items() if worker not in self._running)
        return sum(idle) - len(self._waiting)

    @property
    def is_busy(self) -> bool:
        return bool(self._running or self._waiting)

    def submit(self, candidate: Candidate, deadline: Deadline) -> None:
        self._waiting.append(candidate)

    def collect(self, deadline: Deadline) -> _Results:
        for worker, size in self._batches.items():
            if self._waiting and worker not in self._running:
                batch, self._waiting = self._waiting[:size], self._waiting[size:]
                self._running[worker] = self._start(worker, _run, batch, deadline.left), batch
        time.sleep(_POLL_SECONDS)
        results: _Results = []
        for worker, (future, _) in list(self._running.items()):
            if future.done():
                try:
                    results += future.result(timeout=_CONNECT_SECONDS)
                    del self._running[worker]
                except (Exception, CancelledError):
                    self._drop(worker)
        if time.monotonic() > self._called_at + _ROLL_CALL_SECONDS:
            self._call_roll()
        if not self._batches:
            raise LanescopeError(
                f"the cluster at {self._address} has lost all its workers",
                remedy="The trials so far are kept: run the same command again to resume.",
            )
        return results

    def _call_roll(self) -> None:
        self._called_at = time.monotonic()
        for worker in self._batches.keys() - set(self._present()):
            self._drop(worker)

    def _drop(self, worker: str) -> None:
        """Others take over what it was doing."""
        del self._batches[worker]
        if worker in self._running:
            future, batch = self._running.pop(worker)
            future.cancel()
            self._waiting[:0] = batch

    def run_finals(
        self,
        finalists: list[str],
        start: str | None,
        known: TrialOutcome | None,
        deadline: Deadline,
        size: int | None = None,
    ) -> Verdict:
        """All on one machine."""
        late = Verdict(None, None, None, problem=_NO_ANSWER)
        return self._on_one(deadline, late, _finals, finalists, start, known, size)

    def problem_with(self, text: str, deadline: Deadline) -> str | None:
        late: str | None = _NO_ANSWER
        return self._on_one(deadline, late, _problem_with, text)

    def _on_one(self, deadline: Deadline, late: T, function: Callable[..., T], *given: object) -> T:
        while self._batches and deadline.left:
            worker = min(self._batches, key=lambda each: each in self._running)
            future = self._start(worker, function, *given, 0.85 * deadline.left)
            while deadline.left and not future.done() and worker in self._present():
                time.sleep(5 * _POLL_SECONDS)
            if future.status == "finished":
                return future.result()
            if deadline.left:
                self._drop(worker)
        return late

    def close(self) -> None:
        with contextlib.suppress(Exception):  # the cluster may have gone
            self._client.run(_close, self._token, wait=False, on_error="ignore")
        self._client.close()


# The rest runs in the workers.
_labs: dict[str, LocalLab] = {}
# One thread, as a lab serves one request at a time.
_thread = ThreadPoolExecutor(1, "lanescope")


@dataclass
class _Task:
    """Keeps Dask from looking inside the arguments."""

    function: Callable[..., Any]
    token: str
    arguments: tuple[object, ...]

    def __call__(self) -> Any:
        return _thread.submit(self.function, self.token, *self.arguments).result()


@contextlib.contextmanager
def _machine_to_itself(deadline: Deadline) -> Iterator[None]:
    """Several workers may share a machine."""
    name = f"lanescope-tune-{socket.gethostname()}-{os.getuid()}.lock"
    handle = os.open(Path(tempfile.gettempdir(), name), os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        system.lock(handle)
        if not deadline.left:
            raise OutOfTime
        yield
    finally:
        os.close(handle)


def _open(
    token: str, job: bytes, budget: float, reference: str, seconds: float
) -> tuple[Hardware, int]:
    deadline, unpacked = Deadline.after(seconds), pickle.loads(job)
    with _machine_to_itself(deadline):
        lab = _labs[token] = LocalLab(Host(unpacked), unpacked, budget)
        lab.open(deadline, reference)
        lab.await_reference(deadline)
        return lab.hardware, lab.compilers


def _run(token: str, batch: list[Candidate], seconds: float) -> _Results:
    lab, deadline, waiting = _labs[token], Deadline.after(seconds), list(batch)
    results: _Results = []
    with contextlib.suppress(OutOfTime), _machine_to_itself(deadline):
        try:
            while deadline.left and (waiting or lab.is_busy):
                while waiting and lab.room > 0:
                    lab.submit(waiting.pop(0), deadline)
                results += lab.collect(deadline)
        finally:
            if lab.is_busy:
                lab.abandon()
    # Each machine scores against its own best, so only the plain times compare.
    return [(each, replace(outcome, score=outcome.seconds)) for each, outcome in results]


def _finals(
    token: str,
    finalists: list[str],
    start: str | None,
    known: TrialOutcome | None,
    size: int | None,
    seconds: float,
) -> Verdict:
    deadline = Deadline.after(seconds)
    with _machine_to_itself(deadline):
        return run_finals(_labs[token], finalists, start, known, deadline, size=size)


def _problem_with(token: str, text: str, seconds: float) -> str | None:
    deadline = Deadline.after(seconds)
    with _machine_to_itself(deadline):
        return _labs[token].problem_with(text, deadline)


async def _close(token: str) -> None:
    def close() -> None:
        if token in _labs:
            _labs.pop(token).host.close()

    _thread.submit(close)
