"""The list of test cases' results."""

from __future__ import annotations

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor, QContextMenuEvent, QPaintEvent
from PySide6.QtWidgets import (
    QFrame,
    QHeaderView,
    QMenu,
    QPlainTextEdit,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from ...profiler.cases import CaseResult
from ...workspace.cases import Cases, tally
from .. import theme
from ..controls import add_item, popup_menu, tight_column
from ..widgets import label, paint_advice, plain_tip

_HEADERS = ("Case", "Result", "Target", "Cycles", "Time")
_TONES = {"passed": "good", "failed": "error", "error": "error", "skipped": "muted"}


class _Table(QTreeWidget):
    menu_requested = Signal(object)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.topLevelItemCount():
            advice = "Right-click a test file or a folder in Project, and choose Run Test Cases."
            paint_advice(self.viewport(), advice)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self.menu_requested.emit(event.globalPos())


class CaseList(QWidget):
    # Each carries a CaseResult.
    timeline_requested = Signal(object)
    line_requested = Signal(object)
    rerun_requested = Signal(object)

    def __init__(self, cases: Cases) -> None:
        super().__init__()
        self._cases, self._results = cases, list[CaseResult]()
        self.summary = label(muted=True)
        self.summary.setContentsMargins(8, 4, 8, 4)
        self.table = _Table()
        self.table.setRootIsDecorated(False)
        self.table.setUniformRowHeights(True)
        self.table.setHeaderLabels(_HEADERS)
        self.table.setFrameShape(QFrame.Shape.NoFrame)
        self.table.setTextElideMode(Qt.TextElideMode.ElideLeft)
        header = self.table.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.message = QPlainTextEdit(readOnly=True)
        self.message.setFont(theme.code_font())
        self.message.setMaximumHeight(self.message.fontMetrics().height() * 7)
        tight_column(self, self.summary, self.table, self.message)
        self.setFocusProxy(self.table)

        self.table.currentItemChanged.connect(self._explain)
        self.table.itemActivated.connect(self._activate)
        self.table.menu_requested.connect(lambda place: self.menu().popup(place))
        cases.changed.connect(self._reload)
        theme.events().changed.connect(self._reload)
        self._reload()

    @property
    def current(self) -> CaseResult | None:
        row = self.table.currentIndex().row()
        return self._results[row] if 0 <= row < len(self._results) else None

    def choose(self, result: CaseResult) -> None:
        if item := self.table.topLevelItem(self._results.index(result)):
            self.table.setCurrentItem(item)

    def menu(self) -> QMenu:
        menu, result = popup_menu(self), self.current
        line = "Go to Failure" if result and result.is_fault else "Go to Test"
        for title, signal, is_possible in (
            ("View Profiling Result", self.timeline_requested, result and result.profile),
            (line, self.line_requested, result and result.span),
            ("Run This Case Again", self.rerun_requested, result),
        ):
            add_item(menu, title, partial(signal.emit, result), bool(is_possible))
        return menu

    def _reload(self) -> None:
        chosen, path = self.current, self._cases.path
        scrolled = self.table.verticalScrollBar().value()
        self.table.clear()
        self._results = list(self._cases.results)
        for result in self._results:
            item = _row(result)
            self.table.addTopLevelItem(item)
            if chosen and (chosen.title, chosen.target) == (result.title, result.target):
                self.table.setCurrentItem(item)
        self.table.verticalScrollBar().setValue(scrolled)
        self.summary.setText(f"{path.name}: {tally(self._results)}" if path else "")
        self.summary.setVisible(bool(self._results))
        self._explain()

    def _explain(self) -> None:
        result = self.current
        self.message.setVisible(bool(result and result.message))
        if result:
            place = f"{result.span}: " if result.is_fault and result.span else ""
            self.message.setPlainText(place.rpartition("/")[2] + result.message)

    def _activate(self) -> None:
        if result := self.current:
            wants_line = result.is_fault or not result.profile
            (self.line_requested if wants_line else self.timeline_requested).emit(result)


def _row(result: CaseResult) -> QTreeWidgetItem:
    from ...profiler.formats.units import format_count, format_seconds  # for a quick start

    figures = format_count(result.cycles), format_seconds(result.seconds)
    item = QTreeWidgetItem([result.title, result.status, result.target, *figures])
    item.setForeground(1, QColor(getattr(theme.current(), _TONES[result.status])))
    item.setToolTip(0, plain_tip(f"{result.file}\n{result.name}"))
    item.setToolTip(4, "Simulated" if result.cycles else "Median of the timed runs")
    for column in (3, 4):
        item.setTextAlignment(column, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return item
