"""Paints one row of blocks as an image, at a cost that depends on its pixels, not its blocks.

A block wide enough to see is solid. Where blocks share a pixel, its strength is the share of its
time that they cover. Where many do, their colours are stacked by their shares of that time.
"""

from __future__ import annotations

from functools import cache, lru_cache

import numpy as np
from PySide6.QtCore import QPointF, QRect, Qt
from PySide6.QtGui import QBrush, QColor, QFont, QFontMetrics, QImage, QPainter, QStaticText

from ....profiler.timeline.index import LaneIndex
from ....profiler.timeline.rows import Row, RowSample
from ... import theme
from .colours import LEVELS, Colouring
from .frame import Frame

_WIDE = 5  # pixels from which a block is set off from its neighbours
_HATCHED = 8
_LABELLED = 22
_FAINTEST = 0.3  # the strength of a pixel that holds next to nothing
_CELL = 8  # pixels that share one stack of colours


class StripPainter:
    """`samples` is how many blocks of a crowded cell are read to find its colours."""

    def __init__(self, painter: QPainter, frame: Frame, colouring: Colouring, samples: int) -> None:
        self._painter, self._frame, self._colouring = painter, frame, colouring
        self._left, self._width = frame.plot.left(), frame.plot.width()
        self._per_pixel = frame.viewport.span / self._width
        self._spread = _spread(samples)
        self._cells = np.append(np.arange(0, self._width, _CELL), self._width)
        self._font = painter.font().toString()
        self._line_height = painter.fontMetrics().height()
        hatch = theme.mix(theme.current().base, theme.current().muted, 0.55)
        self._hatch = QBrush(hatch, Qt.BrushStyle.BDiagPattern)
        self.edges = frame.viewport.edges(self._width)
        self.widths = self.edges[1:] - self.edges[:-1]
        self._inverse_widths = 1 / np.maximum(self.widths, 1)

    def row(self, lane: LaneIndex, row: Row, sample: RowSample, top: int, height: int) -> None:
        starting = sample.started[1:] - sample.started[:-1]
        running, starts_here = sample.inside[:-1], starting > 0
        if self.edges[0] == 0 and sample.started[0] > 0:
            running = np.concatenate(([True], running[1:]))  # it may be an instant at time 0
        touched = running | starts_here
        if not touched.any():
            return
        wide = (sample.duration >= _WIDE * self._per_pixel) & sample.inside
        solid = wide[:-1] & ~starts_here
        if self._per_pixel <= 1:
            levels = touched * LEVELS
        else:
            shares = (sample.covered[1:] - sample.covered[:-1]) * self._inverse_widths
            levels = _levels(shares, touched)
            levels[solid] = LEVELS
        levels[wide[1:] & (starting == 1)] = 0  # a seam before each wide block
        kinds = lane.lane.kinds.take(sample.block)
        slots = self._colouring.slots.take(np.where(starts_here, kinds[1:], kinds[:-1]))
        crowded = self._stack(lane, row, sample.started, top, height)
        if crowded is not None:
            slots[crowded & ~solid] = self._colouring.veil
        self._line(slots, levels, top, height)
        if solid.any() and not row.merged:
            self._decorate(solid, kinds, top, height)

    def folded(
        self, lane: LaneIndex, started: np.ndarray, shares: np.ndarray, top: int, height: int
    ) -> None:
        """All of a lane's rows in one: its busy share, in the colour of what began last."""
        if not lane.rows:
            return
        block = np.maximum(started[1:] - 1, 0)
        if len(lane.rows) > 1:
            over = lane.starts.take(block) + lane.lane.durations.take(block) <= self.edges[:-1]
            if over.any():
                outer = lane.rows[0].to_lane(np.maximum(lane.rows[0].rank(started[1:]) - 1, 0))
                block = np.where(over, outer, block)
        slots = self._colouring.slots.take(lane.lane.kinds.take(block))
        crowded = self._stack(lane, None, started, top, height)
        if crowded is not None:
            slots[crowded] = self._colouring.veil
        self._line(slots, _levels(shares, shares > 0), top, height)

    def heat(self, shares: np.ndarray, where: np.ndarray, top: int, height: int) -> None:
        """A busy share with no blocks to colour it."""
        colour = QColor(theme.current().accent).rgb() & 0xFFFFFF
        alpha = (np.clip(shares, 0, 1) * where * 190).astype(np.uint32)
        pixels = (alpha << 24 | colour)[None, :]
        self._draw(pixels, self._width, top, height, QImage.Format.Format_ARGB32)

    def _line(self, slots: np.ndarray, levels: np.ndarray, top: int, height: int) -> None:
        pixels = self._colouring.shades.take(slots * (LEVELS + 1) + levels)
        self._draw(pixels[None, :], self._width, top, height)

    def _stack(
        self, lane: LaneIndex, row: Row | None, started: np.ndarray, top: int, height: int
    ) -> np.ndarray | None:
        """Paints the colours of the crowded cells, and returns which pixels those are."""
        if started[-1] - started[0] <= _CELL:
            return None
        firsts = started.take(self._cells)
        counts = firsts[1:] - firsts[:-1]
        is_crowded = counts > _CELL // 2
        cells = np.flatnonzero(is_crowded)
        if not len(cells):
            return None
        present = np.bincount(self._colouring.slots.take(lane.kinds)) > 0
        colours = self._colouring.opaque.take(np.flatnonzero(present))
        if len(colours) == 1:
            return None
        counts = counts.take(cells)
        spread = self._spread if counts.max() > 16 else _spread(32)
        blocks = (counts[:, None] * spread).astype(np.intp)
        blocks += firsts.take(cells)[:, None]
        if row is not None:
            blocks = row.to_lane(blocks)
        weights = np.minimum(lane.lane.durations.take(blocks), _WIDE * self._per_pixel)
        weights += 1e-3  # a cell may hold nothing but instants
        colour_of_kind = (np.cumsum(present) - 1).take(self._colouring.slots, mode="clip")
        bins = colour_of_kind.take(lane.lane.kinds.take(blocks))
        bins += np.arange(0, len(cells) * len(colours), len(colours))[:, None]
        totals = np.bincount(bins.ravel(), weights.ravel(), len(cells) * len(colours))
        totals = totals.reshape(len(cells), len(colours)).cumsum(axis=1)
        # Rounding up gives the first colours, which are the lit ones, at least one pixel.
        heights = np.ceil(totals / totals[:, -1:] * height).astype(np.intp)
        heights[:, 1:] -= heights[:, :-1].copy()
        columns = np.repeat(np.tile(colours, len(cells)), heights.ravel())
        pixels = np.zeros((height, len(is_crowded)), np.uint32)
        pixels[::-1, cells] = columns.reshape(len(cells), height).T
        self._draw(pixels, len(is_crowded) * _CELL, top, height)
        return np.repeat(is_crowded, _CELL)[: self._width]

    def _decorate(self, solid: np.ndarray, kinds: np.ndarray, top: int, height: int) -> None:
        """Hatches the waits, and names each block that has room for it."""
        bounds = np.flatnonzero(np.diff(solid, prepend=False, append=False))
        lefts, widths = bounds[::2], bounds[1::2] - bounds[::2]
        kinds = kinds.take(lefts)
        waits = self._colouring.is_wait.take(kinds)
        named = (widths >= _LABELLED) & (height >= self._line_height - 2)
        painter, colouring, names = (
            self._painter,
            self._colouring,
            self._frame.index.recording.kinds,
        )
        for n in np.flatnonzero(waits & (widths >= _HATCHED)).tolist():
            painter.fillRect(self._left + int(lefts[n]), top, int(widths[n]), height, self._hatch)
        y = top + (height - self._line_height) / 2
        slots, ink = colouring.slots.take(kinds), -1
        columns = (column[named].tolist() for column in (slots, lefts, widths, kinds))
        for slot, left, width, kind in sorted(zip(*columns, strict=True)):
            if slot != ink:
                painter.setPen(colouring.inks[ink := slot])
            label = _label(names[kind].name, (width - 4) // 6 * 6, self._font)
            painter.drawStaticText(QPointF(self._left + left + 3, y), label)

    def _draw(
        self,
        pixels: np.ndarray,
        width: int,
        top: int,
        height: int,
        form: QImage.Format = QImage.Format.Format_ARGB32_Premultiplied,
    ) -> None:
        image = QImage(pixels.data, pixels.shape[1], pixels.shape[0], form)
        self._painter.drawImage(QRect(self._left, top, width, height), image)


def paint_curve(painter: QPainter, area: QRect, levels: np.ndarray, colour: QColor) -> None:
    """Fills `area` from below, each column up to its level between 0 and 1."""
    height = area.height()
    tops = height - np.ceil(np.clip(levels, 0, 1) * height - 1e-6).astype(np.intp)
    depth = np.arange(height)[:, None] - np.arange(height + 1)
    rgb = colour.rgb() & 0xFFFFFF
    columns = np.select([depth == 0, depth > 0], [255 << 24 | rgb, 90 << 24 | rgb]).astype(
        np.uint32
    )
    pixels = columns.take(tops, axis=1)
    painter.drawImage(area, QImage(pixels.data, len(tops), height, QImage.Format.Format_ARGB32))


def _levels(shares: np.ndarray, touched: np.ndarray) -> np.ndarray:
    strength = shares * ((1 - _FAINTEST) * LEVELS) + (_FAINTEST * LEVELS + 0.5)
    return np.minimum(strength.astype(np.intp), LEVELS) * touched


@cache
def _spread(samples: int) -> np.ndarray:
    """Places between 0 and 1: even, but irregular, so as not to beat with a repeating pattern."""
    steps = np.arange(samples)
    return (steps + (steps * steps * 0.6180339887 + 0.5) % 1) / samples


@lru_cache(maxsize=8192)
def _label(name: str, width: int, font_description: str) -> QStaticText:
    font = QFont()
    font.fromString(font_description)
    metrics = QFontMetrics(font)
    name = " ".join(name[:300].split())
    text = metrics.elidedText(name, Qt.TextElideMode.ElideRight, width)
    if len(text) < min(len(name), 5):  # too short to spend room on an ellipsis
        fitting = (name[:n] for n in range(5, 0, -1))
        text = next((part for part in fitting if metrics.horizontalAdvance(part) <= width), "")
    label = QStaticText(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    return label
