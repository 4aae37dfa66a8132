"""One tab of the editor: the text, the messages above it, and its find bar."""

from __future__ import annotations

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QWidget

from ...base.files import FileError
from ...base.source import Span
from ...workspace.document import Document
from ...workspace.syntax import language_of
from ...workspace.workspace import Workspace
from ..controls import tight_column
from ..widgets import Banner
from . import commands
from .find_bar import FindBar
from .text_edit import TextEdit


class EditorPage(QWidget):
    def __init__(self, path: Path, text: str) -> None:
        super().__init__()
        self.path = path
        self.editor = TextEdit(text, language_of(path))
        self.notice = Banner()  # about the file
        self.problem = Banner()  # about the last run
        self.remarks = Banner()  # about the place that was jumped to; goes when the cursor moves
        self.editor.cursorPositionChanged.connect(self.remarks.hide)
        self.find_bar = FindBar(self.editor)
        parts = self.notice, self.editor, self.remarks, self.problem, self.find_bar
        tight_column(self, *parts).setStretchFactor(self.editor, 1)
        self.setFocusProxy(self.editor)

    @property
    def title(self) -> str:
        return self.path.name

    def remark(self, text: str) -> None:
        self.remarks.show_message(text, "note")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.remarks.hide()
            self.find_bar.dismiss()
        else:
            super().keyPressEvent(event)

    def show_errors(self, errors: list[tuple[Span, str]]) -> None:
        """Underlines them all, and spells out the first."""
        self.editor.show_errors(errors)
        if errors:
            span, message = errors[0]
            self.problem.show_message(f"Line {span.line}: {message}", "error")
        else:
            self.problem.hide()


class RecordedPage(EditorPage):
    """A file's text as it was when a profile was recorded."""

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path, text)
        self.editor.setReadOnly(True)
        self.notice.show_message(
            "Read only: this is the text that the profile was recorded with.",
            "note",
        )

    @property
    def title(self) -> str:
        return f"{self.path.name} (as recorded)"


class DocumentPage(EditorPage):
    def __init__(self, document: Document, workspace: Workspace) -> None:
        super().__init__(document.path, document.text)
        self.document, self._workspace = document, workspace
        self._is_following = False
        self.editor.textChanged.connect(self._take_text)
        document.replaced.connect(self._follow_text)
        document.status_changed.connect(self._follow_status)
        self._follow_status()

    @property
    def title(self) -> str:
        return self.path.name + " •" * self.document.is_modified

    def _take_text(self) -> None:
        if not self._is_following and not self.editor.isReadOnly():
            self.document.edit(self.editor.text)

    def _follow_text(self) -> None:
        self._is_following = True
        commands.change_text(self.editor, self.editor.text, self.document.text)
        self._is_following = False

    def _follow_status(self) -> None:
        document = self.document
        self.path = document.path
        self.editor.set_language(language_of(self.path))
        # Qt takes these for line breaks, and an edit would save them as such.
        self.editor.setReadOnly(any(mark in document.text for mark in "\u2029\ufdd0\ufdd1"))
        if document.disk == "changed":
            choices = {"Reload": self._reload, "Keep Mine": self._overwrite}
            self.notice.show_message("Another program changed this file.", "warning", choices)
        elif document.disk == "deleted":
            choices = {"Save It Again": self._overwrite}
            self.notice.show_message("This file was deleted or moved.", "warning", choices)
        elif self.editor.isReadOnly():
            self.notice.show_message("Read only: it holds a Unicode paragraph separator.", "note")
        else:
            self.notice.hide()

    def _reload(self) -> None:
        try:
            self.document.reload()
        except FileError as error:
            self._workspace.log.error(error)

    def _overwrite(self) -> None:
        try:
            self._workspace.documents.save(self.document, overwrite=True)
        except FileError as error:
            self._workspace.log.error(error)
