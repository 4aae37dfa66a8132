"""The index itself: for each lane its rows, its busy time and its totals by kind."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import INSTANT, BlockKind, Lane, Recording
from .curves import ShareCurves
from .rows import Packer, Row, RowSample, Union, count_up_to
from .steps import CHUNK, Steps

WAIT = "wait"
RUN = "run"  # a title over one of several runs that are laid end to end
NOT_WORK = (WAIT, RUN, INSTANT)  # the categories of blocks that do not count as busy


class BlockRef(NamedTuple):
    lane: int
    number: int  # its place in the lane's columns


@dataclass(frozen=True)
class LaneIndex:
    lane: Lane
    starts: np.ndarray  # the lane's, aligned and contiguous as `searchsorted` needs them
    rows: list[Row]  # of the blocks that are shown
    busy: Row | None  # when it works: hidden blocks count, waits do not
    nests: bool  # no block runs past the end of an outermost one
    reach: np.ndarray  # the latest end up to and including each chunk of blocks
    kinds: np.ndarray  # those that occur in it
    instants: int  # how many of its blocks only mark a moment
    curves: ShareCurves | None

    @property
    def nbytes(self) -> int:
        """Of the lane's three columns and of this index."""
        rows = {id(row): row.nbytes for row in (*self.rows, self.busy) if row}
        arrays = (self.starts, self.lane.durations, self.lane.kinds, self.reach, self.kinds)
        return sum(rows.values()) + sum(array.nbytes for array in arrays)

    def started(self, times: np.ndarray) -> np.ndarray:
        """How many blocks start at or before each of some ascending int64 times."""
        return count_up_to(self.starts, times, "right")

    def chunks(self, start: int, end: int) -> Iterator[slice]:
        """Slices of the lane that between them hold every block that touches a range."""
        stop = int(self.starts.searchsorted(end, "right"))
        for first in range(int(self.reach.searchsorted(start)) * CHUNK, stop, CHUNK):
            yield slice(first, min(first + CHUNK, stop))

    def rows_of(self, blocks: np.ndarray) -> np.ndarray:
        """The row of each block, or -1 for one that is hidden or merged."""
        order = np.argsort(blocks)
        blocks, found = blocks[order], np.full(len(blocks), -1)
        for depth, row in enumerate(self.rows):
            if not row.merged:
                positions = np.minimum(row.rank(blocks), len(row) - 1)
                found[order[row.to_lane(positions) == blocks]] = depth
                if found.min(initial=0) >= 0:
                    break
        return found

    def block_at(self, depth: int, time: int, tolerance: int = 0) -> int | None:
        """The block of a row that runs at a time, or else the nearest within the tolerance."""
        row = self.rows[depth]
        times = np.array([time], np.int64)
        here = row.sample(times, self.started(times))
        if here.inside[0]:
            return int(here.block[0])
        candidates = []
        if here.started[0] > 0:
            block = int(here.block[0])
            candidates.append((time - int(self.starts[block] + here.duration[0]), block))
        if here.started[0] < len(row):
            block = int(row.to_lane(here.started)[0])
            candidates.append((int(self.starts[block]) - time, block))
        distance, block = min(candidates)
        return block if distance < tolerance or self.starts[block] == time else None


