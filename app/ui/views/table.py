"""A sortable table whose rows lead to the source, with export as CSV."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QResizeEvent,
)
from PySide6.QtWidgets import (
    QApplication,
    QFrame,
    QMenu,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
)

from ...profiler.formats.csv_tables import csv_text
from ...profiler.formats.units import format_count
from ...profiler.recording import NONE, Cell
from ...workspace.selection import Selection
from .. import theme
from ..controls import add_item, popup_menu, swatch
from ..widgets import plain_tip
from .saving import save_as
from .text import has_source

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
_BAR_ROLE = Role.UserRole
_MAX_COLUMN_WIDTH = 420


def format_cell(cell: Cell) -> str:
    return cell if isinstance(cell, str) else format_count(cell)


@dataclass(frozen=True)
class Heading:
    title: str
    format: Callable[[Any], str] = format_cell
    tip: str = ""
    unit: str = ""  # of the raw figures, for an export
    bar: bool = False  # the figures are shares, drawn as bars too


@dataclass
class TableEntry:
    cells: list[Cell]
    site: int = NONE
    colour: QColor | None = None
    subject: Any = None  # what the row stands for
    text_colours: dict[int, str] = field(default_factory=dict)  # column to a field of the theme


class TableModel(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.headings: list[Heading] = []
        self.entries: list[TableEntry] = []
        self.lit: Callable[[TableEntry], bool] = lambda entry: False
        self.numeric: list[bool] = []

    def fill(self, headings: list[Heading], entries: list[TableEntry]) -> None:
        self.beginResetModel()
        self.headings, self.entries = headings, entries
        self.numeric = [
            any(isinstance(entry.cells[column], int | float) for entry in entries)
            for column in range(len(headings))
        ]
        self.endResetModel()

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.entries)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self.headings)

    def text(self, row: int, column: int) -> str:
        cell = self.entries[row].cells[column]
        if cell is None or isinstance(cell, str):
            return cell or ""
        return self.headings[column].format(cell)

    def data(self, index: Index, role: int = Role.DisplayRole) -> object:
        entry, column = self.entries[index.row()], index.column()
        if role == Role.DisplayRole:
            return self.text(index.row(), column)
        if role == Role.TextAlignmentRole:
            return self._alignment(column)
        if role == Role.DecorationRole and column == 0 and entry.colour is not None:
            return swatch(entry.colour)
        if role == Role.BackgroundRole and self.lit(entry):
            return QColor(theme.current().linked)
        if role == Role.ForegroundRole and column in entry.text_colours:
            return QColor(getattr(theme.current(), entry.text_colours[column]))
        if role == Role.ToolTipRole and len(text := self.text(index.row(), column)) > 24:
            return plain_tip(text)
        if role == _BAR_ROLE and self.headings[column].bar:
            return entry.cells[column]
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> object:
        if orientation != Qt.Orientation.Horizontal or not 0 <= section < len(self.headings):
            return None
        if role == Role.DisplayRole:
            return self.headings[section].title
        if role == Role.ToolTipRole:
            return plain_tip(self.headings[section].tip)
        return self._alignment(section) if role == Role.TextAlignmentRole else None

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        if not 0 <= column < len(self.headings):
            return

        def key(entry: TableEntry) -> tuple[bool, str | float]:
            cell = entry.cells[column]
            return (True, cell.casefold()) if isinstance(cell, str) else (False, cell or 0)

        known = [entry for entry in self.entries if entry.cells[column] is not None]
        unknown = [entry for entry in self.entries if entry.cells[column] is None]
        known.sort(key=key, reverse=order == Qt.SortOrder.DescendingOrder)
        self.fill(self.headings, known + unknown)

    def _alignment(self, column: int) -> Qt.AlignmentFlag:
        side = Qt.AlignmentFlag.AlignRight if self.numeric[column] else Qt.AlignmentFlag.AlignLeft
        return side | Qt.AlignmentFlag.AlignVCenter


class _CellDelegate(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        # The cell is painted whole, then narrower, which gives its text a margin.
        background = QStyleOptionViewItem(option)
        self.initStyleOption(background, index)
        panel = QStyle.PrimitiveElement.PE_PanelItemViewItem
        option.widget.style().drawPrimitive(panel, background, painter, option.widget)
        inner = QStyleOptionViewItem(option)
        inner.rect = option.rect.adjusted(5, 0, -5, 0)
        inner.state &= ~QStyle.StateFlag.State_HasFocus
        super().paint(painter, inner, index)
        share, model = index.data(_BAR_ROLE), index.model()
        if isinstance(share, int | float) and share > 0 and isinstance(model, TableModel):
            text = option.fontMetrics.horizontalAdvance("100.0%") + 14
            cell: QRect = option.rect.adjusted(6, 6, -text, -6)
            cell.setHeight(min(cell.height(), option.fontMetrics.height() - 4))
            cell.moveTop(option.rect.center().y() - cell.height() // 2 + 1)
            cell.setWidth(max(1, round(cell.width() * min(share, 1.0))))
            painter.fillRect(cell, model.entries[index.row()].colour or theme.current().accent)


class DataTable(QTableView):
    chosen = Signal(object)  # the TableEntry that became current
    menu_about_to_show = Signal(QMenu, object)  # with the TableEntry under the pointer

    def __init__(self, selection: Selection) -> None:
        super().__init__()
        self.selection = selection
        self.title = "table"
        self._spare: int | None = None
        self.rows = TableModel()
        self.rows.setParent(self)
        self.setModel(self.rows)
        self.setItemDelegate(_CellDelegate(self))
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setAlternatingRowColors(True)
        self.setShowGrid(False)
        self._restyle()
        theme.events().changed.connect(self._restyle)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setIconSize(QSize(10, 10))
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setSortIndicator(-1, Qt.SortOrder.DescendingOrder)
        self.setSortingEnabled(True)
        header.sortIndicatorChanged.connect(self._fit_sort_arrow)
        header.sortIndicatorChanged.connect(self._fit_sentences)
        self.doubleClicked.connect(self._go_to_source)

    def fill(
        self,
        title: str,
        headings: list[Heading],
        entries: list[TableEntry],
        drop_empty: bool = True,
    ) -> None:
        """Keeps the user's sort order where the column is still there."""
        header = self.horizontalHeader()
        sorted_by = self.rows.headerData(header.sortIndicatorSection(), Qt.Orientation.Horizontal)
        self.title = title
        self.rows.fill(headings, entries)
        titles = [heading.title for heading in headings]
        column = titles.index(sorted_by) if sorted_by in titles else -1
        self.sortByColumn(column, header.sortIndicatorOrder())
        for column in range(len(headings)):
            unused = all(entry.cells[column] in (None, "") for entry in entries)
            self.setColumnHidden(column, drop_empty and unused and column > 0)
            heading = self.fontMetrics().horizontalAdvance(headings[column].title) + 20
            wanted = max(self._width_of(column), heading)
            self.setColumnWidth(column, min(wanted, _MAX_COLUMN_WIDTH))
        shown = [column for column in range(len(headings)) if not self.isColumnHidden(column)]
        header.setStretchLastSection(bool(shown) and not self.rows.numeric[shown[-1]])
        self._fit_sort_arrow(header.sortIndicatorSection())

    def _fit_sort_arrow(self, column: int) -> None:
        """Qt would leave room for one in every heading."""
        if 0 <= column < len(self.rows.headings):
            wanted = self.horizontalHeader().sectionSizeHint(column)
            self.setColumnWidth(column, max(self.columnWidth(column), wanted))

    def keep_sentences_whole(self, spare: int) -> None:
        """Those of the last column wrap. Before they do, the column `spare` makes way."""
        self._spare = spare
        self.setWordWrap(True)
        self._fit_sentences()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_sentences()

    def _fit_sentences(self) -> None:
        if self._spare is None or not self.rows.entries:
            return
        metrics, last = self.fontMetrics(), len(self.rows.headings) - 1
        bar = self.verticalScrollBar().sizeHint().width()  # counted always, or it would flicker
        others = (column for column in range(last) if column != self._spare)
        room = self.width() - bar - sum(map(self.columnWidth, others))
        spare = self._width_of(self._spare)
        self.setColumnHidden(self._spare, is_tight := room - spare < self._width_of(last))
        room = max(room - spare * (not is_tight), 80)
        self.setColumnWidth(last, room)
        for row in range(len(self.rows.entries)):
            box, text = QRect(0, 0, room - 22, 0), self.rows.text(row, last)
            wrapped = metrics.boundingRect(box, Qt.TextFlag.TextWordWrap, text)
            self.setRowHeight(row, max(wrapped.height(), metrics.height()) + 8)

    def clear(self) -> None:
        self.rows.fill(self.rows.headings, [])

    def light_up(self, test: Callable[[TableEntry], bool]) -> None:
        self.rows.lit = test
        self.viewport().update()

    def csv(self) -> str:
        headers = [f"{h.title} ({h.unit})" if h.unit else h.title for h in self.rows.headings]
        return csv_text(headers, [entry.cells for entry in self.rows.entries])

    def export(self) -> None:
        save_as(self, "Export as CSV", f"{self.title}.csv", lambda: self.csv().encode())

    def copy(self) -> None:
        rows = sorted(index.row() for index in self.selectionModel().selectedRows())
        columns = [c for c in range(len(self.rows.headings)) if not self.isColumnHidden(c)]
        lines = ("\t".join(self.rows.text(row, column) for column in columns) for row in rows)
        QApplication.clipboard().setText("\n".join(lines))

    def menu_for(self, index: Index) -> QMenu:
        menu, recording = popup_menu(self), self.selection.recording
        if index.isValid():
            entry = self.rows.entries[index.row()]
            known = recording is not None and has_source(recording, entry.site)
            add_item(menu, "Go to Source\tEnter", lambda: self._go_to_source(index), known)
            self.menu_about_to_show.emit(menu, entry)
            menu.addSeparator()
            add_item(menu, "Copy\tCtrl+C", self.copy)
        add_item(menu, "Export as CSV…", self.export)
        return menu

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self.menu_for(self.indexAt(event.pos())).popup(event.globalPos())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """A click chooses a row even if it is selected, since the other views may have moved on."""
        index = self.indexAt(event.position().toPoint())
        was_selected = self.selectionModel().isSelected(index)
        super().mousePressEvent(event)
        if was_selected and self.selectionModel().isSelected(index):
            self.chosen.emit(self.rows.entries[index.row()])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._go_to_source(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def selectionChanged(self, selected: QItemSelection, deselected: QItemSelection) -> None:
        super().selectionChanged(selected, deselected)
        if indexes := selected.indexes():
            self.chosen.emit(self.rows.entries[indexes[0].row()])

    def _width_of(self, column: int) -> int:
        """Asking Qt would take a call into Python for each role of each cell."""
        texts = (self.rows.text(row, column) for row in range(min(self.rows.rowCount(), 200)))
        longest = sorted(texts, key=len)[-4:]
        width = max((self.fontMetrics().horizontalAdvance(text) for text in longest), default=0)
        return width + 22 + 16 * (column == 0) + 80 * self.rows.headings[column].bar

    def _restyle(self) -> None:
        look = theme.current()
        self.setStyleSheet(f"""
            QHeaderView {{ background: {look.window}; }}
            QHeaderView::section {{
                background: {look.window}; color: {look.muted}; padding: 3px 8px; border: none;
                border-bottom: 1px solid {look.border}; border-right: 1px solid {look.border};
            }}
        """)

    def _go_to_source(self, index: Index) -> None:
        recording = self.selection.recording
        if index.isValid() and recording is not None:
            site = self.rows.entries[index.row()].site
            if has_source(recording, site):
                self.selection.go_to_source(site)
