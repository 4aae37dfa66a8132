"""Divides a run's cycles among its operations, and among the limits that experiments found.

A cycle belongs to the block that was next to retire. Its loop's verdict says how much of it goes
to each limit. Within the block, a limit's cycles go to the operations that press on that limit.
"""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from .verdicts import Experiments, Verdict


class Figure(IntEnum):
    """The columns of `tally`. The first five are cycles."""

    MEMORY = 0
    UNIT = 1
    DEPENDENCES = 2
    FRONT_END = 3
    UNEXAMINED = 4
    INSTRUCTIONS = 5
    L1_MISSES = 6
    L2_MISSES = 7
    L3_MISSES = 8
    MISPREDICTS = 9


def cycles_of(figures: np.ndarray) -> np.ndarray:
    return figures[..., : Figure.INSTRUCTIONS].sum(axis=-1)


def tally(experiments: Experiments, verdicts: Mapping[int, Verdict]) -> np.ndarray:
    """A row of `Figure`s for each operation. A miss counts even if a prefetcher saw it coming."""
    records, blocks = experiments.outcome.uops, experiments.outcome.blocks
    loops, runs = experiments.loops, experiments.runs
    figures = np.zeros((len(records), len(Figure)))
    beyond = np.cumsum(records["fetched"][:, ::-1], axis=1)[:, ::-1]
    figures[:, Figure.L1_MISSES : Figure.L3_MISSES + 1] = beyond
    figures[:, Figure.MISPREDICTS] = records["mispredicts"]
    figures[:, Figure.INSTRUCTIONS] = runs * loops.is_first

    parts = np.zeros((loops.count, Figure.INSTRUCTIONS))
    parts[:, Figure.UNEXAMINED] = 1
    limiting = np.zeros((loops.count, experiments.pressure.shape[1]), bool)
    for loop, verdict in verdicts.items():
        parts[loop] = 0
        for limit, part in verdict.parts().items():
            parts[loop, Figure[limit.upper().replace(" ", "_")]] = part
        units = next((gain.units for gain in (verdict.cause, *verdict.gains) if gain.units), ())
        limiting[loop, list(units)] = True
    gaps = records["cycles"].astype(float)
    claims = {
        Figure.MEMORY: records["memory_cycles"] + beyond[:, 0],
        Figure.UNIT: (experiments.pressure * limiting[loops.of]).sum(axis=1),
        Figure.DEPENDENCES: gaps - records["memory_cycles"],
        Figure.FRONT_END: records["slots"],
        Figure.UNEXAMINED: gaps,
    }
    # A block may begin before its loop does.
    is_new = np.diff(loops.of, prepend=-1) != 0
    is_new[blocks["first"]] = True
    piece = np.cumsum(is_new) - 1
    for figure, claim in claims.items():
        weights = claim + 1e-9 * gaps + 1e-18
        own = weights / np.bincount(piece, weights)[piece]
        figures[:, figure] = own * np.bincount(piece, gaps)[piece] * parts[loops.of, figure]
    return loops.charged(figures, runs)
