"""Rows of blocks that do not overlap, and how a lane's blocks are packed into them."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from .steps import Steps

MAX_ROWS = 128  # deeper blocks are merged into one more row
_RECENT = 6
_LONG_AGO = np.iinfo(np.int64).min


def count_up_to(items: np.ndarray, keys: np.ndarray, side: Literal["left", "right"]) -> np.ndarray:
    """`items.searchsorted(keys, side)` for ascending keys, quicker where few items lie between."""
    # Keys of another type would make NumPy convert all the items.
    keys = keys.astype(items.dtype, copy=False)
    if len(keys) < 64:
        return items.searchsorted(keys, side)
    first, last = items.searchsorted(keys[:: len(keys) - 1], side).tolist()
    if last - first > len(keys) // 2:
        return items[first:last].searchsorted(keys, side) + first
    places = keys.searchsorted(items[first:last], "left" if side == "right" else "right")
    steps = np.bincount(places, minlength=len(keys))
    steps[0] += first
    return steps.cumsum()


class RowSample(NamedTuple):
    """A row at each of several instants."""

    started: np.ndarray  # how many of its blocks start at or before the instant
    block: np.ndarray  # the last of those, as an index into the lane
    duration: np.ndarray  # of that block
    inside: np.ndarray  # whether it still runs
    covered: np.ndarray  # the time that the row's blocks cover up to the instant


@dataclass(frozen=True)
class Row:
    """Never empty. It shares the lane's starts, so a block costs at most 12 bytes more."""

    lane_starts: np.ndarray
    blocks: np.ndarray | None  # ascending indices into the lane; None where it holds them all
    before: np.ndarray  # the summed durations before each block, then their total
    merged: bool = False  # an entry is a run of overlapping blocks, named by its first

    def __len__(self) -> int:
        return len(self.before) - 1

    @property
    def nbytes(self) -> int:
        return self.before.nbytes + (0 if self.blocks is None else self.blocks.nbytes)

    def to_lane(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.blocks is None else self.blocks.take(positions).astype(np.intp)

    def rank(self, lane_counts: np.ndarray) -> np.ndarray:
        """How many of the lane's first `lane_counts` blocks are in this row. They must ascend."""
        if self.blocks is None:
            return lane_counts
        return count_up_to(self.blocks, lane_counts, "left")

    def sample(self, times: np.ndarray, lane_counts: np.ndarray) -> RowSample:
        """`lane_counts` is the number of the lane's blocks that start at or before each time."""
        started = self.rank(lane_counts)
        last = np.maximum(started - 1, 0)
        block = self.to_lane(last)
        through = self.before.take(started).astype(np.int64, copy=False)
        duration = through - self.before.take(last)
        left = np.maximum(self.lane_starts.take(block) + duration - times, 0)
        np.minimum(left, duration, out=left)
        return RowSample(started, block, duration, left > 0, through - left)


def latest_running(
    starts: np.ndarray,
    durations: np.ndarray,
    times: np.ndarray,
    started: np.ndarray,
    busy: RowSample,
) -> np.ndarray:
    """At each time, the running block of a lane that began last. `busy` samples its busy row."""
    block = np.maximum(started - 1, 0)
    unsure = np.flatnonzero(busy.inside & (starts.take(block) + durations.take(block) <= times))
    if len(unsure):
        # It is among the last few to begin, or else it is taken to be the outermost.
        recent = np.maximum(block.take(unsure)[:, None] - np.arange(_RECENT), 0)
        running = starts.take(recent) + durations.take(recent) > times[unsure, None]
        latest = recent[:, 0] - running.argmax(axis=1)
        block[unsure] = np.where(running.any(axis=1), latest, busy.block.take(unsure))
    return block


class _Collector:
    """Gathers a row piece by piece."""

    def __init__(self) -> None:
        self.free_at = _LONG_AGO
        self._pieces: deque[tuple[np.ndarray, np.ndarray]] = deque()
        self._count = 0
        self._total = 0

    def add(self, blocks: np.ndarray, durations: np.ndarray, keep: np.ndarray | slice) -> None:
        """Counts all the durations, and makes an entry for the blocks that `keep` picks."""
        through = np.cumsum(durations)
        kept = blocks[keep]
        self._pieces.append((kept, (through - durations + self._total)[keep]))
        self._count += len(kept)
        self._total += int(through[-1])

    def build(self, lane_starts: np.ndarray, merged: bool = False) -> Steps[Row | None]:
        if not self._count:
            return None
        before = np.empty(self._count + 1, np.uint32 if self._total < 1 << 32 else np.int64)
        blocks = None if self._count == len(lane_starts) else np.empty(self._count, np.uint32)
        filled = 0
        while self._pieces:
            some_blocks, some_before = self._pieces.popleft()
            place = slice(filled, filled + len(some_blocks))
            before[place] = some_before
            if blocks is not None:
                blocks[place] = some_blocks
            filled = place.stop
            yield 0
        before[-1] = self._total
        return Row(lane_starts, blocks, before, merged)


class Union:
    """Merges blocks, given in order of start, into the stretches that they cover."""

    def __init__(self) -> None:
        self._row = _Collector()

    def add(self, blocks: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> None:
        if not len(blocks):
            return
        reach = np.maximum.accumulate(np.concatenate(([self._row.free_at], ends)))
        self._row.add(blocks, reach[1:] - np.maximum(reach[:-1], starts), starts > reach[:-1])
        self._row.free_at = int(reach[-1])

    def build(self, lane_starts: np.ndarray) -> Steps[Row | None]:
        return self._row.build(lane_starts, merged=True)


class Packer:
    """Puts each block, given in order of start, in the first row that is free."""

    def __init__(self) -> None:
        self.top_row_covers_all = True
        self._rows: list[_Collector] = []
        self._too_deep = Union()

    def add(self, blocks: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Steps[None]:
        for depth in range(MAX_ROWS):
            if not len(blocks):
                return
            if depth == len(self._rows):
                self._rows.append(_Collector())
            row = self._rows[depth]
            taken, others_are_inside = _first_fit(starts, ends, row.free_at)
            if depth == 0 and not others_are_inside:
                self.top_row_covers_all = False
            if taken.all():
                row.add(blocks, ends - starts, slice(None))
                row.free_at = int(ends[-1])
                return
            chosen, left = np.flatnonzero(taken), np.flatnonzero(~taken)
            if len(chosen):
                row.add(blocks[chosen], ends[chosen] - starts[chosen], slice(None))
                row.free_at = int(ends[chosen[-1]])
            blocks, starts, ends = blocks[left], starts[left], ends[left]
            yield 0
        self._too_deep.add(blocks, starts, ends)

    def build(self, lane_starts: np.ndarray) -> Steps[list[Row]]:
        rows = []
        sources: list[_Collector | Union] = [*self._rows, self._too_deep]
        for source in sources:
            if row := (yield from source.build(lane_starts)):
                rows.append(row)
        return rows


def _first_fit(starts: np.ndarray, ends: np.ndarray, free_at: int) -> tuple[np.ndarray, bool]:
    """Which blocks a row takes, and whether each of the others lies inside one of the row's."""
    reach = np.maximum.accumulate(np.concatenate(([free_at], ends[:-1])))
    clear = starts >= reach
    if (clear | (ends <= reach)).all():
        return clear, True

    # Each block names the first that fits after it. Following that chain one block at a time
    # would need a Python loop, so the stride doubles instead: 1 link, 2, 4, ...
    count = len(starts)
    jump = np.append(np.maximum(starts.searchsorted(ends), np.arange(1, count + 1)), count)
    chain = starts.searchsorted([free_at])
    while chain[-1] < count:
        chain = np.concatenate((chain, jump.take(chain)))
        jump = jump.take(jump)
    taken = np.zeros(count + 1, bool)
    taken[chain] = True
    return taken[:count], False
