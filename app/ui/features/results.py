"""The panes that show the current recording. Each view is imported when its pane first opens."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QMenu, QWidget

from ...profiler.recording import Recording
from ...workspace.runner import headline
from ..controls import picker
from ..widgets import ElidedLabel
from ..workbench import Pane
from .linking import Linking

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
        self._tests: dict[Pane, Callable[[Recording], object]] = {}
        add = self._add_view
        add("Summary", self._summary, "Alt+2", lambda _: True)
        add("Loops", self._loops, "Alt+L", lambda run: run.loops)
        add("Funcs", self._funcs, "Alt+3", lambda run: run.funcs)
        add("Findings", self._findings, "Alt+4", lambda run: run.timeline_basis != "imported")
        add("Roofline", self._roofline, "Alt+9", lambda run: run.roofline)
        add("Kernels", self._kernels, "Alt+5", lambda run: run.kernels)
        add("Tables", self._tables, "Alt+6", lambda run: run.tables)
        add("Program", self._program, "Alt+P", lambda run: run.program)
        add("Compare", self._compare, "Alt+7", lambda _: self._selection.baseline)
        self._selection.recording_changed.connect(self._follow_tabs)
        self._selection.baseline_changed.connect(self._follow_tabs)
        self._follow_tabs()

        self.headline = ElidedLabel()
        self.headline.setContentsMargins(0, 0, 6, 0)
        window.toolbar.addWidget(self.headline)
        self.pipelines = picker("The program ran several pipelines. This one is on show (Ctrl+P).")
        self.pipelines.activated.connect(self._show_pipeline)
        self._pipelines_item = window.toolbar.addWidget(self.pipelines)
        self._pipelines_item.setVisible(False)
        self._next = window.add_action("Run", "Show the Next &Pipeline", "Ctrl+P", self._show_next)
        self._next.setEnabled(False)
        self._selection.recording_changed.connect(self._follow_recording)
        self._selection.findings_changed.connect(self._follow_recording)
        self._selection.code_requested.connect(self._show_code)

    def _add_view(
        self,
        title: str,
        make: Callable[[], QWidget],
        shortcut: str,
        applies: Callable[[Recording], object],
    ) -> None:
        """It has a tab only where it applies to the run on show. Its shortcut always opens it."""
        self._tests[self._window.add_pane(title, make, "bottom", shortcut)] = applies

    def _follow_tabs(self) -> None:
        recording = self._selection.recording
        for pane, applies in self._tests.items():
            self._window.workbench.set_applies(pane, bool(recording and applies(recording)))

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

    def _loops(self) -> QWidget:
        from ..views.loops import LoopsView

        return LoopsView(self._selection)

    def _kernels(self) -> QWidget:
        from ..views.tables import KernelsView

        return KernelsView(self._selection)

    def _tables(self) -> QWidget:
        from ..views.tables import TablesView

        return TablesView(self._selection)

    def _program(self) -> QWidget:
        from ..views.program import ProgramView

        view = ProgramView(self._selection)
        view.source_requested.connect(self._window.feature(Linking).go_to)
        view.recording_requested.connect(self._show_recording)
        return view

    def _show_recording(self, number: int) -> None:
        workspace, shown = self._workspace, self._workspace.shown_run
        if run := shown and workspace.history.beside(shown, number):
            self._window.statusBar().clearMessage()
            workspace.show_run(run)
            self._window.show_pane("Parallel Analysis")
        else:
            workspace.log.warning("The recording of those calls was not kept with this one.")

    def _compare(self) -> QWidget:
        from ...workspace.comparisons import Comparisons
        from ..views.compare import CompareView

        return CompareView(self._selection, comparisons=Comparisons(self._workspace))
