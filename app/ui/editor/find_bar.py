"""Find and replace."""

from __future__ import annotations

import itertools
import re

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QGridLayout, QHBoxLayout, QLineEdit, QToolButton, QWidget

from .. import theme
from ..widgets import label, tool_button
from . import commands
from .positions import cursor_between, from_qt, to_qt
from .text_edit import TextEdit

_MOST_MARKED = 500


class FindBar(QWidget):
    def __init__(self, editor: TextEdit) -> None:
        super().__init__()
        self._editor = editor
        self.pattern = QLineEdit(placeholderText="Find")
        self.replacement = QLineEdit(placeholderText="Replace with")
        self.match_case = self._switch("Aa", "Match case")
        self.whole_words = self._switch("Word", "Whole words")
        self.regex = self._switch(".*", "Regular expression; \\1 in the replacement is its group")
        self.count = label(muted=True)

        finding = QHBoxLayout()
        for widget in (
            self.match_case,
            self.whole_words,
            self.regex,
            tool_button("Previous (Shift+F3)", self.find_previous, "up"),
            tool_button("Next (F3)", self.find_next, "down"),
            tool_button("Close (Esc)", self.dismiss, "close"),
        ):
            finding.addWidget(widget)
        self._replace_buttons = QWidget()
        replacing = QHBoxLayout(self._replace_buttons)
        replacing.setContentsMargins(0, 0, 0, 0)
        replacing.addWidget(tool_button("Replace", self.replace_one))
        replacing.addWidget(tool_button("Replace All", self.replace_all))
        replacing.addStretch()
        grid = QGridLayout(self)
        grid.setContentsMargins(6, 4, 4, 4)
        grid.setSpacing(3)
        grid.setColumnStretch(0, 1)
        grid.addWidget(self.pattern, 0, 0)
        grid.addWidget(self.count, 0, 1)
        grid.addLayout(finding, 0, 2)
        grid.addWidget(self.replacement, 1, 0)
        grid.addWidget(self._replace_buttons, 1, 1, 1, 2)
        self.setTabOrder(self.pattern, self.replacement)

        self.pattern.textChanged.connect(self._search_again)
        editor.textChanged.connect(self._mark_matches)
        theme.events().changed.connect(self._mark_matches)
        self.hide()

    def open(self, replacing: bool) -> None:
        replacing = replacing and not self._editor.isReadOnly()
        self.replacement.setVisible(replacing)
        self._replace_buttons.setVisible(replacing)
        self.show()
        selected = self._editor.textCursor().selectedText()
        if selected and "\u2029" not in selected:
            self.pattern.setText(re.escape(selected) if self.regex.isChecked() else selected)
        self.pattern.selectAll()
        self.pattern.setFocus()
        self._mark_matches()

    def dismiss(self) -> None:
        self.hide()
        self._mark_matches()
        self._editor.setFocus()

    def find_next(self) -> None:
        self._select_from(self._selected_range()[1])

    def find_previous(self) -> None:
        matches, start = self._matches(), self._selected_range()[0]
        if earlier := [match for match in matches if match.start() < start] or matches:
            self._select(earlier[-1])

    def replace_one(self) -> None:
        selected = self._selected_range()
        match = next((match for match in self._matches() if match.span() == selected), None)
        try:
            if match:
                self._editor.textCursor().insertText(self._expand(match))
        except (re.error, IndexError) as error:
            self._complain(error)
            return
        self.find_next()

    def replace_all(self) -> None:
        if (pattern := self._compile()) is None:
            return
        try:
            text, count = pattern.subn(self._expand, self._editor.text)
        except (re.error, IndexError) as error:
            self._complain(error)
            return
        commands.change_text(self._editor, self._editor.text, text)
        self.count.setText(f"{count} replaced")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)
        elif self.focusWidget() is self.replacement:
            self.replace_one()
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.find_previous()
        else:
            self.find_next()

    def _switch(self, text: str, tip: str) -> QToolButton:
        button = tool_button(text, self._search_again)
        button.setToolTip(tip)
        button.setCheckable(True)
        return button

    def _complain(self, error: Exception) -> None:
        self.count.setText(str(error).partition(" at position")[0][:30])

    def _expand(self, match: re.Match[str]) -> str:
        text = self.replacement.text()
        return match.expand(text) if self.regex.isChecked() else text

    def _compile(self) -> re.Pattern[str] | None:
        if not (text := self.pattern.text()):
            self.count.clear()
            return None
        text = text if self.regex.isChecked() else re.escape(text)
        text = rf"(?<!\w)(?:{text})(?!\w)" if self.whole_words.isChecked() else text
        try:
            return re.compile(text, re.MULTILINE | (0 if self.match_case.isChecked() else re.I))
        except (re.error, OverflowError) as error:
            self._complain(error)
            return None

    def _matches(self) -> list[re.Match[str]]:
        pattern = self._compile()
        return (
            [match for match in pattern.finditer(self._editor.text) if match[0]] if pattern else []
        )

    def _selected_range(self) -> tuple[int, int]:
        cursor, document = self._editor.textCursor(), self._editor.document()
        start, end = cursor.selectionStart(), cursor.selectionEnd()
        offset = self._editor.lexer.offset
        return offset(*from_qt(document, start)), offset(*from_qt(document, end))

    def _cursor(self, match: re.Match[str]) -> QTextCursor:
        document, position = self._editor.document(), self._editor.lexer.position
        start, end = (to_qt(document, *position(offset)) for offset in match.span())
        return cursor_between(document, start, end)

    def _select(self, match: re.Match[str]) -> None:
        self._editor.setTextCursor(self._cursor(match))
        self._mark_matches()

    def _select_from(self, offset: int) -> None:
        matches = self._matches()
        if later := [match for match in matches if match.start() >= offset] or matches:
            self._select(later[0])
        else:
            self._mark_matches()

    def _search_again(self) -> None:
        self._select_from(self._selected_range()[0])

    def _mark_matches(self) -> None:
        matches = [] if self.isHidden() else self._matches()
        spans, selected = [match.span() for match in matches], self._selected_range()
        if selected in spans:
            self.count.setText(f"{spans.index(selected) + 1} of {len(spans)}")
        elif self._compile():
            self.count.setText(f"{len(spans) or 'None'} found")
        cursors = [self._cursor(match) for match in itertools.islice(matches, _MOST_MARKED)]
        colours = theme.current()
        self._editor.mark("found", cursors, theme.mix(colours.base, colours.good, 0.25))
