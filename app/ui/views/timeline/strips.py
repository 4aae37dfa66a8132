"""Paints rows of blocks as images, at a cost that depends on their pixels, not their blocks.

A block wide enough to see is solid. Where blocks share a pixel, its strength is the share of its
time that they cover. Where many do, their colours are stacked by their shares of that time.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QBrush, QImage, QPainter

from ....profiler.recording.timeline.index import LaneIndex
from ....profiler.recording.timeline.rows import Row, RowSample, latest_running
from ... import theme
from .colours import LEVELS, Colouring
from .drawing import MARKER_WIDTH, Lettering, as_image, marker
from .frame import TimelineFrame

_WIDE = 5  # columns from which a block is set off from its neighbours
_HATCHED, _SERIES = 8, 70  # the least pixels for hatching, and for the name of a series
_FAINTEST = 0.35  # the strength of a pixel that holds next to nothing
_LOWEST_DRAFT_STACK = 8  # pixels
_RECENT = 6
_RUN = 4  # neighbours are sampled together: they share a cache line


class Quality(NamedTuple):
    samples: int  # the blocks read to find a crowded cell's colours
    coarse: bool  # a crowded lane has columns of several pixels
    labelled: int  # the least width of a block that gets its name


FULL = Quality(samples=96, coarse=False, labelled=22)
DRAFT = Quality(samples=8, coarse=True, labelled=56)  # while a heavy picture moves


class Columns:
    """The plot, cut into columns of `step` pixels."""

    def __init__(self, frame: TimelineFrame, step: int) -> None:
        self._length = frame.index.length
        self.count = max(frame.plot.width() // step, 1)
        self.pixels = frame.plot.width() / self.count
        self.ticks = frame.viewport.span / self.count
        self.edges = frame.viewport.edges(self.count)
        self.widths = (self.edges[1:] - self.edges[:-1]).astype(float)
        self.cell = 8 if step == 1 else 16 // step  # columns that share one stack of colours

    def mean(self, shares: np.ndarray) -> float:
        """Over as much as the run lasts: beside a longer one, the axis goes on after its end."""
        ticks = max(min(self.edges[-1], self._length) - self.edges[0], 0)
        return float(shares @ self.widths / ticks if ticks else shares[0])


class Strip(NamedTuple):
    lane: LaneIndex
    row: Row | None  # None for all of a folded lane
    sample: RowSample  # at the edges of the columns
    top: int


def folded_strip(
    lane: LaneIndex, busy: RowSample, started: np.ndarray, edges: np.ndarray, top: int
) -> Strip:
    """When a lane is busy, in the colour of the running block that began last."""
    block = latest_running(lane.starts, lane.lane.durations, edges, started, busy)
    narrow = np.zeros(len(edges), np.int64)
    return Strip(lane, None, RowSample(started, block, narrow, busy.inside, busy.covered), top)


class StripPainter:
    """Takes strips of one height together, since NumPy's cost is more by the call than the item."""

    def __init__(
        self, painter: QPainter, frame: TimelineFrame, colouring: Colouring, quality: Quality
    ) -> None:
        self._painter, self._frame = painter, frame
        self._colouring, self._quality = colouring, quality

    def paint(self, strips: list[Strip], columns: Columns, height: int) -> None:
        started, _, durations, inside, covered = map(
            np.array, zip(*(strip.sample for strip in strips), strict=True)
        )
        kinds = np.array([s.lane.lane.kinds.take(s.sample.block) for s in strips])
        starting = started[:, 1:] - started[:, :-1]
        starts_here = starting > 0
        touched = inside[:, :-1] | starts_here
        if columns.edges[0] == 0:
            touched[:, 0] |= started[:, 0] > 0  # it may be an instant at time 0
        wide = (durations >= int(np.ceil(_WIDE * columns.ticks))) & inside
        solid = wide[:, :-1] & ~starts_here

        levels = touched * np.uint8(LEVELS)
        if columns.ticks > 1:
            worked = (covered[:, 1:] - covered[:, :-1]).astype(np.float32)
            worked *= ((1 - _FAINTEST) * LEVELS / np.maximum(columns.widths, 1)).astype(np.float32)
            worked += _FAINTEST * LEVELS + 0.5
            levels = np.maximum(worked.astype(np.uint8) * touched, levels * solid)
        levels *= ~(wide[:, 1:] & (starting == 1))  # a seam before each wide block
        slots = self._colouring.slots.take(np.where(starts_here, kinds[:, 1:], kinds[:, :-1]))
        is_stacked = height >= _LOWEST_DRAFT_STACK or not self._quality.coarse
        crowded = self._paint_stacks(strips, started, columns, height) if is_stacked else None
        if crowded is not None:
            np.putmask(slots, crowded & ~solid, self._colouring.veil)
        slots *= LEVELS + 1
        slots += levels
        pixels = self._colouring.shades.take(slots)
        image = as_image(pixels)
        for number in np.flatnonzero(touched.any(axis=1)).tolist():
            self._draw(image, number, 1, columns.pixels, strips[number].top, height)
        self._decorate(strips, solid, kinds, columns, height)
        if not self._quality.coarse:
            self._name_series(strips, touched & ~solid, kinds, columns, height)
        if any(strip.lane.instants for strip in strips):
            self._mark_instants(strips, started, columns, height)

    def _name_series(
        self,
        strips: list[Strip],
        narrow: np.ndarray,
        kinds: np.ndarray,
        columns: Columns,
        height: int,
    ) -> None:
        """Names each unbroken series of blocks of one kind that are too narrow for their names."""
        lettering, colouring = Lettering(self._painter, small=True), self._colouring
        if height < lettering.height - 2:
            return
        names = self._frame.index.recording.kinds
        going = np.zeros((len(strips), columns.count + 2), bool)
        going[:, 1:-1] = narrow & (kinds[:, 1:] == kinds[:, :-1])
        bounds = np.flatnonzero(going[:, 1:] != going[:, :-1]).reshape(-1, 2)
        for first, stop in bounds[bounds[:, 1] - bounds[:, 0] >= _SERIES].tolist():
            number, left = divmod(first, columns.count + 1)
            strip, width, kind = strips[number], stop - first, int(kinds[number, left])
            low, high = strip.sample.started[[left, left + width]].tolist()
            if strip.row is None or strip.row.merged or not 0 < high - low <= width:
                continue
            if (strip.lane.lane.kinds.take(strip.row.to_lane(np.arange(low, high))) == kind).all():
                busy = np.diff(strip.sample.covered[[left, left + width]])[0] / (
                    width * columns.ticks
                )
                ink = colouring.inks[colouring.slots[kind]] if busy > 0.8 else theme.current().text
                text = f"{names[kind].name} \N{MULTIPLICATION SIGN} {high - low:,}"
                top = strip.top + (height - lettering.height + 1) // 2
                lettering.draw(self._frame.plot.left() + left + 3, top, text, ink, width - 4)

    def _mark_instants(
        self, strips: list[Strip], started: np.ndarray, columns: Columns, height: int
    ) -> None:
        """One marker for each stretch of its own width, so that a crowd of them costs no more."""
        frame, colouring = self._frame, self._colouring
        ratio, outline = self._painter.device().devicePixelRatioF(), theme.current().muted
        for strip, counts in zip(strips, started, strict=True):
            lane = strip.lane
            if not lane.instants:
                continue
            positions = _some_between(max(int(counts[0]) - _RECENT, 0), counts)
            blocks = strip.row.to_lane(positions) if strip.row else positions
            kinds = lane.lane.kinds.take(blocks)
            wanted = (frame.index.is_instant & frame.index.shown).take(kinds)
            places = frame.viewport.positions_of(lane.starts.take(blocks[wanted]))
            xs = np.ceil(places * frame.plot.width() - 1e-6).clip(-99, None).astype(np.intp)
            xs = np.minimum(xs, frame.plot.width() - 1)  # one at the very end keeps its tip
            slots = colouring.slots.take(kinds[wanted])
            by_slot = np.argsort(slots, kind="stable")  # of those that collide, a lit one shows
            _, firsts = np.unique(xs[by_slot] // (MARKER_WIDTH // 2), return_index=True)
            for x, slot in np.array((xs, slots)).T[by_slot[firsts]].tolist():
                picture = marker(colouring.fills[slot].rgb(), outline, height, ratio)
                left = frame.plot.left() + x - MARKER_WIDTH // 2
                self._painter.drawPixmap(left, strip.top, picture)

    def _paint_stacks(
        self, strips: list[Strip], started: np.ndarray, columns: Columns, height: int
    ) -> np.ndarray | None:
        """Paints the colours of the crowded cells, and returns which columns those are."""
        firsts = started.take(np.append(np.arange(0, columns.count, columns.cell), -1), axis=1)
        counts = firsts[:, 1:] - firsts[:, :-1]
        crowded = counts > 4
        chosen = []
        for number in np.flatnonzero(crowded.any(axis=1)).tolist():
            slots = self._colouring.slots.take(strips[number].lane.kinds)
            if (slots == slots[0]).all():
                crowded[number] = False
            else:
                chosen.append(number)
        if not chosen:
            return None

        counts, cells = counts[chosen], counts.shape[1]
        colours, shares = self._colour_shares(
            [strips[number] for number in chosen], firsts[chosen, :-1], counts, columns, height
        )
        # Rounding up gives the first colours, which are the lit ones, at least one pixel.
        shares = shares.cumsum(axis=0)
        heights = np.ceil(shares / shares[-1] * height).astype(np.intp)
        heights[1:] = heights[1:] - heights[:-1]
        fills = crowded[chosen][:, :, None] * colours
        stacks = np.repeat(fills.ravel(), heights.transpose(1, 2, 0).ravel())
        pixels = stacks.reshape(len(chosen), cells, height).transpose(0, 2, 1)[:, ::-1].copy()
        image, scale = as_image(pixels.reshape(-1, cells)), columns.pixels * columns.cell
        for place, number in enumerate(chosen):
            self._draw(image, place * height, height, scale, strips[number].top, height)
        return np.repeat(crowded, columns.cell, axis=1)[:, : columns.count]

    def _colour_shares(
        self,
        strips: list[Strip],
        firsts: np.ndarray,
        counts: np.ndarray,
        columns: Columns,
        height: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The colours that occur, and their shares of the time as [colour, strip, cell]."""
        most = int(counts.max())
        samples = min(self._quality.samples, _RUN * height)  # a thin row can show little
        if most <= samples:
            offsets = np.broadcast_to(np.arange(most), (*counts.shape, most))
        else:
            # Each run of samples comes from its own part of the cell, so none is counted twice.
            parts = samples // _RUN
            slack = np.maximum(counts - samples, 0)[:, :, None]
            skipped = (slack * _spread(parts)).astype(np.intp)
            offsets = np.repeat(skipped, _RUN, axis=2) + np.arange(samples)
        positions = firsts[:, :, None] + offsets
        weights, kinds = np.empty(positions.shape), np.empty(positions.shape, np.intp)
        for number, strip in enumerate(strips):
            blocks = positions[number]
            if strip.row is not None and strip.row.blocks is not None:
                blocks = strip.row.blocks.take(blocks, mode="clip").astype(np.intp)
            weights[number] = strip.lane.lane.durations.take(blocks, mode="clip")
            kinds[number] = strip.lane.lane.kinds.take(blocks, mode="clip")
        np.clip(weights, 1e-3, max(_WIDE * columns.ticks, 1e-3), out=weights)  # instants count too
        weights *= offsets < np.maximum(counts, 1)[:, :, None]
        bins = (self._colouring.slots * counts.size).take(kinds)
        bins += np.arange(counts.size).reshape(*counts.shape, 1)
        totals = np.bincount(bins.ravel(), weights.ravel(), self._colouring.veil * counts.size)
        totals = totals.reshape(-1, *counts.shape)
        present = np.flatnonzero(totals.any(axis=(1, 2)))
        shares = totals[present] / totals[present].sum(axis=0)
        if most > samples:  # a sample is noisy, so sampled neighbours share theirs
            both = np.minimum(counts[:, 1:], counts[:, :-1]) > samples
            flow = (shares[:, :, 1:] - shares[:, :, :-1]) * (both / 3)
            shares[:, :, :-1] += flow
            shares[:, :, 1:] -= flow
        return self._colouring.opaque[present], np.maximum(shares, 0)

    def _decorate(
        self,
        strips: list[Strip],
        solid: np.ndarray,
        kinds: np.ndarray,
        columns: Columns,
        height: int,
    ) -> None:
        """Hatches the waits, and names each block that has room for it."""
        padded = np.zeros((len(strips), columns.count + 2), bool)
        padded[:, 1:-1] = solid
        bounds = np.flatnonzero(padded[:, 1:] != padded[:, :-1])
        if not len(bounds):
            return
        rows = bounds[::2] // (columns.count + 1)
        lefts = (bounds[::2] % (columns.count + 1) * columns.pixels).astype(np.intp)
        lefts += self._frame.plot.left()
        widths = ((bounds[1::2] - bounds[::2]) * columns.pixels).astype(np.intp)
        tops, kinds = np.array([strip.top for strip in strips])[rows], kinds.take(bounds[::2])
        single = ~np.array([strip.row is None or strip.row.merged for strip in strips])[rows]

        painter, colouring, look = self._painter, self._colouring, theme.current()
        waits = np.flatnonzero(colouring.legend.is_wait.take(kinds) & (widths >= _HATCHED) & single)
        hatch = QBrush(theme.mix(look.base, look.muted, 0.55), Qt.BrushStyle.BDiagPattern)
        for left, top, width in np.array((lefts, tops, widths)).T[waits].tolist():
            painter.fillRect(left, top, width, height, hatch)

        lettering, names = Lettering(painter, small=True), self._frame.index.recording.kinds
        if height < lettering.height - 2:
            return
        tops += (height - lettering.height + 1) // 2
        table = np.array((lefts + 2, tops, (widths - 3) // 3 * 3, kinds, colouring.slots[kinds]))
        named = table.T[(widths >= self._quality.labelled) & single].tolist()
        for left, top, room, kind, slot in named:
            lettering.draw(left, top, names[kind].name, colouring.inks[slot], room)

    def _draw(
        self, image: QImage, first: int, rows: int, scale: float, top: int, height: int
    ) -> None:
        target = QRectF(self._frame.plot.left(), top, image.width() * scale, height)
        self._painter.drawImage(target, image, QRectF(0, first, image.width(), rows))


def _some_between(first: int, counts: np.ndarray) -> np.ndarray:
    """The positions from `first` up to the last of some ascending counts, or a few before each."""
    if counts[-1] - first <= _RECENT * len(counts):
        return np.arange(first, counts[-1])
    return np.unique(np.maximum(counts[:, None] - np.arange(1, _RECENT), first))


@cache
def _spread(parts: int) -> np.ndarray:
    """Places between 0 and 1: even, but irregular, so as not to beat with a repeating pattern."""
    steps = np.arange(parts)
    return (steps + (steps * steps * 0.6180339887 + 0.5) % 1) / parts
