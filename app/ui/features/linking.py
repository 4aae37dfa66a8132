"""Links the editor with the recording on show: both ways, and across edits."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QMenu

from ...base.errors import LanescopeError
from ...base.source import Span
from ...worker.requests import ProfileScript
from ...workspace.examples import EXAMPLES
from ...workspace.locations import TextMap, line_shares, sites_at, text_map
from ...workspace.syntax import syntax_error
from .. import theme
from ..editor.gutter import GutterShare
from ..editor.page import EditorPage
from ..editor.positions import cursor_for, from_qt
from ..widgets import one_shot

if TYPE_CHECKING:
    from ..window import MainWindow

_MOST_MARKED = 300
_NEAREST_THE_MACHINE = ("assembly", "npu", "opencl", "ptx", "llvm", "loop nest")


class Linking:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._workspace, self._editors = window, window.workspace, window.editors
        self._selection = selection = window.workspace.selection
        self._after_edit = one_shot(window, 150, self._redraw)
        self._after_move = one_shot(window, 60, self.select_at_cursor)
        self._after_pause = one_shot(window, 900, self._check_syntax)
        self._error: tuple[LanescopeError, ProfileScript | None] | None = None

        window.menus["Edit"].addSeparator()
        self._to_code = window.add_action("Edit", "Go to Generated Code", "F12", self._go_to_code)
        self._to_error = window.add_action("Edit", "Go to &Error", "F8", self._go_to_error)
        self._to_error.setEnabled(False)
        selection.recording_changed.connect(self._redraw)
        selection.sites_changed.connect(self._follow_sites)
        selection.source_requested.connect(self._go_to_site)
        self._editors.page_added.connect(self._watch)
        self._editors.currentChanged.connect(lambda _: self._redraw())
        theme.events().changed.connect(self._after_edit.start)
        self._workspace.runner.started.connect(lambda _: self._clear_errors())
        self._workspace.runner.finished.connect(lambda _: self._reveal_hottest())
        self._workspace.runner.failed.connect(self._show_error)
        self._workspace.profile_opened.connect(self._show_recorded_source)

    def go_to(self, span: Span, recorded: str | None) -> EditorPage | None:
        """Selects a span of the text `recorded`: in its file if still there, else in a copy."""
        path = Path(span.file)
        current = self._editable_text(path)
        page: EditorPage
        if current is not None and (place := _carry(span, recorded, current)):
            page = self._editors.show_file(path)
        elif recorded is not None:
            page, place = self._editors.show_recorded(path, recorded), span
        else:
            self._workspace.log.warning(
                f"{span} is not on this machine, and the profile has no copy."
            )
            return None
        self._window.show_workbench()
        page.editor.select_span(place)
        page.setFocus()
        self._after_move.stop()  # the selection that led here stays as it is
        return page

    def select_at_cursor(self) -> None:
        page, recording = self._editors.page, self._selection.recording
        if page is None or recording is None or (mapping := self._map_for(page)) is None:
            return
        cursor, document = page.editor.textCursor(), page.editor.document()
        start = mapping.old_position(*from_qt(document, cursor.selectionStart()))
        end = mapping.old_position(*from_qt(document, cursor.selectionEnd()))
        sites = sites_at(recording, str(page.path), start, end) if start and end else []
        self._selection.select(sites, origin=self)

    def _editable_text(self, path: Path) -> str | None:
        """None for an installed example, which only ever opens as a copy."""
        return None if path.is_relative_to(EXAMPLES) else self._workspace.documents.text_of(path)

    def _watch(self, page: EditorPage) -> None:
        page.editor.textChanged.connect(self._after_edit.start)
        page.editor.textChanged.connect(self._after_pause.start)
        page.editor.cursorPositionChanged.connect(self._after_pause.start)
        page.editor.cursorPositionChanged.connect(self._after_move.start)
        page.editor.menu_about_to_show.connect(self._extend_menu)
        page.editor.textChanged.connect(partial(self._clear_edited_error, page))

    def _extend_menu(self, menu: QMenu) -> None:
        if self._selection.recording:
            menu.addAction(self._to_code)

    def _map_for(self, page: EditorPage) -> TextMap | None:
        recording = self._selection.recording
        recorded = recording.sources.get(str(page.path)) if recording else None
        return None if recorded is None else text_map(recorded, page.editor.text)

    def _redraw(self) -> None:
        if page := self._editors.page:
            page.editor.set_shares(self._shares_for(page))
            self._mark_sites(page)

    def _reveal_hottest(self) -> None:
        """Only in a file that the user has not yet moved in."""
        if page := self._editors.page:
            editor, shares = page.editor, page.editor.gutter.shares
            if shares and editor.textCursor().atStart() and not editor.verticalScrollBar().value():
                editor.reveal_line(max(shares, key=lambda line: shares[line].share))

    def _show_recorded_source(self) -> None:
        """A profile opens with its source in the editor, at its costliest expression."""
        recording = self._selection.recording
        assert recording
        shares = recording.site_shares
        order = range(len(recording.sites)) if shares is None else np.argsort(-shares).tolist()
        spans = (recording.sites[site].span for site in order)
        if span := next((each for each in spans if each and each.file in recording.sources), None):
            path, recorded = Path(span.file), recording.sources[span.file]
            is_same = self._editable_text(path) == recorded
            editors = self._editors
            page = editors.show_file(path) if is_same else editors.show_recorded(path, recorded)
            QTimer.singleShot(0, page, lambda: page.editor.reveal_line(span.line))  # once laid out

    def _shares_for(self, page: EditorPage) -> dict[int, GutterShare]:
        recording, mapping = self._selection.recording, self._map_for(page)
        if recording is None or mapping is None:
            return {}
        colours, shares = theme.func_colours(recording), {}
        for old_line, (share, func) in line_shares(recording, str(page.path)).items():
            if share >= 0.001 and (line := mapping.line(old_line)):
                colour = colours.get(func or "", QColor(theme.current().internal))
                tip = f"An estimated {share:.1%} of {recording.name}'s time on {recording.target}"
                if recording.site_shares is None:
                    tip = f"This kernel takes {share:.1%} of the time of all kernels"
                shares[line] = GutterShare(share, colour, tip)
        return shares

    def _mark_sites(self, page: EditorPage) -> list[Span]:
        recording, mapping, spans = self._selection.recording, self._map_for(page), []
        if recording and mapping:
            recorded = {recording.sites[site].span for site in self._selection.sites}
            here = (span for span in recorded if span and span.file == str(page.path))
            spans = sorted(filter(None, map(mapping.span, here)))[:_MOST_MARKED]
        cursors = [cursor_for(page.editor.document(), span) for span in spans]
        page.editor.mark("linked", cursors, QColor(theme.current().linked))
        return spans

    def _follow_sites(self) -> None:
        if page := self._editors.page:
            spans = self._mark_sites(page)
            if spans and self._selection.origin is not self:
                page.editor.reveal_line(spans[0].line)

    def _go_to_site(self, index: int) -> None:
        recording = self._selection.recording
        assert recording
        site = recording.sites[index]
        if site.span is None:
            self._workspace.log.warning("That is the compiler's own work: it has no source line.")
            return
        recorded = recording.sources.get(site.span.file)
        if (page := self.go_to(site.span, recorded)) is None:
            return
        if recorded is None:
            page.remark(
                "Approximate: the trace holds no copy of this file, so it may have changed."
            )
        elif site.approximate:
            page.remark(
                "Approximate: this is near what caused it, and may not be the cause itself."
            )

    def _go_to_code(self) -> None:
        self.select_at_cursor()
        recording, sites = self._selection.recording, list(self._selection.sites)
        listings = recording.listings if recording else {}
        for key in (*_NEAREST_THE_MACHINE, *listings):
            listing = listings.get(key)
            if listing and (lines := np.flatnonzero(np.isin(listing.sites, sites))).size:
                hottest = 0 if listing.shares is None else int(listing.shares[lines].argmax())
                self._selection.go_to_code(key, int(lines[hottest]) + 1)
                return
        self._workspace.log.warning("The run on show has no code from here. F5 makes a new run.")

    def _show_error(self, error: LanescopeError, request: ProfileScript | None) -> None:
        self._error = error, request
        self._to_error.setEnabled(error.span is not None)
        if error.span is None:
            return
        path = Path(error.span.file)
        current = self._workspace.documents.text_of(path)
        if current is not None and (span := _carry(error.span, self._text_at_error(), current)):
            self._editors.show_file(path).show_error(error, span)

    def _check_syntax(self) -> None:
        """Underlines what Python cannot read, unless the last run's error is still on show."""
        page = self._editors.page
        if page is None or page.path.suffix != ".py":
            return
        if page.problem.isHidden() or page.editor.error_line() is None:
            span, message = syntax_error(page.editor.text)
            is_being_typed = span and span.line == page.editor.textCursor().blockNumber() + 1
            page.editor.show_error(None if is_being_typed else span, message)

    def _text_at_error(self) -> str | None:
        assert self._error
        error, request = self._error
        return request.script.texts.get(error.span.file) if request and error.span else None

    def _go_to_error(self) -> None:
        if self._error and (span := self._error[0].span):
            self.go_to(span, self._text_at_error())

    def _clear_errors(self) -> None:
        self._error = None
        self._to_error.setEnabled(False)
        for page in self._editors.pages():
            page.clear_error()

    def _clear_edited_error(self, page: EditorPage) -> None:
        if page.editor.error_line() == page.editor.textCursor().blockNumber() + 1:
            page.clear_error()


def _carry(span: Span, recorded: str | None, current: str) -> Span | None:
    if recorded is None:
        return span if span.line <= current.count("\n") + 1 else None
    return text_map(recorded, current).span(span)
