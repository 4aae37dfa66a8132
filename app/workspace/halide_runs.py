"""After a run of our code, Halide's code of the same call, to show beside it or in its place."""

from __future__ import annotations

import weakref
from pathlib import Path
from typing import TYPE_CHECKING

from ..base.errors import LanescopeError
from ..profiler.recording import Recording
from ..profiler.target_table import halide_counterpart
from ..worker.client import Stopped
from ..worker.requests import ProfileUnderHalide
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
        self._asked: weakref.WeakSet[Run] = weakref.WeakSet()
        self._partners: list[tuple[Run, Run]] = []  # ours and Halide's, since the last F5
        workspace.runner.started.connect(self._forget)
        workspace.runner.finished.connect(lambda _: self._ask_for_shown())
        workspace.selection.recording_changed.connect(self._ask_for_shown)

    def partner_of(self, run: Run | None) -> Run | None:
        """The same call, by the other compiler."""
        others = (b for pair in self._partners for a, b in (pair, pair[::-1]) if a is run)
        return next((each for each in others if each in self._workspace.history.runs), None)

    def _forget(self, _script: Path) -> None:
        self._partners.clear()
        if self._task:
            self._workspace.tasks.stop(self._task)

    def _ask_for_shown(self) -> None:
        workspace = self._workspace
        run, own = workspace.shown_run, workspace.selection.recording
        if run is None or own is None or run in self._asked or run not in workspace.batch:
            return
        made, is_wanted = workspace.runner.made_by(run), halide_counterpart(run.target) is not None
        if not (made and is_wanted and workspace.settings_of(Path(run.script)).under_halide):
            return
        if self._task is None:
            self._asked.add(run)
            self._task = workspace.tasks.start(
                f"Profiling {run.name!r} under Halide",
                ProfileUnderHalide(*made, run.target, run.seconds),
                lambda side: self._arrive(run, own, side),
                self._fail,
                is_background=True,
            )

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
