"""Paints what lies over the tracks: outlines, arrows, the critical path and the selected range."""

from __future__ import annotations

import math

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from ....profiler.recording import Iterations
from ....profiler.recording.timeline.index import WAIT, BlockRef
from ....profiler.recording.timeline.relations import Blocks, Relation, links_among
from ... import theme
from ..text import format_duration
from .colours import Legend
from .drawing import Lettering
from .frame import Boxes, TimelineFrame
from .strips import FULL

_THIN = 8  # pixels
_MOST_ARROWS = 120  # more would hide the blocks
_MOST_LINKS_SEARCHED = 300_000  # in each frame
_MOST_PATH_BLOCKS = 1500  # about one for each pixel


def paint_links(painter: QPainter, frame: TimelineFrame) -> None:
    """Every arrow in view, once there are few enough to follow."""
    index, view = frame.index, frame.viewport
    if not 0 < sum(len(links.to_lane) for links in index.recording.links) <= _MOST_LINKS_SEARCHED:
        return
    bounds = np.array([lane.starts.searchsorted([view.start, view.end]) for lane in index.lanes])
    ends = links_among(index, np.maximum(bounds[:, 0] - 1, 0), bounds[:, 1], _MOST_ARROWS)
    if ends is not None:
        tails, heads = ends
        in_view = np.minimum(tails.ends, heads.ends) >= view.start
        colour = QColor(theme.current().text)
        colour.setAlpha(110)
        _arrows(painter, frame, tails[in_view], heads[in_view], QPen(colour, 1))


def paint_iterations(painter: QPainter, frame: TimelineFrame, marks: Iterations) -> None:
    """Their boundaries, once they are far enough apart to tell."""
    view, plot = frame.viewport, frame.plot
    own = slice(marks.ends.searchsorted(view.start), marks.starts.searchsorted(view.end, "right"))
    if len(marks.starts[own]) > plot.width() // _THIN // 2:
        return
    colour = QColor(theme.current().accent)
    painter.setClipRect(plot.adjusted(0, -6, 0, 0))
    painter.setPen(QPen(colour, 1, Qt.PenStyle.DashLine))
    for time in np.union1d(marks.starts[own], marks.ends[own]).tolist():
        if view.start <= time <= view.end:
            x = min(max(frame.x_of(time) - 1, plot.left()), plot.right())
            painter.drawLine(x, plot.top(), x, plot.bottom())
            painter.fillRect(x - 2, plot.top() - 5, 5, 5, colour)


def paint_path(painter: QPainter, frame: TimelineFrame, path: Blocks, legend: Legend) -> None:
    first, stop = path.starts.searchsorted([frame.viewport.start, frame.viewport.end])
    first, stop = max(first - 1, 0), stop + 1
    stride = max(1, math.ceil((stop - first) / _MOST_PATH_BLOCKS))
    blocks = path[first:stop:stride]
    boxes = frame.boxes(blocks)
    painter.setClipRect(frame.plot)
    lettering = Lettering(painter, small=True)
    for kind, box in zip(blocks.kinds.tolist(), _rectangles(boxes), strict=True):
        if box is not None:
            colour = legend.colour_of(kind)
            painter.fillRect(box, colour)
            box = box.intersected(frame.plot)
            if box.width() >= FULL.labelled and box.height() >= lettering.height - 2:
                name, ink = frame.index.recording.kinds[kind].name, theme.text_on(colour).name()
                top = box.top() + (box.height() - lettering.height + 1) // 2
                lettering.draw(box.left() + 2, top, name, ink, box.width() - 2)
    if 1 < len(blocks) <= _MOST_ARROWS * 2:
        # Each core has a chain of its own.
        groups = np.array([frame.index.recording.lanes[lane].group for lane in blocks.lanes])
        pen = QPen(QColor(theme.current().error), 1.4)
        for group in set(groups.tolist()):
            chain = blocks[groups == group]
            _arrows(painter, frame, chain[:-1], chain[1:], pen)


