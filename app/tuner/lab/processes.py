"""The tuner's side of a host and of the trial processes that it forks."""

from __future__ import annotations

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

from ...base.errors import LanescopeError
from ...base.processes import PythonChild, describe_exit
from ..trials import TrialOutcome, TuningJob
from .host import serve_forks

_POLL_SECONDS = 0.1


class OutOfTime(Exception):
    """The budget ran out, or the user stopped the run, during a wait."""


class Deadline:
    """`interrupted` is asked during every wait, and can end it early."""

    def __init__(self, at: float, interrupted: Callable[[], bool] = bool) -> None:
        self.at, self._interrupted = at, interrupted

    @classmethod
    def after(cls, seconds: float) -> Deadline:
        return cls(time.monotonic() + seconds)

    @property
    def left(self) -> float:
        return 0.0 if self._interrupted() else max(0.0, self.at - time.monotonic())

    def wait_for(self, connection: Connection, limit: float = float("inf")) -> bool:
        """False if `limit` seconds pass first."""
        end = time.monotonic() + limit
        while not connection.poll(max(0, min(self.left, end - time.monotonic(), _POLL_SECONDS))):
            if time.monotonic() >= end:
                return False
            if not self.left:
                raise OutOfTime
        return True


class Host:
    def __init__(self, job: TuningJob, other_targets: Sequence[str] = ()) -> None:
        """Starts the process, and returns at once. It gets only the calls that are timed."""
        self._folder = tempfile.TemporaryDirectory(
            prefix="lanescope-tune-", ignore_cleanup_errors=True
        )
        self._connection, far = Pipe()
        with far:
            self._process = PythonChild(
                serve_forks,
                far.fileno(),
                Path(self._folder.name),
                stdout=2,
                pass_fds=[far.fileno()],
                env={"OPENBLAS_NUM_THREADS": "1"},
            )
        self._opening = replace(job, calls=job.calls[: job.sizes]), [job.target, *other_targets]
        self._compilers: list[int] | None = None  # process groups, once the host is ready
        self._is_quiet, self._paused_seconds = False, 0.0
        self.workers: list[TrialProcess] = []

    def fork(self, target: str, deadline: Deadline) -> TrialProcess:
        if self._compilers is None:
            with contextlib.suppress(OSError):  # a host that has died shows in its answer
                self._connection.send(self._opening)
            deadline.wait_for(self._connection)
            self._compilers = self._receive()
        near, far = Pipe()
        with far, contextlib.suppress(OSError):
            self._connection.send(target)
            send_handle(self._connection, far.fileno(), self._process.pid)
        self.workers = [worker for worker in self.workers if worker.is_alive]
        self.workers.append(TrialProcess(self, self._receive(), near))
        return self.workers[-1]

    def end(self, pid: int) -> int:
        """Kills one of its trial processes, and returns the exit status."""
        self._connection.send(pid)
        return self._receive()

    def _receive(self) -> Any:
        try:
            answer = self._connection.recv()
        except (EOFError, OSError):
            how = describe_exit(self._process.wait())
            raise LanescopeError(f"the process that starts the trials {how}") from None
        if isinstance(answer, LanescopeError):
            raise answer
        return answer

    def clock(self) -> float:
        """It stands still while the compilers do."""
        return time.monotonic() - self._paused_seconds

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        """Whatever `leave_alone` stops meanwhile goes on when this ends."""
        started = time.monotonic()
        try:
            yield
        finally:
            if self._is_quiet:
                self._paused_seconds += time.monotonic() - started
                self._signal_compilers(signal.SIGCONT)
            self._is_quiet = False
            for worker in self.workers:
                worker.pause(False)

    def leave_alone(self, worker: TrialProcess) -> None:
        """Stops all other work."""
        if not self._is_quiet:
            self._signal_compilers(signal.SIGSTOP)
        self._is_quiet = True
        for other in self.workers:
            if other is not worker:
                other.pause(True)
        worker.pause(False)

    def _signal_compilers(self, number: int) -> None:
        for group in self._compilers or ():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, number)

    def close(self) -> None:
        self._process.close()
        for connection in (self._connection, *(worker.connection for worker in self.workers)):
            connection.close()
        self._folder.cleanup()


class TrialProcess:
    """A trial process. It holds one compiled schedule at a time."""

    def __init__(self, host: Host, pid: int, connection: Connection) -> None:
        self.host, self.pid, self.connection = host, pid, connection
        self.compiles = 0
        self.patience = 1.0  # how much longer a request takes than the time that it gives
        self._asked_at = 0.0
        self._is_paused = False

    @property
    def is_alive(self) -> bool:
        return not self.connection.closed

    @property
    def is_working(self) -> bool:
        """After a request: it has yet to answer."""
        return self.is_alive and not self.connection.poll()

    @property
    def waited(self) -> float:
        """Seconds since its last request, by the host's clock."""
        return self.host.clock() - self._asked_at

    def send(self, *request: object) -> None:
        self._asked_at = self.host.clock()
        with contextlib.suppress(OSError):  # its death shows in the answer
            self.connection.send(request)

    def receive(self) -> Any:
        """The answer, which is a TrialOutcome if the request failed."""
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            status = self.end()
            is_killed = status == -signal.SIGKILL  # from outside, as when memory runs out
            return TrialOutcome(
                "unfinished" if is_killed else "fault", detail=f"it {describe_exit(status)}"
            )

    def ask(self, deadline: Deadline, limit: float, *request: object) -> Any:
        """Kills the process if the answer takes longer than `limit`."""
        self.send(*request)
        try:
            if deadline.wait_for(self.connection, limit):
                return self.receive()
        except OutOfTime:
            self.kill()
            raise
        self.end()
        return TrialOutcome("slow", limit, detail=f"it was stopped after {limit:.2g} s")

    def pause(self, paused: bool) -> None:
        if self.is_alive and paused != self._is_paused:
            self._is_paused = paused
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGSTOP if paused else signal.SIGCONT)

    def kill(self) -> None:
        """As `end`, but with no wait: a GPU's driver can take a second to let a process go."""
        if self.is_alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)  # its number is its own until the host reaps it
            self.connection.close()

    def end(self) -> int:
        """Once it returns, the process takes no more time or memory from the others."""
        if not self.is_alive:
            return 0
        status = self.host.end(self.pid)
        self.connection.close()
        return status
