"""The console and the status bar: makes sure that what goes wrong is seen."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...base.source import Span
from ...workspace.log import LogEntry
from ..panes.console import Console
from ..workbench import Pane
from .linking import Linking

if TYPE_CHECKING:
    from ..window import MainWindow


class Messages:
    def __init__(self, window: MainWindow) -> None:
        self._window, workspace = window, window.workspace
        self.console = Console(workspace.log)
        self.console.setParent(window)  # until its pane first opens
        self.console.hide()
        self.console.place_clicked.connect(self._go_to)
        self._pane = window.add_pane("Console", lambda: self.console, "bottom", "Alt+0")
        self._covered: Pane | None = None  # what an error made the console take the place of
        workspace.log.written.connect(self._announce)
        workspace.runner.started.connect(lambda _: window.banner.hide())
        workspace.runner.finished.connect(lambda _: self._uncover())

    def _announce(self, entry: LogEntry) -> None:
        window = self._window
        if entry.kind == "output":
            return
        window.statusBar().showMessage(entry.text.partition("\n")[0][:300], 8000)
        on_workbench = window.pages.currentWidget() is window.workbench
        if entry.kind == "error" and on_workbench:
            self._cover()
        elif entry.kind != "note":
            window.banner.show_message(entry.text, entry.kind)

    def _cover(self) -> None:
        if not self._pane.is_in_front:
            beside = self._window.workbench.tabifiedDockWidgets(self._pane)
            panes = self._window.workbench.panes.values()
            self._covered = next(
                (pane for pane in panes if pane.is_in_front and pane in beside), None
            )
            self._pane.bring_forward()
        self.console.flush()
        self.console.verticalScrollBar().setValue(self.console.verticalScrollBar().maximum())

    def _uncover(self) -> None:
        if self._covered and self._pane.is_in_front:
            self._covered.bring_forward()
        self._covered = None

    def _go_to(self, file: str, line: int) -> None:
        recorded = self._window.workspace.runner.texts_of_last_run.get(file)
        self._window.feature(Linking).go_to(Span(file, line, 0, line, 0), recorded)
