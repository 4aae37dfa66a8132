"""Each trial's time, and the best so far, against the time spent searching."""

from __future__ import annotations

import math

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from ...profiler.formats.units import format_seconds
from ...worker.tuning import TrialRow
from .. import theme
from ..widgets import paint_advice

_RANGE = 10  # times the best, beyond which a trial is drawn at the top edge
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class TuningChart(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setMinimumSize(160, 70)
        self.points: list[tuple[float, float]] = []
        self.best: list[tuple[float, float]] = []  # the trials that set a record
        self.is_searching = False
        self._start: float | None = None

    def show_rows(self, rows: list[TrialRow], start: TrialRow | None) -> None:
        self.points = [(row.elapsed, row.score) for row in rows if math.isfinite(row.score)]
        self.best = []
        for point in self.points:
            if not self.best or point[1] < self.best[-1][1]:
                self.best.append(point)
        self._start = start.score if start and start.status == "ok" else None
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.points:
            idle = "Press Tune (F7) to search for a faster schedule."
            paint_advice(self, "Compiling the first schedules…" if self.is_searching else idle)
            return
        look, metrics = theme.current(), self.fontMetrics()
        line, left = metrics.height(), metrics.horizontalAdvance("0.000 ms") + 8
        plot = QRectF(self.rect()).adjusted(left, line, -10, -line - 4)
        low, end = self.best[-1][1], max(self.points[-1][0], 1)
        slowest = min(max(seconds for _, seconds in self.points), _RANGE * low)
        high = max(slowest, self._start or 0, low * 1.2)

        def at(elapsed: float, seconds: float) -> QPointF:
            height = math.log(min(seconds, high) / low) / math.log(high / low)
            y = plot.bottom() - 4 - height * (plot.height() - 4)
            return QPointF(plot.left() + plot.width() * elapsed / end, y)

        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(look.base))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for seconds in (low, math.sqrt(low * high), high):
                y = at(0, seconds).y()
                painter.setPen(QColor(look.border))
                painter.drawLine(at(0, seconds), at(end, seconds))
                painter.setPen(QColor(look.muted))
                painter.drawText(
                    QRectF(0, y - line / 2, left - 6, line), _RIGHT, format_seconds(seconds)
                )
            foot = QRectF(plot.left(), plot.bottom() + 2, plot.width(), line)
            painter.drawText(foot, Qt.AlignmentFlag.AlignLeft, "0")
            painter.drawText(foot, _RIGHT, f"{end:.0f} s of search")
            if self._start:
                painter.setPen(QPen(QColor(look.muted), 1, Qt.PenStyle.DashLine))
                painter.drawLine(at(0, self._start), at(end, self._start))
                title = QRectF(plot.left(), at(0, self._start).y() - line, plot.width(), line)
                painter.drawText(title, _RIGHT, "starting schedule")
            painter.setPen(QPen(QColor(look.muted), 3, c=Qt.PenCapStyle.RoundCap))
            painter.drawPoints([at(*point) for point in self.points])
            ends = [elapsed for elapsed, _ in self.best[1:]] + [end]
            steps = [
                at(elapsed, seconds)
                for (begins, seconds), until in zip(self.best, ends, strict=True)
                for elapsed in (begins, until)
            ]
            painter.setPen(QPen(QColor(look.accent), 2))
            painter.drawPolyline(steps)
