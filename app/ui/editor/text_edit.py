"""The text area: highlighting, marks, and the keys of a code editor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from PySide6.QtCore import QEvent, QRect, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QHelpEvent,
    QKeyEvent,
    QPaintEvent,
    QResizeEvent,
    QTextBlock,
    QTextCharFormat,
    QTextCursor,
    QTextFormat,
    QTextLayout,
)
from PySide6.QtWidgets import QFrame, QMenu, QPlainTextEdit, QTextEdit

from ...base.source import Span
from ...workspace import indentation
from ...workspace.syntax import FileType, Lexer
from .. import theme
from ..controls import popup_menu
from ..widgets import one_shot, show_tip
from . import commands
from .gutter import Gutter, GutterShare
from .positions import cursor_between, cursor_for, from_qt, to_qt, units

_LONGEST_COLOURED_LINE = 2000
_LAYERS = ("line", "linked", "found", "brackets", "error")  # later ones paint over earlier ones
Mark = tuple[QTextCursor, QTextCharFormat]


class TextEdit(QPlainTextEdit):
    menu_about_to_show = Signal(QMenu)

    def __init__(self, text: str, language: FileType | None) -> None:
        super().__init__()
        self.language = language
        self.gutter = Gutter(self)
        self.setAcceptDrops(False)  # a dropped file opens, and does not paste its name
        self._marks: dict[str, list[Mark]] = {layer: [] for layer in _LAYERS}
        self._error_messages: list[str] = []  # one for each mark
        self._coloured: set[int] = set()
        self._zoom = 0
        # Qt moves the cursor before it tells of the edit, so the lexer would be a step behind.
        self._cursor_timer = one_shot(self, 0, self._mark_cursor)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.setPlainText(text)
        self._read_text()
        self.indent_unit = indentation.indent_unit(self.lexer)

        self.textChanged.connect(self._read_text)
        self.blockCountChanged.connect(self._place_gutter)
        self.updateRequest.connect(self._update_gutter)
        self.cursorPositionChanged.connect(self._cursor_timer.start)
        self.selectionChanged.connect(self._cursor_timer.start)
        self.textChanged.connect(self._cursor_timer.start)
        theme.events().changed.connect(self._restyle)
        self._restyle()

    @property
    def text(self) -> str:
        return self.lexer.text

    def set_language(self, language: FileType | None) -> None:
        if language is not self.language:
            self.language = language
            self._read_text()

    def cursor_offset(self) -> int:
        """The cursor's index in `text`."""
        return self.lexer.offset(*from_qt(self.document(), self.textCursor().position()))

    def select_span(self, span: Span) -> None:
        cursor = cursor_for(self.document(), span)
        # Passing by the line's start keeps as much of its left side in view as will fit.
        self.go_to_line(span.line)
        self.setTextCursor(cursor_between(self.document(), cursor.position(), cursor.anchor()))

    def go_to_line(self, line: int) -> None:
        place = to_qt(self.document(), line, 0)
        self.setTextCursor(cursor_between(self.document(), place, place))
        self.reveal_line(line)

    def jump_bracket(self) -> None:
        if len(brackets := self._brackets_at_cursor()) == 2:
            place = to_qt(self.document(), *self.lexer.position(brackets[1]))
            self.setTextCursor(cursor_between(self.document(), place, place))

    def reveal_line(self, line: int) -> None:
        """Centres a line that is out of view or at its edge."""
        shown = self.viewport().height() // self.fontMetrics().height()
        top = self.verticalScrollBar().value()
        if not top < line - 1 < top + shown - 1:
            self.verticalScrollBar().setValue(line - 1 - shown // 2)

    def set_zoom(self, points: int) -> None:
        self._zoom = points
        self._restyle()

    def set_shares(self, shares: dict[int, GutterShare]) -> None:
        self.gutter.shares = shares
        self._place_gutter()

    def set_findings(self, tips: dict[int, str]) -> None:
        self.gutter.findings = tips
        self._place_gutter()

    def mark(self, layer: str, cursors: list[QTextCursor], background: QColor) -> None:
        look = QTextCharFormat()
        look.setBackground(background)
        look.setProperty(QTextFormat.Property.FullWidthSelection, layer == "line")
        self._set_marks(layer, [(cursor, look) for cursor in cursors])

    def show_errors(self, errors: Sequence[tuple[Span, str]]) -> None:
        look = QTextCharFormat()
        look.setUnderlineStyle(QTextCharFormat.UnderlineStyle.WaveUnderline)
        look.setUnderlineColor(QColor(theme.current().error))
        look.setBackground(theme.mix(theme.current().base, theme.current().error, 0.14))
        self._error_messages = [message for _, message in errors]
        self._set_marks("error", [(cursor_for(self.document(), span), look) for span, _ in errors])

    def errors(self) -> dict[int, str]:
        """The first message on each line that has any."""
        found: dict[int, str] = {}
        for (cursor, _), message in zip(self._marks["error"], self._error_messages, strict=True):
            found.setdefault(from_qt(self.document(), cursor.selectionStart())[0], message)
        return found

    def visible_blocks(self) -> Iterator[tuple[QTextBlock, QRectF]]:
        block = self.firstVisibleBlock()
        while block.isValid():
            area = self.blockBoundingGeometry(block).translated(self.contentOffset())
            if area.top() > self.viewport().height():
                return
            yield block, area
            block = block.next()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, cursor = event.key(), self.textCursor()
        shift = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        control = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        before = cursor.block().text()[: from_qt(self.document(), cursor.position())[1]]
        in_margin = before and not before.strip(" ") and not cursor.hasSelection()
        if key == Qt.Key.Key_Home and not control:
            commands.go_home(self, shift)
        elif self.isReadOnly():
            super().keyPressEvent(event)
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            space = indentation.after_line_break(self.lexer, self.cursor_offset(), self.indent_unit)
            commands.new_line(self, space)
        elif key == Qt.Key.Key_Tab:
            commands.indent(self, self.indent_unit)
        elif key == Qt.Key.Key_Backtab or (key == Qt.Key.Key_Backspace and in_margin):
            commands.dedent(self, self.indent_unit)
        elif event.text() == "}" and (margin := self._margin_of_brace()) is not None:
            commands.close_brace(self, margin)
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        clicked, cursor = self.cursorForPosition(event.pos()), self.textCursor()
        by_mouse = event.reason() == QContextMenuEvent.Reason.Mouse
        if by_mouse and not cursor.selectionStart() <= clicked.position() <= cursor.selectionEnd():
            self.setTextCursor(clicked)
        menu = popup_menu(self)
        self.menu_about_to_show.emit(menu)
        menu.addSeparator()
        standard = self.createStandardContextMenu()
        standard.setParent(menu, standard.windowFlags())
        menu.addActions(standard.actions())
        menu.popup(event.globalPos())

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            line = self.cursorForPosition(event.pos()).blockNumber() + 1
            show_tip(event.globalPos(), self.errors().get(line, ""), self)
            return True
        return super().viewportEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._place_gutter()

    def paintEvent(self, event: QPaintEvent) -> None:
        # Only what is on screen gets its colours, so a long file opens as fast as a short one.
        for block, _ in self.visible_blocks():
            if block.blockNumber() not in self._coloured:
                self._colour(block)
        super().paintEvent(event)

    def _margin_of_brace(self) -> str | None:
        if self.textCursor().hasSelection():
            return None
        return indentation.of_closing_brace(self.lexer, self.cursor_offset())

    def _colour(self, block: QTextBlock) -> None:
        self._coloured.add(block.blockNumber())
        text, start = block.text(), self.lexer.offset(block.blockNumber() + 1)
        ranges = []
        for token in self.lexer.tokens(start, start + min(len(text), _LONGEST_COLOURED_LINE)):
            part = QTextLayout.FormatRange()
            part.start = units(text[: token.start - start])
            part.length = units(text[token.start - start : token.end - start])
            part.format = self._looks[token.kind]
            ranges.append(part)
        if ranges != block.layout().formats():
            block.layout().setFormats(ranges)
            self.document().markContentsDirty(block.position(), block.length())

    def _read_text(self) -> None:
        # toPlainText would turn no-break spaces into plain ones.
        self.lexer = Lexer(self.document().toRawText().replace("\u2029", "\n"), self.language)
        self._coloured.clear()
        self.viewport().update()

    def _restyle(self) -> None:
        font = theme.code_font()
        font.setPointSizeF(max(font.pointSizeF() + self._zoom, 5))
        self.setFont(font)
        self.setTabStopDistance(
            self.fontMetrics().horizontalAdvance(" " * indentation.INDENT_WIDTH)
        )
        self._looks = {}
        for kind in ("keyword", "builtin", "string", "number", "comment"):
            self._looks[kind] = QTextCharFormat()
            self._looks[kind].setForeground(QColor(getattr(theme.current(), kind)))
        self._read_text()
        self._place_gutter()
        self._mark_cursor()

    def _mark_cursor(self) -> None:
        colours, document = theme.current(), self.document()
        line = self.textCursor()
        line.clearSelection()
        self.mark("line", [line], QColor(colours.stripe))
        brackets = [] if self.textCursor().hasSelection() else self._brackets_at_cursor()
        colour = colours.accent if len(brackets) == 2 else colours.error
        starts = [to_qt(document, *self.lexer.position(place)) for place in brackets]
        cursors = [cursor_between(document, start, start + 1) for start in starts]
        self.mark("brackets", cursors, theme.mix(colours.base, colour, 0.3))

    def _brackets_at_cursor(self) -> list[int]:
        """The offset of a bracket that the cursor touches, and of its partner if it has one."""
        offset = self.cursor_offset()
        for place in (offset, offset - 1):
            if 0 <= place < len(self.text) and self.lexer.code(place, place + 1) in "()[]{}":
                partner = self.lexer.matching_bracket(place)
                return [place] if partner is None else [place, partner]
        return []

    def _set_marks(self, layer: str, marks: list[Mark]) -> None:
        if not marks and not self._marks[layer]:
            return
        self._marks[layer] = marks
        selections = []
        for cursor, look in (mark for marks in self._marks.values() for mark in marks):
            selection = QTextEdit.ExtraSelection()
            selection.cursor, selection.format = cursor, look
            selections.append(selection)
        self.setExtraSelections(selections)
        self.gutter.update()

    def _place_gutter(self) -> None:
        width, area = self.gutter.wanted_width(), self.contentsRect()
        self.setViewportMargins(width, 0, 0, 0)
        self.gutter.setGeometry(QRect(area.left(), area.top(), width, area.height()))
        self.gutter.update()

    def _update_gutter(self) -> None:
        self.gutter.update()
