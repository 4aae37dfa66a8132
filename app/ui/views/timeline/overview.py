"""The strip above the lanes: how busy the whole run is, and which part of it is on screen."""

from __future__ import annotations

from collections import defaultdict
from time import perf_counter

import numpy as np
from PySide6.QtCore import QRect, Qt, QTimer
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from ....profiler.recording.timeline.viewport import Viewport
from ... import theme
from ..text import format_duration
from .canvas import ZOOM_STEP, Canvas
from .drawing import paint_curve

_STEPS = 600
_SECONDS_A_FRAME = 0.008
_LEAST_WINDOW = 5  # pixels: any less could not be seen or grabbed


class Overview(QWidget):
    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self._canvas, self._state = canvas, canvas.state
        self._forget()
        self._press: tuple[float, Viewport | None] | None = None  # with a viewport, it slides
        self.setFixedHeight(2 * self.fontMetrics().height() + 2)
        self.setAccessibleName("Overview")
        self.setToolTip("The whole run. Click to go there, drag the window, or drag out a new one.")
        self._state.arranged.connect(self._forget)
        self._state.moved.connect(self.update)
        self._state.picked.connect(self.update)
        canvas.resized.connect(self.update)

    def area(self) -> QRect:
        left = self._canvas.name_width
        return QRect(left, 0, max(self._canvas.viewport().width() - left, 1), self.height() - 1)

    def paintEvent(self, event: QPaintEvent) -> None:
        look, area, state = theme.current(), self.area(), self._state
        with QPainter(self) as painter:
            painter.fillRect(area, look.base)
            paint_curve(painter, area.adjusted(0, 4, 0, 0), self._busy(), look.muted)
            if detail := state.recording.detail:
                held = self._stretch(*detail)
                painter.fillRect(held.adjusted(0, area.height() - 4, 0, 0), look.good)
            if state.range:
                painter.fillRect(
                    self._stretch(*state.range).adjusted(0, 0, 0, -area.height() + 3), look.accent
                )
            if state.viewport.span < state.length:
                window = self._stretch(state.viewport.start, state.viewport.end)
                wash = QColor(look.accent)
                wash.setAlpha(60)
                painter.setPen(look.accent)
                painter.setBrush(wash)
                painter.drawRect(window.adjusted(0, 1, -1, -1))
            painter.fillRect(0, 0, self.width(), 1, look.border)
            painter.fillRect(0, self.height() - 1, self.width(), 1, look.border)
            painter.fillRect(area.left() - 1, 0, 1, self.height(), look.border)
            painter.setPen(look.muted)
            length = format_duration(state.index.length, state.recording.unit)
            corner = QRect(8, 0, area.left() - 10, self.height())
            painter.drawText(corner, Qt.AlignmentFlag.AlignVCenter, f"Whole run\n{length}")

    def mousePressEvent(self, event: QMouseEvent) -> None:
        view, x = self._state.viewport, event.position().x()
        if event.button() == Qt.MouseButton.LeftButton and x >= self.area().left():
            window = self._stretch(view.start, view.end).adjusted(-3, 0, 3, 0)
            grabbed = window.left() <= x <= window.right() and view.span < self._state.length
            self._press = (x, view if grabbed else None)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._press is None:
            return
        (start, view), x = self._press, event.position().x()
        if view is not None:
            self._state.look_at(view.panned((self._time_at(x) - self._time_at(start)) / view.span))
        elif abs(x - start) > 3:
            times = sorted(min(max(self._time_at(at), 0), self._state.length) for at in (start, x))
            self._state.look_at(Viewport.between(times[0], times[1]))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        press, self._press, x = self._press, None, event.position().x()
        if press is not None and press[1] is None and abs(x - press[0]) <= 3:
            self._state.look_at(self._state.viewport.centred_on(self._time_at(x)))
        self._canvas.setFocus()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._state.show_all()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._state.zoom(ZOOM_STEP ** (event.angleDelta().y() / 120))

    def _forget(self) -> None:
        self._groups: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(_STEPS))
        self._lanes_to_add = list(self._state.lanes)
        self.update()

    def _busy(self) -> np.ndarray:
        """Many lanes are added up over several frames, so that none of them is held up."""
        state, deadline = self._state, perf_counter() + _SECONDS_A_FRAME
        while self._lanes_to_add and perf_counter() < deadline:
            lane, edges = self._lanes_to_add.pop(), Viewport.between(0, state.length).edges(_STEPS)
            self._groups[state.recording.lanes[lane].group] += state.index.busy_shares(lane, edges)
        if self._lanes_to_add:
            QTimer.singleShot(0, self, self.update)
        # Each group counts alike, or a hundred multiprocessors would flatten the host.
        scaled = (group / max(group.max(), 1) for group in self._groups.values())
        working = sum(scaled, np.zeros(_STEPS))
        return working / max(working.max(), 1)

    def _stretch(self, start: int, end: int) -> QRect:
        area = self.area()
        left, right = (round(time / self._state.length * area.width()) for time in (start, end))
        width = max(right - left, _LEAST_WINDOW)
        left = min(max((left + right - width) // 2, 0), area.width() - width)
        return QRect(area.left() + left, 0, width, area.height())

    def _time_at(self, x: float) -> int:
        area = self.area()
        return round((x - area.left()) / area.width() * self._state.length)
