"""A tab for each listing of the recording, linked both ways with the selection."""

from __future__ import annotations

import re
from functools import partial

import numpy as np
from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent
from PySide6.QtWidgets import QMenu, QTabWidget, QWidget

from ....profiler.formats.units import format_share, plural
from ....profiler.recording import Listing, Recording
from ....workspace.selection import Selection
from ... import theme
from ...controls import add_item, popup_menu, status_label, text_field, tool_row
from ...widgets import plain_title, tool_button
from ..base import RecordingView
from ..linking import linked_sites
from ..saving import save_as
from ..text import format_place, has_source
from .pane import CodePane

LOOP_NEST = "loop nest"
_ORDER = (LOOP_NEST, "llvm", "assembly", "arm", "opencl", "ptx", "npu")
_SUFFIXES = {"llvm": "ll", "assembly": "s", "arm": "s", "opencl": "cl", "ptx": "ptx"}
_LOOP = re.compile(r".* (\S+): (?:up to )?[\d,]+ times?:$")


class CodeTabs(RecordingView):
    empty_text = "Press F5 to compile the program and see its loops and generated code."
    menu_about_to_show = Signal(QMenu, str, str)  # in the loop nest: the Func, and the loop or ""

    def __init__(self, selection: Selection, parent: QWidget | None = None) -> None:
        super().__init__(selection, parent)
        self.panes: dict[str, CodePane] = {}
        self._filled: set[str] = set()
        self._site_colours: list[QColor | None] = []
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.currentChanged.connect(self._tab_changed)
        self._has_chosen_tab = False  # until then, a simulation opens on its loop's code
        self.tabs.tabBarClicked.connect(self._note_choice)
        self.status = status_label()
        self.search = text_field("search", "Find", "Enter goes to the next, Shift+Enter back (/)")
        self._hottest = tool_button("Hottest", self.go_to_hottest)
        self._hottest.setToolTip("Go to the line that takes the most time, then the next (H)")
        self._steppers = (
            tool_button("Previous linked line (Shift+N)", partial(self.step, False), "up"),
            tool_button("Next linked line (N)", partial(self.step, True), "down"),
        )
        self._footer = tool_row(self.status, *self._steppers, self._hottest, self.search, grow=0)
        self.body.addWidget(self.tabs, 1)
        self.body.addWidget(self._footer)
        self.setFocusProxy(self.tabs)
        selection.code_requested.connect(self.show_line)
        selection.loop_chosen.connect(self.show_loop)
        self.refresh()

    @property
    def current_pane(self) -> CodePane | None:
        page = self.tabs.currentWidget()
        return page if isinstance(page, CodePane) and page in self.panes.values() else None

    def add_page(self, page: QWidget, title: str) -> None:
        """A page of another kind, which stays after the listings."""
        self.tabs.addTab(page, plain_title(title))
        self.refresh()

    def show_line(self, listing: str, line: int) -> None:
        if pane := self.panes.get(listing):
            self.tabs.setCurrentWidget(pane)
            pane.select_line(line)

    def show_loop(self) -> None:
        if (loop := self.selection.loop) and (pane := self.panes.get(loop.listing or "")):
            self.tabs.setCurrentWidget(pane)
            pane.show_loop(loop)

    def step(self, forwards: bool) -> None:
        if (pane := self.current_pane) and len(lines := np.flatnonzero(pane.lit) + 1):
            place = lines.searchsorted(pane.current_line + forwards) - (not forwards)
            pane.select_line(int(lines[place % len(lines)]))

    def go_to_hottest(self) -> None:
        pane = self.current_pane
        if pane is None or (shares := pane.listing.shares) is None or not shares.any():
            return
        ranking = (np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)] + 1).tolist()
        on_one = pane.textCursor().hasSelection() and pane.current_line in ranking
        line = ranking[(ranking.index(pane.current_line) + 1) % len(ranking) if on_one else 0]
        pane.select_line(line)
        self._choose(pane, line)

    def display(self, recording: Recording) -> None:
        if not recording.listings and recording.timeline_basis == "imported":
            self.say("A trace from another tool holds no generated code.")
            return
        if not recording.listings and self.tabs.count() == len(self.panes):
            self.say("This run has no generated code.")
            return
        colours = theme.func_colours(recording)
        self._site_colours = [colours.get(site.func or "") for site in recording.sites]
        keys = sorted(recording.listings, key=lambda key: (*_ORDER, key).index(key))
        current = self.tabs.currentWidget() if self.panes else None
        self._filled = set()
        self.tabs.blockSignals(True)
        self._drop_panes(keep=keys)
        for position, key in enumerate(keys):
            if key not in self.panes:
                self.tabs.insertTab(position, self._make_pane(key), "")
            title = plain_title(recording.listings[key].title)
            self.tabs.setTabText(self.tabs.indexOf(self.panes[key]), title)
        if (loop := self.selection.loop) and not self._has_chosen_tab:
            current = self.panes.get(loop.listing or "", current)
        self.tabs.setCurrentIndex(0 if current is None else max(self.tabs.indexOf(current), 0))
        self.tabs.blockSignals(False)
        self.tabs.show()
        self._tab_changed()

    def clear(self) -> None:
        self.tabs.hide()  # or a page of another kind would show for a moment, and load
        self.tabs.blockSignals(True)
        self._drop_panes(keep=[])
        self.tabs.blockSignals(False)

    def highlight(self) -> None:
        pane, recording, sites = self.current_pane, self.selection.recording, self.selection.sites
        if pane is None or recording is None:
            return
        lit = linked_sites(recording, sites, pane.listing.sites, widen=pane.language == LOOP_NEST)
        pane.light_up(lit, scroll=self.selection.origin is not pane)
        shares, count = pane.listing.shares, int(lit.sum())
        self.status.setText(_describe_lines(recording, pane.listing, sites, lit))
        self._hottest.setVisible(shares is not None)
        for button in self._steppers:
            button.setVisible(count > 1)

    def menu_for(self, pane: CodePane, line: int) -> QMenu:
        menu, recording, site = popup_menu(self), self.selection.recording, pane.site_of(line)
        if recording is None:
            return menu
        go = partial(self._activate, pane, line)
        add_item(menu, "Go to Source\tEnter", go, has_source(recording, site))
        if pane.language == LOOP_NEST and site >= 0 and (func := recording.sites[site].func):
            loop = _LOOP.match(pane.line_text(line))
            variable = re.sub(rf"^{re.escape(func)}\.(s\d+\.)?", "", loop[1]) if loop else ""
            self.menu_about_to_show.emit(menu, func, variable)
        menu.addSeparator()
        add_item(menu, "Copy\tCtrl+C", pane.copy, pane.textCursor().hasSelection())
        name = f"{recording.name}.{_SUFFIXES.get(pane.language, 'txt')}"
        save = partial(save_as, self, "Save Listing", name, pane.listing.text.encode)
        add_item(menu, "Save Listing As…", save)
        return menu

    def keyPressEvent(self, event: QKeyEvent) -> None:
        pane, key = self.current_pane, event.key()
        forwards = not event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if pane is None:
            super().keyPressEvent(event)
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            if not self.search.hasFocus():
                self._activate(pane, pane.current_line)
            elif self.search.text() and not pane.find_text(self.search.text(), forwards):
                self.status.setText("Not found")
        elif key == Qt.Key.Key_N:
            self.step(forwards)
        elif key == Qt.Key.Key_H:
            self.go_to_hottest()
        elif key == Qt.Key.Key_Slash:
            self.search.setFocus()
            self.search.selectAll()
        elif key == Qt.Key.Key_Escape:
            pane.setFocus()
        else:
            super().keyPressEvent(event)

    def _make_pane(self, key: str) -> CodePane:
        pane = self.panes[key] = CodePane(key)
        pane.line_chosen.connect(partial(self._choose, pane))
        pane.line_activated.connect(partial(self._activate, pane))
        pane.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        pane.customContextMenuRequested.connect(partial(self._show_menu, pane))
        return pane

    def _drop_panes(self, keep: list[str]) -> None:
        for key in self.panes.keys() - keep:
            pane = self.panes.pop(key)
            self.tabs.removeTab(self.tabs.indexOf(pane))
            pane.deleteLater()

    def _note_choice(self) -> None:
        self._has_chosen_tab = True

    def _tab_changed(self) -> None:
        """Only the listing on top is filled, so that a run's results come up at once."""
        pane, recording = self.current_pane, self.selection.recording
        self._footer.setVisible(pane is not None)
        if pane is None or recording is None:
            return
        if pane.language not in self._filled:
            self._filled.add(pane.language)
            scroll = pane.verticalScrollBar().value()
            pane.set_listing(recording.listings[pane.language], self._site_colours)
            shares = pane.listing.shares
            if (loop := self.selection.loop) and loop.listing == pane.language:
                pane.show_loop(loop)
            elif pane.language != LOOP_NEST and shares is not None and shares.any():
                pane.scroll_to(int(shares.argmax()) + 1)
            elif pane.language == LOOP_NEST:
                pane.scroll_past(_preamble(pane.listing.text) or scroll)
            else:
                pane.scroll_past(scroll)
        self.highlight()

    def _choose(self, pane: CodePane, line: int) -> None:
        self.selection.select([pane.site_of(line)], pane)

    def _activate(self, pane: CodePane, line: int) -> None:
        recording = self.selection.recording
        if recording is not None and has_source(recording, pane.site_of(line)):
            self.selection.go_to_source(pane.site_of(line))

    def _show_menu(self, pane: CodePane, point: QPoint) -> None:
        line = pane.cursorForPosition(point).blockNumber() + 1
        if not pane.textCursor().hasSelection():
            pane.select_line(line)
        self._choose(pane, line)
        self.menu_for(pane, line).popup(pane.viewport().mapToGlobal(point))


def _preamble(nest: str) -> int:
    """The lines of Halide's statement that unpack and check buffers, before it computes."""
    first = re.search(r"^ *produce ", nest, re.MULTILINE)
    return nest.count("\n", 0, first.start()) if first and nest.startswith(("assert", "let")) else 0


def _describe_lines(
    recording: Recording, listing: Listing, sites: frozenset[int], lit: np.ndarray
) -> str:
    basis = "estimated from samples" if listing.basis == "sampled" else listing.basis or "estimated"
    if not sites:
        hint = "Click a line to see its source"
        return hint if listing.shares is None else f"Shares of the time are {basis}"
    if not lit.any():
        return "No line here comes from the selection"
    places = {format_place(recording, site) for site in sites} - {""}
    origin = places.pop() if len(places) == 1 else "the selection"
    if sites.isdisjoint(listing.sites[lit].tolist()):
        origin = "the Func that computes it"
    lines = f"{plural(int(lit.sum()), 'line')} from {origin}"
    if listing.shares is None:
        return lines
    return f"{format_share(float(listing.shares[lit].sum()))} of the time ({basis}): {lines}"
