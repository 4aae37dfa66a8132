"""Qt counts UTF-16 units where spans count characters."""

from __future__ import annotations

from PySide6.QtGui import QTextCursor, QTextDocument

from ...base.source import Span


def units(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def to_qt(document: QTextDocument, line: int, column: int) -> int:
    block = document.findBlockByNumber(min(max(line, 1), document.blockCount()) - 1)
    return block.position() + units(block.text()[:column])


def from_qt(document: QTextDocument, position: int) -> tuple[int, int]:
    """The line, from 1, and the column."""
    block = document.findBlock(position)
    before = block.text().encode("utf-16-le", "surrogatepass")[: 2 * (position - block.position())]
    return block.blockNumber() + 1, len(before.decode("utf-16-le", "surrogatepass"))


def cursor_between(document: QTextDocument, start: int, end: int) -> QTextCursor:
    cursor = QTextCursor(document)
    cursor.setPosition(start)
    cursor.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
    return cursor


def cursor_for(document: QTextDocument, span: Span) -> QTextCursor:
    """A span that holds no text stands for the code on its line."""
    start = to_qt(document, span.line, span.column)
    end = to_qt(document, span.end_line, span.end_column)
    if end <= start:
        block = document.findBlock(start)
        end = block.position() + units(block.text().rstrip())
        start = end - units(block.text().strip())
    return cursor_between(document, start, end)
