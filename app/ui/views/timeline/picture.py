"""Paints the ruler, the names and the tracks: all that stays the same as the pointer moves."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QBrush, QColor, QPainter

from ....profiler.formats.units import format_bytes, format_count
from ....profiler.recording import Counter
from ....profiler.recording.timeline.rows import RowSample
from ... import theme
from ...icons import icon
from ..text import format_time
from .drawing import Lettering, paint_curve, paint_heat, paint_stack
from .frame import Placed, TimelineFrame
from .state import TimelineState
from .strips import Columns, Quality, Strip, StripPainter, folded_strip
from .tracks import CROWD

NAME_INDENT = 18
NEST_INDENT = 12
_SLIVER = 8  # held blocks that fill less of the view than one part in so many give way to a curve
# The pixels of a draft's column, and the least blocks a pixel for them. In a long lane, each step
# of the search for a column's edge misses the cache.
_DRAFT_COLUMNS = ((16, 100), (8, 10), (4, 0.25), (1, 0))


def format_counter(counter: Counter, value: float) -> str:
    if counter.unit == "bytes":
        return format_bytes(value)
    return f"{format_count(value)} {counter.unit}".strip()


class TimelinePainter:
    def __init__(
        self, painter: QPainter, frame: TimelineFrame, state: TimelineState, quality: Quality
    ) -> None:
        self._painter, self._frame, self._state, self._quality = painter, frame, state, quality
        self._look = theme.current()
        self._rule = theme.mix(self._look.base, self._look.border, 0.7)
        self._lettering = Lettering(painter)
        self._columns = {step: Columns(frame, step) for step in (1, 4, 8, 16)}  # by their pixels
        self._fine = self._columns[1]
        self._busy: dict[int, tuple[Columns, np.ndarray]] = {}  # of each lane painted so far
        self._bundled: dict[int, RowSample] = {}  # folded, at the columns in `_busy`

    def paint(self) -> None:
        painter, frame, plot = self._painter, self._frame, self._frame.plot
        window, border = QColor(self._look.window), QColor(self._look.border)
        painter.fillRect(plot, QColor(self._look.base))
        painter.fillRect(0, 0, plot.left(), plot.bottom() + 1, window)
        painter.fillRect(plot.left(), 0, plot.width(), plot.top(), window)
        self._ruler()
        for track in (placed.track for placed in frame.placed):
            if track.kind == "group" and len(track.members) > CROWD:
                self._sample_crowd(track.members)
            elif not track.folded and len(track.nested) > CROWD:
                self._sample_crowd(track.nested)
        visible = frame.visible()
        fixed = [placed for placed in visible if placed.track.pinned]
        self._tracks([placed for placed in visible if not placed.track.pinned], frame.scrolling_top)
        self._tracks(fixed, plot.top())
        painter.setClipping(False)
        painter.fillRect(plot.left() - 1, 0, 1, plot.bottom() + 1, border)
        painter.fillRect(0, plot.top() - 1, plot.right() + 1, 1, border)
        if frame.scrolling_top > plot.top():
            painter.fillRect(0, frame.scrolling_top - 1, plot.right(), 1, self._look.muted)
        self._explain_if_blank()

    def _ruler(self) -> None:
        painter, frame, view, look = self._painter, self._frame, self._frame.viewport, self._look
        recording, plot, lettering = frame.index.recording, frame.plot, self._lettering
        widest = format_time(view.end, recording.unit, view.span / 20)
        ticks = view.ticks(plot.width() // (painter.fontMetrics().horizontalAdvance(widest) + 24))
        grid, border = theme.mix(look.base, look.border, 0.45), QColor(look.border)
        title = self._state.title or ("Cycles" if recording.unit == "cycles" else "Time")
        lettering.draw(8, 3, f"{title}, {recording.timeline_basis}", look.muted, plot.left() - 10)
        painter.setClipRect(plot.left(), 0, plot.width(), plot.bottom() + 1)
        painter.setPen(look.muted)
        baseline = 3 + painter.fontMetrics().ascent()
        for time in ticks:
            x = frame.x_of(time) - 1
            painter.fillRect(x, plot.top(), 1, plot.height(), grid)
            painter.fillRect(x, 4, 1, plot.top() - 4, border)
            text = format_time(time, recording.unit, ticks.step, view.end)
            right = x + 5 + painter.fontMetrics().horizontalAdvance(text)
            if x + 5 >= plot.left() and right <= plot.right():  # part of a number would mislead
                painter.drawText(x + 5, baseline, text)
        end = frame.x_of(frame.index.length)
        painter.fillRect(end, plot.top(), max(plot.right() + 1 - end, 0), plot.height(), grid)

    def _tracks(self, tracks: list[Placed], top: int) -> None:
        painter, plot = self._painter, self._frame.plot
        painter.setClipRect(plot.left(), top, plot.width(), plot.bottom() + 1 - top)
        batches: dict[tuple[Columns, int], list[Strip]] = defaultdict(list)
        figures = {}
        # Lanes go first, since a group's curve adds up what they have worked out.
        for placed in tracks:
            if placed.track.kind == "lane":
                columns, strips = self._lane(placed)
                batches[columns, placed.track.row_height - 1] += strips
        strip_painter = StripPainter(painter, self._frame, self._state.colouring, self._quality)
        for (columns, height), strips in batches.items():
            if strips:
                strip_painter.paint(strips, columns, height)
        for placed in tracks:
            if placed.track.kind != "lane":
                area = QRect(plot.left(), placed.top, plot.width(), placed.track.height)
                paint = self._group if placed.track.kind == "group" else self._counter
                figures[placed.top] = paint(placed, area)
        painter.setClipRect(0, top, plot.right() + 1, plot.bottom() + 1 - top)
        self._names(tracks, figures)

    def _sample_crowd(self, members: tuple[int, ...]) -> None:
        if (found := self._state.bundle_of(members)) is None:
            return
        numbers, bundle = found
        columns = self._columns[8 if self._quality.coarse else 1]
        started, blocks, inside, covered = bundle.sample(columns.edges, not self._quality.coarse)
        shares, widths = inside[:, :-1].astype(float), columns.widths
        np.divide(covered[:, 1:] - covered[:, :-1], widths, out=shares, where=widths > 0)
        narrow = np.zeros(len(columns.edges), np.int64)
        for number, row, *parts in zip(
            numbers, shares, started, blocks, inside, covered, strict=True
        ):
            self._busy[number] = columns, row
            self._bundled[number] = RowSample(parts[0], parts[1], narrow, parts[2], parts[3])

    def _lane(self, placed: Placed) -> tuple[Columns, list[Strip]]:
        track, index, plot = placed.track, self._frame.index, self._frame.plot
        lane, columns = index.lanes[track.number], self._fine
        if track.thin and track.number in self._bundled:
            strip = Strip(lane, None, self._bundled[track.number], placed.rows_top)
            return self._busy[track.number][0], [strip] * bool(lane.rows)
        if self._quality.coarse:
            first, last = lane.starts.searchsorted(columns.edges[:: columns.count]).tolist()
            density = (last - first) / columns.count
            step = next(step for step, least in _DRAFT_COLUMNS if density >= least)
            columns = self._columns[max(step, 4) if track.thin else step]
        edges = columns.edges
        started = lane.started(edges)
        busy = lane.busy.sample(edges, started) if lane.busy else None
        shares = index.busy_shares(track.number, edges, busy)
        self._busy[track.number] = (columns, shares)

        area = QRect(plot.left(), placed.rows_top, plot.width(), track.rows * track.row_height - 1)
        detail = (0, 0) if index.is_curve(track.number) else index.recording.detail
        if detail and lane.curves and detail[1] - detail[0] < self._frame.viewport.span / _SLIVER:
            self._paint_shares(area, *lane.curves.between(edges), np.ones(columns.count, bool))
            return columns, []
        if detail and (edges[0] < detail[0] or edges[-1] > detail[1]):
            outside = (edges[1:] <= detail[0]) | (edges[:-1] >= detail[1])
            if lane.curves:
                self._paint_shares(area, *lane.curves.between(edges), outside)
            else:
                paint_heat(self._painter, area, shares * outside, self._look.accent)
        if not (sampled := index.is_sampled(track.number, edges[:-1])).all():
            self._paint_unsampled(area, sampled)
        if track.is_merged:
            if busy is None or not lane.rows:
                return columns, []
            return columns, [folded_strip(lane, busy, started, edges, placed.rows_top)]
        strips, (first, last) = [], self._frame.clip_of(placed)
        for depth, row in enumerate(lane.rows):
            top = placed.rows_top + depth * track.row_height
            if first - track.row_height < top < last:
                sample = busy if busy and row is lane.busy else row.sample(edges, started)
                strips.append(Strip(lane, row, sample, top))
        return columns, strips

    def _paint_unsampled(self, area: QRect, sampled: np.ndarray) -> None:
        """So that it cannot be taken for idle."""
        hatch = QBrush(QColor(self._look.border), Qt.BrushStyle.BDiagPattern)
        ends = np.flatnonzero(np.diff(sampled, prepend=True, append=True))
        for left, right in (ends * area.width() // len(sampled)).reshape(-1, 2).tolist():
            self._painter.fillRect(
                area.left() + left, area.top(), right - left, area.height(), hatch
            )

    def _paint_shares(
        self, area: QRect, kinds: np.ndarray, shares: np.ndarray, wanted: np.ndarray
    ) -> None:
        if len(kinds):
            colouring = self._state.colouring
            slots, which = np.unique(colouring.slots[kinds], return_inverse=True)
            by_slot = (which == np.arange(len(slots))[:, None]) @ (shares * wanted)
            paint_stack(self._painter, area, by_slot, colouring.opaque[slots])

    def _group(self, placed: Placed, area: QRect) -> str:
        lanes, fine, coarse = placed.track.members, self._fine, self._columns[4]
        self._painter.fillRect(area, self._look.stripe)
        if not lanes or (len(lanes) == 1 and not placed.track.folded):
            return ""
        sums: dict[Columns, np.ndarray] = {}
        for lane in lanes:
            if lane not in self._busy:
                self._busy[lane] = (coarse, self._frame.index.busy_shares(lane, coarse.edges))
            columns, shares = self._busy[lane]
            sums[columns] = sums.get(columns, 0) + shares
        mean = sum(columns.mean(total) for columns, total in sums.items())
        working = np.zeros(fine.count)
        for columns, total in sums.items():
            working += total.take(np.arange(fine.count) * columns.count // fine.count)
        scale = max(np.ceil(working.max() - 1e-6), 1) if len(lanes) > 4 else len(lanes)
        paint_curve(self._painter, area.adjusted(0, 3, 0, -1), working / scale, self._look.accent)
        top, lettering = f"{scale:.0f}", self._lettering
        box = QRect(area.left(), area.top() + 1, lettering.width(top) + 5, lettering.height - 2)
        self._painter.fillRect(box, self._look.stripe)
        lettering.draw(area.left() + 3, area.top(), top, self._look.muted, box.width())
        is_low = area.height() <= 2 * lettering.height
        return f"{mean:.1f} of {len(lanes)}" + " at work" * (not is_low)

    def _counter(self, placed: Placed, area: QRect) -> str:
        counter = self._frame.index.recording.counters[placed.track.number]
        started = counter.times.searchsorted(self._fine.edges, "right")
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
        paint_curve(self._painter, area.adjusted(0, 3, 0, -1), levels, self._look.good)
        return f"up to {format_counter(counter, high)}"

    def _names(self, tracks: list[Placed], figures: dict[int, str]) -> None:
        line, free_from = self._lettering.height, 0
        for placed in tracks:
            track = placed.track
            bottom = placed.top + track.height
            if track.thin:  # there is room to name only some
                if placed.top >= free_from:
                    self._name(placed, placed.top - 2, self._share_text(track.number))
                    free_from = placed.top + line
                continue
            figure = self._share_text(track.number) if track.kind == "lane" else figures[placed.top]
            self._painter.fillRect(0, bottom - 1, self._frame.plot.right() + 1, 1, self._rule)
            if track.kind != "lane" and track.height > 2 * line:
                self._name(placed, placed.top + 1, "")
                room = self._frame.plot.left() - NAME_INDENT - 4
                self._lettering.draw(NAME_INDENT, placed.top + line, figure, self._look.muted, room)
            else:
                # The name of a tall lane stays in sight while its first rows scroll away.
                height = track.row_height or track.height - 2
                top = min(self._frame.clip_of(placed)[0], bottom - height - 2)
                self._name(placed, top + 1 + (height - line) // 2, figure)

    def _share_text(self, lane: int) -> str:
        columns, shares = self._busy[lane]
        index = self._frame.index
        sampled = columns.mean(index.is_sampled(lane, columns.edges[:-1]).astype(float))
        if not (sampled and index.can_work(lane)):
            return ""
        # Beside a longer run, the axis goes on after this one's end.
        return f"{min(columns.mean(shares) / min(sampled, 1), 1):.0%}"

    def _name(self, placed: Placed, top: int, figure: str) -> None:
        track, lettering, look = placed.track, self._lettering, self._look
        left, right = NAME_INDENT + NEST_INDENT * track.depth, self._frame.plot.left() - 6
        if figure:
            right -= lettering.width(figure)
            lettering.draw(right, top, figure, look.muted, 200)
        if track.pinned:
            right -= 16
            icon("pin").paint(self._painter, QRect(right, top + lettering.height // 2 - 6, 13, 13))
        if track.foldable and not track.thin:
            lettering.chevron(left - NAME_INDENT + 3, top, not track.folded, look.muted)
        is_limit = track.kind == "lane" and track.number in self._state.arrangement.limiting
        ink = look.warning if is_limit else look.muted if track.key[0] == "idle" else look.text
        is_bold = is_limit or track.key[0] == "group"
        lettering.draw(left, top, track.title, ink, right - left - 3, is_bold)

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
