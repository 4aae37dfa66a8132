"""Keeps a worker warm, queues requests for it, and replaces it when it dies or is stopped."""

from __future__ import annotations

import tempfile
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO, Generic, Literal

from ..base.errors import LanescopeError
from .crashes import explain_ending
from .messages import CanStop, Partial, Progress, Reply, Request, Result
from .process import Exit, Output, Process

# Called from any thread; has the function called on the thread that owns the models.
Post = Callable[[Callable[[], object]], None]
_Background = Literal["runs", "gives way", "is dropped"]  # what becomes of such a job in progress


class Stopped(LanescopeError):
    """The user stopped the work."""


def _ignore(*_: object) -> None:
    pass


@dataclass(eq=False)
class Job(Generic[Result]):
    """Exactly one of `on_result` and `on_error` is called."""

    request: Request[Result]
    on_result: Callable[[Result], object] = _ignore
    on_error: Callable[[LanescopeError], object] = _ignore
    on_progress: Callable[[str, float | None], object] = _ignore
    on_partial: Callable[[Any], object] = _ignore
    # It gives way to any other job, and then starts again. Its request must be interruptible.
    is_background: bool = False


class Worker:
    """All methods and callbacks run on the owner's thread, and none of them waits."""

    def __init__(
        self,
        post: Post,
        on_output: Callable[[str], object] = _ignore,
        warm_up: Request[Any] | None = None,
    ) -> None:
        self._post, self._on_output, self._warm_up = post, on_output, warm_up
        self._process: Process | None = None
        self._current: Job[Any] | None = None
        self._waiting: deque[Job[Any]] = deque()
        self._closed = self._can_interrupt = False
        self._background: _Background = "runs"
        self._handover: BinaryIO | None = None

    @property
    def process_id(self) -> int | None:
        return self._process.id if self._process else None

    @property
    def is_idle(self) -> bool:
        return self._current is None

    def start(self) -> None:
        """Starts the process ahead of need."""
        if self._process is None and self._launch() and self._warm_up:
            self._waiting.appendleft(Job(self._warm_up))
        self._advance()

    def submit(self, job: Job[Any]) -> None:
        later = (
            n for n, each in enumerate(self._waiting) if each.is_background > job.is_background
        )
        self._waiting.insert(next(later, len(self._waiting)), job)
        self._give_way()
        self._advance()

    def submit_when_warm(self, job: Job[Any]) -> None:
        """For work that can wait: it does not start the process ahead of `start`."""
        if self._process:
            self.submit(job)
        else:
            self._waiting.append(job)

    def cancel(self, job: Job[Any]) -> None:
        """Ends a job now, whatever it is doing."""
        if job is self._current and job.is_background:  # the worker and its captures stay
            self._background = "is dropped"
            self._give_way()
        elif job is self._current:
            self._discard_process()
        elif job in self._waiting:
            self._waiting.remove(job)
        else:
            return
        job.on_error(Stopped("stopped"))
        self.start()

    def interrupt(self, job: Job[Any]) -> bool:
        """Ends the job's program so that the job goes on with its calls. False if it cannot."""
        if not (self._process and self.can_interrupt(job)):
            return False
        self._can_interrupt = False
        self._process.interrupt()
        return True

    def can_interrupt(self, job: Job[Any]) -> bool:
        return job is self._current and self._can_interrupt

    def replace(self) -> None:
        """Has the next request served by a fresh process. A job in progress starts again."""
        if self._current and self._background != "is dropped":
            self._waiting.appendleft(self._current)
        self._discard_process()
        self.start()

    def close(self) -> None:
        """Ends the process. No callback follows."""
        self._closed = True
        self._waiting.clear()
        process = self._process
        self._discard_process()
        if process:
            process.wait()
        if self._handover:
            self._handover.close()

    def _launch(self) -> bool:
        if self._closed:
            return False
        try:
            self._handover = self._handover or tempfile.TemporaryFile()  # noqa: SIM115
            self._process = Process(self._deliver, self._handover.fileno())
        except OSError as error:
            waiting, self._waiting = self._waiting, deque()
            for job in waiting:
                job.on_error(LanescopeError(f"cannot start a worker process: {error.strerror}"))
        return self._process is not None

    def _advance(self) -> None:
        if self._current is None and self._waiting and (self._process or self._launch()):
            assert self._process
            self._current = self._waiting.popleft()
            self._process.send(self._current.request)

    def _give_way(self) -> None:
        job = self._current
        is_dropped = self._background == "is dropped"
        is_due = is_dropped or any(not each.is_background for each in self._waiting)
        if job and job.is_background and is_due and self.interrupt(job) and not is_dropped:
            self._background = "gives way"

    def _discard_process(self) -> None:
        if self._process:
            self._process.kill()
        self._process = self._current = None
        self._can_interrupt, self._background = False, "runs"

    def _deliver(self, process: Process, message: object) -> None:
        self._post(lambda: self._handle(process, message))

    def _handle(self, process: Process, message: object) -> None:
        if process is not self._process:
            return
        job = self._current
        if job and self._background == "is dropped":
            job = Job(job.request)
        match message:
            case Output(text):
                self._on_output(text)
            case Progress(activity, done) if job:
                job.on_progress(activity, done)
            case Partial(value) if job:
                job.on_partial(value)
            case CanStop(keeps_calls):
                self._can_interrupt = keeps_calls
                self._give_way()
            case Reply(result, error, needs_restart) if job:
                starts_again = self._background == "gives way" and result is None
                self._current, self._background = None, "runs"
                if needs_restart:
                    self._discard_process()
                try:
                    if starts_again:
                        self._waiting.append(job)
                    else:
                        job.on_error(error) if error else job.on_result(result)
                finally:
                    self.start()
            case Exit(status, crash_log):
                self._discard_process()
                if job:
                    job.on_error(explain_ending(status, crash_log))
                # A worker that cannot even warm up must not be restarted without end.
                if job and job.request is not self._warm_up:
                    self.start()
                self._advance()
