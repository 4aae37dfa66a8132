"""The panes that show the current recording. Each view is imported when its pane first opens."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QMenu, QWidget

from ...workspace.runner import headline
from ..widgets import ElidedLabel
from ..workbench import Deferred

if TYPE_CHECKING:
    from ..window import MainWindow


class Results(QObject):
    # Other features add their entries to this context menu.
    func_menu_about_to_show = Signal(QMenu, str, str)  # a Func, and one of its loops or ""
    findings_view_made = Signal(QWidget)

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._selection = window.workspace.selection
        window.add_pane("Code", self._code, "right", "Ctrl+Shift+C")
        self.image_page = Deferred(self._image)
        window.add_action("View", "Image", "Ctrl+Shift+I", self._show_image)
        window.add_pane("Parallel Analysis", self._timeline, "bottom", "Alt+1")
        window.add_pane("Summary", self._summary, "bottom", "Alt+2")
        window.add_pane("Funcs", self._funcs, "bottom", "Alt+3")
        window.add_pane("Findings", self._findings, "bottom", "Alt+4")
        window.add_pane("Roofline", self._roofline, "bottom", "Alt+9")
        window.add_pane("Kernels", self._kernels, "bottom", "Alt+5")
        window.add_pane("Tables", self._tables, "bottom", "Alt+6")
        window.add_pane("Compare", self._compare, "bottom", "Alt+7")

        self.headline = ElidedLabel()
        self.headline.setContentsMargins(0, 0, 6, 0)
        window.toolbar.addWidget(self.headline)
        self._selection.recording_changed.connect(self._follow_recording)
        self._selection.code_requested.connect(self._show_code)

    def _follow_recording(self) -> None:
        recording = self._selection.recording
        self.headline.setText(headline(recording) if recording else "")

    def _show_code(self, listing: str, line: int) -> None:
        code: Any = self._window.show_pane("Code")
        code.show_line(listing, line)

    def _show_image(self) -> None:
        code: Any = self._window.show_pane("Code")
        code.tabs.setCurrentWidget(self.image_page)
        self.image_page.setFocus()

    def _code(self) -> QWidget:
        from ..views.code import CodeTabs

        view = CodeTabs(self._selection)
        view.add_page(self.image_page, "Image")
        view.menu_about_to_show.connect(self.func_menu_about_to_show)
        return view

    def _image(self) -> QWidget:
        from ..views.images import ImageView

        view = ImageView(self._selection)

        def show(name: str, image: np.ndarray) -> None:
            assert self._selection.recording
            self._selection.recording.images[name] = image
            view.show_image(name)

        def fetch(name: str) -> None:
            self._workspace.runner.ask(
                f"Computing {name}",
                "func_image",
                partial(show, name),
                lambda error: view.show_problem(str(error)),
                name=name,
            )

        view.func_requested.connect(fetch)
        return view

    def _timeline(self) -> QWidget:
        from ..views.timeline import ParallelAnalysis

        runner, view = self._workspace.runner, ParallelAnalysis(self._selection)
        view.detail_requested.connect(lambda start, end: runner.show_detail(start, end))
        view.set_can_request_detail(runner.can_ask())
        self._selection.recording_changed.connect(
            lambda: view.set_can_request_detail(runner.can_ask())
        )
        return view

    def _summary(self) -> QWidget:
        from ..views.summary import SummaryView

        return SummaryView(self._selection)

    def _funcs(self) -> QWidget:
        from ..views.tables import FuncsView

        view = FuncsView(self._selection)
        view.menu_about_to_show.connect(self.func_menu_about_to_show)
        return view

    def _findings(self) -> QWidget:
        from ..views.findings import FindingsView

        self.findings_view_made.emit(view := FindingsView(self._selection))
        return view

    def _roofline(self) -> QWidget:
        from ..views.roofline import RooflineView

        return RooflineView(self._selection)

    def _kernels(self) -> QWidget:
        from ..views.tables import KernelsView

        return KernelsView(self._selection)

    def _tables(self) -> QWidget:
        from ..views.tables import TablesView

        return TablesView(self._selection)

    def _compare(self) -> QWidget:
        from ..views.compare import CompareView

        return CompareView(self._selection)
