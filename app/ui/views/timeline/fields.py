"""The fields above the lanes: search, and the two ends of the range on screen."""

from __future__ import annotations

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QHBoxLayout, QLineEdit, QSizePolicy, QToolTip, QWidget

from ....profiler.formats.units import plural
from ....profiler.recording.timeline.index import BlockRef
from ....profiler.recording.timeline.queries import count_matches, find_block
from ....profiler.recording.timeline.viewport import Viewport
from ...controls import text_field
from ...jobs import SteppedJob
from ...widgets import label, tool_button
from ..text import format_time, parse_time, time_suffix
from .canvas import Canvas
from .state import TimelineState


class SearchBox(QWidget):
    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._canvas, self._state = canvas, canvas.state
        self._job = SteppedJob(self)
        tip = "A name, Func, kind or file:line (/). Enter goes to the next, Shift+Enter back."
        self.field = text_field("search", "Find blocks", tip)
        self.count = label(muted=True)
        self._buttons = (
            tool_button("Previous match (Shift+N)", lambda: self.go(False), "previous"),
            tool_button("Next match (N)", lambda: self.go(True), "next"),
        )
        self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        for widget in (self.field, *self._buttons, self.count):
            layout.addWidget(widget)
        self.field.textChanged.connect(self._state.search)
        self._state.recoloured.connect(self._refresh)
        canvas.search_requested.connect(self.focus)
        canvas.match_requested.connect(self.go)
        self._refresh()

    def focus(self) -> None:
        self.field.setFocus()
        self.field.selectAll()

    def go(self, forwards: bool) -> None:
        state, view = self._state, self._state.viewport
        if state.matches is not None:
            origin = state.block or (view.start if forwards else view.end)
            steps = find_block(state.index, state.lanes, state.matches, origin, forwards)
            self._job.start(steps, self._found)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.go(not event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        elif event.key() == Qt.Key.Key_Escape:
            self.field.clear()
            self._canvas.setFocus()
        else:
            super().keyPressEvent(event)

    def _found(self, block: BlockRef | None) -> None:
        if block is not None:
            self._canvas.reveal(block)

    def _refresh(self) -> None:
        self._job.cancel()
        matches = self._state.matches
        for widget in (*self._buttons, self.count):
            widget.setVisible(matches is not None)
        if matches is not None:
            self.count.setText(plural(count_matches(self._state.index, matches), "block"))


class TimeField(QLineEdit):
    """Shows and sets one end of the viewport."""

    def __init__(self, state: TimelineState, is_start: bool) -> None:
        super().__init__()
        self._state, self._is_start = state, is_start
        self._shown = ""
        self.setAccessibleName("Start" if is_start else "End")
        self.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.setFixedWidth(80)
        self.editingFinished.connect(self._apply)
        state.moved.connect(self._refresh)

    def _refresh(self) -> None:
        view, unit = self._state.viewport, self._state.recording.unit
        time = view.start if self._is_start else view.end
        self._shown = format_time(time, unit, view.span / 500, view.end)
        self.setText(self._shown)
        # Wide enough for any time in this run, so that it keeps still as the view moves.
        longest = format_time(self._state.length, unit)
        self.setFixedWidth(max(self.fontMetrics().horizontalAdvance(longest) + 14, 70))

    def _apply(self) -> None:
        state, view = self._state, self._state.viewport
        if self.text() == self._shown:
            return
        time = parse_time(self.text(), state.recording.unit, time_suffix(view.end))
        if time is None:
            example = "1200" if state.recording.unit == "cycles" else "1.5 ms"
            tip = f"That is not a time. Type one such as {example}."
            QToolTip.showText(self.mapToGlobal(self.rect().bottomLeft()), tip, self)
        else:
            # Past the other end, the view keeps its width and moves.
            span = view.end - view.start
            if self._is_start:
                start = min(max(time, 0), state.length - 1)
                end = view.end if start < view.end else min(start + span, state.length)
            else:
                end = min(max(time, 1), state.length)
                start = view.start if view.start < end else max(end - span, 0)
            state.look_at(Viewport.between(start, end))
        self._refresh()
