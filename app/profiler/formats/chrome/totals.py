"""The figures of an imported trace: what its blocks add up to."""

from __future__ import annotations

import numpy as np

from ...recording import Cell, KernelStats, Recording, Table
from .interning import Codes

_MOST_NAMES = 1000


def add_totals(recording: Recording) -> None:
    names = Codes()
    name_of_kind = names.of((kind.name, kind.category) for kind in recording.kinds)
    counts, totals = np.zeros(len(names), np.int64), np.zeros(len(names))
    shortest, longest = np.full(len(names), np.inf), np.zeros(len(names))
    for lane in recording.lanes:
        name, durations = name_of_kind[lane.kinds], lane.durations.astype(float)
        np.add.at(counts, name, 1)
        np.add.at(totals, name, durations)
        np.minimum.at(shortest, name, durations)
        np.maximum.at(longest, name, durations)

    keys, ranked = list(names), np.argsort(-totals, kind="stable").tolist()
    unit, ticks = ("cycles", 1) if recording.unit == "cycles" else ("µs", 1000)
    rows: list[list[Cell]] = [
        [*keys[code], int(counts[code]), float(totals[code] / ticks), float(longest[code] / ticks)]
        for code in ranked[:_MOST_NAMES]
    ]
    if rows:
        headers = ["Name", "Category", "Blocks", f"Total {unit}", f"Longest {unit}"]
        title = "Time by name, with nested blocks"
        if len(ranked) > len(rows):
            title += f": the first {len(rows):,} of {len(ranked):,}"
        recording.tables.append(Table(title, recording.timeline_basis, headers, rows))
    if recording.unit == "ns":
        recording.kernels = [
            KernelStats(
                keys[code][0],
                int(counts[code]),
                float(totals[code] / 1e9),
                float(shortest[code] / 1e9),
                float(longest[code] / 1e9),
            )
            for code in ranked
            if keys[code][1].lower() == "kernel"
        ]
