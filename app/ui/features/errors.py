"""Errors at their lines: those of the last run, and Python's complaints about what is typed."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...base.errors import LanescopeError
from ...base.source import Span
from ...worker.requests import ProfileScript
from ...workspace.locations import carry
from ...workspace.syntax import syntax_error
from ..editor.page import DocumentPage, EditorPage
from ..widgets import one_shot
from .linking import Linking

if TYPE_CHECKING:
    from ..window import MainWindow


class _Placed(NamedTuple):
    span: Span
    message: str
    text: str | None  # of its file, as it ran


class EditorErrors:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._workspace, self._editors = window, window.workspace, window.editors
        self._errors: list[_Placed] = []
        self._next = 0  # the one that F8 goes to
        self._after_pause = one_shot(window, 900, self._check_syntax)
        self._to_error = window.add_action("Edit", "Go to &Error", "F8", self._go_to_error)
        self._to_error.setEnabled(False)
        self._editors.page_added.connect(self._watch)
        self._workspace.runner.started.connect(lambda _: self._set_errors([]))
        self._workspace.runner.failed.connect(self._show)

    def _watch(self, page: EditorPage) -> None:
        page.editor.textChanged.connect(self._after_pause.start)
        page.editor.cursorPositionChanged.connect(self._after_pause.start)
        page.editor.textChanged.connect(partial(self._drop_edited, page))
        self._mark(page)

    def _show(self, error: LanescopeError, request: ProfileScript | None) -> None:
        """The first error's file comes to the front. Others are marked when they are opened."""
        texts, documents = request.script.texts if request else {}, self._workspace.documents

        further = self._workspace.runner.further_errors
        repeated = {f"{each.span}: {each.cause}" for each in further}  # they get marks of their own

        def placed(span: Span, each: LanescopeError) -> _Placed:
            lines = [
                each.cause,
                *(line for line in each.remedy.split("\n") if line not in repeated),
            ]
            lines += [f"F8 goes to each of the {len(errors)} errors."] * bool(further)
            text = texts.get(span.file, documents.text_of(Path(span.file)))
            return _Placed(span, "\n".join(filter(None, lines)), text)

        errors = [error, *further]
        self._set_errors([placed(each.span, each) for each in errors if each.span])
        for first in self._errors[:1]:
            current = documents.text_of(path := Path(first.span.file))
            if current is not None and (span := carry(first.span, first.text, current)):
                self._editors.show_file(path).editor.reveal_line(span.line)

    def _set_errors(self, errors: list[_Placed]) -> None:
        self._errors, self._next = errors, 0
        self._to_error.setEnabled(bool(errors))
        for page in self._editors.pages():
            self._mark(page)

    def _mark(self, page: EditorPage, first: _Placed | None = None) -> None:
        """Those whose lines are unchanged."""
        here = [each for each in self._errors if Path(each.span.file).resolve() == page.path]
        here.sort(key=lambda each: each is not first)
        now = [(carry(each.span, each.text, page.editor.text), each.message) for each in here]
        if isinstance(page, DocumentPage):
            page.show_errors([(span, message) for span, message in now if span])

    def _drop_edited(self, page: EditorPage) -> None:
        if page.editor.textCursor().blockNumber() + 1 in page.editor.errors():
            self._mark(page)

    def _go_to_error(self) -> None:
        error = self._errors[self._next]
        self._next = (self._next + 1) % len(self._errors)
        if page := self._window.feature(Linking).go_to(error.span, error.text):
            self._mark(page, error)

    def _check_syntax(self) -> None:
        """Underlines what Python cannot read, unless the last run's error is still on show."""
        page = self._editors.page
        if page is None or page.path.suffix != ".py":
            return
        if page.problem.isHidden() or not page.editor.errors():
            span, message = syntax_error(page.editor.text)
            is_typed_in = span and span.line == page.editor.textCursor().blockNumber() + 1
            page.editor.show_errors([(span, message)] if span and not is_typed_in else [])
