"""The Edit menu, and completion."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QInputDialog

from ...worker.client import Job
from ...worker.vocabulary import ReadVocabulary, Vocabulary
from ..editor import commands
from ..editor.assistant import Assistant
from ..editor.page import DocumentPage, EditorPage
from ..editor.positions import from_qt
from ..widgets import label

if TYPE_CHECKING:
    from ..window import MainWindow

_LINE_ENDS = {"\n": "LF", "\r\n": "CRLF", "\r": "CR"}


class Editing:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._editors = window, window.editors
        self.vocabulary: Vocabulary = {}
        self._has_asked = False
        self._editors.page_added.connect(self._equip)
        self._editors.currentChanged.connect(lambda _: self._show_position())
        self.position = label(muted=True)
        self.position.setContentsMargins(12, 0, 6, 0)
        window.statusBar().addPermanentWidget(self.position)
        add, separate = self._add, window.menus["Edit"].addSeparator
        add("&Undo", "Ctrl+Z", lambda page: page.editor.undo())
        add("&Redo", "Ctrl+Shift+Z; Ctrl+Y", lambda page: page.editor.redo())
        separate()
        add("Cu&t", "Ctrl+X", lambda page: page.editor.cut())
        add("&Copy", "Ctrl+C", lambda page: page.editor.copy(), writes=False)
        add("&Paste", "Ctrl+V", lambda page: page.editor.paste())
        add("Select &All", "Ctrl+A", lambda page: page.editor.selectAll(), writes=False)
        separate()
        add("&Find…", "Ctrl+F", lambda page: page.find_bar.open(False), writes=False)
        add("Rep&lace…", "Ctrl+H", lambda page: page.find_bar.open(True))
        add("Find &Next", "F3", lambda page: page.find_bar.find_next(), writes=False)
        add("Find Pre&vious", "Shift+F3", lambda page: page.find_bar.find_previous(), writes=False)
        add("&Go to Line…", "Ctrl+G", self._go_to_line, writes=False)
        add(
            "Go to Matching &Bracket",
            "Ctrl+M",
            lambda page: page.editor.jump_bracket(),
            writes=False,
        )
        separate()
        add("C&omplete", "Ctrl+Space", self._complete)
        add("Toggle Co&mment", "Ctrl+/", self._toggle_comment)
        add(
            "&Indent",
            "Ctrl+]",
            lambda page: commands.indent_lines(page.editor, page.editor.indent_unit),
        )
        add(
            "Unin&dent",
            "Ctrl+[",
            lambda page: commands.dedent(page.editor, page.editor.indent_unit),
        )
        add("Duplicate Line", "Ctrl+D", lambda page: commands.duplicate_lines(page.editor))
        add("Move Line Up", "Alt+Up", lambda page: commands.move_lines(page.editor, down=False))
        add("Move Line Down", "Alt+Down", lambda page: commands.move_lines(page.editor, down=True))

    def _add(
        self, title: str, keys: str, act: Callable[[EditorPage], object], writes: bool = True
    ) -> None:
        on_trigger = partial(self._act_on_page, act, writes)
        self._window.add_action("Edit", title, keys, on_trigger, scope=self._editors)

    def _act_on_page(self, act: Callable[[EditorPage], object], writes: bool) -> None:
        page = self._editors.page
        if page and not (writes and page.editor.isReadOnly()):
            act(page)

    def _equip(self, page: EditorPage) -> None:
        Assistant(page.editor, self.vocabulary)
        page.editor.cursorPositionChanged.connect(self._show_position)
        if not self._has_asked:
            self._has_asked = True
            worker = self._window.workspace.worker
            worker.submit_when_warm(Job(ReadVocabulary(), self.vocabulary.update, self._ask_again))

    def _show_position(self) -> None:
        page, parts = self._editors.page, []
        if page:
            line, column = from_qt(page.editor.document(), page.editor.textCursor().position())
            parts.append(f"Line {line}, column {column + 1}")
        if isinstance(page, DocumentPage):
            parts += [page.document.encoding.upper(), _LINE_ENDS[page.document.line_end]]
        self.position.setText("    ".join(parts))

    def _ask_again(self, _: Exception) -> None:
        self._has_asked = False

    def _complete(self, page: EditorPage) -> None:
        if assistant := page.editor.findChild(Assistant):
            assistant.complete()

    def _toggle_comment(self, page: EditorPage) -> None:
        language = page.editor.language
        commands.toggle_comment(page.editor, language.comment if language else "#")

    def _go_to_line(self, page: EditorPage) -> None:
        here, last = page.editor.textCursor().blockNumber() + 1, page.editor.blockCount()
        line, accepted = QInputDialog.getInt(
            page, "Go to Line", f"Line (1 to {last})", here, 1, last
        )
        if accepted:
            page.editor.go_to_line(line)
