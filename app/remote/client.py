"""A host's worker, as the window sees it. It takes the same jobs as a local `Worker`."""

from __future__ import annotations

import functools
import itertools
import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..base.errors import LanescopeError
from ..base.source import Span
from ..profiler.formats.codec import Malformed
from ..worker.client import Job, Post, Stopped
from . import values, wire
from .consent import Confirm
from .link import Link
from .mirror import Mirror
from .needs import files_for


@dataclass
class _Sent:
    job: Job[Any]
    files: set[Path] = field(default_factory=set)


class RemoteWorker:
    """It connects when there is work. All methods and callbacks run on the owner's thread."""

    def __init__(
        self, host: str, post: Post, on_output: Callable[[str], object], confirm: Confirm
    ) -> None:
        self._host, self._post, self._on_output, self._confirm = host, post, on_output, confirm
        self._link: Link | None = None
        self._jobs: dict[int, _Sent] = {}
        self._numbers = itertools.count()
        self._interruptible: int | None = None
        self._sender = ThreadPoolExecutor(1, "host-sender")

    def submit(self, job: Job[Any]) -> None:
        if self._link is None:

            def lost(error: LanescopeError) -> None:
                self._post(lambda: self._lose(link, error))

            link = self._link = Link(self._host, self._confirm, self._receive, lost)
        number = next(self._numbers)
        self._jobs[number] = sent = _Sent(job)
        self._sender.submit(self._send, self._link, number, sent)

    def cancel(self, job: Job[Any]) -> None:
        if (number := self._number_of(job)) is None:
            return
        if self._link and not self._link.root:  # it may be connecting for a long time
            self._lose(self._link, Stopped("stopped"))
        else:
            self._control(number, "cancel")
            self._fail(number, Stopped("stopped"))

    def interrupt(self, job: Job[Any]) -> bool:
        if (number := self._number_of(job)) is None or number != self._interruptible:
            return False
        self._interruptible = None
        self._control(number, "interrupt")
        return True

    def close(self) -> None:
        """No callback follows."""
        self._jobs.clear()
        if self._link:
            self._link.close()
        self._link = None
        self._sender.shutdown(wait=False, cancel_futures=True)

    def _number_of(self, job: Job[Any]) -> int | None:
        return next((number for number, sent in self._jobs.items() if sent.job is job), None)

    def _control(self, number: int, action: str) -> None:
        assert self._link
        self._sender.submit(self._link.send, pickle.dumps(wire.Control(number, action)))

    def _fail(self, number: int, error: LanescopeError) -> None:
        if sent := self._jobs.pop(number, None):
            sent.job.on_error(error)

    def _lose(self, link: Link, error: LanescopeError) -> None:
        if link is self._link:
            link.close()
            self._link = None
            for number in list(self._jobs):
                self._fail(number, error)

    def _report(self, number: int, activity: str, done: float | None) -> None:
        if sent := self._jobs.get(number):
            sent.job.on_progress(activity, done)

    def _deliver(self, number: int, value: object, is_result: bool) -> None:
        if sent := self._jobs.get(number):
            if is_result:
                del self._jobs[number]
            (sent.job.on_result if is_result else sent.job.on_partial)(value)

    def _send(self, link: Link, number: int, sent: _Sent) -> None:
        """On the sender's thread."""

        def progress(activity: str, done: float | None) -> None:
            if number not in self._jobs:
                raise Stopped("stopped")
            self._post(lambda: self._report(number, activity, done))

        request, program = sent.job.request, sent.job.request.program
        try:
            if number not in self._jobs:
                return
            files = files_for(program, request.inputs(), request.words()) if program else []
            sent.files.update(files)
            if not link.root:
                link.open(progress)
            mirror = Mirror(link.root, files)
            if program:
                link.send_files(program, files, mirror, progress)
            submit = wire.Submit(number, request, sent.job.is_background)
            link.send(values.dump(submit, mirror, sent.files))
        except Exception as problem:
            error = problem if isinstance(problem, LanescopeError) else _unexpected(problem)
            self._post(lambda: self._fail(number, error) if link.root else self._lose(link, error))

    def _receive(self, notice: wire.Notice, payload: bytes) -> None:
        """On the link's thread, so that checking a large result does not stall the window."""
        link = self._link
        mirror = Mirror(link.root) if link and link.root else None
        match notice:
            case _ if mirror is None:
                pass
            case wire.Printed(text):
                self._post(functools.partial(self._on_output, mirror.local_text(text)))
            case wire.Progressed(number, activity, done):
                self._post(lambda: self._report(number, activity, done))
            case wire.Interruptible(job):
                self._interruptible = job
            case wire.Failed(int(number), cause, span, remedy):
                error = local_error(cause, span, remedy, mirror)
                self._post(lambda: self._fail(number, error))
            case wire.Value(number, kind, is_result) if sent := self._jobs.get(number):
                kinds = sent.job.request.kinds()
                if not 0 <= kind < len(kinds):
                    raise Malformed("a result is of no known kind")
                value = values.unpack(payload, kinds[kind], mirror, sent.files)
                self._post(lambda: self._deliver(number, value, is_result))


def local_error(cause: str, span: Span | None, remedy: str, mirror: Mirror) -> LanescopeError:
    if span:
        span = span._replace(file=str(Path(mirror.local_text(span.file))))
    return LanescopeError(mirror.local_text(cause), span, mirror.local_text(remedy))


def _unexpected(problem: Exception) -> LanescopeError:
    if isinstance(problem, OSError):
        return LanescopeError(f"{problem.filename}: cannot be sent: {problem.strerror}")
    return LanescopeError(f"internal error: {type(problem).__name__}: {problem}")
