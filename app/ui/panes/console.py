"""What scripts print, and what the IDE has to say."""

from __future__ import annotations

import re
from collections import deque

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor, QContextMenuEvent, QMouseEvent, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QFrame, QPlainTextEdit

from ...workspace.log import ConsoleLog, LogEntry
from .. import theme
from ..widgets import one_shot

_LINES_KEPT = 5000
_LINES_AT_ONCE = 500  # of a flood, only the latest are shown
_LONGEST_LINE = 1000
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_PLACE = re.compile(r'File "([^"]+)", line (\d+)|^\s*(/.+?):(\d+)\b')
_COLOURS = {"output": "text", "note": "muted", "warning": "warning", "error": "error"}
_KIND = QTextCharFormat.Property.UserProperty


class Console(QPlainTextEdit):
    place_clicked = Signal(str, int)  # a file and a line

    def __init__(self, log: ConsoleLog) -> None:
        super().__init__(readOnly=True, maximumBlockCount=_LINES_KEPT, undoRedoEnabled=False)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFont(theme.code_font())
        self.setMouseTracking(True)
        self.setPlaceholderText("What a program prints, and any error, appears here. F5 runs it.")
        self._pending: deque[LogEntry] = deque(maxlen=_LINES_AT_ONCE)
        self._left_out = 0
        self._timer = one_shot(self, 60, self.flush)
        log.written.connect(self._take)
        theme.events().changed.connect(self._recolour)

    def flush(self) -> None:
        bar = self.verticalScrollBar()
        at_end = bar.value() >= bar.maximum() - 1
        skipped = [LogEntry("note", f"… {self._left_out:,} lines left out")] * bool(self._left_out)
        cursor = QTextCursor(self.document())
        cursor.movePosition(QTextCursor.MoveOperation.End)
        cursor.beginEditBlock()
        for kind, text, _ in (*skipped, *self._pending):
            is_output = kind == "output"
            if cursor.positionInBlock() > (_LONGEST_LINE if is_output else 0):
                cursor.insertBlock()
            cursor.insertText(text if is_output else text + "\n", self._look(kind))
        cursor.endEditBlock()
        self._pending.clear()
        self._left_out = 0
        if at_end:
            bar.setValue(bar.maximum())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        shapes = Qt.CursorShape
        self.viewport().setCursor(
            shapes.PointingHandCursor if self._place(event) else shapes.IBeamCursor
        )

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        clicked = (
            event.button() == Qt.MouseButton.LeftButton and not self.textCursor().hasSelection()
        )
        if clicked and (place := self._place(event)):
            self.place_clicked.emit(*place)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = self.createStandardContextMenu()
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction("Clear", self.clear)
        menu.popup(event.globalPos())

    def _place(self, event: QMouseEvent) -> tuple[str, int] | None:
        cursor = self.cursorForPosition(event.position().toPoint())
        match = _PLACE.search(cursor.block().text())
        if match is None or not match.start() <= cursor.positionInBlock() <= match.end():
            return None
        return match[1] or match[3], min(int(match[2] or match[4]), 1 << 30)

    def _take(self, entry: LogEntry) -> None:
        if entry.kind != "output":
            entries = [entry._replace(text=entry.text[: 20 * _LONGEST_LINE])]
        else:
            lines = _ESCAPE.sub("", entry.text).splitlines(keepends=True)
            self._left_out += max(len(lines) - _LINES_AT_ONCE, 0)
            entries = [LogEntry("output", _shortened(line)) for line in lines[-_LINES_AT_ONCE:]]
        self._left_out += max(len(self._pending) + len(entries) - _LINES_AT_ONCE, 0)
        self._pending.extend(entries)
        if not self._timer.isActive():
            self._timer.start()

    def _look(self, kind: str) -> QTextCharFormat:
        look = QTextCharFormat()
        if kind != "output":
            look.setForeground(QColor(getattr(theme.current(), _COLOURS[kind])))
            look.setProperty(_KIND, kind)
        return look

    def _recolour(self) -> None:
        cursor, block = QTextCursor(self.document()), self.document().firstBlock()
        cursor.beginEditBlock()
        while block.isValid():
            cursor.setPosition(block.position())
            cursor.movePosition(cursor.MoveOperation.EndOfBlock, cursor.MoveMode.KeepAnchor)
            if kind := cursor.charFormat().property(_KIND):
                cursor.setCharFormat(self._look(kind))
            block = block.next()
        cursor.endEditBlock()


def _shortened(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + " …\n"
