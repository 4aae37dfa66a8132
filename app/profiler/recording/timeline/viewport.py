"""The stretch of a timeline that is on screen."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

MIN_SPAN = 4.0


@dataclass(frozen=True)
class Viewport:
    """It starts at `origin + fraction`, kept apart since a float cannot hold ticks past 2**53.

    A position is 0 at the left edge and 1 at the right.
    """

    origin: int = 0
    fraction: float = 0.0
    span: float = 1.0

    @classmethod
    def between(cls, start: int, end: int, margin: float = 0.0) -> Viewport:
        span = max(float(end - start), MIN_SPAN if margin else 1.0)
        extra = span * (1 + 2 * margin) - (end - start)
        return cls(start, 0.0, span * (1 + 2 * margin))._moved(-extra / 2 if margin else 0.0)

    @property
    def start(self) -> int:
        return self.origin

    @property
    def end(self) -> int:
        return self.origin + math.ceil(self.fraction + self.span - 1e-6)

    def time_at(self, position: float) -> int:
        return self.origin + math.floor(self.fraction + position * self.span)

    def position_of(self, time: int) -> float:
        return (time - self.origin - self.fraction) / self.span

    def positions_of(self, times: np.ndarray) -> np.ndarray:
        return (times - self.origin - self.fraction) / self.span

    def edges(self, pixels: int) -> np.ndarray:
        """The tick at the left of each pixel, and at the right of the last."""
        offsets = self.fraction + np.arange(pixels + 1) * (self.span / pixels)
        return (offsets + 1e-9).astype(np.int64) + self.origin

    def panned(self, positions: float) -> Viewport:
        return self._moved(positions * self.span)

    def zoomed(self, factor: float, position: float = 0.5) -> Viewport:
        """`factor` times closer, with the time at `position` staying where it is."""
        span = max(self.span / factor, min(MIN_SPAN, self.span))
        return Viewport(self.origin, self.fraction, span)._moved((self.span - span) * position)

    def centred_on(self, time: int) -> Viewport:
        return Viewport(time, 0.0, self.span).panned(-0.5)

    def within(self, length: int) -> Viewport:
        if self.span >= length:
            return Viewport(0, 0.0, float(length))
        if self.origin < 0:
            return Viewport(0, 0.0, self.span)
        if self.position_of(length) < 1:
            return Viewport(length, 0.0, self.span).panned(-1)
        return self

    def ticks(self, at_most: int) -> range:
        """Round times for a ruler: multiples of 1, 2 or 5 times a power of ten."""
        least = max(self.span / max(at_most, 1), 1.0)
        power = 10 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        return range(self.origin // step * step, self.end + 1, step)

    def _moved(self, ticks: float) -> Viewport:
        whole = math.floor(self.fraction + ticks)
        return Viewport(self.origin + whole, self.fraction + ticks - whole, self.span)
