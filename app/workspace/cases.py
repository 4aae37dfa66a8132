"""Operator test cases in the IDE: running them, their last results, and their profiles."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from ..base.errors import LanescopeError
from ..base.files import FileError
from ..profiler.cases import CaseResult, ProfiledCase, in_order, keep_result, kept_results
from ..profiler.recording import Recording
from ..programs import Program
from ..worker.cases import RunCases
from ..worker.requests import LoadFile
from .events import Event
from .history import Run
from .tasks import Task

if TYPE_CHECKING:
    from .workspace import Workspace


def cases_for(path: Path) -> Path:
    """An operator's cases are in the test file of its name, where there is one."""
    beside = [] if path.is_dir() else [f"test_{path.name}", f"{path.stem}_test.py"]
    return next((path.parent / name for name in beside if (path.parent / name).is_file()), path)


def tally(results: list[CaseResult]) -> str:
    counts = Counter(result.status for result in results)
    return ", ".join(f"{count} {status}" for status, count in counts.items())


class Cases:
    def __init__(self, workspace: Workspace) -> None:
        self.path: Path | None = None  # the file or folder whose results are listed
        self.results: list[CaseResult] = []
        self.changed: Event[[]] = Event()
        self._workspace = workspace
        self._task: Task | None = None
        self._opened: dict[tuple[str, float], Run] = {}
        self._wanted: CaseResult | None = None

    def list_results(self, path: Path) -> None:
        self.path, self.results = path, kept_results(path)
        self.changed.emit()

    def run(self, path: Path, case: CaseResult | None = None) -> None:
        """On the toolbar's target; or one case again, on its own."""
        workspace = self._workspace
        inside = path / "conftest.py" if path.is_dir() else path
        settings = workspace.settings_of(workspace.script or inside)
        target = case.target if case else settings.target
        try:
            given = settings.target_settings() if target == settings.target else {}
            self._save_documents()
        except LanescopeError as error:
            workspace.log.error(error)
            return
        if self._task in workspace.tasks.active:
            workspace.tasks.stop(self._task)
        if case is None:
            self.list_results(path)
        threads = max(settings.threads, 0) or None
        script = Program(
            inside, threads=threads, environment=settings.environment, host=settings.host
        )
        selection = f"{path}::{case.name}" if case and case.name else str(path)
        request = RunCases(script, selection, target, max(settings.runs, 0) or None, given)
        workspace.log.note(f"Testing {path.name} on {target}")
        self._task = workspace.tasks.start(
            f"Testing {path.name}", request, self._finish, on_partial=self._take
        )

    def show_profile(self, result: CaseResult) -> None:
        """Puts the case's recordings among the runs, and shows the longest."""
        if result.profile is None:
            return
        workspace, key = self._workspace, (result.profile, result.time)
        self._wanted = result

        def loaded(recordings: list[Recording]) -> None:
            # Under the operator's own file, so that Go to Source does not bring up another run.
            files = (site.span.file for each in recordings for site in each.sites if site.span)
            runs = workspace.history.add_opened(recordings, Path(next(files, result.file)))
            self._opened[key] = max(runs, key=lambda run: run.seconds)
            if self._wanted is result:
                workspace.show_run(self._opened[key])

        if self._opened.get(key) in workspace.history.runs:
            workspace.show_run(self._opened[key])
        else:
            workspace.tasks.start(f"Opening {result.title}", LoadFile(Path(result.profile)), loaded)

    def _save_documents(self) -> None:
        """pytest reads the disk."""
        for document in self._workspace.documents:
            if document.is_modified and document.path.exists():
                document.save()
                self._workspace.log.note(f"Saved {document.path.name}")

    def _take(self, case: CaseResult | ProfiledCase) -> None:
        if isinstance(case, ProfiledCase):
            try:
                keep_result(*case)
            except FileError as error:
                self._workspace.log.warning(error)
        self._add(case.result if isinstance(case, ProfiledCase) else case)

    def _add(self, new: CaseResult) -> None:
        if self.path and Path(new.file).is_relative_to(self.path):
            key = new.file, new.name, new.target
            others = [old for old in self.results if (old.file, old.name, old.target) != key]
            self.results = in_order([*others, new])
            self.changed.emit()

    def _finish(self, results: list[CaseResult]) -> None:
        self._workspace.log.note(f"{tally(results)} on {results[0].target}")
        taken = {(each.file, each.name, each.time): each for each in self.results}
        if self.path:
            self.list_results(self.path)  # without the cases that are gone
        for result in results:  # also where one could not be kept; a host's has no profile here
            self._add(taken.get((result.file, result.name, result.time), result))