@dataclass(frozen=True)
class TimelineIndex:
    recording: Recording
    lanes: list[LaneIndex]
    shown: np.ndarray  # bool for each kind
    is_instant: np.ndarray  # likewise
    kind_counts: np.ndarray
    kind_times: np.ndarray

    @cached_property
    def length(self) -> int:
        ends = (int(lane.reach[-1]) for lane in self.lanes if len(lane.reach))
        curves = (lane.curves.end for lane in self.lanes if lane.curves)
        return max(1, self.recording.length, *ends, *curves)

    def is_curve(self, lane: int) -> bool:
        """Whether a lane has share curves in place of blocks, all through the run."""
        index = self.lanes[lane]
        return index.curves is not None and not (len(index.starts) or index.lane.total_blocks)

    def is_sampled(self, lane: int, times: np.ndarray) -> np.ndarray:
        """Where a lane's curve is known."""
        shares = self.lanes[lane].lane.shares
        if shares is None or shares.known is None:
            return np.ones(len(times), bool)
        firsts, lasts = np.array(shares.known, np.int64).reshape(-1, 2, 1).swapaxes(0, 1)
        return np.asarray(((firsts <= times) & (times < lasts)).any(axis=0))

    def block_behind(self, lane: int, start: int, end: int) -> BlockRef | None:
        """The block that has most of a lane's curve in a stretch, or else runs there in any curve.

        So a unit that a kernel leaves idle still leads to that kernel.
        """
        group = self.lanes[lane].lane.group
        others = (each for each in self.lanes if each.lane.group == group)
        for curves in filter(None, (each.curves for each in (self.lanes[lane], *others))):
            kinds, shares = curves.between(np.array([start, end], np.int64))
            if shares.any():
                return self._block_of(kinds[shares[:, 0].argmax()], start, end)
        return None

    def _block_of(self, kind: int, start: int, end: int) -> BlockRef | None:
        for number, lane in enumerate(self.lanes):
            for depth in range(len(lane.rows)) if kind in lane.kinds else ():
                block = lane.block_at(depth, start, end - start)
                if block is not None and lane.lane.kinds[block] == kind:
                    return BlockRef(number, block)
        return None

    def is_titles(self, lane: int) -> bool:
        """Whether a lane only names the runs."""
        index, kinds = self.lanes[lane], self.recording.kinds
        unworked = index.busy is None and len(index.kinds) > 0
        return unworked and all(kinds[kind].category == RUN for kind in index.kinds)

    def can_work(self, lane: int) -> bool:
        """False for one that holds only titles or instants, and so is never busy or idle."""
        index = self.lanes[lane]
        return not (self.is_titles(lane) or 0 < index.instants == len(index.starts))

    def kind_of(self, block: BlockRef) -> BlockKind:
        return self.recording.kinds[self.recording.lanes[block.lane].kinds[block.number]]

    def extent(self, block: BlockRef) -> tuple[int, int]:
        lane = self.recording.lanes[block.lane]
        start = int(lane.starts[block.number])
        return start, start + int(lane.durations[block.number])

    def busy_shares(
        self, lane: int, edges: np.ndarray, sample: RowSample | None = None
    ) -> np.ndarray:
        """The share of the time that a lane works between each pair of ascending int64 edges.

        `sample` saves a search where the caller has already sampled the busy row at the edges.
        """
        index, detail = self.lanes[lane], self.recording.detail
        if index.curves and self.is_curve(lane):
            return np.asarray(index.curves.between(edges)[1].sum(axis=0))
        if detail is not None and detail[0] <= edges[0] and edges[-1] <= detail[1]:
            detail = None
        widths = edges[1:] - edges[:-1]
        if index.busy is None:
            worked, working = np.zeros((2, len(widths)))
        else:
            if sample is None or detail is not None:
                held = edges if detail is None else np.clip(edges, *detail)
                sample = index.busy.sample(held, index.started(held))
            worked = sample.covered[1:] - sample.covered[:-1]
            working = sample.inside[:-1].astype(float)
        if detail is not None:
            overview = index.lane.overview
            if overview is None or not len(overview):
                overview = np.array([index.lane.busy or 0.0])
            knots = np.linspace(0, self.length, len(overview) + 1)
            totals = np.concatenate(([0.0], np.cumsum(overview, dtype=float))) * knots[1]
            for outside in (np.minimum(edges, detail[0]), np.maximum(edges, detail[1])):
                worked = worked + np.diff(np.interp(outside, knots, totals))
            slices = np.clip(knots.searchsorted(edges[:-1], "right") - 1, 0, len(overview) - 1)
            is_held = (edges[:-1] >= detail[0]) & (edges[:-1] < detail[1])
            working = np.where(is_held, working, overview[slices])
        # Zoomed far in, two edges fall in one tick. The share is then that of the tick.
        return np.divide(worked, widths, out=working, where=widths > 0)

    def busy_share(self, lane: int, start: int, end: int) -> float:
        return float(self.busy_shares(lane, np.array([start, end], np.int64))[0])


def is_internal(recording: Recording, kind: BlockKind) -> bool:
    return kind.site < 0 or recording.sites[kind.site].span is None


def count_blocks(recording: Recording) -> int:
    return sum(len(lane.starts) for lane in recording.lanes)


def build_index(recording: Recording, hide_internal: bool = False) -> Steps[TimelineIndex]:
    kinds = recording.kinds
    shown = np.array([not (hide_internal and is_internal(recording, k)) for k in kinds], bool)
    works = np.array([kind.category not in NOT_WORK for kind in kinds], bool)
    is_instant = np.array([kind.category == INSTANT for kind in kinds], bool)
    counts, times = np.zeros(len(kinds), np.int64), np.zeros(len(kinds))
    lanes = []
    for lane in recording.lanes:
        lane_counts = np.zeros(len(kinds), np.int64)
        starts = np.require(lane.starts, np.int64, ("C", "A"))
        reach = []
        for part in _chunks(lane):
            lane_counts += np.bincount(lane.kinds[part], minlength=len(kinds))
            times += np.bincount(lane.kinds[part], lane.durations[part], len(kinds))
            reach.append((starts[part] + lane.durations[part]).max())
            yield 0
        counts += lane_counts
        present = np.flatnonzero(lane_counts)

        packer = Packer()
        for part in _chunks(lane):
            yield from packer.add(*_blocks(lane, part, shown, present))
            yield part.stop - part.start
        rows = yield from packer.build(starts)

        if rows and packer.top_row_covers_all and (shown == works)[present].all():
            busy: Row | None = rows[0]
        else:
            union = Union()
            for part in _chunks(lane):
                union.add(*_blocks(lane, part, works, present))
                yield 0
            busy = yield from union.build(starts)
        ends = np.maximum.accumulate(np.array(reach, np.int64))
        nests, instants = packer.top_row_covers_all, int(lane_counts[is_instant].sum())
        curves = ShareCurves(lane.shares) if lane.shares and len(lane.shares.starts) else None
        lanes.append(LaneIndex(lane, starts, rows, busy, nests, ends, present, instants, curves))
    return TimelineIndex(recording, lanes, shown, is_instant, counts, times)


def _chunks(lane: Lane) -> Iterator[slice]:
    count = len(lane.starts)
    return (slice(first, min(first + CHUNK, count)) for first in range(0, count, CHUNK))


def _blocks(
    lane: Lane, part: slice, wanted: np.ndarray, present: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbers, starts and ends of a chunk's blocks of the wanted kinds."""
    numbers = np.arange(part.start, part.stop, dtype=np.uint32)
    starts = lane.starts[part].astype(np.int64, copy=False)
    ends = starts + lane.durations[part]
    if wanted[present].all():
        return numbers, starts, ends
    keep = np.flatnonzero(wanted.take(lane.kinds[part]))
    return numbers[keep], starts[keep], ends[keep]