def paint_focus(
    painter: QPainter,
    frame: TimelineFrame,
    block: BlockRef,
    relations: list[Relation],
    strong: bool,
) -> None:
    """Outlines a block and those linked to it, with arrows between them."""
    recording, colour = frame.index.recording, QColor(theme.current().text)
    linked = [relation for relation in relations if relation.role != "inside"]
    blocks = Blocks.of(recording, [block, *(relation.block for relation in linked)])
    painter.setClipRect(frame.plot)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for number, box in enumerate(_rectangles(frame.boxes(blocks))):
        if box is not None:
            width = 2 if strong and number == 0 else 1
            painter.setPen(QPen(colour, width, j=Qt.PenJoinStyle.MiterJoin))
            margin = 2.5 if width == 2 and box.height() < _THIN else 0.5  # or it would be covered
            painter.drawRect(QRectF(box).adjusted(-margin, -margin, margin, margin))
    roles = np.array([relation.role for relation in linked], str)
    if len(others := np.flatnonzero(roles != "with") + 1):
        leads_here = roles[others - 1] == "from"
        tails, heads = blocks[others * leads_here], blocks[others * ~leads_here]
        colour.setAlpha(210 if strong else 130)
        _arrows(painter, frame, tails, heads, QPen(colour, 1.3 if strong else 1))


def paint_range(painter: QPainter, frame: TimelineFrame, start: int, end: int) -> None:
    plot, look = frame.plot, theme.current()
    left, right = frame.x_of(start) - 1, frame.x_of(end) - 1
    if right < plot.left() or left > plot.right():
        return
    painter.setClipRect(plot.left(), 0, plot.width(), plot.bottom() + 1)
    wash = QColor(look.accent)
    wash.setAlpha(36)
    painter.fillRect(left, 0, right - left, plot.bottom() + 1, wash)
    for x in (left, right):
        painter.fillRect(x, 0, 1, plot.bottom() + 1, look.accent)
    text = format_duration(end - start, frame.index.recording.unit)
    width = painter.fontMetrics().horizontalAdvance(text) + 12
    centre = (max(left, plot.left()) + min(right, plot.right())) // 2
    x = min(max(centre - width // 2, plot.left()), plot.right() - width)
    label = QRect(x, 1, width, plot.top() - 3)
    painter.fillRect(label, look.accent)
    painter.setPen(theme.text_on(QColor(look.accent)))
    painter.drawText(label, Qt.AlignmentFlag.AlignCenter, text)


def rectangle_of(frame: TimelineFrame, block: BlockRef) -> QRect | None:
    return _rectangles(frame.boxes(Blocks.of(frame.index.recording, [block])))[0]


def _rectangles(boxes: Boxes) -> list[QRect | None]:
    rows = zip(*(column.tolist() for column in boxes), strict=True)
    return [
        QRect(left, top, right - left, height) if height else None
        for left, right, top, height in rows
    ]


def _arrows(
    painter: QPainter, frame: TimelineFrame, tails: Blocks, heads: Blocks, pen: QPen
) -> None:
    source, target = frame.boxes(tails), frame.boxes(heads)
    # An arrow leaves the end of its block, or earlier where the other has begun by then.
    # One that releases a wait arrives when it does so.
    kinds = frame.index.recording.kinds
    waits = np.array([kinds[kind].category == WAIT for kind in heads.kinds.tolist()], bool)
    to_x = np.where(waits, np.clip(source.right, target.left + 1, target.right), target.left + 1)
    from_x = np.clip(to_x - 1, source.left, source.right)
    from_y, to_y = source.top + source.height / 2, target.top + target.height / 2
    level = from_y == to_y  # such an arrow runs along the row's edge, and not through its names
    from_y, to_y = (np.where(level, source.top - 0.5, y) for y in (from_y, to_y))
    shown = (source.height > 0) & (target.height > 0)
    painter.save()
    painter.setClipRect(frame.plot)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    columns = (column[shown].tolist() for column in (from_x, from_y, to_x, to_y))
    lines = [QLineF(*ends) for ends in zip(*columns, strict=True)]
    painter.setPen(pen)
    painter.drawLines(lines)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(pen.color())
    for line in lines:
        if line.length() > 6:
            along = (line.p2() - line.p1()) * (6 / line.length())
            across, base = QPointF(-along.y(), along.x()) * 0.45, line.p2() - along
            painter.drawConvexPolygon([line.p2(), base + across, base - across])
    painter.restore()
