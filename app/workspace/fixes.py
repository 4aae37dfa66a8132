"""The trials of the findings on show, and applying one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..base.errors import LanescopeError
from ..profiler.recording import Finding
from ..worker.client import Stopped
from .edits import changed_file, is_made
from .events import Event

if TYPE_CHECKING:  # the trials' module is slow to import, and the window starts without it
    from ..rewrite.results import Attempt, FixTrial
    from .workspace import Workspace


class Fixes:
    def __init__(self, workspace: Workspace) -> None:
        self.changed: Event[[]] = Event()
        self._workspace = workspace
        # A string stands for a trial that has no result. Each entry keeps its finding's id alive.
        self._trials: dict[int, tuple[Finding, FixTrial | str]] = {}
        self._chosen: dict[int, str] = {}  # by the finding's id: an attempt's title
        self._running: set[int] = set()
        workspace.runner.finished.connect(lambda _: self._forget())

    def trial_of(self, finding: Finding | None) -> FixTrial | str | None:
        return self._trials.get(id(finding), (None, None))[1]

    def result_of(self, finding: Finding | None) -> FixTrial | None:
        trial = self.trial_of(finding)
        return None if isinstance(trial, str) else trial

    def chosen(self, finding: Finding | None) -> Attempt | None:
        """The best, until another is chosen."""
        if (trial := self.result_of(finding)) is None:
            return None
        title = self._chosen.get(id(finding))
        return next((each for each in trial.attempts if each.title == title), trial.best)

    def choose(self, finding: Finding | None, number: int) -> None:
        if (trial := self.result_of(finding)) and 0 <= number < len(trial.attempts):
            self._chosen[id(finding)] = trial.attempts[number].title
            self.changed.emit()

    def why_not_try(self, finding: Finding | None) -> str:
        """Empty where it can be tried."""
        if finding is None or not finding.fixes:
            return "This finding has no change of schedule to try."
        if self._workspace.runner.request_of_shown_run() is None:
            return "Press F5 first: the fixes of a saved profile are never run."
        return "It is being tried." if id(finding) in self._running else ""

    def why_not_apply(self, finding: Finding | None) -> str:
        trial, attempt = self.result_of(finding), self.chosen(finding)
        if id(finding) in self._running:
            return "It is still being tried. Stop (Shift+F5) keeps the fixes measured so far."
        if trial is None or attempt is None:
            return "Try the fix first."
        if not (trial.may_apply(attempt) and attempt.edit):
            return "This fix was not built, or does not keep the output."
        if is_made(self._workspace.documents, attempt.edit):
            return "It is applied. Press F5 to profile it, or Undo to take it back."
        if name := changed_file(self._workspace.documents, attempt.edit):
            return f"{name} has changed since this run. Press F5, and try again."
        return ""

    def start(self, finding: Finding) -> None:
        from ..worker.rewriting import TryFixes  # the window starts without the trials

        workspace = self._workspace
        run, recording = workspace.runner.request_of_shown_run(), workspace.selection.recording
        assert run and recording

        def show(trial: FixTrial | str) -> None:
            self._trials[id(finding)] = finding, trial
            self.changed.emit()

        def end(trial: FixTrial | str) -> None:
            self._running.discard(id(finding))
            show(trial)

        def fail(error: LanescopeError) -> None:
            if so_far := self.result_of(finding):
                so_far.is_complete = True
                end(so_far)
                if not isinstance(error, Stopped):
                    workspace.log.warning(f"The trial ended early: {error}")
            else:
                end("Stopped." if isinstance(error, Stopped) else f"The trial failed: {error}")

        self._running.add(id(finding))
        self._chosen.pop(id(finding), None)
        request = TryFixes(run, recording.name, recording.facts.get("shapes"), finding.fixes)
        task = workspace.tasks.start("Trying a fix", request, end, fail, show, yields_to_run=True)
        if task in workspace.tasks.active:
            after = "".join(
                f", after “{each.title}”" for each in workspace.tasks.ahead_of(task)[:1]
            )
            show(f"Building, checking and measuring{after}…")

    def _forget(self) -> None:
        self._trials = {key: kept for key, kept in self._trials.items() if key in self._running}
        self._chosen.clear()
        self.changed.emit()
