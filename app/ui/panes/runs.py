"""The history of runs: pick one to show it, or two to compare them."""

from __future__ import annotations

import time
from pathlib import Path

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, QSize, Qt, Signal
from PySide6.QtGui import QColor, QContextMenuEvent, QKeyEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QFrame,
    QInputDialog,
    QListView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from ...workspace.history import Run
from ...workspace.syntax import language_of
from ...workspace.workspace import Workspace
from .. import theme
from ..controls import popup_menu
from ..widgets import paint_advice, plain_tip

Index = QModelIndex | QPersistentModelIndex
_TOP = QModelIndex()


def _figure(run: Run) -> str:
    from ...profiler.formats.units import format_seconds  # not needed for the first picture

    return format_seconds(run.seconds or None)


def _when(run: Run) -> str:
    try:
        then = time.localtime(run.time)
    except (OverflowError, OSError, ValueError):
        return ""
    return time.strftime("%H:%M" if then[:3] == time.localtime()[:3] else "%d %b", then)


class _Model(QAbstractListModel):
    def __init__(self) -> None:
        super().__init__()
        self.runs: list[Run] = []

    def rowCount(self, parent: Index = _TOP) -> int:
        return 0 if parent.isValid() else len(self.runs)

    def data(self, index: Index, role: int = 0) -> object:
        run = self.runs[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            return run.label or run.name
        if role == Qt.ItemDataRole.ToolTipRole:
            schedule = run.schedule or "as written"
            advice = "Ctrl+click a second run to compare them."
            return plain_tip(f"{run.script}\n{run.name} on {run.target}, {schedule}\n{advice}")
        return None


class _Row(QStyledItemDelegate):
    def __init__(self, model: _Model, workspace: Workspace) -> None:
        super().__init__()
        self._model, self._workspace = model, workspace

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(80, option.fontMetrics.height() * 2 + 10)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        run, colours, metrics = self._model.runs[index.row()], theme.current(), option.fontMetrics
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(colours.selection))
        is_baseline = run is self._workspace.baseline_run
        origin = [run.target, run.host, run.schedule, Path(run.script).name]
        lines = (
            (index.data(), _figure(run), colours.text, Qt.AlignmentFlag.AlignTop),
            (
                " · ".join(filter(None, origin)),
                "baseline" if is_baseline else _when(run),
                colours.accent if is_baseline else colours.muted,
                Qt.AlignmentFlag.AlignBottom,
            ),
        )
        area = option.rect.adjusted(8, 4, -6, -4)
        for left, right, colour, edge in lines:
            room = area.width() - metrics.horizontalAdvance(right) - 8
            painter.setPen(QColor(colour))
            painter.drawText(
                area, edge, metrics.elidedText(left, Qt.TextElideMode.ElideRight, room)
            )
            painter.drawText(area, edge | Qt.AlignmentFlag.AlignRight, right)


class RunList(QListView):
    comparison_chosen = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(uniformItemSizes=True)
        self._workspace, self._model = workspace, _Model()
        self._rows = _Row(self._model, workspace)
        self._is_following = False
        self.setModel(self._model)
        self.setItemDelegate(self._rows)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.selectionModel().selectionChanged.connect(self._show_chosen)
        workspace.history.changed.connect(self._reload)
        workspace.selection.recording_changed.connect(self._follow)
        workspace.selection.baseline_changed.connect(self.viewport().update)
        self._reload()

    def chosen(self) -> list[Run]:
        """Newest first."""
        return [self._model.runs[row] for row in sorted(i.row() for i in self.selectedIndexes())]

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self._model.runs:
            paint_advice(self.viewport(), "Each run is kept here. Press F5 to make the first.")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Delete:
            self._delete(self.chosen())
        elif event.key() == Qt.Key.Key_F2 and self.chosen():
            self._rename(self.chosen()[0])
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if not (runs := self.chosen()):
            return
        workspace, menu = self._workspace, popup_menu(self)
        if runs[0] is workspace.baseline_run:
            menu.addAction("Stop Using as Baseline", lambda: workspace.compare_with(None))
        else:
            menu.addAction("Use as Baseline", lambda: workspace.compare_with(runs[0]))
        if language_of(Path(runs[0].script)):
            menu.addAction("Open Program", lambda: workspace.open(Path(runs[0].script)))
        menu.addAction("Name and Keep…\tF2", lambda: self._rename(runs[0]))
        menu.addAction("Delete\tDel", lambda: self._delete(runs))
        menu.popup(event.globalPos())

    def _rename(self, run: Run) -> None:
        question = "A run that has a name is kept for good."
        name, accepted = QInputDialog.getText(self, "Name the Run", question, text=run.label)
        if accepted:
            self._workspace.history.set_label(run, name.strip())

    def _delete(self, runs: list[Run]) -> None:
        for run in runs:
            if run is self._workspace.baseline_run:
                self._workspace.compare_with(None)
            self._workspace.history.remove(run)

    def _reload(self) -> None:
        self._model.beginResetModel()
        self._model.runs = list(self._workspace.history.runs)
        self._model.endResetModel()
        self._follow()

    def _follow(self) -> None:
        shown = self._workspace.shown_run
        if shown in self._model.runs and shown not in self.chosen():
            self._is_following = True
            flag = self.selectionModel().SelectionFlag.ClearAndSelect
            self.selectionModel().setCurrentIndex(
                self._model.index(self._model.runs.index(shown)), flag
            )
            self._is_following = False

    def _show_chosen(self) -> None:
        runs = self.chosen()
        if self._is_following or len(runs) not in (1, 2):
            return
        self._workspace.show_run(runs[0])
        if len(runs) == 2:
            self._workspace.compare_with(runs[1])
            self.comparison_chosen.emit()
