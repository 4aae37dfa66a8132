"""The roofline: each Func or kernel against the machine's bandwidth and arithmetic rate."""

from __future__ import annotations

import math

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QHelpEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QSplitter, QWidget

from ...profiler.formats.explanations import describe_floor, distance, format_rate, format_ratio
from ...profiler.formats.units import format_bytes, format_seconds
from ...profiler.recording import Cell, Recording, Roofline, Work
from .. import theme
from ..controls import tool_row
from ..widgets import show_tip
from .table import Heading, TableEntry
from .tables import TableView

_LEFT, _TOP, _RIGHT, _BOTTOM = 78, 10, 14, 24  # margins
_NEAR = 9  # pixels from a point that still count as on it


class RooflineView(TableView):
    empty_text = "Press F5 to see how far each Func is from the machine's limits."
    waits_until_shown = True

    def lay_out(self) -> None:
        self.chart = RooflineChart()
        self.chart.picked.connect(lambda part: self.choose(TableEntry([], part.site)))
        splitter = QSplitter(Qt.Orientation.Horizontal, childrenCollapsible=False)
        splitter.addWidget(self.chart)
        splitter.addWidget(self.table)
        splitter.setSizes([550, 550])
        self.body.addWidget(splitter, 1)
        self.body.addWidget(tool_row(self.caption, self.export_button, grow=0))

    def restyle(self) -> None:
        self.refresh()

    def display(self, recording: Recording) -> None:
        if (roofline := recording.roofline) is None:
            self.say("This run has no roofline. Only the call of a Halide pipeline has one.")
            return
        headings = [
            Heading("Kernel" if recording.kernels else "Func"),
            Heading("Time", format_seconds, unit="seconds"),
            Heading("Floor", format_seconds, "The least time for its work", "seconds"),
            Heading("Distance", format_ratio, "Time over floor"),
            Heading("Bound by"),
            Heading("Rate", lambda rate: format_rate(rate, "op"), unit="operations a second"),
            Heading("Traffic", format_bytes, "Each byte counts once", "bytes"),
        ]
        by_func, plain = theme.func_colours(recording), QColor(theme.current().text)
        entries, points = [], []
        for part in (roofline.whole, *sorted(roofline.parts, key=lambda part: -part.seconds)):
            func = recording.sites[part.site].func if part.site >= 0 else None
            name = "Whole pipeline" if part is roofline.whole else part.name
            rate = part.operations / part.seconds if part.seconds > 0 else None
            cells: list[Cell] = [name, part.seconds, part.floor, distance(part), part.bound]
            colour = by_func.get(func or "", plain)
            entries.append(TableEntry([*cells, rate, round(part.bytes)], part.site, colour, part))
            points.append((name, part, colour))
        self.table.fill(f"{recording.name}-roofline", headings, entries)
        self.chart.show_points(roofline, points)
        self.caption.setText(f"{recording.name} takes {describe_floor(roofline)}.")
        self.highlight()


