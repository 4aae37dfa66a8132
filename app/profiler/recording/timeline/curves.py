"""A lane's share curves, summed up so that the mean over any stretch takes two look-ups."""

from __future__ import annotations

import numpy as np

from .. import Shares


class ShareCurves:
    """One curve for each kind. They are laid end to end, so that one search serves them all."""

    def __init__(self, shares: Shares) -> None:
        self._kinds, which = np.unique(shares.kinds, return_inverse=True)
        starts = shares.starts.astype(np.int64)
        ends = starts + shares.durations.astype(np.int64)
        self._origin, self.end = int(starts.min()), int(ends.max())
        self._firsts = np.full(len(self._kinds), self.end)
        self._lasts = np.full(len(self._kinds), self._origin)
        np.minimum.at(self._firsts, which, starts)
        np.maximum.at(self._lasts, which, ends)
        self._period = float(self.end - self._origin + 1)
        times = np.concatenate([starts, ends]) - self._origin + np.tile(which, 2) * self._period
        values = np.nan_to_num(shares.values.astype(float)).clip(0, 1)
        order = np.argsort(times, kind="stable")
        levels = np.concatenate([values, -values])[order].cumsum()
        self._knots = times[order]
        self._areas = np.concatenate([[0], (levels[:-1] * np.diff(self._knots)).cumsum()])

    def between(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kinds that occur, and as [kind, stretch] their mean shares between the edges.

        Where two edges fall in one tick, the share is that of the tick.
        """
        present = np.flatnonzero((self._firsts <= edges[-1]) & (self._lasts > edges[0]))
        starts, ends = edges[:-1], np.maximum(edges[1:], edges[:-1] + 1)
        shifts = present[:, None] * self._period - self._origin
        before, after = (
            np.interp(times.clip(self._origin, self.end) + shifts, self._knots, self._areas)
            for times in (starts, ends)
        )
        means = (after - before) / (ends - starts)
        return self._kinds[present], np.where(means > 1e-5, means, 0)
