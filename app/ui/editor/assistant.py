"""The list of completions under the cursor, and the signature of the call above it."""

from __future__ import annotations

import html

from PySide6.QtCore import QEvent, QObject, QPoint, Qt
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QApplication, QLabel, QListWidget, QWidget

from ...worker.vocabulary import Vocabulary
from ...workspace.completion import CallHelp, call_help, complete
from ...workspace.syntax import PYTHON
from .. import theme
from ..widgets import one_shot
from .text_edit import TextEdit

_ROWS = 8
_MOVES = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)
_MODIFIERS = (Qt.Key.Key_Shift, Qt.Key.Key_Control, Qt.Key.Key_Alt, Qt.Key.Key_AltGr)
_ACCEPTS = (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Tab)


class Assistant(QObject):
    """Both float over the window as plain children, so the editor never loses the keyboard."""

    def __init__(self, editor: TextEdit, vocabulary: Vocabulary) -> None:
        super().__init__(editor)
        self._editor, self._vocabulary = editor, vocabulary
        self.choices = QListWidget(editor)
        self.choices.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.choices.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.choices.itemClicked.connect(self._accept)
        self.hint = QLabel(editor, textFormat=Qt.TextFormat.RichText, wordWrap=True)
        self.hint.setObjectName("hint")
        self._prefix = self._typed = ""
        self._after_key = one_shot(self, 0, self._follow_key)
        self.dismiss()
        for widget in (self.choices, self.hint):
            editor.destroyed.connect(widget.deleteLater)
        editor.verticalScrollBar().valueChanged.connect(self.dismiss)
        editor.installEventFilter(self)
        editor.viewport().installEventFilter(self)

    def complete(self) -> None:
        editor = self._editor
        self._prefix, names, _ = complete(editor.lexer, editor.cursor_offset(), self._vocabulary)
        if not names or names[0] == self._prefix:
            self.choices.hide()
            return
        self.choices.clear()
        self.choices.setFont(editor.font())
        self.choices.addItems(names)
        self.choices.setCurrentRow(0)
        height = self.choices.sizeHintForRow(0) * min(len(names), _ROWS) + 4
        self.choices.resize(max(self.choices.sizeHintForColumn(0) + 28, 180), height)
        self._place(
            self.choices, below=True, left=editor.fontMetrics().horizontalAdvance(self._prefix) + 4
        )

    def dismiss(self) -> None:
        self.choices.hide()
        self.hint.hide()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        kind = event.type()
        if kind in (QEvent.Type.FocusOut, QEvent.Type.Hide, QEvent.Type.MouseButtonPress):
            if kind != QEvent.Type.FocusOut or not self.choices.underMouse():
                self.dismiss()
        elif kind == QEvent.Type.KeyPress and isinstance(event, QKeyEvent):
            return self._take_key(event)
        return False

    def _take_key(self, event: QKeyEvent) -> bool:
        key, is_listing = event.key(), not self.choices.isHidden()
        if is_listing and key in _MOVES:
            QApplication.sendEvent(self.choices, QKeyEvent(event.type(), key, event.modifiers()))
        elif is_listing and key in _ACCEPTS:
            if self._after_key.isActive():  # keys can come faster than the list follows them
                self._follow_key()
            return self._accept()
        elif key == Qt.Key.Key_Escape and (is_listing or not self.hint.isHidden()):
            self.dismiss()
        else:
            self._typed = event.text()
            if key not in _MODIFIERS:
                self._after_key.start()
            return False
        return True

    def _follow_key(self) -> None:
        editor = self._editor
        if editor.language is not PYTHON or editor.isReadOnly():
            return
        offset = editor.cursor_offset()
        in_word = self._typed.isidentifier() or self._typed.isdigit() or self._typed == "\b"
        is_listing = not self.choices.isHidden()
        if self._typed == "." or (
            in_word and (is_listing or complete(editor.lexer, offset, self._vocabulary).is_member)
        ):
            self.complete()
        else:
            self.choices.hide()
        if self._typed in ("(", ",") or not self.hint.isHidden():
            self._show_hint(call_help(editor.lexer, offset, self._vocabulary))

    def _accept(self) -> bool:
        if self.choices.isHidden():
            return False
        cursor = self._editor.textCursor()
        back, keep = QTextCursor.MoveOperation.PreviousCharacter, QTextCursor.MoveMode.KeepAnchor
        cursor.movePosition(back, keep, len(self._prefix))
        cursor.insertText(self.choices.currentItem().text())
        self.choices.hide()
        return True

    def _show_hint(self, call: CallHelp | None) -> None:
        if call is None:
            self.hint.hide()
            return
        self.hint.setText(_markup(call))
        self.hint.setWordWrap(False)
        width = min(self.hint.sizeHint().width(), 640)
        self.hint.setWordWrap(True)
        self.hint.resize(width, self.hint.heightForWidth(width))
        self._place(self.hint, below=False, left=60)

    def _place(self, widget: QWidget, below: bool, left: int) -> None:
        window, line = self._editor.window(), self._editor.cursorRect()
        corner = self._editor.viewport().mapTo(window, line.topLeft())
        under, over = corner.y() + line.height() + 2, corner.y() - widget.height() - 2
        y = under if (below and under + widget.height() <= window.height()) or over < 0 else over
        x = max(min(corner.x() - left, window.width() - widget.width()), 0)
        if widget.parent() is not window:
            widget.setParent(window)
        widget.move(QPoint(x, y))
        widget.raise_()
        widget.show()


def _markup(call: CallHelp) -> str:
    colours, lines = theme.current(), []
    forms = call.word.signatures
    for form in [each for each in forms if len(each) > call.argument] or forms:
        parts = [html.escape(parameter) for parameter in form]
        starred = next((i for i, parameter in enumerate(form) if parameter[0] == "*"), len(form))
        if (current := min(call.argument, starred)) < len(parts):
            parts[current] = f"<b style='color:{colours.accent}'>{parts[current]}</b>"
        lines.append(f"{html.escape(call.name)}({', '.join(parts)})")
    if call.word.summary:
        lines.append(f"<span style='color:{colours.muted}'>{html.escape(call.word.summary)}</span>")
    return "<br>".join(lines)
