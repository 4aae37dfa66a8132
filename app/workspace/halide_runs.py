"""What follows a run's first picture: Halide's code beside ours, and its JIT's time beside that."""

from __future__ import annotations

import weakref
from pathlib import Path
from typing import TYPE_CHECKING

from ..base.errors import LanescopeError
from ..profiler.recording import Addendum, Recording
from ..profiler.target_table import halide_counterpart
from ..worker.client import Stopped
from ..worker.requests import ProfileUnderHalide, TimeUnderJit
from .history import Run
from .runner import headline
from .tasks import Task

if TYPE_CHECKING:
    from ..profiler.findings.under_halide import HalideSide
    from .workspace import Workspace


class HalideRuns:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._task: Task | None = None
        self._current: Run | None = None  # the task's
        self._asked: weakref.WeakSet[Run] = weakref.WeakSet()
        self._partners: list[tuple[Run, Run]] = []  # ours and Halide's, since the last F5
        workspace.runner.started.connect(self._forget)
        workspace.runner.finished.connect(lambda _: self._ask_for_shown())
        workspace.selection.recording_changed.connect(self._ask_for_shown)

    def partner_of(self, run: Run | None) -> Run | None:
        """The same call, by the other compiler."""
        others = (b for pair in self._partners for a, b in (pair, pair[::-1]) if a is run)
        return next((each for each in others if each in self._workspace.history.runs), None)

    def go_last(self) -> None:
        """Lets background work that the user is waiting for go first."""
        if (task := self._task) and (run := self._current):
            self._workspace.tasks.stop(task)
            self._asked.discard(run)
            self._ask_for_shown()

    def _forget(self, _script: Path) -> None:
        self._partners.clear()
        if self._task:
            self._workspace.tasks.stop(self._task)

    def _ask_for_shown(self) -> None:
        workspace = self._workspace
        run, own = workspace.shown_run, workspace.selection.recording
        if run is None or own is None or run in self._asked or self._task:
            return
        is_fresh = run in workspace.batch or self.partner_of(run)
        made = workspace.runner.made_by(run)
        if not (is_fresh and made and workspace.settings_of(Path(run.script)).under_halide):
            return
        self._asked.add(run)
        self._current = run
        if halide_counterpart(run.target):
            self._task = workspace.tasks.start(
                f"Profiling {run.name!r} under Halide",
                ProfileUnderHalide(*made, run.target, run.seconds),
                lambda side: self._arrive(run, own, side),
                self._fail,
                is_background=True,
            )
        elif own.compiler == "halide":
            self._task = workspace.tasks.start(
                f"Timing {run.name!r} under Halide's JIT",
                TimeUnderJit(*made),
                lambda addendum: self._add(run, own, addendum),
                self._fail,
                is_background=True,
            )

    def _add(self, run: Run, recording: Recording, addendum: Addendum | None) -> None:
        self._task, workspace = None, self._workspace
        if addendum is None:
            return
        recording.facts |= addendum.facts
        recording.notes += addendum.notes
        workspace.history.rewrite(run, recording)
        workspace.log.note(" ".join(addendum.notes))
        workspace.selection.findings_changed.emit()
        self._ask_for_shown()

    def _arrive(self, run: Run, own: Recording, side: HalideSide | None) -> None:
        from ..profiler.findings.under_halide import add_halide  # after the window's first picture

        self._task, workspace = None, self._workspace
        if side is None:
            return
        add_halide(own, side)
        workspace.history.rewrite(run, own)
        partner = workspace.runner.record_beside(run, side.recording)
        self._partners.append((run, partner))
        workspace.log.note(headline(side.recording))
        workspace.selection.findings_changed.emit()
        self._ask_for_shown()

    def _fail(self, error: LanescopeError) -> None:
        self._task = None
        if not isinstance(error, Stopped):
            self._workspace.log.note(error.cause)