class RooflineChart(QWidget):
    """Both axes are logarithmic. Work with no arithmetic has no place on them."""

    picked = Signal(object)  # a Work

    def __init__(self) -> None:
        super().__init__()
        self.setMinimumSize(260, 120)
        self.setAccessibleName("Roofline chart")
        self._roofline: Roofline | None = None
        self._points: list[tuple[str, Work, QColor]] = []
        self._across = self._up = (0.0, 1.0)  # powers of ten

    def show_points(self, roofline: Roofline, points: list[tuple[str, Work, QColor]]) -> None:
        peak = roofline.operations_per_second
        self._roofline = roofline if _are_sound(peak, roofline.bytes_per_second) else None
        self._points = [p for p in points if _are_sound(p[1].operations, p[1].bytes, p[1].seconds)]
        if self._roofline:
            ridges = [peak / rate for rate, _ in self._slopes(roofline)]
            across = [*ridges, *(part.operations / part.bytes for _, part, _ in self._points)]
            up = [peak, peak / 10, *(part.operations / part.seconds for _, part, _ in self._points)]
            self._across = math.log10(min(across)) - 0.7, math.log10(max(across)) + 0.8
            self._up = math.log10(min(up)) - 0.3, math.log10(max(up)) + 0.35
        self.update()

    def place_of(self, part: Work) -> QPointF:
        return self._place(part.operations / part.bytes, part.operations / part.seconds)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.current().base))
            if self._roofline:
                self._paint_axes(painter)
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setClipRect(self._area())
                self._paint_points(painter, self._paint_roofs(painter, self._roofline))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if found := self._point_at(event.position()):
            self.picked.emit(found[1])

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            found = self._point_at(QPointF(event.pos()))
            show_tip(event.globalPos(), _tip(*found[:2]) if found else "", self)
            return True
        return super().event(event)

    def _area(self) -> QRectF:
        return QRectF(self.rect()).adjusted(_LEFT, _TOP, -_RIGHT, -_BOTTOM)

    def _place(self, intensity: float, rate: float) -> QPointF:
        area, (left, right), (low, high) = self._area(), self._across, self._up
        x = area.left() + area.width() * (math.log10(intensity) - left) / (right - left)
        return QPointF(x, area.bottom() - area.height() * (math.log10(rate) - low) / (high - low))

    def _point_at(self, position: QPointF) -> tuple[str, Work, QColor] | None:
        def gap(point: tuple[str, Work, QColor]) -> float:
            return (self.place_of(point[1]) - position).manhattanLength()

        return min((p for p in self._points if gap(p) <= _NEAR), key=gap, default=None)

    @staticmethod
    def _slopes(roofline: Roofline) -> list[tuple[float, str]]:
        rates = (roofline.bytes_per_second, "memory"), (roofline.cache_bytes_per_second or 0, "L1")
        return [(rate, name) for rate, name in rates if _are_sound(rate)]

    def _paint_axes(self, painter: QPainter) -> None:
        look, area, align = theme.current(), self._area(), Qt.AlignmentFlag
        for power in range(math.ceil(self._across[0]), math.floor(self._across[1]) + 1):
            x = self._place(10.0**power, 1).x()
            painter.setPen(theme.mix(look.base, look.border, 0.6))
            painter.drawLine(QPointF(x, area.top()), QPointF(x, area.bottom()))
            painter.setPen(QColor(look.muted))
            box = QRectF(x - 50, area.bottom(), 100, _BOTTOM)
            painter.drawText(box, align.AlignCenter, f"{10.0**power:g} op/B")
        for power in range(math.ceil(self._up[0]), math.floor(self._up[1]) + 1):
            y = self._place(1, 10.0**power).y()
            painter.setPen(theme.mix(look.base, look.border, 0.6))
            painter.drawLine(QPointF(area.left(), y), QPointF(area.right(), y))
            painter.setPen(QColor(look.muted))
            box, text = QRectF(0, y - 10, _LEFT - 6, 20), format_rate(10.0**power, "op")
            painter.drawText(box, align.AlignRight | align.AlignVCenter, text)
        painter.setPen(QColor(look.border))
        painter.drawRect(area)

    def _paint_roofs(self, painter: QPainter, roofline: Roofline) -> list[QRectF]:
        """Returns where their labels are."""
        look, peak, taken = theme.current(), roofline.operations_per_second, list[QRectF]()
        first, last = (10.0**power for power in self._across)
        for number, (rate, name) in enumerate(self._slopes(roofline)):
            ridge, end = self._place(peak / rate, peak), self._place(last, peak)
            style = Qt.PenStyle.DashLine if number else Qt.PenStyle.SolidLine
            painter.setPen(QPen(QColor(look.muted if number else look.accent), 1.6, style))
            painter.drawPolyline(QPolygonF([self._place(first, first * rate), ridge, end]))
            text = f"{name} {format_rate(rate, 'B')}"
            self._label(painter, ridge + QPointF(0, -10), text, taken, gap=0)
        painter.setPen(QColor(look.accent))
        self._label(painter, end + QPointF(0, -10), format_rate(peak, "op"), taken)
        return taken

    def _paint_points(self, painter: QPainter, taken: list[QRectF]) -> None:
        look = theme.current()
        for _, part, colour in reversed(self._points):
            centre, is_whole = self.place_of(part), self._roofline and part is self._roofline.whole
            painter.setPen(QPen(colour if is_whole else QColor(look.base), 1.5))
            painter.setBrush(Qt.BrushStyle.NoBrush if is_whole else colour)
            painter.drawEllipse(centre, 7 if is_whole else 5, 7 if is_whole else 5)
            taken.append(QRectF(centre - QPointF(5, 5), centre + QPointF(5, 5)))
        painter.setPen(QColor(look.text))
        for name, part, _ in self._points:
            self._label(painter, self.place_of(part), name, taken)

    def _label(
        self, painter: QPainter, at: QPointF, text: str, taken: list[QRectF], gap: int = 10
    ) -> None:
        """On either side of a point, or nowhere if neither is free."""
        width, height = self.fontMetrics().horizontalAdvance(text) + 2, self.fontMetrics().height()
        for left in (at.x() + gap, at.x() - gap - width):
            box = QRectF(left, at.y() - height / 2, width, height - 2)
            is_inside = self._area().left() <= left <= self._area().right() - width
            if is_inside and not any(box.intersects(other) for other in taken):
                painter.drawText(box.adjusted(0, 0, 0, 2), Qt.AlignmentFlag.AlignCenter, text)
                taken.append(box)
                return


def _are_sound(*figures: float) -> bool:
    """A saved profile may hold anything."""
    return all(1e-30 < figure < 1e30 for figure in figures)


def _tip(name: str, part: Work) -> str:
    rate = format_rate(part.operations / part.seconds, "op")
    times = f"{format_seconds(part.seconds)} against a floor of {format_seconds(part.floor)}"
    return f"{name}\n{rate} at {part.operations / part.bytes:.3g} operations a byte\n{times}"
