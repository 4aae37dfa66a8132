"""The histogram of run times and the curve of memory. Importing pyqtgraph is slow: do it late."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor

from ...profiler.formats.units import format_bytes
from ...profiler.recording import Counter, Timing
from .. import theme
from .text import format_time

_MOST_POINTS = 2000


class _Axis(pg.AxisItem):
    """Of whole numbers: nanoseconds where `unit` is "ns", or else a plain count."""

    def __init__(self, side: str) -> None:
        super().__init__(side, maxTickLength=4)
        self.unit = "cycles"
        self.setStyle(maxTextLevel=0, maxTickLevel=0, hideOverlappingLabels=True)

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        largest = round(max(values, default=0))
        return [
            format_time(int(value), self.unit, spacing, largest) if value == int(value) else ""
            for value in values
        ]


class _Chart(pg.PlotWidget):
    def __init__(self) -> None:
        self.x_axis, self.y_axis = _Axis("bottom"), _Axis("left")
        super().__init__(axisItems={"bottom": self.x_axis, "left": self.y_axis}, enableMenu=False)
        self.setMouseEnabled(x=True, y=False)
        self.getPlotItem().setContentsMargins(4, 8, 12, 4)
        self.setMinimumSize(160, 70)

    def reset(self) -> None:
        look = theme.current()
        self.getPlotItem().clear()
        self.setBackground(look.base)
        for axis in (self.x_axis, self.y_axis):
            axis.setPen(look.border)
            axis.setTextPen(look.muted)
            axis.setTickFont(self.font())


def histogram(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Counts, bin edges, and how many runs were so slow that they would squash the rest."""
    samples = samples[np.isfinite(samples)]
    low, lower, upper = np.percentile(samples, (0, 25, 75))
    high = min(samples.max(), max(upper + 6 * (upper - lower), low * 1.05))
    bins = int(np.clip(4 * np.sqrt(len(samples)), 10, 60))
    counts, edges = np.histogram(samples, bins, (low, max(high, low * 1.001 + 1e-12)))
    return counts, edges, len(samples) - int(counts.sum())


class Histogram(_Chart):
    def show_runs(self, timing: Timing, samples: np.ndarray) -> int:
        """Returns how many runs lie beyond the right edge."""
        self.reset()
        look = theme.current()
        counts, edges, beyond = histogram(samples * 1e9)
        self.x_axis.unit = "ns"
        fill = theme.mix(look.accent, look.base, 0.3)
        bars = pg.BarGraphItem(
            x0=edges[:-1], x1=edges[1:], height=counts, brush=fill, pen=look.base
        )
        self.addItem(bars)
        pen = pg.mkPen(look.text, style=Qt.PenStyle.DashLine)
        options = {"position": 0.92, "color": look.text, "anchors": [(0, 0.5), (0, 0.5)]}
        self.addItem(
            pg.InfiniteLine(timing.median * 1e9, pen=pen, label="median", labelOpts=options)
        )
        self.setXRange(edges[0], edges[-1], padding=0.03)
        self.setYRange(0, counts.max() * 1.2, padding=0)
        return beyond


class MemoryChart(_Chart):
    def show_counters(self, counters: list[Counter], length: int, unit: str) -> list[QColor]:
        """Returns the colour of each curve."""
        self.reset()
        self.x_axis.unit = unit
        colours = [theme.series_colour(number) for number in range(len(counters))]
        if len(counters) == 1:
            colours = [QColor(theme.current().good)]  # as in the timeline
        peak = 1.0
        for counter, colour in zip(counters, colours, strict=True):
            # Each step keeps the highest of the values that it stands for.
            firsts = np.arange(0, len(counter.times), -(-len(counter.times) // _MOST_POINTS))
            values = np.nan_to_num(np.fmax.reduceat(counter.values, firsts), posinf=0.0)
            times = np.append(counter.times[firsts], max(length, counter.times[-1])).astype(float)
            wash = QColor(colour)
            wash.setAlpha(60)
            curve = pg.PlotCurveItem(
                times, values, stepMode="center", pen=colour, brush=wash, fillLevel=0
            )
            self.addItem(curve)
            peak = max(peak, values.max())
        self.y_axis.setTicks([[(v, format_bytes(v)) for v in (0, peak / 2, peak)]])
        self.setXRange(0, max(length, 1), padding=0.01)
        self.setYRange(0, peak * 1.1, padding=0)
        return colours
