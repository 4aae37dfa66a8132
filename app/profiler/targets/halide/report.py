"""Adds up the reports that Halide's profiler prints, one after each run."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field

_TOTAL = re.compile(r"total time: ([\d.e+-]+) ms\s+samples: (\d+)")
_ROW = re.compile(r"^\s+(.+?):\s+[\d.e+-]+ms\s+\(\s*([\d.]+)%\)(.*)$", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_HEADING = re.compile(r"^\s*\[(.*?) :.*$", re.MULTILINE)
_COPIES = "buffer copies "
_FIGURE = re.compile(r"(peak|num|stack):\s*([\d.]+)")


@dataclass
class FuncRow:
    samples: float = 0.0
    peak_bytes: int = 0
    allocations: int = 0  # on the heap, in one run

    def add(self, samples: float, rest: str) -> None:
        figures = {key: float(value) for key, value in _FIGURE.findall(rest)}
        self.samples += samples
        memory = figures.get("peak", 0) + figures.get("stack", 0)
        self.peak_bytes = max(self.peak_bytes, int(memory))
        self.allocations = max(self.allocations, int(figures.get("num", 0)))


@dataclass
class ProfilerTotals:
    runs: int = 0
    samples: int = 0
    rows: dict[str, FuncRow] = field(default_factory=dict)  # Funcs, and Halide's own overheads
    # The samples of copies, by buffer and direction.
    copies: dict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))

    def add(self, report: str) -> None:
        total = _TOTAL.search(report)
        if total is None:
            return
        samples = int(total[2])
        self.runs += 1
        self.samples += samples
        # With a GPU, the rows come in sections, and each heading has the sum of its rows.
        parts = ["funcs", *_HEADING.split(_COLOUR.sub("", report[total.end() :]))]
        for heading, section in zip(parts[::2], parts[1::2], strict=True):
            for name, percent, rest in _ROW.findall(section):
                own = samples * float(percent) / 100
                if heading.startswith(_COPIES):
                    self.copies[name, heading.removeprefix(_COPIES)] += own
                else:
                    self.rows.setdefault(name, FuncRow()).add(own, rest)
