"""Run Test Cases, View Profiling Result, and the list of results."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMenu

from ...profiler.cases import CaseResult
from ...workspace.cases import Cases, cases_for
from ..panes.cases import CaseList
from .linking import Linking
from .navigation import Navigation

if TYPE_CHECKING:
    from ..window import MainWindow

PANE = "Test Cases"


class OperatorCases:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._workspace = window, window.workspace
        self.cases = Cases(window.workspace)
        window.add_pane(PANE, self._make_list, "right", "Ctrl+Shift+U")
        window.add_action("Run", "Run Test C&ases", "Ctrl+F5", self._run_current)
        window.feature(Navigation).project_menu_about_to_show.connect(self._extend_menu)

    def run(self, path: Path) -> None:
        self._window.show_pane(PANE)
        self.cases.run(cases_for(path))

    def view(self, path: Path) -> None:
        """Lists the last results, and opens the timeline of the first that has one."""
        results = self._window.show_pane(PANE)
        assert isinstance(results, CaseList)
        self.cases.list_results(cases_for(path))
        profiled = [result for result in self.cases.results if result.profile]
        if profiled:
            latest = max(profiled, key=lambda result: result.time)
            first = next(result for result in profiled if result.target == latest.target)
            results.choose(first)
            self._show_timeline(first)
        elif not self.cases.results:
            self._workspace.log.warning(f"{path.name} has no results yet: choose Run Test Cases.")

    def _make_list(self) -> CaseList:
        if self.cases.path is None and self._workspace.folder:
            self.cases.list_results(self._workspace.folder)
        results = CaseList(self.cases)
        results.timeline_requested.connect(self._show_timeline)
        results.line_requested.connect(self._go_to_line)
        results.rerun_requested.connect(lambda case: self.cases.run(Path(case.file), case))
        self._workspace.folder_changed.connect(self._follow_folder)
        return results

    def _follow_folder(self) -> None:
        if folder := self._workspace.folder:
            self.cases.list_results(folder)

    def _extend_menu(self, menu: QMenu, path: Path) -> None:
        if path.is_dir() or path.suffix == ".py":
            menu.addAction("Run Test Cases", lambda: self.run(path))
            menu.addAction("View Profiling Result", lambda: self.view(path))

    def _run_current(self) -> None:
        if path := self._workspace.script or self._workspace.folder:
            self.run(path)

    def _show_timeline(self, result: CaseResult) -> None:
        self.cases.show_profile(result)
        self._window.show_pane("Parallel Analysis")

    def _go_to_line(self, result: CaseResult) -> None:
        if result.span:
            self._window.feature(Linking).go_to(result.span, None)
