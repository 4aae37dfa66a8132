"""Has the two runs that are being compared measured again, in turn."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, NamedTuple

from ..base.errors import LanescopeError
from ..profiler.recording.compare import InTurn, is_timed_apart
from ..worker.client import Stopped
from ..worker.comparing import TimeInTurn
from .events import Event
from .history import Run
from .tasks import Task

if TYPE_CHECKING:
    from .workspace import Workspace


class Remeasurement(NamedTuple):
    result: InTurn | None = None
    why_not: str = ""
    is_running: bool = False


class Comparisons:
    def __init__(self, workspace: Workspace) -> None:
        self.changed: Event[[]] = Event()
        self._workspace = workspace
        self._pair: tuple[Run, Run] | None = None
        self._latest = Remeasurement()
        self._task: Task | None = None
        workspace.runner.started.connect(lambda _: self._stop())

    def of_shown_runs(self) -> Remeasurement:
        """Starts it, the first time that this pair is asked for."""
        workspace = self._workspace
        old, new = workspace.baseline_run, workspace.shown_run
        if old is None or new is None:
            return Remeasurement()
        if (old, new) != self._pair:
            self._pair = old, new
            self._stop()
            self._latest = self._start(old, new)
        return self._latest

    def _start(self, old: Run, new: Run) -> Remeasurement:
        workspace = self._workspace
        recordings = workspace.selection.baseline, workspace.selection.recording
        assert recordings[0] and recordings[1]
        if not is_timed_apart(recordings[0], recordings[1]):
            return Remeasurement()
        first, second = (workspace.runner.made_by(run) for run in (old, new))
        if first is None or second is None:
            return Remeasurement(why_not="a saved run does not hold its inputs")
        if old.host != new.host or old.cycles or new.cycles:
            return Remeasurement(why_not="they did not run on one machine")

        def end(outcome: Remeasurement) -> None:
            if self._task is task:
                self._task, self._latest = None, outcome
                self.changed.emit()

        def fail(error: LanescopeError) -> None:
            why = "it was stopped" if isinstance(error, Stopped) else error.cause
            end(Remeasurement(why_not=why))

        request = TimeInTurn(
            dataclasses.replace(first[0], target=old.target),
            first[1],
            dataclasses.replace(second[0], target=new.target),
            second[1],
        )
        task = self._task = workspace.tasks.start(
            "Measuring both runs again",
            request,
            lambda result: end(Remeasurement(result, "" if result else "it was stopped")),
            fail,
            is_background=True,
        )
        workspace.halide_runs.go_last()
        return Remeasurement(is_running=True)

    def _stop(self) -> None:
        task, self._task = self._task, None
        if task:
            self._latest = Remeasurement(why_not="it was stopped")
            self._workspace.tasks.stop(task)
