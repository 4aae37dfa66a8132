"""The worker on this machine and those on remote hosts, and which of them takes a job."""

from __future__ import annotations

import contextlib
import queue
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..worker.client import Job, Post, Worker
from .log import ConsoleLog

if TYPE_CHECKING:
    from ..remote.client import RemoteWorker
    from ..remote.consent import Question


class Workers:
    def __init__(self, local: Worker, post: Post, log: ConsoleLog) -> None:
        self.confirm: Callable[[Question], bool] = lambda _: False  # the window puts its own here
        self._local, self._post, self._log = local, post, log
        self._remote: dict[str, RemoteWorker] = {}
        self._is_closed = False

    def of(self, job: Job[Any]) -> Worker | RemoteWorker:
        program = job.request.program
        return self.on(program.host if program else "")

    def on(self, host: str) -> Worker | RemoteWorker:
        if not host:
            return self._local
        if host not in self._remote:
            from ..remote.client import RemoteWorker  # the window starts without it

            self._remote[host] = RemoteWorker(host, self._post, self._log.output, self._ask)
        return self._remote[host]

    def close(self) -> None:
        self._is_closed = True
        self._local.close()
        for each in self._remote.values():
            each.close()

    def _ask(self, question: Question) -> bool:
        """On a connection's thread, which waits for the user."""
        answers: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._post(lambda: answers.put(self.confirm(question)))
        while not self._is_closed:
            with contextlib.suppress(queue.Empty):
                return answers.get(timeout=0.2)
        return False
