"""Links the editor with the recording on show: both ways, and across edits."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QMenu

from ...base.source import Span
from ...workspace.examples import EXAMPLES
from ...workspace.locations import TextMap, carry, line_shares, sites_at, sites_made_by, text_map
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

        window.menus["Edit"].addSeparator()
        self._to_code = window.add_action("Edit", "Go to Generated Code", "F12", self._go_to_code)
        selection.recording_changed.connect(self._redraw)
        selection.sites_changed.connect(self._follow_sites)
        selection.source_requested.connect(self._go_to_site)
        selection.loop_chosen.connect(self._go_to_loop)
        self._editors.page_added.connect(self._watch)
        self._editors.currentChanged.connect(lambda _: self._redraw())
        theme.events().changed.connect(self._after_edit.start)
        self._workspace.runner.finished.connect(lambda _: self._reveal_hottest())
        self._workspace.profile_opened.connect(self._show_recorded_source)

    def go_to(self, span: Span, recorded: str | None) -> EditorPage | None:
        """Selects a span of the text `recorded`: in its file if still there, else in a copy."""
        path = Path(span.file)
        current = self._editable_text(path)
        page: EditorPage
        if current is not None and (place := carry(span, recorded, current)):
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
        sites, file = [], str(page.path)
        if start and end:
            sites = sites_at(recording, file, start, end)
            sites = sites or sites_made_by(recording, file, start[0], end[0])
        self._selection.select(sites, origin=self)

    def _editable_text(self, path: Path) -> str | None:
        """None for an installed example, which only ever opens as a copy."""
        return None if path.is_relative_to(EXAMPLES) else self._workspace.documents.text_of(path)

    def _watch(self, page: EditorPage) -> None:
        page.editor.textChanged.connect(self._after_edit.start)
        page.editor.cursorPositionChanged.connect(self._after_move.start)
        page.editor.menu_about_to_show.connect(self._extend_menu)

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
                own = [line for line in shares if not shares[line].is_call]
                is_mostly_own = sum(shares[line].share for line in own) > 0.5
                lines = own if is_mostly_own else shares
                hottest = max(lines, key=lambda line: shares[line].share)
                editor.reveal_line(self._loop_line(page) or hottest)

    def _loop_line(self, page: EditorPage) -> int | None:
        recording, loop, mapping = (
            self._selection.recording,
            self._selection.loop,
            self._map_for(page),
        )
        span = recording.sites[loop.site].span if recording and loop and loop.site >= 0 else None
        return mapping.line(span.line) if span and mapping and span.file == str(page.path) else None

    def _go_to_loop(self) -> None:
        recording, loop = self._selection.recording, self._selection.loop
        if recording and loop and loop.site >= 0 and (span := recording.sites[loop.site].span):
            focused = self._window.focusWidget()
            self.go_to(span, recording.sources.get(span.file))
            if focused:  # so that the keys go on through the loops
                focused.setFocus()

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
        own = line_shares(recording, str(page.path), with_helpers=False)
        for old_line, (share, func) in line_shares(recording, str(page.path)).items():
            if share >= 0.001 and (line := mapping.line(old_line)):
                colour = colours.get(func or "", QColor(theme.current().internal))
                tip = f"An estimated {share:.1%} of {recording.name}'s time on {recording.target}"
                if recording.site_shares is None:
                    tip = f"This kernel takes {share:.1%} of the time of all kernels"
                called = share - (own[old_line].share if old_line in own else 0)
                if is_call := called >= 0.001:
                    tip += f", with {called:.1%} in the functions that this line calls"
                shares[line] = GutterShare(share, colour, tip, is_call)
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
        page = self._editors.page
        if not self._selection.sites or (page and page.editor.hasFocus()):
            self.select_at_cursor()
        recording, sites = self._selection.recording, list(self._selection.sites)
        listings = recording.listings if recording else {}
        for key in (*_NEAREST_THE_MACHINE, *listings):
            listing = listings.get(key)
            if listing and (lines := np.flatnonzero(np.isin(listing.sites, sites))).size:
                hottest = 0 if listing.shares is None else int(listing.shares[lines].argmax())
                self._selection.go_to_code(key, int(lines[hottest]) + 1)
                return
        self._workspace.log.warning(
            "The run on show has no code from here. Put the cursor on an expression of a Func,"
            " or press F5 if you have edited it."
        )
