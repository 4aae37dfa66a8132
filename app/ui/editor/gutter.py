"""The strip beside the text: each line's share of the time, its findings and its number."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QEvent, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent, QMouseEvent, QPainter, QPaintEvent, QTextCursor
from PySide6.QtWidgets import QWidget

from .. import theme
from ..icons import icon
from ..widgets import show_tip

if TYPE_CHECKING:
    from .text_edit import TextEdit

_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class GutterShare(NamedTuple):
    share: float
    colour: QColor
    tip: str
    is_call: bool = False  # so its share is also on a helper's lines


class Gutter(QWidget):
    finding_clicked = Signal(int)  # its line

    def __init__(self, editor: TextEdit) -> None:
        super().__init__(editor)
        self._editor = editor
        self.shares: dict[int, GutterShare] = {}  # by line, from 1
        self.findings: dict[int, str] = {}  # what their marks say on hover

    def wanted_width(self) -> int:
        digits = max(len(str(self._editor.blockCount())), 2)
        return self._share_width() + self._mark_width() + self._digit_width() * (digits + 2)

    def _digit_width(self) -> int:
        return self._editor.fontMetrics().horizontalAdvance("0")

    def _share_width(self) -> int:
        return self._digit_width() * 5 + 4 if self.shares else 0

    def _mark_width(self) -> int:
        return self._editor.fontMetrics().height() if self.findings else 0

    def _is_on_marks(self, x: float) -> bool:
        return 0 <= x - self._share_width() < self._mark_width() + self._digit_width()

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, editor = theme.current(), self._editor
        current, faulty = editor.textCursor().blockNumber() + 1, editor.errors()
        with QPainter(self) as painter:
            painter.fillRect(event.rect(), QColor(colours.base))
            painter.setFont(editor.font())
            for block, area in editor.visible_blocks():
                line = block.blockNumber() + 1
                row = QRectF(0, area.top(), self.width(), editor.fontMetrics().height())
                if line in faulty:
                    painter.fillRect(row, theme.mix(colours.base, colours.error, 0.25))
                if line in self.shares:
                    self._paint_share(painter, row, self.shares[line])
                if line in self.findings:
                    mark = QRectF(self._share_width() + 3, row.top(), row.height(), row.height())
                    icon("warning").paint(painter, mark.toRect().adjusted(1, 1, -1, -1))
                painter.setPen(QColor(colours.text if line in (current, faulty) else colours.muted))
                painter.drawText(row.adjusted(0, 0, -self._digit_width(), 0), _RIGHT, str(line))

    def _paint_share(self, painter: QPainter, row: QRectF, share: GutterShare) -> None:
        colours = theme.current()
        cell = QRectF(0, row.top() + 1, self._share_width(), row.height() - 1)
        painter.fillRect(cell, theme.mix(colours.base, share.colour, 0.14))
        bar = QRectF(cell.left(), cell.top(), max(cell.width() * share.share, 3), cell.height())
        painter.fillRect(bar, theme.mix(colours.base, share.colour, 0.55))
        painter.fillRect(QRectF(0, cell.top(), 3, cell.height()), share.colour)
        painter.setPen(QColor(colours.text))
        label = f"{share.share:.0%}" if share.share >= 0.01 else "<1%"
        font = self._editor.font()
        font.setItalic(share.is_call)
        painter.setFont(font)
        painter.drawText(cell.adjusted(0, 0, -3, 0), _RIGHT, label)
        painter.setFont(self._editor.font())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        cursor = self._editor.cursorForPosition(event.position().toPoint())
        if cursor.blockNumber() + 1 in self.findings and self._is_on_marks(event.position().x()):
            self.finding_clicked.emit(cursor.blockNumber() + 1)
            return
        cursor.select(QTextCursor.SelectionType.LineUnderCursor)
        self._editor.setTextCursor(cursor)
        self._editor.setFocus()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            line = self._editor.cursorForPosition(event.pos()).blockNumber() + 1
            tip = self.shares[line].tip if line in self.shares else ""
            if self._is_on_marks(event.pos().x()):
                tip = self.findings.get(line, tip)
            show_tip(event.globalPos(), tip, self)
            return True
        return super().event(event)
