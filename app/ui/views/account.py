"""A bar for each Func, which splits its time into the floor and the causes of the rest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QHelpEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QScrollArea, QToolTip, QWidget

from ...profiler.formats.accounts import LEAST_SHOWN, TITLES, pieces
from ...profiler.formats.units import format_seconds, format_share
from ...profiler.recording import Finding, Recording
from ...profiler.recording.account import FuncAccount
from .. import theme
from ..controls import tight_column
from ..widgets import label, plain_tip
from .text import chip, muted

_MARGIN = 6
_IN_LEGEND = 0.01  # of the run


class Segment(NamedTuple):
    func: FuncAccount
    key: str  # of `TITLES`
    seconds: float
    finding: Finding | None
    area: QRectF


def colour_of(key: str) -> QColor:
    look = theme.current()
    if key in ("floor", "rest"):
        return QColor(look.muted if key == "floor" else look.internal)
    return theme.series_colour([*TITLES].index(key) - 1)


class AccountBars(QWidget):
    finding_clicked = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._recording: Recording | None = None
        self._funcs: list[FuncAccount] = []
        self._chosen: Finding | None = None
        self.setAccessibleName("Where each Func's time goes")

    def show_recording(self, recording: Recording | None) -> None:
        self._recording, account = recording, recording.account if recording else None
        least = LEAST_SHOWN * account.seconds if account else 0
        self._funcs = [f for f in account.funcs if f.seconds > least] if account else []
        self.setMinimumHeight(len(self._funcs) * self._row + _MARGIN)
        self.update()

    def choose(self, finding: Finding | None) -> None:
        self._chosen = finding
        self.update()

    def segments(self) -> Iterator[Segment]:
        """Each finding's part of a cause stands apart, before what no finding takes of it."""
        findings = self._recording.findings if self._recording else []
        left = self._left
        scale = (self.width() - left - _MARGIN) / max((f.seconds for f in self._funcs), default=1)
        for row, func in enumerate(self._funcs):
            x, top = float(left), row * self._row + 4
            for key, whole in pieces(func).items():
                taken: list[tuple[Finding | None, float]] = [
                    (finding, part.seconds)
                    for finding in findings
                    for part in finding.parts
                    if (part.func, part.part) == (func.name, key)
                ]
                for finding, seconds in [*taken, (None, whole - sum(each for _, each in taken))]:
                    if (width := seconds * scale) > 0:
                        area = QRectF(x, top, width, self._row - 5)
                        yield Segment(func, key, seconds, finding, area)
                        x += width

    def paintEvent(self, event: QPaintEvent) -> None:
        look, painter = theme.current(), QPainter(self)
        painter.fillRect(self.rect(), QColor(look.base))
        metrics, middle = self.fontMetrics(), Qt.AlignmentFlag.AlignVCenter
        for row, func in enumerate(self._funcs):
            area = QRectF(_MARGIN, row * self._row + 2, self._left - 2 * _MARGIN, self._row - 1)
            room = int(area.width()) - metrics.horizontalAdvance(" 100%")
            painter.setPen(QColor(look.text))
            name = metrics.elidedText(func.name, Qt.TextElideMode.ElideMiddle, room)
            painter.drawText(area, middle, name)
            painter.setPen(QColor(look.muted))
            share = f"{self._share(func.seconds):.0%}"
            painter.drawText(area, middle | Qt.AlignmentFlag.AlignRight, share)
        segments = list(self.segments())
        for each in segments:
            style = Qt.BrushStyle.BDiagPattern if each.key == "rest" else Qt.BrushStyle.SolidPattern
            gap = 1 if each.area.width() > 3 else 0
            painter.fillRect(each.area.adjusted(0, 0, -gap, 0), QBrush(colour_of(each.key), style))
        painter.setPen(QPen(QColor(look.text), 2))
        for each in segments:
            if each.finding is not None and each.finding is self._chosen and each.area.width() > 1:
                painter.drawRect(each.area)
        painter.end()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (segment := self._at(event.position())) and segment.finding:
            self.finding_clicked.emit(segment.finding)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            segment = self._at(QPointF(event.pos()))
            tip = plain_tip(self.describe(segment)) if segment else ""
            QToolTip.showText(event.globalPos(), tip, self)
            return True
        return super().event(event)

    def describe(self, segment: Segment) -> str:
        func, share = segment.func, format_share(self._share(segment.seconds))
        inlined = f", with {', '.join(func.inlines)} inlined in it" * bool(func.inlines)
        lines = [
            f"{TITLES[segment.key].capitalize()}: {format_seconds(segment.seconds)}, {share} of"
            " the run",
            segment.finding.message.replace("`", "") if segment.finding else "",
            f"{func.name} takes {format_seconds(func.seconds)}{inlined}",
        ]
        return "\n".join(filter(None, lines))

    def _at(self, place: QPointF) -> Segment | None:
        return next((each for each in self.segments() if each.area.contains(place)), None)

    def _share(self, seconds: float) -> float:
        account = self._recording.account if self._recording else None
        return seconds / account.seconds if account else 0.0

    @property
    def _row(self) -> int:
        return self.fontMetrics().height() + 5

    @property
    def _left(self) -> int:
        widths = (self.fontMetrics().horizontalAdvance(f"{f.name}  100%") for f in self._funcs)
        return min(max(widths, default=0) + 2 * _MARGIN, self.width() * 2 // 5)


class AccountView(QWidget):
    """The bars, above a key to the causes that they have."""

    def __init__(self) -> None:
        super().__init__()
        self.bars, self.legend = AccountBars(), label()
        self.legend.setTextFormat(Qt.TextFormat.RichText)
        self.legend.setWordWrap(True)
        self.legend.setMargin(4)
        scroller = QScrollArea(widgetResizable=True)
        scroller.setFrameShape(QScrollArea.Shape.NoFrame)
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroller.setWidget(self.bars)
        scroller.setMinimumHeight(20)
        column = tight_column(self)
        column.addWidget(scroller, 1)
        column.addWidget(self.legend)

    def show_recording(self, recording: Recording | None) -> None:
        self.bars.show_recording(recording)
        funcs = recording.account.funcs if recording and recording.account else []
        whole, keys = sum(func.seconds for func in funcs), []
        for key, title in TITLES.items() if whole > 0 else ():
            if (share := sum(pieces(func)[key] for func in funcs) / whole) >= _IN_LEGEND:
                mark = muted("▨ ") if key == "rest" else chip(colour_of(key))
                keys.append(f"<nobr>{mark}{title} {share:.0%}</nobr>")
        self.legend.setText("&nbsp; ".join(keys))
