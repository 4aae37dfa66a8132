"""Where everything lies in one picture of the timeline, and what lies under a point."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QPoint, QRect

from ....profiler.recording.timeline.index import BlockRef, TimelineIndex
from ....profiler.recording.timeline.relations import Blocks
from ....profiler.recording.timeline.viewport import Viewport
from .drawing import MARKER_WIDTH
from .tracks import PADDING, TimelineTrack

_PICK_PIXELS = 2  # how near the pointer must be to a block too narrow to hit


class Placed(NamedTuple):
    track: TimelineTrack
    top: int

    @property
    def rows_top(self) -> int:
        return self.top + (0 if self.track.thin else PADDING // 2)


class Boxes(NamedTuple):
    """The rectangles of some blocks. One that has no row on screen has a height of 0."""

    left: np.ndarray
    right: np.ndarray
    top: np.ndarray
    height: np.ndarray


@dataclass
class TimelineFrame:
    index: TimelineIndex
    viewport: Viewport
    plot: QRect  # right of the names and below the ruler
    placed: list[Placed]  # every track, on screen or not
    scrolling_top: int  # pinned tracks lie above this

    @classmethod
    def lay_out(
        cls,
        index: TimelineIndex,
        viewport: Viewport,
        plot: QRect,
        tracks: list[TimelineTrack],
        scroll: int,
    ) -> TimelineFrame:
        pinned = sum(track.height for track in tracks if track.pinned)
        if pinned > plot.height() * 0.7:
            pinned = 0  # they would leave no room for the rest, so they scroll too
        placed, top = [], plot.top()
        for track in tracks:
            placed.append(Placed(track, top if pinned and track.pinned else top - scroll))
            top += track.height
        return cls(index, viewport, plot, placed, plot.top() + pinned)

    def clip_of(self, placed: Placed) -> tuple[int, int]:
        """The top and bottom of the part of a track that is on screen."""
        least = self.plot.top() if placed.track.pinned else self.scrolling_top
        return max(placed.top, least), min(placed.top + placed.track.height, self.plot.bottom() + 1)

    def visible(self) -> list[Placed]:
        top, bottom = self.plot.top(), self.plot.bottom()
        return [
            placed
            for placed in self.placed
            if placed.top <= bottom
            and placed.top + placed.track.height
            > (top if placed.track.pinned else self.scrolling_top)
        ]

    def position_at(self, x: float) -> float:
        return (x - self.plot.left()) / self.plot.width()

    def time_at(self, x: float) -> int:
        return self.viewport.time_at(self.position_at(x))

    def nearest_time(self, x: float) -> int:
        """The nearest boundary between ticks, which matters once a cycle is many pixels wide."""
        return self.viewport.time_at(self.position_at(x) + 0.5 / self.viewport.span)

    def x_of(self, time: int) -> int:
        x = math.ceil(self.viewport.position_of(time) * self.plot.width() - 1e-6)
        return self.plot.left() + min(max(x, -20_000), 20_000)

    def track_at(self, y: int) -> Placed | None:
        for placed in self.placed:
            top, bottom = self.clip_of(placed)
            if top <= y < bottom:
                return placed
        return None

    def track_of(self, lane: int) -> Placed | None:
        return next(
            (p for p in self.placed if p.track.kind == "lane" and p.track.number == lane), None
        )

    def block_at(self, point: QPoint) -> BlockRef | None:
        placed = self.track_at(point.y())
        if placed is None or placed.track.kind != "lane" or not self.plot.contains(point):
            return None
        track, lane = placed.track, self.index.lanes[placed.track.number]
        if self.index.is_curve(track.number):
            start = self.time_at(point.x())
            end = max(self.time_at(point.x() + 1), start + 1)
            return self.index.block_behind(track.number, start, end)
        depth = min(max((point.y() - placed.rows_top) // track.row_height, 0), track.rows - 1)
        depths = range(len(lane.rows))
        depths = depths[::-1] if track.is_merged else depths[depth:][:1]
        time = self.time_at(point.x())
        for pixels in (0, _PICK_PIXELS, MARKER_WIDTH / 2):
            tolerance = math.ceil(pixels * self.viewport.span / self.plot.width())
            for depth in depths:
                number = lane.block_at(depth, time, tolerance)
                if number is None:
                    continue
                if pixels <= _PICK_PIXELS or self.index.is_instant[lane.lane.kinds[number]]:
                    return BlockRef(track.number, number)
        return None

    def boxes(self, blocks: Blocks) -> Boxes:
        def pixels(times: np.ndarray) -> np.ndarray:
            x = np.ceil(self.viewport.positions_of(times) * self.plot.width() - 1e-6)
            return np.clip(x, -20_000, 20_000).astype(np.intp) + self.plot.left()

        left, right = pixels(blocks.starts), pixels(blocks.ends)
        spread = self.index.is_instant[blocks.kinds] * (MARKER_WIDTH // 2 + 1)
        left, right = left - spread, right + spread + 2 * (spread > 0)
        top, height = np.zeros((2, len(blocks)), np.intp)
        wanted = set(blocks.lanes.tolist())
        for placed in self.placed:
            track = placed.track
            if track.kind == "lane" and track.number in wanted:
                here = np.flatnonzero(blocks.lanes == track.number)
                if track.is_merged:
                    depths = self.index.shown[blocks.kinds[here]] - 1
                else:
                    depths = self.index.lanes[track.number].rows_of(blocks.numbers[here])
                top[here] = placed.rows_top + depths * track.row_height
                height[here] = (depths >= 0) * (track.row_height - 1)
                if not track.pinned and self.scrolling_top > self.plot.top():
                    top[here[top[here] < self.scrolling_top]] = -track.row_height  # under the pins
        return Boxes(left, np.maximum(right - 1, left + 1), top, height)
