"""The Tuner pane: the best time so far as a chart, and a leaderboard of schedules."""

from __future__ import annotations

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QCheckBox,
    QLineEdit,
    QPushButton,
    QSpinBox,
    QSplitter,
    QToolButton,
    QWidget,
)

from ...profiler.formats.explanations import format_ratio
from ...profiler.formats.units import format_seconds, plural
from ...workspace.selection import Selection
from ...workspace.tuning import Tuner
from ..controls import tight_column, tool_row
from ..views.code import CodePane
from ..views.table import DataTable, Heading, TableEntry
from ..widgets import label
from .tuning_chart import TuningChart

_MOST_ROWS = 30
_HEADINGS = [
    Heading("Trial"),
    Heading(
        "Time",
        format_seconds,
        "A trial's is corrected for drift in the machine's speed",
        "seconds",
    ),
    Heading("Gain", format_ratio, "Over the starting schedule. A trial's is rough, and grey."),
    Heading("Found by"),
]


class TunerPane(QWidget):
    def __init__(self, tuner: Tuner, selection: Selection, tune: QAction) -> None:
        super().__init__()
        self._tuner = tuner
        self.budget = QSpinBox(minimum=5, maximum=86_400, value=60, suffix=" s")
        self.pins = QLineEdit(placeholderText="Funcs to leave as they are")
        self.pins.setFixedWidth(170)
        self.sizes = QLineEdit(placeholderText="Such as 640x480")
        self.sizes.setFixedWidth(150)
        self.sizes.setToolTip("More sizes of the output to tune for, beside the program's own")
        self.uses_halide = QCheckBox("Halide's code")
        self.uses_halide.setChecked(True)
        self.uses_halide.setToolTip(
            "On the default target, judge schedules by the code that Halide makes of them,\n"
            "if the program uses Halide and that is installed"
        )
        self.status, self.chart, self.table = label(), TuningChart(), DataTable(selection)
        self.text = CodePane("python")
        self.text.setLineWrapMode(CodePane.LineWrapMode.WidgetWidth)
        self.buttons = {name: QPushButton(name) for name in ("Profile", "Diff", "Apply")}
        self.buttons["Profile"].clicked.connect(lambda: tuner.profile(*self._chosen()[0][::-1]))
        self.buttons["Apply"].clicked.connect(lambda: tuner.apply(self._chosen()[0][1]))
        self.buttons["Apply"].setToolTip("Save it as a named schedule, and use that")
        self.buttons["Diff"].setCheckable(True)
        self.buttons["Diff"].setToolTip("Against the starting schedule, or between two chosen rows")
        self.buttons["Diff"].toggled.connect(self._show_chosen)
        self.table.selectionModel().selectionChanged.connect(self._show_chosen)

        start = QToolButton(autoRaise=True)
        start.setDefaultAction(tune)
        start.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        top = tool_row(
            start,
            *(label("Budget", muted=True), self.budget, label("Pin", muted=True), self.pins),
            *(label("Sizes", muted=True), self.sizes),
            self.uses_halide,
            None,
            *self.buttons.values(),
        )
        parts = QSplitter(Qt.Orientation.Horizontal)
        for part in (self.chart, self.table, self.text):
            parts.addWidget(part)
        parts.setSizes([3000, 3000, 4000])
        self.status.setWordWrap(True)
        self.status.setContentsMargins(8, 0, 8, 4)
        tight_column(self, top, self.status).addWidget(parts, 1)
        tuner.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        tuner = self._tuner
        counted = f" {plural(len(tuner.rows), 'trial')}" if tuner.is_running and tuner.rows else ""
        remarks = tuner.result.remarks if tuner.result else ()
        self.status.setText(" ".join([tuner.status + counted, *remarks]))
        self.status.setVisible(bool(tuner.status))
        start = tuner.starting_row()
        self.chart.is_searching = tuner.is_running
        self.chart.show_rows(tuner.rows, start)
        leaders = tuner.leaders()
        # The trials were not timed in turn with the start, so the result's gain replaces theirs.
        has_gains = start is not None and start.status == "ok" and tuner.result is None
        entries = [
            TableEntry(
                [
                    row.number,
                    row.score if row.status == "ok" else row.seconds,
                    start.score / row.score if start and has_gains else None,
                    row.technique,
                ],
                subject=(f"trial {row.number}", row.text),
                text_colours={1: "muted", 2: "muted"},
            )
            for rank, row in enumerate(leaders)
            if row.text and (rank < _MOST_ROWS or row is start)
        ]
        entries += [
            TableEntry(
                [row.number, None, None, f"{row.technique}, timed out: {row.detail}"],
                subject=(f"trial {row.number}", row.text),
            )
            for row in tuner.rows
            if row.is_timed_out and row.text
        ][-_MOST_ROWS:]
        if tuner.result and tuner.result.text:
            winner = tuner.winning_row()
            origin = f"trial {winner.number}, timed again" if winner else "timed again"
            cells = ["Result", tuner.result.seconds, tuner.result.gain, origin]
            entries.insert(0, TableEntry([*cells], subject=("result", tuner.result.text)))
        chosen = self._chosen()[:1] if tuner.is_running and self.table.hasFocus() else []
        self.table.fill("leaderboard", _HEADINGS, entries)
        subjects = [entry.subject for entry in self.table.rows.entries]
        at = subjects.index(chosen[0]) if chosen and chosen[0] in subjects else 0
        self.table.setCurrentIndex(self.table.rows.index(at, 0))
        self._show_chosen()

    def _chosen(self) -> list[tuple[str, str]]:
        """The name and the text of each selected schedule."""
        rows = sorted({index.row() for index in self.table.selectionModel().selectedIndexes()})
        return [self.table.rows.entries[row].subject for row in rows]

    def _show_chosen(self) -> None:
        texts = [text for _, text in self._chosen()[:2]]
        for button in self.buttons.values():
            button.setEnabled(bool(texts))
        for name in ("Profile", "Apply") if self._tuner.is_running else ():
            self.buttons[name].setEnabled(False)  # it would wait for the search to end
        shown = texts[0] if texts else ""
        if is_diff := bool(texts and self.buttons["Diff"].isChecked()):
            shown = self._tuner.difference(*texts)
        if shown != self.text.listing.text:
            self.text.language = "diff" if is_diff else "python"
            self.text.set_text(shown)
