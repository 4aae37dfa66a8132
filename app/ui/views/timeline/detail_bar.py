"""Of a long simulation only one window is held block by block. This bar fetches another."""

from __future__ import annotations

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QPushButton, QWidget

from ....profiler.recording.timeline.viewport import Viewport
from ...controls import status_label, tight_column, tool_row
from ...widgets import one_shot
from ..text import format_time
from .state import TimelineState

_LEAST_REQUEST = 1000  # ticks: the window held may be a short one at the end of the run


class DetailBar(QWidget):
    requested = Signal(object, object)  # start and end, which may not fit in 32 bits

    def __init__(self, state: TimelineState) -> None:
        super().__init__()
        self._state = state
        self._can_request = False
        self._asked_for: Viewport | None = None
        self.label = status_label()
        self.fetch = QPushButton("Load Blocks Here")
        self.fetch.clicked.connect(self._zoom_in_and_request)
        self.back = QPushButton("Go to Held Blocks")
        self.back.clicked.connect(self._go_back)
        tight_column(self, tool_row(self.label, self.fetch, self.back, grow=0))
        self._pause = one_shot(self, 400, self._request)
        state.moved.connect(self._refresh)
        self.hide()

    def set_can_request(self, can: bool) -> None:
        self._can_request = can
        self._refresh()

    def _refresh(self) -> None:
        recording, view = self._state.recording, self._state.viewport
        detail = recording.detail
        outside = detail is not None and (view.start < detail[0] or view.end > detail[1])
        self.setVisible(outside)
        self._pause.stop()
        if detail is None or not outside:
            return
        start, end = (format_time(time, recording.unit) for time in detail)
        text = (
            f"Single blocks are held from {start} to {end}; the rest shows how busy each lane is."
        )
        if not self._can_request:
            text += " Run again to zoom in anywhere."
        self.label.setText(text)
        self.fetch.setVisible(self._can_request)
        # Asking once for each view ends the exchange where an answer is shorter than the view.
        if self._can_request and view.span <= self._window() and view != self._asked_for:
            self._pause.start()

    def _held_span(self) -> int:
        start, end = self._state.recording.detail or (0, 0)
        return max(end - start, _LEAST_REQUEST)

    def _window(self) -> float:
        """The widest view that one request can be expected to fill."""
        return self._held_span() * 0.6

    def _zoom_in_and_request(self) -> None:
        self._state.zoom(max(self._state.viewport.span / self._window(), 1.0))
        self._request()

    def _request(self) -> None:
        view = self._asked_for = self._state.viewport
        self._pause.stop()
        window = self._held_span()
        start = max(view.start - window // 5, 0)
        self.label.setText("The simulator has been asked for the blocks here.")
        self.requested.emit(start, min(max(start + window, view.end), self._state.index.length))

    def _go_back(self) -> None:
        if detail := self._state.recording.detail:
            self._state.look_at(Viewport.between(*detail))
