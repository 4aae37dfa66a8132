"""Long work in the worker, which the window shows with its progress and can stop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..base.errors import LanescopeError
from ..worker.client import Job, Stopped
from ..worker.messages import Request, Result
from .events import Event
from .log import ConsoleLog
from .workers import Workers


@dataclass(eq=False)
class Task:
    title: str
    job: Job[Any]
    activity: str = ""
    done: float | None = None
    yields_to_run: bool = False  # a new run would outdate its result, so it stops it


class Tasks:
    def __init__(self, workers: Workers, log: ConsoleLog) -> None:
        self.active: list[Task] = []  # the first is being worked on
        self.changed: Event[[]] = Event()
        self._workers, self._log = workers, log

    def start(
        self,
        title: str,
        request: Request[Result],
        on_result: Callable[[Result], object],
        on_error: Callable[[LanescopeError], object] | None = None,
        on_partial: Callable[[Any], object] | None = None,
        is_background: bool = False,
        yields_to_run: bool = False,
    ) -> Task:
        """Errors go to the console unless `on_error` takes them. Stop counts as `Stopped`."""

        def end() -> None:
            self.active.remove(task)
            self.changed.emit()

        def succeeded(result: Result) -> None:
            end()
            on_result(result)

        def failed(error: LanescopeError) -> None:
            end()
            if on_error:
                on_error(error)
            elif isinstance(error, Stopped):
                self._log.note(f"{title}: stopped")
            else:
                self._log.error(error)

        def progressed(activity: str, done: float | None) -> None:
            task.activity, task.done = activity, done
            self.changed.emit()

        job = Job(request, succeeded, failed, progressed, is_background=is_background)
        if on_partial:
            job.on_partial = on_partial
        task = Task(title, job, yields_to_run=yields_to_run)
        self.active.append(task)
        self.active.sort(key=lambda each: each.job.is_background)
        self.changed.emit()
        self._workers.of(job).submit(job)
        return task

    def ahead_of(self, task: Task) -> list[Task]:
        """Those that it waits for."""
        earlier = self.active[: self.active.index(task)] if task in self.active else []
        worker = self._workers.of(task.job)
        return [each for each in earlier if self._workers.of(each.job) is worker]

    def stop(self, task: Task) -> None:
        self._workers.of(task.job).cancel(task.job)

    def stop_all(self) -> None:
        """A program that has made calls is only interrupted, and its task goes on with those."""
        for task in reversed(self.active.copy()):
            if not task.job.is_background and self._workers.of(task.job).interrupt(task.job):
                self._log.note("Stopping the program. Stop again to discard its calls too.")
            else:
                self.stop(task)
