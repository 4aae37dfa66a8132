"""One thread's blocks, in bounded memory: short ones are merged as they grow many."""

from __future__ import annotations

from array import array

import numpy as np

MOST_BLOCKS = 16_000  # of one thread
START, LENGTH, KIND, COUNT = range(4)


class Blocks:
    """They come in order, and do not overlap. Merging keeps each kind's time and count exact."""

    def __init__(self) -> None:
        self._words, self._most, self._window = array("q"), 4 * MOST_BLOCKS, 1000
        self.end = 0

    def add(self, start: int, end: int, kind: int, count: int) -> None:
        if start < self.end:
            start = self.end
        self.end = end = max(start, end)
        self._words.extend((start, end - start, kind, count))
        if len(self._words) > self._most:
            self._shrink()

    def rows(self) -> np.ndarray:
        return np.frombuffer(self._words.tobytes(), np.int64).reshape(-1, 4)

    def _shrink(self) -> None:
        rows = self.rows()
        while len(rows) > MOST_BLOCKS // 2 and self._window <= self.end - rows[0, START]:
            is_short = rows[:, LENGTH] < self._window
            rows = merged(rows, is_short, np.diff(rows[:, START] // self._window) != 0)
            self._window *= 1 + (len(rows) > MOST_BLOCKS // 2)
        self._words = array("q", rows.tobytes())
        self._most = 4 * max(MOST_BLOCKS, 2 * len(rows))  # each kind keeps at least one


def gaps(rows: np.ndarray) -> np.ndarray:
    """Between each row and the next."""
    return np.diff(rows[:, START]) - rows[:-1, LENGTH]


def merged(rows: np.ndarray, may_merge: np.ndarray, is_cut: np.ndarray) -> np.ndarray:
    """Each unbroken stretch of rows that may merge becomes one row for each kind in it.

    `is_cut` breaks a stretch between a row and the next. A stretch keeps its two ends.
    """
    is_first = np.concatenate(([True], is_cut | ~may_merge[1:] | ~may_merge[:-1]))
    stretches = np.cumsum(is_first) - 1
    keys = stretches * (rows[:, KIND].max() + 1) + rows[:, KIND]
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    sums = np.zeros((len(firsts), 4), np.int64)
    np.add.at(sums, which, rows * [0, 1, 0, 1])
    sums[:, KIND] = rows[firsts, KIND]
    order = np.argsort(firsts)
    result, within = sums[order], stretches[firsts[order]]

    # The time that no block covers is shared out evenly between the blocks of its stretch.
    sizes = np.bincount(within)
    heads = np.cumsum(sizes) - sizes
    inner = np.where(is_first[1:], 0, gaps(rows))
    spare = np.bincount(stretches[1:], inner, len(sizes)).astype(np.int64)
    steps = result[:, LENGTH] + (spare // np.maximum(sizes - 1, 1))[within]
    before = np.cumsum(steps) - steps
    result[:, START] = (rows[is_first, START] - before[heads])[within] + before
    return result
