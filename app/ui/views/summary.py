"""A run's figures, how each was obtained, and what the reader must know to trust them."""

from __future__ import annotations

from functools import cached_property
from html import escape
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QSizePolicy, QSplitter, QWidget

from ...profiler.formats.explanations import describe_floor, describe_halide
from ...profiler.formats.units import format_bytes, format_seconds, plural
from ...profiler.recording import Recording
from ...workspace.selection import Selection
from .. import theme
from ..controls import RichTextPane, tight_column
from .base import RecordingView
from .text import chip, coloured, facts_table, format_duration, muted, shorten

if TYPE_CHECKING:
    from .charts import Histogram, MemoryChart

_MOST_CURVES = 7


class SummaryView(RecordingView):
    empty_text = "Press F5 to see how long the pipeline takes, and how steady that figure is."
    waits_until_shown = uses_charts = True

    def __init__(self, selection: Selection, parent: QWidget | None = None) -> None:
        super().__init__(selection, parent)
        self.text = RichTextPane()
        self.histogram_card, self.memory_card = _Card(), _Card()
        self._splitter = QSplitter(Qt.Orientation.Horizontal, childrenCollapsible=False)
        for widget in (self.text, self.histogram_card, self.memory_card):
            self._splitter.addWidget(widget)
        self._splitter.setSizes([500, 350, 350])
        self.body.addWidget(self._splitter)
        self.setFocusProxy(self.text)
        selection.findings_changed.connect(self.refresh)
        self.refresh()

    @cached_property
    def histogram(self) -> Histogram:
        from .charts import Histogram  # pyqtgraph is slow to load

        self.histogram_card.column.addWidget(chart := Histogram(), 1)
        return chart

    @cached_property
    def memory(self) -> MemoryChart:
        from .charts import MemoryChart  # pyqtgraph is slow to load

        self.memory_card.column.addWidget(chart := MemoryChart(), 1)
        return chart

    def restyle(self) -> None:
        self.refresh()

    def display(self, recording: Recording) -> None:
        self.text.setHtml(describe_run(recording))
        self._show_runs(recording)
        self._show_memory(recording)

    def _show_runs(self, recording: Recording) -> None:
        timing = recording.seconds
        samples = np.zeros(0) if timing is None or timing.samples is None else timing.samples
        samples = samples[np.isfinite(samples)]
        self.histogram_card.setVisible(len(samples) > 1)
        if timing is not None and len(samples) > 1:
            beyond = self.histogram.show_runs(timing, samples)
            detail = plural(len(samples), "run")
            if beyond:
                detail += f"; {beyond:,} off the chart, up to {format_seconds(samples.max())}"
            self.histogram_card.title.setText(f"<b>Run times</b>&nbsp; {muted(detail)}")

    def _show_memory(self, recording: Recording) -> None:
        counters = [c for c in recording.counters if c.unit == "bytes" and len(c.times)]
        counters = sorted(counters, key=lambda counter: -counter.values.max())[:_MOST_CURVES]
        self.memory_card.setVisible(bool(counters))
        if counters:
            colours = self.memory.show_counters(counters, recording.length, recording.unit)
            legend = (
                chip(colour) + muted(f"{shorten(c.name, 30)}, peak {format_bytes(c.values.max())}")
                for c, colour in zip(counters, colours, strict=True)
            )
            self.memory_card.title.setText(f"<b>Memory</b>&nbsp; {'&nbsp; '.join(legend)}")


class _Card(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.title = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True, margin=6)
        self.title.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.column = tight_column(self, self.title)


def describe_run(recording: Recording) -> str:
    timing, basis = recording.seconds, recording.timeline_basis
    rows = []
    if recording.cycles is not None:
        headline = plural(recording.cycles, "cycle")
    elif timing is not None:
        headline, basis = format_seconds(timing.median), timing.basis
    else:
        headline = format_duration(recording.length, recording.unit)
    if timing is not None and timing.basis == "simulated":
        rows.append(("Predicted time", format_seconds(timing.median)))
    elif timing is not None:
        interval = " to ".join(map(format_seconds, timing.interval or ()))
        median = f"{format_seconds(timing.median)} " + muted(f"of {plural(recording.runs, 'run')}")
        rows += [
            ("Median", median),
            ("95% interval", interval),
            ("Minimum", format_seconds(timing.min)),
        ]
    rows.append(("Halide's code", describe_halide(recording).replace(" under Halide", "")))
    if recording.roofline:
        rows.append(("Distance", escape(describe_floor(recording.roofline))))
    if timing is not None:
        rows += [
            ("First run", format_seconds(timing.first_run)),
            ("Compile", format_seconds(timing.compile)),
        ]
    subject = f"{shorten(recording.name, 80)} on {recording.target}, {basis}"
    parts = [f'<span style="font-size:x-large"><b>{headline}</b></span>&nbsp; {muted(subject)}']
    if timing is not None and timing.noisy:
        warning = "The machine was noisy: do not trust small differences."
        parts.append(f"<p>{coloured(warning, theme.current().warning)}</p>")
    parts.append(facts_table(rows))
    if recording.notes:
        notes = "".join(f"<li>{escape(note)}</li>" for note in recording.notes)
        parts.append(
            f'<p><b>Notes</b></p><ul style="-qt-list-indent:0; margin:0 14px">{notes}</ul>'
        )
    if recording.facts:
        facts = ((shorten(name, 40), escape(value)) for name, value in recording.facts.items())
        parts.append(f"<p><b>Recorded with</b></p>{facts_table(facts)}")
    return "".join(parts)
