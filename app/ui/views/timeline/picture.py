"""Paints the ruler, the names and the tracks: all that stays the same as the pointer moves."""

from __future__ import annotations

import numpy as np
from PySide6.QtCore import QPoint, QPointF, QRect, Qt
from PySide6.QtGui import QColor, QFont, QPainter, QPen

from ....profiler.formats.units import format_bytes, format_count
from ....profiler.recording import Counter
from ... import theme
from ...icons import icon
from ..text import format_time
from .frame import Frame, Placed
from .state import TimelineState
from .strips import StripPainter, paint_curve
from .tracks import Track

_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_COARSE = 4  # pixels to a step of a group's curve, for lanes that are not on screen
NAME_INDENT = 18


def format_counter(counter: Counter, value: float) -> str:
    if counter.unit == "bytes":
        return format_bytes(value)
    return f"{format_count(value)} {counter.unit}".strip()


class Picture:
    def __init__(self, painter: QPainter, frame: Frame, state: TimelineState, samples: int) -> None:
        self._painter, self._frame, self._state = painter, frame, state
        self._look = theme.current()
        self._strips = StripPainter(painter, frame, state.colouring, samples)
        self._metrics = painter.fontMetrics()
        self._shares: dict[int, np.ndarray] = {}  # for each lane painted: of each pixel
        self._next_name_top = 0

    def paint(self) -> None:
        painter, plot = self._painter, self._frame.plot
        painter.fillRect(plot, self._look.base)
        painter.fillRect(0, 0, plot.left(), plot.bottom() + 1, self._look.window)
        painter.fillRect(plot.left(), 0, plot.width(), plot.top(), self._look.window)
        self._ruler()
        # Lanes go first, since a group's curve adds up what they have worked out.
        for placed in sorted(self._frame.visible(), key=lambda p: p.track.kind != "lane"):
            top, bottom = self._frame.clip_of(placed)
            painter.setClipRect(plot.left(), top, plot.width(), bottom - top)
            paint = {"lane": self._lane, "group": self._group, "counter": self._counter}
            figure = paint[placed.track.kind](placed)
            if placed.track.thin:
                painter.setClipRect(0, self._frame.scrolling_top, plot.left(), plot.height())
            else:
                painter.setClipRect(0, top, plot.right() + 1, bottom - top)
            self._name(placed, figure)
        painter.setClipping(False)
        painter.fillRect(plot.left() - 1, 0, 1, plot.bottom() + 1, self._look.border)
        painter.fillRect(0, plot.top() - 1, plot.right() + 1, 1, self._look.border)
        if self._frame.scrolling_top > plot.top():
            painter.fillRect(0, self._frame.scrolling_top - 1, plot.right(), 1, self._look.muted)
        self._explain_if_blank()

    def _ruler(self) -> None:
        painter, frame, view = self._painter, self._frame, self._frame.viewport
        recording, plot = frame.index.recording, frame.plot
        widest = format_time(view.end, recording.unit, view.span / 20)
        ticks = view.ticks(plot.width() // (self._metrics.horizontalAdvance(widest) + 24))
        grid, border = theme.mix(self._look.base, self._look.border, 0.45), self._look.border
        painter.setPen(self._look.muted)
        unit = "Cycles" if recording.unit == "cycles" else "Time"
        corner = QRect(8, 0, plot.left() - 8, plot.top())
        painter.drawText(corner, _LEFT, f"{self._state.title or unit}, {recording.timeline_basis}")
        painter.setClipRect(plot.left(), 0, plot.width(), plot.bottom() + 1)
        for time in ticks:
            x = frame.x_of(time) - 1
            painter.fillRect(x, plot.top(), 1, plot.height(), grid)
            painter.fillRect(x, 4, 1, plot.top() - 4, border)
            label = format_time(time, recording.unit, ticks.step, view.end)
            painter.drawText(QRect(x + 5, 0, 400, plot.top()), _LEFT, label)
        end = frame.x_of(frame.index.length)
        painter.fillRect(end, plot.top(), max(plot.right() + 1 - end, 0), plot.height(), grid)

    def _lane(self, placed: Placed) -> str:
        track, index, strips = placed.track, self._frame.index, self._strips
        lane, edges = index.lanes[track.number], strips.edges
        height = track.row_height - 1
        started = lane.started(edges)
        busy = lane.busy.sample(edges, started) if lane.busy else None
        shares = self._shares[track.number] = index.busy_shares(track.number, edges, busy)

        held = None
        if detail := index.recording.detail:
            held = (edges[1:] > detail[0]) & (edges[:-1] < detail[1])
            if not held.all():
                strips.heat(shares, ~held, placed.rows_top, track.rows * track.row_height - 1)
        if track.folded:
            inside = shares if held is None else shares * held
            strips.folded(lane, started, inside, placed.rows_top, height)
        else:
            first, last = self._frame.clip_of(placed)
            for depth, row in enumerate(lane.rows):
                top = placed.rows_top + depth * track.row_height
                if first - height < top < last:
                    sample = busy if busy and row is lane.busy else row.sample(edges, started)
                    strips.row(lane, row, sample, top, height)
        return f"{self._mean(shares):.0%}"

    def _group(self, placed: Placed) -> str:
        lanes, plot, edges = placed.track.members, self._frame.plot, self._strips.edges
        area = QRect(plot.left(), placed.top, plot.width(), placed.track.height)
        self._painter.fillRect(area, self._look.stripe)
        if len(lanes) == 1 and not placed.track.folded:
            return ""
        coarse = np.append(edges[:-1:_COARSE], edges[-1])
        working, elsewhere = np.zeros(plot.width()), np.zeros(len(coarse) - 1)
        for lane in lanes:
            if lane in self._shares:
                working += self._shares[lane]
            else:
                elsewhere += self._frame.index.busy_shares(lane, coarse)
        mean = self._mean(working) + elsewhere @ np.diff(coarse) / max(coarse[-1] - coarse[0], 1)
        working += np.repeat(elsewhere, _COARSE)[: plot.width()]
        scale = max(np.ceil(working.max() - 1e-6), 1) if len(lanes) > 4 else len(lanes)
        colour = QColor(self._look.accent)
        paint_curve(self._painter, area.adjusted(0, 3, 0, -1), working / scale, colour)
        self._scale(area, f"{scale:.0f}")
        return f"{mean:.1f} of {len(lanes)} at work"

    def _counter(self, placed: Placed) -> str:
        counter, plot = self._frame.index.recording.counters[placed.track.number], self._frame.plot
        area = QRect(plot.left(), placed.top, plot.width(), placed.track.height)
        started = counter.times.searchsorted(self._strips.edges, "right")
        values = np.where(started > 0, counter.values.take(np.maximum(started - 1, 0)), np.nan)[:-1]
        # Each pixel shows the highest value in it, so that no peak is lost.
        changing = np.flatnonzero(started[1:] > started[:-1])
        if len(changing):
            peaks = np.fmax.reduceat(counter.values[: started[-1]], started[changing])
            values[changing] = np.fmax(values[changing], peaks)
        known = values[np.isfinite(values)]
        if not len(known):
            return ""
        low, high = min(known.min(), 0.0), known.max()
        levels = np.nan_to_num((values - low) / ((high - low) or 1.0), posinf=1.0, neginf=0.0)
        paint_curve(self._painter, area.adjusted(0, 3, 0, -1), levels, QColor(self._look.good))
        return f"up to {format_counter(counter, high)}"

    def _mean(self, shares: np.ndarray) -> float:
        edges = self._strips.edges
        ticks = edges[-1] - edges[0]
        return float(shares @ self._strips.widths / ticks if ticks else shares[0])

    def _scale(self, area: QRect, text: str) -> None:
        box = QRect(area.left(), area.top() + 1, 0, self._metrics.height() - 2)
        box.setWidth(self._metrics.horizontalAdvance(text) + 6)
        self._painter.fillRect(box, self._look.stripe)
        self._painter.setPen(self._look.muted)
        self._painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)

    def _name(self, placed: Placed, figure: str) -> None:
        painter, track, line = self._painter, placed.track, self._metrics.height()
        width = self._frame.plot.left() - NAME_INDENT - 7
        if track.thin:
            if placed.top < self._next_name_top or track.members[0] % self._stride(track):
                return
            self._next_name_top = placed.top + line
            box = QRect(NAME_INDENT, placed.top - 2, width, line)
        else:
            rule = theme.mix(self._look.base, self._look.border, 0.7)
            painter.fillRect(0, placed.top + track.height - 1, self._frame.plot.right(), 1, rule)
            two_lines = track.kind != "lane" and track.height > 2 * line
            height = line if two_lines else track.row_height or track.height
            # The name of a tall lane stays in sight while its first rows scroll away.
            top = min(self._frame.clip_of(placed)[0], placed.top + track.height - height - 1)
            box = QRect(NAME_INDENT, (placed.top if two_lines else top) + 1, width, height)
            self._marks(track, box)
            if two_lines:
                painter.setPen(self._look.muted)
                painter.drawText(box.translated(0, line - 1), _LEFT, figure)
                figure = ""
        painter.setPen(self._look.muted)
        painter.drawText(box, _RIGHT, figure)
        room = width - self._metrics.horizontalAdvance(figure) - 4
        if track.pinned:
            room -= 16
            icon("pin").paint(painter, QRect(NAME_INDENT + room, box.center().y() - 6, 13, 13))
        font = painter.font()
        if track.kind == "group":
            bold = QFont(font)
            bold.setBold(True)
            painter.setFont(bold)
        title = painter.fontMetrics().elidedText(track.title, Qt.TextElideMode.ElideMiddle, room)
        painter.setPen(self._look.text)
        painter.drawText(box, _LEFT | Qt.TextFlag.TextSingleLine, title)
        painter.setFont(font)

    def _stride(self, track: Track) -> int:
        """Thin lanes have room for a name only every so often."""
        return -(-self._metrics.height() // track.height)

    def _marks(self, track: Track, box: QRect) -> None:
        if track.foldable:
            centre = QPointF(QPoint(9, box.center().y())) + QPointF(0, 0.5)
            corners = [(-2, -4), (2, 0), (-2, 4)] if track.folded else [(-4, -2), (0, 2), (4, -2)]
            self._painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._painter.setPen(QPen(QColor(self._look.muted), 1.3))
            self._painter.drawPolyline([centre + QPointF(x, y) for x, y in corners])
            self._painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)

    def _explain_if_blank(self) -> None:
        index = self._frame.index
        if index.lanes and not self._frame.placed:
            text = "No lane matches the filter."
        elif index.kind_counts.any() and not index.kind_counts[index.shown].any():
            text = "No block here has a source line. Turn Hide Internal off to see them."
        else:
            return
        self._painter.setPen(self._look.muted)
        self._painter.drawText(self._frame.plot, Qt.AlignmentFlag.AlignCenter, text)
