"""Adds up the reports that Halide's profiler prints, one after each run."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

_TOTAL = re.compile(r"total time: ([\d.e+-]+) ms\s+samples: (\d+)")
_ROW = re.compile(r"^\s+(.+?):\s+[\d.e+-]+ms\s+\(\s*([\d.]+)%\)(.*)$", re.MULTILINE)
_FIGURE = re.compile(r"(threads|peak|num|stack):\s*([\d.]+)")


@dataclass
class Row:
    samples: float = 0.0
    thread_samples: float = 0.0
    peak_bytes: int = 0
    allocations: int = 0  # on the heap, in one run


@dataclass
class Totals:
    runs: int = 0
    samples: int = 0
    rows: dict[str, Row] = field(default_factory=dict)  # Funcs, and Halide's own overheads

    def add(self, report: str) -> None:
        total = _TOTAL.search(report)
        if total is None:
            return
        samples = int(total[2])
        self.runs += 1
        self.samples += samples
        for name, percent, rest in _ROW.findall(report, total.end()):
            row = self.rows.setdefault(name, Row())
            figures = {key: float(value) for key, value in _FIGURE.findall(rest)}
            own = samples * float(percent) / 100
            row.samples += own
            row.thread_samples += own * figures.get("threads", 1)
            memory = figures.get("peak", 0) + figures.get("stack", 0)
            row.peak_bytes = max(row.peak_bytes, int(memory))
            row.allocations = max(row.allocations, int(figures.get("num", 0)))
