"""The lanes on screen, and what the mouse and the keys do to them."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QRect, QSize, Qt, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QFont,
    QFontMetrics,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea, QApplication, QFrame, QMenu

from ....profiler.recording.timeline.index import BlockRef, count_blocks
from ....profiler.recording.timeline.iterations import iterations_of
from ....profiler.recording.timeline.relations import Relation, related_blocks
from ....profiler.recording.timeline.viewport import Viewport
from ...controls import add_item, popup_menu
from ...widgets import one_shot
from ..saving import png_bytes, save_as
from . import marks
from .describe import describe_block, describe_crowd, describe_point
from .frame import TimelineFrame
from .picture import NAME_INDENT, NEST_INDENT, TimelinePainter
from .state import TimelineState
from .strips import DRAFT, FULL, Quality
from .tip import PointerTip
from .tracks import TimelineTrack, arrange, keys_above

ZOOM_STEP = 1.35
_PAN_STEP = 0.12
_QUICK_SECONDS = 0.012  # a picture that takes longer is drafted while it moves
_QUICK_BLOCKS = 200_000
_TALLEST_EXPORT = 8000
Key = Qt.Key


@dataclass
class _Drag:
    mode: Literal["range", "pan", "name"]
    point: QPoint
    viewport: Viewport
    scroll: int
    tick: int
    moved: bool = False


class Canvas(QAbstractScrollArea):
    search_requested = Signal()
    match_requested = Signal(bool)  # forwards
    resized = Signal()
    block_menu_about_to_show = Signal(QMenu)  # for the selected block

    def __init__(self, state: TimelineState) -> None:
        super().__init__()
        self.state = state
        self._least_name_width = 0
        self._tracks: list[TimelineTrack] = []
        self.own_name_width = 120
        self._picture: QImage | None = None  # in full, kept while only the pointer moves
        self._is_heavy = False
        self._drag: _Drag | None = None
        self._pointer: QPoint | None = None
        self._hovered: tuple[BlockRef, list[Relation]] | None = None
        self._relations: list[Relation] = []  # of the selected block
        self.tip = PointerTip(self)
        self._rest = one_shot(self, 150, self.refine)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.WheelFocus)
        self.setAccessibleName("Timeline")
        self.setMinimumSize(260, 60)
        self.viewport().setMouseTracking(True)
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        state.arranged.connect(self.rearrange)
        state.moved.connect(self._redraw)
        state.recoloured.connect(self._redraw)
        state.picked.connect(self._picked)

    # Geometry

    @property
    def name_width(self) -> int:
        return max(self.own_name_width, self._least_name_width)

    def set_least_name_width(self, width: int) -> None:
        """Lines the axis up with that of another timeline."""
        if width != self._least_name_width:
            self._least_name_width = width
            self._redraw()

    def frame(self, size: QSize | None = None) -> TimelineFrame:
        """`size` is for a picture other than the one on screen, and starts at the first lane."""
        scroll = self.verticalScrollBar().value() if size is None else 0
        size = size or self.viewport().size()
        left, top = self.name_width, self._ruler_height()
        plot = QRect(left, top, max(size.width() - left, 1), max(size.height() - top, 1))
        return TimelineFrame.lay_out(
            self.state.index, self.state.viewport, plot, self._tracks, scroll
        )

    def rectangle_of(self, block: BlockRef) -> QRect:
        """Where a block lies in the viewport widget, cut to the plot. Empty if out of sight."""
        frame = self.frame()
        return (marks.rectangle_of(frame, block) or QRect()).intersected(frame.plot)

    def reveal(self, block: BlockRef) -> None:
        """Selects a block, and unfolds, scrolls and zooms until it can be seen."""
        state = self.state
        if self.frame().track_of(block.lane) is None:
            above = keys_above(state.index, state.arrangement, block.lane)
            state.arrangement.folded |= dict.fromkeys(above, False)
            state.arranged.emit()
        state.bring_into_view(block)
        state.select_block(block)
        frame, bar = self.frame(), self.verticalScrollBar()
        placed, box = frame.track_of(block.lane), marks.rectangle_of(frame, block)
        if placed and box and not placed.track.pinned:
            over, under = box.top() - frame.scrolling_top, box.bottom() - frame.plot.bottom()
            bar.setValue(bar.value() + min(over - 4, 0) + max(under + 4, 0))

    def reveal_limit(self) -> None:
        """Scrolls no further than it takes to show the lanes that limit the loop."""
        bar, limiting = self.verticalScrollBar(), self.state.arrangement.limiting
        bar.setValue(0)
        frame = self.frame()
        if own := [placed for lane in sorted(limiting) if (placed := frame.track_of(lane))]:
            under = own[-1].top + own[-1].track.height - frame.plot.bottom()
            bar.setValue(min(under + 4, own[0].top - frame.scrolling_top))

    def reveal_units(self) -> None:
        """Where a GPU's units would be out of sight, scrolls its kernels to the top."""
        index, frame, bar = self.state.index, self.frame(), self.verticalScrollBar()
        lanes = [placed for placed in frame.placed if placed.track.kind == "lane"]
        is_unit = [index.is_curve(placed.track.number) for placed in lanes]
        if any(kernel.units for kernel in index.recording.kernels) and any(is_unit[1:]):
            kernels = lanes[is_unit.index(True, 1) - 1]
            last = lanes[len(lanes) - 1 - is_unit[::-1].index(True)]
            under = last.top + last.track.height - frame.plot.bottom()
            bar.setValue(bar.value() + min(under, kernels.top - frame.scrolling_top))

    def rearrange(self) -> None:
        metrics, state = self.fontMetrics(), self.state
        room = self.viewport().height() - self._ruler_height()
        self._tracks = arrange(state.index, state.arrangement, room, metrics.height())
        bold = QFont(self.font())
        bold.setBold(True)
        names = sorted((lane.name for lane in state.recording.lanes), key=len)[-3:]
        names += [counter.name for counter in state.recording.counters[:50]]
        extra = 16 + NEST_INDENT * any(lane.parent for lane in state.recording.lanes)
        widths = [metrics.horizontalAdvance(f"{name[:80]}  100%") + extra for name in names]
        groups = {lane.group[:80] for lane in state.recording.lanes}
        widths += [QFontMetrics(bold).horizontalAdvance(group) + 6 for group in groups]
        least = metrics.horizontalAdvance("000.0 of 000 at work")
        most = max(least, self.viewport().width() // 5)
        self.own_name_width = NAME_INDENT + 8 + min(max([least, *widths]), most)
        bar = self.verticalScrollBar()
        bar.setRange(0, max(sum(track.height for track in self._tracks) - room, 0))
        bar.setPageStep(room)
        bar.setSingleStep(metrics.height())
        self._redraw()
        self.resized.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.rearrange()
        if self.state.arrangement.limiting and not self.state.block:
            self.reveal_limit()
        elif event.size().height() < event.oldSize().height() and not self.state.block:
            self.reveal_units()

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        self._redraw()

    def _ruler_height(self) -> int:
        return self.fontMetrics().height() + 7

    # Painting

    def paintEvent(self, event: QPaintEvent) -> None:
        frame = self.frame()
        with QPainter(self.viewport()) as painter:
            if self._is_heavy and self._rest.isActive():
                self._paint_picture(painter, frame, DRAFT)
            else:
                painter.drawImage(0, 0, self._full_picture(frame))
            if self._hovered and self._hovered[0] != self.state.block:
                marks.paint_focus(painter, frame, *self._hovered, strong=False)
            self._paint_selection(painter, frame)

    def refine(self) -> None:
        """Replaces a draft with the full picture."""
        self.state.wake_lanes()
        self._rest.stop()
        self.viewport().update()

    def image(self) -> QImage:
        """The range on screen, with all its lanes, at twice the size."""
        height = self._ruler_height() + sum(track.height for track in self._tracks)
        size = QSize(self.viewport().width(), min(height, _TALLEST_EXPORT))
        image, frame = _blank_image(size, 2.0), self.frame(size)
        with QPainter(image) as painter:
            self._paint_picture(painter, frame, FULL)
            self._paint_selection(painter, frame)
        return image

    def export_image(self) -> None:
        name = f"{self.state.recording.name}-timeline.png"
        save_as(self, "Export as Image", name, lambda: png_bytes(self.image()))

    def _full_picture(self, frame: TimelineFrame) -> QImage:
        size, ratio = self.viewport().size(), self.devicePixelRatioF()
        if self._picture is None or self._picture.size() != size * ratio:
            began = time.perf_counter()
            self._picture = _blank_image(size, ratio)
            with QPainter(self._picture) as painter:
                self._paint_picture(painter, frame, FULL)
            self._is_heavy = time.perf_counter() - began > _QUICK_SECONDS
        return self._picture

    def _paint_picture(self, painter: QPainter, frame: TimelineFrame, quality: Quality) -> None:
        state = self.state
        painter.setFont(self.font())
        TimelinePainter(painter, frame, state, quality).paint()
        focus = state.arrangement.focus
        if state.loop is not None and (held := iterations_of(state.recording, state.loop, focus)):
            marks.paint_iterations(painter, frame, held)
        if state.path is not None:
            marks.paint_path(painter, frame, state.path, state.legend)
        elif state.shows_all_arrows and not quality.coarse:
            marks.paint_links(painter, frame)

    def _paint_selection(self, painter: QPainter, frame: TimelineFrame) -> None:
        if self.state.block:
            marks.paint_focus(painter, frame, self.state.block, self._relations, strong=True)
        if self.state.range:
            marks.paint_range(painter, frame, *self.state.range)

    def _redraw(self) -> None:
        self._picture = self._hovered = None
        self._is_heavy |= count_blocks(self.state.recording) > _QUICK_BLOCKS
        self.tip.hide()
        self._rest.start()
        self.viewport().update()

    def _picked(self) -> None:
        block = self.state.block
        self._relations = related_blocks(self.state.index, block) if block else []
        self.viewport().update()

    # The mouse

    def tip_at(self, point: QPoint) -> str:
        frame = self.frame()
        block, placed = frame.block_at(point), frame.track_at(point.y())
        if block is None or (placed and placed.track.number != block.lane):  # a curve's
            self._hovered = None
            return describe_point(self.state, frame, point)
        if self._hovered is None or self._hovered[0] != block:
            self._hovered = (block, related_blocks(self.state.index, block))
        text = describe_block(self.state, *self._hovered, in_pane=False)
        return text + describe_crowd(frame, block, point.x())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.tip.hide()
        if event.button() not in (Qt.MouseButton.LeftButton, Qt.MouseButton.MiddleButton):
            return
        point, frame = event.position().toPoint(), self.frame()
        pans = (
            event.button() == Qt.MouseButton.MiddleButton
            or event.modifiers() & Qt.KeyboardModifier.ShiftModifier
            or point.y() < frame.plot.top()
        )
        scroll, tick = self.verticalScrollBar().value(), frame.nearest_time(point.x())
        self._drag = _Drag("pan" if pans else "range", point, self.state.viewport, scroll, tick)
        if point.x() < frame.plot.left():
            self._drag.mode = "name"

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point = self._pointer = event.position().toPoint()
        drag, frame = self._drag, self.frame()
        if drag is None:
            self.tip.show_at(event.globalPosition().toPoint(), self.tip_at(point))
            self.viewport().update()
            return
        moved = point - drag.point
        drag.moved |= moved.manhattanLength() > 4
        if drag.moved and drag.mode == "range":
            self.state.select_range(drag.tick, frame.nearest_time(point.x()))
        elif drag.moved:
            self.viewport().setCursor(Qt.CursorShape.ClosedHandCursor)
            self.verticalScrollBar().setValue(drag.scroll - moved.y())
            if drag.mode == "pan":
                self.state.look_at(drag.viewport.panned(-moved.x() / frame.plot.width()))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        drag, self._drag = self._drag, None
        self.viewport().unsetCursor()
        if drag is None or drag.moved:
            return
        frame = self.frame()
        if drag.mode == "range":
            self.state.select_block(frame.block_at(drag.point))
        elif drag.mode == "name" and (placed := frame.track_at(drag.point.y())):
            self.state.toggle_fold(placed.track)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        block = self.frame().block_at(event.position().toPoint())
        if block and event.button() == Qt.MouseButton.LeftButton:
            self._drag = None
            self.state.select_block(block)
            self.state.go_to_source()
        else:
            self.mousePressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        delta, frame, keys = event.angleDelta(), self.frame(), event.modifiers()
        position = frame.position_at(event.position().x())
        if abs(delta.x()) > abs(delta.y()) or keys & Qt.KeyboardModifier.ShiftModifier:
            self.state.pan(-(delta.x() or delta.y()) / 120 * _PAN_STEP)
        elif position < 0 or keys & Qt.KeyboardModifier.ControlModifier:
            bar = self.verticalScrollBar()
            bar.setValue(bar.value() - delta.y() * 3 * bar.singleStep() // 120)
        else:
            self.state.zoom(ZOOM_STEP ** (delta.y() / 120), position)
        event.accept()

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Leave, QEvent.Type.Hide, QEvent.Type.WindowDeactivate):
            self._pointer = self._hovered = None
            self.tip.hide()
            self.viewport().update()
        elif event.type() == QEvent.Type.ToolTip:
            return True  # ours follows the pointer at once
        return super().viewportEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        self.tip.hide()
        point = event.pos()
        if event.reason() == QContextMenuEvent.Reason.Keyboard and self.state.block:
            point = self.rectangle_of(self.state.block).center()
        self.menu_at(point).popup(self.viewport().mapToGlobal(point))

    def menu_at(self, point: QPoint) -> QMenu:
        """Selects the block under a point, and offers what can be done there."""
        state, frame, menu = self.state, self.frame(), popup_menu(self)
        if block := frame.block_at(point):
            state.select_block(block)
            self.block_menu_about_to_show.emit(menu)
            add_item(menu, "Go to Source\tEnter", state.go_to_source, state.has_source(block))
            add_item(menu, "Go to Generated Code\tG", state.go_to_code, bool(state.code_of(block)))
            menu.addSeparator()
        add_item(menu, "Zoom to Selection\tF", state.fit, bool(state.block or state.range))
        add_item(menu, "Show Whole Run\tHome", state.show_all)
        if placed := frame.track_at(point.y()):
            track = placed.track
            menu.addSeparator()
            add_item(
                menu, "Unpin" if track.pinned else "Pin to Top", lambda: state.toggle_pin(track)
            )
            fold = "Unfold" if track.folded else "Fold"
            add_item(menu, fold, lambda: state.toggle_fold(track), track.foldable)
        menu.addSeparator()
        if state.recording.links:
            arrows = menu.addAction("Show All Arrows")
            arrows.setCheckable(True)
            arrows.setChecked(state.shows_all_arrows)
            arrows.toggled.connect(state.show_all_arrows)
        add_item(menu, "Copy as Image", lambda: QApplication.clipboard().setImage(self.image()))
        add_item(menu, "Export as Image…", self.export_image)
        return menu

    # The keys

    def keyPressEvent(self, event: QKeyEvent) -> None:
        state, modifiers = self.state, event.modifiers()
        shift = bool(modifiers & Qt.KeyboardModifier.ShiftModifier)
        position = 0.5 if self._pointer is None else self.frame().position_at(self._pointer.x())
        position = min(max(position, 0.0), 1.0)
        actions: dict[int, Callable[[], object]] = {
            Key.Key_W: lambda: state.zoom(ZOOM_STEP, position),
            Key.Key_S: lambda: state.zoom(1 / ZOOM_STEP, position),
            Key.Key_A: lambda: state.pan(-_PAN_STEP),
            Key.Key_D: lambda: state.pan(_PAN_STEP),
            Key.Key_F: state.fit,
            Key.Key_Home: state.show_all,
            Key.Key_Left: lambda: self._step(-1),
            Key.Key_Right: lambda: self._step(1),
            Key.Key_Escape: lambda: state.select_block(None),
            Key.Key_Return: state.go_to_source,
            Key.Key_Enter: state.go_to_source,
            Key.Key_G: state.go_to_code,
            Key.Key_Slash: self.search_requested.emit,
            Key.Key_N: lambda: self.match_requested.emit(not shift),
        }
        command = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier
        if event.key() in actions and not modifiers & command:
            actions[event.key()]()
        else:
            super().keyPressEvent(event)

    def _step(self, direction: int) -> None:
        """Selects the neighbour of the selected block in its row. With none selected, pans."""
        block = self.state.block
        if block is None:
            self.state.pan(direction * _PAN_STEP)
            return
        lane, numbers = self.state.index.lanes[block.lane], np.array([block.number])
        row = lane.rows[lane.rows_of(numbers)[0]]
        position = row.rank(numbers) + direction
        if 0 <= position[0] < len(row):
            self.reveal(BlockRef(block.lane, int(row.to_lane(position)[0])))


def _blank_image(size: QSize, ratio: float) -> QImage:
    image = QImage(size * ratio, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(ratio)
    return image
