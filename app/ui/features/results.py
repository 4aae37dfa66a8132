"""The panes that show the current recording. Each view is imported when its pane first opens."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QMenu, QWidget

from ...workspace.runner import headline
from ..controls import picker
from ..widgets import ElidedLabel

if TYPE_CHECKING:
    from ..views.code import CodeTabs
    from ..window import MainWindow


class Results(QObject):
    # Other features add their entries to this context menu.
    func_menu_about_to_show = Signal(QMenu, str, str)  # a Func, and one of its loops or ""
    code_view_made = Signal(QWidget)
    findings_view_made = Signal(QWidget)

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._selection = window.workspace.selection
        window.add_pane("Code", self._code, "right", "Ctrl+Shift+C")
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
        self.pipelines = picker("The script ran several pipelines. This one is on show (Ctrl+P).")
        self.pipelines.activated.connect(self._show_pipeline)
        self._pipelines_item = window.toolbar.addWidget(self.pipelines)
        self._pipelines_item.setVisible(False)
        self._next = window.add_action("Run", "Show the Next &Pipeline", "Ctrl+P", self._show_next)
        self._next.setEnabled(False)
        self._selection.recording_changed.connect(self._follow_recording)
        self._selection.findings_changed.connect(self._follow_recording)
        self._selection.code_requested.connect(self._show_code)

    def _follow_recording(self) -> None:
        recording = self._selection.recording
        self.headline.setText(headline(recording) if recording else "")
        batch, shown = self._workspace.batch, self._workspace.shown_run
        has_several = len(batch) > 1 and shown in batch
        self._pipelines_item.setVisible(has_several)
        self._next.setEnabled(has_several)
        self.pipelines.clear()
        if shown and has_several:
            self.pipelines.addItems(
                [f"{n} of {len(batch)}: {r.name}" for n, r in enumerate(batch, 1)]
            )
            self.pipelines.setCurrentIndex(batch.index(shown))

    def _show_pipeline(self, number: int) -> None:
        self._window.statusBar().clearMessage()  # it speaks of the other
        self._workspace.show_run(self._workspace.batch[number])

    def _show_next(self) -> None:
        self._show_pipeline((self.pipelines.currentIndex() + 1) % self.pipelines.count())

    def show_code(self) -> CodeTabs:
        return cast("CodeTabs", self._window.show_pane("Code"))

    def _show_code(self, listing: str, line: int) -> None:
        self.show_code().show_line(listing, line)

    def _code(self) -> QWidget:
        from ..views.code import CodeTabs

        view = CodeTabs(self._selection)
        self.code_view_made.emit(view)
        view.menu_about_to_show.connect(self.func_menu_about_to_show)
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
