"""The program's own run: its threads from start to end, and what its time went to."""

from __future__ import annotations

from html import escape

from PySide6.QtCore import QEvent, QModelIndex, QObject, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent
from PySide6.QtWidgets import QLabel, QMenu, QPushButton, QSizePolicy, QSplitter, QWidget

from ...profiler.formats.explanations import describe_program
from ...profiler.formats.units import format_seconds, format_share
from ...profiler.recording import NONE, Cell, ProgramPart, ProgramRun, Recording
from ...workspace.selection import Selection
from .. import theme
from ..controls import add_item, tool_row
from ..widgets import tool_button
from .base import RecordingView
from .table import DataTable, Heading, TableEntry
from .text import format_place, muted
from .timeline import ParallelAnalysis

_OPEN = "Open Its Recording"
_SERIES = {"call": 2, "launch": 2, "define": 0, "compile": 1, "copy": 3}  # the rest are grey


class ProgramView(RecordingView):
    empty_text = "Press F5 to see what the whole program spends its time on."
    waits_until_shown = True
    source_requested = Signal(object, object)  # a span, and the text of its file as it ran
    recording_requested = Signal(int)  # its `Recording.number`

    def __init__(self, selection: Selection, parent: QWidget | None = None) -> None:
        super().__init__(selection, parent)
        self._own = Selection()  # the program has sites of its own
        self._own.source_requested.connect(self._go_to_source)
        self._program: ProgramRun | None = None
        self._lead = NONE  # the recording of what was picked last
        self.timeline = _ProgramTimeline(self._own)
        self.timeline.state.picked.connect(self._follow_block)
        self.timeline.canvas.block_menu_about_to_show.connect(self._extend_menu)
        self.timeline.canvas.viewport().installEventFilter(self)
        self.table = DataTable(self._own)
        self.table.chosen.connect(self._choose)
        self.table.menu_about_to_show.connect(self._extend_table_menu)
        self.table.doubleClicked.connect(self._open_row)
        self.verdict = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True, margin=2)
        self.verdict.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.open_button = QPushButton(_OPEN)
        self.open_button.setEnabled(False)
        self.open_button.setToolTip("Pick a call first, or double click one")
        self.open_button.clicked.connect(lambda: self._open())
        self._lay_out()
        self.refresh()

    def restyle(self) -> None:
        self.refresh()
        self.timeline.refresh()

    def clear(self) -> None:
        self._program = None
        self._own.show(None)
        self.table.clear()

    def display(self, recording: Recording) -> None:
        if (program := recording.program) is None:
            self.say("This run is of a captured call or a trace, so no program ran around it.")
            return
        if program is not self._program:
            self._program = program
            self._own.show(program.timeline())
        self.verdict.setText(describe_whole(program))
        drawn = self._own.recording
        assert drawn
        headings = [
            Heading("Spent on"),
            Heading("Share", format_share, "Of the program's time", bar=True),
            Heading("Time", format_seconds, "Of all threads together", "seconds"),
            Heading("Count"),
            Heading("Source"),
        ]
        colours = self.timeline.colours_of(drawn)
        entries = [_entry(part, drawn, colours) for part in program.parts]
        self.table.fill(f"{program.name}-program", headings, entries)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """A double click on a call opens its recording. On other blocks it leads to a line."""
        if isinstance(event, QMouseEvent) and event.type() == QEvent.Type.MouseButtonDblClick:
            canvas = self.timeline.canvas
            canvas.state.select_block(canvas.frame().block_at(event.position().toPoint()))
            return event.button() == Qt.MouseButton.LeftButton and self._open()
        return False

    def _lay_out(self) -> None:
        splitter = QSplitter(Qt.Orientation.Horizontal, childrenCollapsible=False)
        splitter.addWidget(self.table)
        splitter.addWidget(self.timeline)
        splitter.setSizes([440, 560])
        export = tool_button("Export the table as CSV", self.table.export, "export")
        self.body.addWidget(tool_row(self.verdict, self.open_button, export, grow=0))
        self.body.addWidget(splitter, 1)
        self.setFocusProxy(self.timeline)

    def _follow_block(self) -> None:
        state, program = self.timeline.state, self._program
        block = state.block
        self._set_lead(program.leads[state.kind_number(block)] if block and program else NONE)

    def _choose(self, entry: TableEntry) -> None:
        self._own.select([entry.site], self)
        self._set_lead(entry.subject)

    def _set_lead(self, number: int) -> None:
        self._lead = number
        self.open_button.setEnabled(number != NONE)

    def _extend_menu(self, menu: QMenu) -> None:
        if self._lead != NONE:
            add_item(menu, _OPEN, self._open)

    def _extend_table_menu(self, menu: QMenu, entry: TableEntry) -> None:
        self._choose(entry)
        self._extend_menu(menu)

    def _open_row(self, index: QModelIndex) -> None:
        self._choose(self.table.rows.entries[index.row()])
        self._open()

    def _open(self) -> bool:
        if (number := self._lead) != NONE:
            self.recording_requested.emit(number)
        return number != NONE

    def _go_to_source(self, site: int) -> None:
        if self._program and (span := self._program.sites[site].span):
            self.source_requested.emit(span, self._program.sources.get(span.file))


class _ProgramTimeline(ParallelAnalysis):
    def __init__(self, selection: Selection) -> None:
        super().__init__(selection)
        self.show_lanes_only("")
        self.state.arrangement.is_compact = False
        self.canvas.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        self.overview.show()

    def colours_of(self, recording: Recording) -> dict[str, QColor]:
        """Each pipeline's calls have a colour of their own, and all else that of its category."""
        colours = {kind.name: _colour(kind.category) for kind in recording.kinds}
        pipelines = dict.fromkeys(site.func for site in recording.sites if site.func)
        spare = [_SERIES["call"], *range(len(set(_SERIES.values())), len(pipelines) + 3)]
        return colours | dict(zip(pipelines, map(theme.series_colour, spare), strict=False))


def _colour(category: str) -> QColor:
    look = theme.current()
    if category in _SERIES:
        return theme.series_colour(_SERIES[category])
    return theme.mix(look.base, look.internal, 1 if category == "script" else 0.35)


def _entry(part: ProgramPart, drawn: Recording, colours: dict[str, QColor]) -> TableEntry:
    func = drawn.sites[part.site].func if part.site != NONE else None
    place = format_place(drawn, part.site)
    cells: list[Cell] = [part.name, part.share, part.seconds, part.count or None, place]
    colour = colours[func] if func else _colour(part.category)
    return TableEntry(cells, part.site, colour, part.recording, {4: "muted"})


def describe_whole(program: ProgramRun) -> str:
    top = program.parts[0]
    notes = " ".join([describe_program(program.profiling, len(program.lanes)), *program.notes])
    return (
        f"<b>{escape(program.name)} took {format_seconds(program.seconds)}, measured.</b>"
        f" {escape(top.name)}: {top.share:.0%}.&nbsp; {muted(notes)}"
    )
