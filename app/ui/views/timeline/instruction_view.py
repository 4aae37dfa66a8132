"""The layout with a row for each instruction: when it waited, ran and retired."""

from __future__ import annotations

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QRect, Qt
from PySide6.QtGui import (
    QBrush,
    QColor,
    QContextMenuEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QShowEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea, QFrame

from ....profiler.recording import Recording
from ....profiler.recording.timeline.index import BlockRef
from ....profiler.recording.timeline.instructions import InstructionRows, instruction_rows
from ....profiler.recording.timeline.relations import related_blocks
from ....profiler.recording.timeline.viewport import Viewport
from ... import theme
from ...controls import add_item, popup_menu
from ..text import coloured, facts_table, format_time, muted
from .describe import describe_block
from .drawing import Lettering
from .state import TimelineState
from .tip import PointerTip

_NAME_WIDTH = 38  # characters


def describe_stages() -> str:
    look = theme.current()
    rows = [
        ("▨", "waits for its operands"),
        (coloured("▬", look.warning), "waits for its unit"),
        (coloured("■", look.accent), "runs, in its Func's colour"),
        ("─┤", "waits to retire"),
    ]
    return facts_table(("", f"{mark} {muted(meaning)}") for mark, meaning in rows)


class InstructionView(QAbstractScrollArea):
    """The time axis follows the rows, and the rows follow whatever else moves the axis."""

    def __init__(self, state: TimelineState) -> None:
        super().__init__()
        self.state = state
        self._source: tuple[Recording, str] | None = None
        self._rows = instruction_rows(state.recording, "")
        self._is_following = False
        self._fitted: tuple[InstructionRows, Viewport] | None = None  # the axis as the rows set it
        self.tip = PointerTip(self)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setAccessibleName("Instructions")
        self.setFocusPolicy(Qt.FocusPolicy.WheelFocus)
        self.viewport().setMouseTracking(True)
        state.moved.connect(self._follow_time)
        state.arranged.connect(self._follow_time)
        state.recoloured.connect(self.viewport().update)
        state.picked.connect(self.viewport().update)

    @property
    def rows(self) -> InstructionRows:
        state = self.state
        group = state.arrangement.focus or next((e.group for e in state.recording.lanes), "")
        if not (self._source and self._source[0] is state.recording and self._source[1] == group):
            self._source = state.recording, group
            self._rows = instruction_rows(state.recording, group)
        return self._rows

    def shown(self) -> range:
        first = self.verticalScrollBar().value()
        return range(first, min(first + self._fitting(), len(self.rows.firsts) - 1))

    def block_at(self, point: QPoint) -> BlockRef | None:
        """Of an instruction's operations, the last that had started by then."""
        row = self.shown().start + point.y() // self._line() - 1
        if row not in self.shown():
            return None
        rows, plot = self.rows, self._plot()
        first, stop = rows.firsts[row : row + 2]
        time = self.state.viewport.time_at((point.x() - plot.left()) / plot.width())
        at = first + max(int((rows.starts[first:stop] <= time).sum()) - 1, 0)
        return BlockRef(int(rows.lanes[at]), int(rows.blocks[at]))

    def showEvent(self, event: QShowEvent) -> None:
        self._follow_time()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._set_range()
        self._follow_rows()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        self._follow_rows()

    def paintEvent(self, event: QPaintEvent) -> None:
        look, plot, line = theme.current(), self._plot(), self._line()
        with QPainter(self.viewport()) as painter:
            painter.setFont(self.font())
            painter.fillRect(self.viewport().rect(), look.window)
            painter.fillRect(plot, look.base)
            lettering = Lettering(painter, small=True)
            title = f"Cycles of {self._source[1]}, simulated" if self._source else ""
            lettering.draw(8, 1, title, look.muted, plot.left() - 10)
            view, grid = self.state.viewport, theme.mix(look.base, look.border, 0.45)
            room = lettering.width(format_time(view.end, "cycles")) + 24
            for time in view.ticks(plot.width() // room):
                if plot.left() <= (x := self._x(time)):
                    painter.fillRect(x, 3, 1, plot.bottom(), grid)
                    if x + room - 20 <= plot.right():
                        lettering.draw(x + 4, 1, format_time(time, "cycles"), look.muted, room)
            for place, row in enumerate(self.shown(), 1):
                self._paint_row(painter, lettering, row, place * line)

    def _paint_row(self, painter: QPainter, lettering: Lettering, row: int, top: int) -> None:
        state, rows, look, plot = self.state, self.rows, theme.current(), self._plot()
        own, height = range(*rows.firsts[row : row + 2]), self._line() - 3
        kinds, first = state.recording.kinds, own[0]
        kind, slot = kinds[rows.kinds[first]], state.colouring.slots[rows.kinds[first]]
        painter.setClipping(False)
        if state.block in [(rows.lanes[at], rows.blocks[at]) for at in own]:
            painter.fillRect(0, top, plot.right() + 1, self._line(), look.selection)
        before = kinds[rows.kinds[first - 1]].code_line if first else None
        if (kind.code_line or 0) < (before or 0):  # a jump back begins an iteration
            painter.fillRect(0, top, plot.right() + 1, 1, look.accent)
        painter.fillRect(2, top + 2, 3, height, state.colouring.fills[slot])
        lettering.draw(9, top + 2, kind.name, look.text, plot.left() - 14)

        def span(start: int, end: int, thickness: int) -> QRect:
            left = self._x(start)
            return QRect(left, top + 2 + (height - thickness) // 2, self._x(end) - left, thickness)

        painter.setClipRect(plot)
        retired, last = int(rows.retired[own[-1]]), int(rows.ends[own.start : own.stop].max())
        painter.fillRect(span(last, retired, 1), look.muted)
        painter.fillRect(self._x(retired), top + 2, 1, height, look.text)
        hatch = QBrush(theme.mix(look.base, look.muted, 0.6), Qt.BrushStyle.BDiagPattern)
        for at in own:
            ready = min(rows.ready[at], rows.starts[at])
            painter.fillRect(span(rows.issued[at], ready, height), hatch)
            painter.fillRect(span(ready, rows.starts[at], height // 3), QColor(look.warning))
        for at in own:
            unit = state.recording.lanes[rows.lanes[at]].name
            box = span(rows.starts[at], max(rows.ends[at], rows.starts[at] + 1), height)
            painter.fillRect(box.adjusted(0, 0, -1, 0), state.colouring.fills[slot])
            if lettering.width(unit) + 4 <= box.width():
                ink = state.colouring.inks[slot]
                lettering.draw(box.left() + 2, top + 2, unit, ink, box.width())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        text, state = "", self.state
        if block := self.block_at(event.position().toPoint()):
            text = describe_block(state, block, related_blocks(state.index, block), in_pane=False)
        self.tip.show_at(event.globalPosition().toPoint(), text)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.tip.hide()
        self.state.select_block(self.block_at(event.position().toPoint()))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.state.go_to_source()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        state = self.state
        if block := self.block_at(event.pos()):
            state.select_block(block)
            menu = popup_menu(self)
            add_item(menu, "Go to Source\tEnter", state.go_to_source, state.has_source(block))
            add_item(menu, "Go to Generated Code\tG", state.go_to_code, bool(state.code_of(block)))
            menu.popup(event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.state.go_to_source()
        elif event.key() == Qt.Key.Key_G:
            self.state.go_to_code()
        else:
            super().keyPressEvent(event)

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Leave, QEvent.Type.Hide, QEvent.Type.WindowDeactivate):
            self.tip.hide()
        return super().viewportEvent(event)

    def _line(self) -> int:
        return self.fontMetrics().height() + 1

    def _fitting(self) -> int:
        return max(self.viewport().height() // self._line() - 1, 1)

    def _plot(self) -> QRect:
        whole = self.viewport().rect()
        left = min(_NAME_WIDTH * self.fontMetrics().averageCharWidth(), whole.width() // 3)
        return whole.adjusted(left, self._line(), 0, 0)

    def _x(self, time: int) -> int:
        plot, position = self._plot(), self.state.viewport.position_of(int(time))
        return plot.left() + round(min(max(position, -1), 2) * plot.width())

    def _set_range(self) -> None:
        bar = self.verticalScrollBar()
        bar.setRange(0, max(len(self.rows.firsts) - 1 - self._fitting(), 0))
        bar.setPageStep(self._fitting())

    def _follow_time(self) -> None:
        """Goes to the first instruction that retires in view, where those are held."""
        if self._is_following or not self.isVisible():
            return
        rows, view = self.rows, self.state.viewport
        if self._fitted and self._fitted[0] is rows and self._fitted[1] == view:
            return
        retired = rows.retired[rows.firsts[1:] - 1]
        self._is_following = True
        self._set_range()
        self.verticalScrollBar().setValue(int(retired.searchsorted(view.start, "right")))
        self._is_following = False
        if len(retired) and retired[0] <= view.end and view.start <= retired[-1]:
            self._follow_rows()
        self.viewport().update()

    def _follow_rows(self) -> None:
        if self._is_following or not self.isVisible() or not (shown := self.shown()):
            return
        rows = self.rows
        own = slice(rows.firsts[shown.start], rows.firsts[shown.stop])
        start, end = int(rows.issued[own].min()), int(np.max(rows.retired[own])) + 1
        self._is_following = True
        self.state.look_at(Viewport.between(start, end, margin=0.01))
        self._is_following, self._fitted = False, (rows, self.state.viewport)
        self.tip.hide()
        self.viewport().update()
