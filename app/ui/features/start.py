"""Shows the welcome page while nothing is open."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer

from ..welcome import WelcomePage
from .files import Files

if TYPE_CHECKING:
    from ..window import MainWindow


class Start:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._workspace = window, window.workspace
        workspace, files = self._workspace, window.feature(Files)
        self.page = WelcomePage(workspace.preferences)
        self.page.example_chosen.connect(self._profile_example)
        self.page.paths_chosen.connect(self._open)
        self.page.template_chosen.connect(files.new_pipeline)
        self.page.open_requested.connect(files.choose_file)
        self.page.folder_requested.connect(files.choose_folder)
        window.pages.addWidget(self.page)
        window.add_action("Help", "&Welcome Page", "Ctrl+Shift+H", self._show)
        self._show()

        workspace.folder_changed.connect(window.show_workbench)
        workspace.file_opened.connect(lambda _: window.show_workbench())
        workspace.documents.opened.connect(lambda _: window.show_workbench())
        workspace.runner.started.connect(lambda _: window.show_workbench())
        workspace.documents.closed.connect(
            lambda _: QTimer.singleShot(0, window, self._show_if_empty)
        )

    def _show(self) -> None:
        self._window.pages.setCurrentWidget(self.page)

    def _show_if_empty(self) -> None:
        if not self._window.editors.count():
            self._show()

    def _open(self, paths: list[Path]) -> None:
        for path in paths:
            self._workspace.open(path)

    def _profile_example(self, example: Path) -> None:
        if self._workspace.open(example) and self._workspace.script:
            self._workspace.runner.run(self._workspace.script)
