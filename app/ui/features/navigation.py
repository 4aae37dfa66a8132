"""Getting around: the project tree, the history of runs, and the editor's tabs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMenu

from ...workspace.events import Event
from ..panes.project import ProjectTree
from ..panes.runs import RunList

if TYPE_CHECKING:
    from ..window import MainWindow


class Navigation:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._workspace = window, window.workspace
        self.project_menu_about_to_show: Event[[QMenu, Path]] = Event()
        window.add_action("View", "Editor", "Ctrl+E", self._focus_editor)
        window.add_action("View", "Next Tab", "Ctrl+PgDown; Ctrl+Tab", lambda: self._turn(1))
        window.add_action("View", "Previous Tab", "Ctrl+PgUp", lambda: self._turn(-1))
        window.menus["View"].addSeparator()
        window.add_pane("Project", self._make_project, "left", "Ctrl+Shift+E")
        window.add_pane("Runs", self._make_runs, "left", "Ctrl+Shift+R")
        self._compare = window.add_action(
            "Run", "&Compare with Previous Run", "F6", self._compare_previous, icon_name="compare"
        )
        window.activated.connect(self._workspace.history.refresh)

    def _make_project(self) -> ProjectTree:
        tree = ProjectTree(self._workspace)
        tree.menu_about_to_show.connect(self.project_menu_about_to_show.emit)
        return tree

    def _make_runs(self) -> RunList:
        runs = RunList(self._workspace)
        runs.comparison_chosen.connect(lambda: self._window.show_pane("Compare"))
        return runs

    def _focus_editor(self) -> None:
        self._window.show_workbench()
        if page := self._window.editors.page:
            page.setFocus()

    def _turn(self, step: int) -> None:
        if count := self._window.editors.count():
            self._window.editors.setCurrentIndex(
                (self._window.editors.currentIndex() + step) % count
            )

    def _compare_previous(self) -> None:
        workspace, shown = self._workspace, self._workspace.shown_run
        if shown is None:
            workspace.log.warning("There is no run to compare. Press F5 to make one.")
            return
        earlier = [run for run in workspace.history.runs if run.id < shown.id]
        alike = [workspace.history.previous(shown), workspace.halide_runs.partner_of(shown)]
        beside = [run for run in workspace.batch if shown in workspace.batch and run is not shown]
        if other := next(filter(None, [*alike, *beside, *earlier]), None):
            workspace.compare_with(other)
            self._window.show_pane("Compare")
        else:
            workspace.log.warning("There is no earlier run to compare with.")
