"""Edits to whole lines. Each is one step for Undo."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from PySide6.QtGui import QTextBlock, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit

from ...workspace.indentation import INDENT_WIDTH, leading_space
from ...workspace.locations import common_ends
from .positions import cursor_between, units


@contextlib.contextmanager
def one_step(editor: QPlainTextEdit) -> Iterator[QTextCursor]:
    cursor = editor.textCursor()
    cursor.beginEditBlock()
    try:
        yield cursor
    finally:
        cursor.endEditBlock()


def indent(editor: QPlainTextEdit, unit: str) -> None:
    cursor = editor.textCursor()
    if cursor.hasSelection():
        indent_lines(editor, unit)
    else:
        cursor.insertText(unit[cursor.positionInBlock() % len(unit) :])


def indent_lines(editor: QPlainTextEdit, unit: str) -> None:
    with one_step(editor):
        for block in _selected_blocks(editor):
            if block.text().strip():
                QTextCursor(block).insertText(unit)


def dedent(editor: QPlainTextEdit, unit: str) -> None:
    width = len(unit.expandtabs(INDENT_WIDTH))
    with one_step(editor):
        for block in _selected_blocks(editor):
            space = leading_space(block.text())
            if space:
                _remove(block, 0, 1 if space[0] == "\t" else (len(space) - 1) % width + 1)


def new_line(editor: QPlainTextEdit, space: str) -> None:
    with one_step(editor) as cursor:
        cursor.insertText("\n" + space)
    editor.ensureCursorVisible()


def close_brace(editor: QPlainTextEdit, space: str) -> None:
    """Types a `}`, with `space` in place of the margin before the cursor."""
    with one_step(editor) as cursor:
        cursor.setPosition(cursor.block().position(), QTextCursor.MoveMode.KeepAnchor)
        cursor.insertText(space + "}")


def toggle_comment(editor: QPlainTextEdit, mark: str) -> None:
    blocks = [block for block in _selected_blocks(editor) if block.text().strip()]
    commented = all(block.text().lstrip(" \t").startswith(mark) for block in blocks)
    margin = min((len(leading_space(block.text())) for block in blocks), default=0)
    with one_step(editor):
        for block in blocks:
            if commented:
                start = len(leading_space(block.text()))
                _remove(block, start, len(mark) + block.text().startswith(mark + " ", start))
            else:
                place = block.position() + margin
                cursor_between(editor.document(), place, place).insertText(mark + " ")


def duplicate_lines(editor: QPlainTextEdit) -> None:
    blocks = _selected_blocks(editor)
    with one_step(editor):
        QTextCursor(blocks[0]).insertText("".join(block.text() + "\n" for block in blocks))


def move_lines(editor: QPlainTextEdit, down: bool) -> None:
    blocks = _selected_blocks(editor)
    other = blocks[-1].next() if down else blocks[0].previous()
    if not other.isValid():
        return
    before = editor.textCursor()
    shift = other.length() if down else -other.length()
    anchor, position = before.anchor() + shift, before.position() + shift
    first, last = (blocks[0], other) if down else (other, blocks[-1])
    swapped = [other, *blocks] if down else [*blocks, other]
    document = editor.document()
    whole = cursor_between(document, first.position(), last.position() + last.length() - 1)
    whole.insertText("\n".join(block.text() for block in swapped))
    limit = document.characterCount() - 1
    editor.setTextCursor(cursor_between(document, min(anchor, limit), min(position, limit)))


def go_home(editor: QPlainTextEdit, select: bool) -> None:
    """To the start of the code, or from there to the start of the line."""
    cursor = editor.textCursor()
    code = len(leading_space(cursor.block().text()))
    mode = QTextCursor.MoveMode.KeepAnchor if select else QTextCursor.MoveMode.MoveAnchor
    column = 0 if cursor.positionInBlock() == code else code
    cursor.setPosition(cursor.block().position() + column, mode)
    editor.setTextCursor(cursor)


def change_text(editor: QPlainTextEdit, old: str, new: str) -> None:
    """Replaces only the part that differs, so the cursor and the scroll position stay."""
    old_lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    head, tail = common_ends(old_lines, new_lines)
    start = units("".join(old_lines[:head]))
    end = units("".join(old_lines[: len(old_lines) - tail]))
    with one_step(editor):
        changed = cursor_between(editor.document(), start, end)
        changed.insertText("".join(new_lines[head : len(new_lines) - tail]))


def _selected_blocks(editor: QPlainTextEdit) -> list[QTextBlock]:
    cursor, document = editor.textCursor(), editor.document()
    first = document.findBlock(cursor.selectionStart()).blockNumber()
    # A selection that ends at the start of a line does not take that line in.
    last = document.findBlock(cursor.selectionEnd() - cursor.hasSelection()).blockNumber()
    return [document.findBlockByNumber(number) for number in range(first, last + 1)]


def _remove(block: QTextBlock, column: int, count: int) -> None:
    cursor = QTextCursor(block)
    cursor.setPosition(block.position() + column)
    cursor.setPosition(block.position() + column + count, QTextCursor.MoveMode.KeepAnchor)
    cursor.removeSelectedText()
