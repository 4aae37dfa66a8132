"""The tuner's side of a host and of the trial processes that it forks."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

from ...base.errors import LanescopeError
from ..outline import Outline
from ..trials import Job, Outcome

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
    def __init__(
        self, job: Job, folder: Path, as_written: bool, environment: Mapping[str, str]
    ) -> None:
        self._arguments = job, as_written, folder
        self._environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", **environment}
        self._given_away: list[subprocess.Popen[bytes]] = []
        self.outline: Outline | None = None
        self.is_reusable = True
        self.script_runs = 0
        self._launch()

    def _launch(self) -> None:
        self._connection, far = Pipe()
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                f"{__package__}.host",
                str(far.fileno()),
                str(os.getpid()),
            ],
            stdin=subprocess.DEVNULL,
            stdout=2,
            pass_fds=[far.fileno()],
            env=self._environment,
            process_group=0,  # Ctrl+C is for the tuner, which has trials to finish
        )
        far.close()
        self._connection.send(self._arguments)
        self._is_ready = False
        self.script_runs += 1

    def wait_until_ready(self, deadline: Deadline) -> None:
        if self._connection.closed:
            self._launch()
        if self._is_ready:
            return
        deadline.wait_for(self._connection)
        answer = self._receive()
        if isinstance(answer, LanescopeError):
            raise answer
        self.outline, self.is_reusable = answer
        self._is_ready = True

    def _receive(self) -> Any:
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            how = describe_exit(self._process.wait())
            raise LanescopeError(f"{self._arguments[0].script} {how}") from None

    def fork(self, deadline: Deadline) -> Worker:
        self.wait_until_ready(deadline)
        near, far = Pipe()
        with far, contextlib.suppress(OSError):  # a host that has died shows in its answer
            self._connection.send(None)
            send_handle(self._connection, far.fileno(), self._process.pid)
        pid = self._receive()
        if pid == self._process.pid:  # it cannot fork, so it has become the trial process itself
            self._given_away.append(self._process)
            self._connection.close()
        return Worker(self, pid, near)

    def end(self, pid: int) -> int:
        """Kills one of its trial processes, and returns the exit status."""
        for process in self._given_away:
            if process.pid == pid:
                self._given_away.remove(process)
                process.kill()
                return process.wait()
        self._connection.send(pid)
        return self._receive()

    def close(self) -> None:
        for process in (self._process, *self._given_away):
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        self._connection.close()


class Worker:
    """A trial process. It holds one compiled schedule at a time."""

    def __init__(self, host: Host, pid: int, connection: Connection) -> None:
        self.host, self.pid, self.connection = host, pid, connection
        self.compiles = 0
        self._is_paused = False

    @property
    def is_alive(self) -> bool:
        return not self.connection.closed

    @property
    def is_working(self) -> bool:
        """After a request: it has yet to answer."""
        return self.is_alive and not self.connection.poll()

    @property
    def cpu_seconds(self) -> float:
        try:
            fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        except OSError:
            return 0
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def send(self, *request: object) -> None:
        with contextlib.suppress(OSError):  # its death shows in the answer
            self.connection.send(request)

    def receive(self) -> Any:
        """The answer, which is an Outcome if the request failed."""
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            status = self.end()
            is_killed = status == -signal.SIGKILL  # from outside, as when memory runs out
            return Outcome(
                "unfinished" if is_killed else "fault", detail=f"it {describe_exit(status)}"
            )

    def ask(self, deadline: Deadline, limit: float, *request: object) -> Any:
        """Kills the process if the answer takes longer than `limit`."""
        self.send(*request)
        try:
            if deadline.wait_for(self.connection, limit):
                return self.receive()
        except OutOfTime:
            self.end()
            raise
        self.end()
        return Outcome("slow", limit, detail=f"it was stopped after {limit:.2g} s")

    def pause(self, paused: bool) -> None:
        if self.is_alive and paused != self._is_paused:
            self._is_paused = paused
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGSTOP if paused else signal.SIGCONT)

    def end(self) -> int:
        if not self.is_alive:
            return 0
        status = self.host.end(self.pid)
        self.connection.close()
        return status


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by {signal.Signals(-status).name}"
