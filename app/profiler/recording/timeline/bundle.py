"""Many small lanes, laid end to end so that one search serves them all.

A GPU has over a hundred multiprocessors, and NumPy's cost is more by the call than by the item.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .index import LaneIndex
from .rows import Row, latest_running

MOST_BLOCKS = 1_500_000  # they are copied, within one frame


class FoldedLanes(NamedTuple):
    """Each array is [lane, instant], and numbers the blocks as their own lanes do."""

    started: np.ndarray  # how many blocks start at or before the instant
    block: np.ndarray  # one that is running, where any is
    inside: np.ndarray  # whether the lane works
    covered: np.ndarray  # its busy time so far, plus a constant


class Bundle:
    """Of lanes that each have some work. Check `can_hold` first."""

    def __init__(self, lanes: Sequence[LaneIndex], length: int) -> None:
        self._length = length
        self._shifts = np.arange(len(lanes))[:, None] * (length + 2)
        self._firsts = np.cumsum([0, *(len(lane.starts) for lane in lanes[:-1])])[:, None]
        shifted = zip(lanes, self._shifts[:, 0].tolist(), strict=True)
        self._starts = np.concatenate([lane.starts + shift for lane, shift in shifted])
        self._durations = np.concatenate([lane.lane.durations for lane in lanes])
        blocks, spells = [], []
        for lane, first in zip(lanes, self._firsts[:, 0].tolist(), strict=True):
            assert lane.busy
            blocks.append(lane.busy.to_lane(np.arange(len(lane.busy))) + first)
            spells.append(np.diff(lane.busy.before.astype(np.int64)))
        before = np.concatenate([[0], *spells]).cumsum()
        self._busy = Row(self._starts, np.concatenate(blocks), before, merged=True)

    @staticmethod
    def can_hold(lanes: Sequence[LaneIndex], length: int) -> bool:
        is_small = sum(len(lane.starts) for lane in lanes) <= MOST_BLOCKS
        return is_small and len(lanes) * (length + 2) < 1 << 62

    def sample(self, times: np.ndarray, exact: bool) -> FoldedLanes:
        """Unless `exact`, the block is the last to have begun, though it may have ended."""
        shifted = (times.clip(-1, self._length) + self._shifts).ravel()
        started = self._starts.searchsorted(shifted, "right")
        busy = self._busy.sample(shifted, started)
        if exact:
            block = latest_running(self._starts, self._durations, shifted, started, busy)
        else:
            block = started - 1
        shape = len(self._shifts), len(times)
        return FoldedLanes(
            started.reshape(shape) - self._firsts,
            np.maximum(block.reshape(shape) - self._firsts, 0),
            busy.inside.reshape(shape),
            busy.covered.reshape(shape),
        )
