"""The pane beside the lanes: the selected block, the selected range, or else the legend."""

from __future__ import annotations

from functools import partial

import numpy as np
from PySide6.QtCore import QSize, Qt, QUrl
from PySide6.QtWidgets import QLabel, QStackedWidget, QWidget

from ....profiler.formats.units import format_count, format_share, plural
from ....profiler.recording.timeline.index import BlockRef
from ....profiler.recording.timeline.queries import RangeStatistics, range_statistics
from ....profiler.recording.timeline.relations import related_blocks
from ...controls import RichTextPane, tight_column
from ...jobs import SteppedJob
from ...widgets import one_shot
from ..table import DataTable, Heading, TableEntry
from ..text import facts_table, format_duration, format_place, format_time
from .canvas import Canvas
from .describe import describe_block, describe_gains, describe_nothing
from .instruction_view import describe_stages

_MOST_ROWS = 2000


class Details(QStackedWidget):
    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._canvas, self._state = canvas, canvas.state
        self.text = RichTextPane()
        self.text.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.text.anchorClicked.connect(self._follow)
        self.range_text = QLabel()
        self.range_text.setTextFormat(Qt.TextFormat.RichText)
        self.range_text.setMargin(6)
        self.table = DataTable(self._state.selection)
        self.table.chosen.connect(self._light_up)
        self._range_page = QWidget()
        tight_column(self._range_page, self.range_text, self.table)
        self.addWidget(self.text)
        self.addWidget(self._range_page)
        self.setMinimumWidth(160)
        self._job = SteppedJob(self)
        # A drag changes the range with every move of the mouse, far oftener than it can be read.
        self._pause = one_shot(self, 60, self._count)
        self._state.picked.connect(self._refresh)
        self._state.arranged.connect(self._refresh)
        self._state.recoloured.connect(self._recolour)

    def sizeHint(self) -> QSize:
        return QSize(self.fontMetrics().averageCharWidth() * 46, 100)

    def minimumSizeHint(self) -> QSize:
        return QSize(160, 40)

    def _recolour(self) -> None:
        # A click in the table recolours the lanes, and must not refill the table under it.
        if not (self._state.range and self._state.selection.origin is self.table):
            self._refresh()

    def _refresh(self) -> None:
        state = self._state
        if state.range:
            self._pause.start()
            return
        self._job.cancel()
        self._pause.stop()
        self.table.clear()
        self.setCurrentWidget(self.text)
        if state.block:
            relations = related_blocks(state.index, state.block)
            self.text.setHtml(describe_block(state, state.block, relations, in_pane=True))
        elif state.shows_instructions:
            self.text.setHtml(f"{describe_stages()}<p></p>{describe_gains(state)}")
        else:
            self.text.setHtml(describe_nothing(state))

    def _count(self) -> None:
        state = self._state
        if state.range:
            self.setCurrentWidget(self._range_page)
            self.table.clear()
            self._describe_range(*state.range, "counting…")
            self._job.start(
                range_statistics(state.index, state.lanes, *state.range), self._tabulate
            )

    def _describe_range(self, start: int, end: int, blocks: str) -> None:
        state, unit, lanes = self._state, self._state.recording.unit, self._state.lanes
        working = sum(state.index.busy_share(lane, start, end) for lane in lanes)
        detail = state.recording.detail
        if detail and (start < detail[0] or end > detail[1]):
            blocks += ", of those held"
        times = (format_time(time, unit, (end - start) / 1000, end) for time in (start, end))
        rows = [
            ("Range", f"<b>{format_duration(end - start, unit)}</b>"),
            ("From", " to ".join(times)),
            ("At work", f"{working:.2f} of {plural(len(lanes), 'lane')}"),
            ("Blocks", blocks),
        ]
        self.range_text.setText(facts_table(rows))

    def _tabulate(self, statistics: RangeStatistics) -> None:
        state, recording = self._state, self._state.recording
        if state.range is None:
            return
        instants = int(statistics.counts[state.index.is_instant].sum())
        blocks = format_count(int(statistics.counts.sum()) - instants)
        self._describe_range(
            *state.range, blocks + f", and {plural(instants, 'instant')}" * bool(instants)
        )
        duration = partial(format_duration, unit=recording.unit)
        headings = [
            Heading("Block"),
            Heading("Count"),
            Heading("Time", duration, "Inside the range, nested blocks included", recording.unit),
            Heading("Of range", format_share, "Over 100% where several run at once"),
            Heading("Longest", duration, unit=recording.unit),
            Heading("Source"),
        ]
        present = np.flatnonzero(statistics.counts)
        entries = []
        for number in present[np.argsort(-statistics.times[present])][:_MOST_ROWS].tolist():
            kind, time = recording.kinds[number], float(statistics.times[number])
            cells = [
                kind.name,
                int(statistics.counts[number]),
                time,
                time / (state.range[1] - state.range[0]),
                int(statistics.longest[number]),
                format_place(recording, kind.site),
            ]
            entries.append(TableEntry(cells, kind.site, state.legend.colour_of(number)))
        self.table.fill(f"{recording.name}-range", headings, entries)
        self.table.setColumnWidth(0, min(self.table.columnWidth(0), self.width() * 2 // 5))

    def _light_up(self, entry: TableEntry) -> None:
        self._state.selection.select([entry.site], self.table)

    def _follow(self, url: QUrl) -> None:
        action, *numbers = url.toString().split("/")
        if action == "source":
            self._state.go_to_source()
        elif action == "code":
            self._state.go_to_code()
        else:
            self._canvas.reveal(BlockRef(*map(int, numbers)))
