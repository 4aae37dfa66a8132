"""Divides a run's cycles among its operations, and says what bound each of them.

A cycle belongs to the block that was next to retire. Of a block's cycles:

- what its busiest units need in any case is bound by one unit, and goes to the operations that use
  them; if issuing takes longer than that, it is the front end instead;
- of the rest, those in which retirement awaited a line from beyond L1 are bound by memory;
- then those lost to mispredictions and to decoding are bound by the front end;
- what remains is latency that nothing hid, and is bound by dependences.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from .model.layout import FINE
from .model.machine import Machine
from .simulation import Outcome
from .uops import Uop


class Figure(IntEnum):
    """The columns of `tally`. The first four are cycles."""

    MEMORY = 0
    UNIT = 1
    DEPENDENCES = 2
    FRONT_END = 3
    INSTRUCTIONS = 4
    L1_MISSES = 5
    L2_MISSES = 6
    L3_MISSES = 7
    MISPREDICTS = 8


def cycles_of(figures: np.ndarray) -> np.ndarray:
    return figures[..., : Figure.INSTRUCTIONS].sum(axis=-1)


def tally(machine: Machine, uops: Sequence[Uop], outcome: Outcome) -> np.ndarray:
    """A row of `Figure`s for each operation. A miss counts even if a prefetcher saw it coming."""
    records = outcome.uops
    figures = np.zeros((len(records), len(Figure)))
    beyond = np.cumsum(records["fetched"][:, ::-1], axis=1)[:, ::-1]
    figures[:, Figure.L1_MISSES : Figure.L3_MISSES + 1] = beyond
    figures[:, Figure.MISPREDICTS] = records["mispredicts"]
    for block in outcome.blocks[outcome.blocks["runs"] > 0]:
        own = slice(block["first"], block["end"])
        _divide_block(machine, block, uops[own], records[own], figures[own])
    return figures


def _divide_block(
    machine: Machine, block: np.void, uops: Sequence[Uop], records: np.ndarray, figures: np.ndarray
) -> None:
    runs = np.float64(block["runs"])
    traced = [uop.traced for uop in uops]
    figures[:, Figure.INSTRUCTIONS] = [
        runs * (index == 0 or one is not traced[index - 1]) for index, one in enumerate(traced)
    ]
    gaps = records["cycles"].astype(float)
    if gaps.sum() <= 0:
        return
    on_units = _on_busiest_units(uops, runs * records["busy"] + records["extra_cost"] / (1 << FINE))
    issuing = runs * np.maximum(records["slots"] / machine.core.dispatch_width, 1e-9)
    if uops[-1].traced.instruction.near_branch_target == block["address"]:
        fetching = machine.core.taken_branch + (block["slots"] - 1) // machine.core.fetch_width
        issuing *= max(1.0, runs * fetching / issuing.sum())
    is_unit = on_units.sum() >= issuing.sum()
    claims = [
        (Figure.UNIT, on_units) if is_unit else (Figure.FRONT_END, issuing),
        (Figure.MEMORY, records["memory_cycles"]),
        (Figure.FRONT_END, block["front_end_cycles"] * gaps / gaps.sum()),
        (Figure.DEPENDENCES, gaps - records["memory_cycles"] + 1e-9),
    ]
    left = gaps.sum()
    for figure, claim in claims:
        granted = left if figure == Figure.DEPENDENCES else min(left, claim.sum())
        if granted > 0:
            figures[:, figure] += granted * claim / claim.sum()
            left -= granted


def _on_busiest_units(uops: Sequence[Uop], turns: np.ndarray) -> np.ndarray:
    """The cycles that each operation adds to the set of units with most work for each member."""
    choices = [frozenset(uop.units) for uop in uops]
    work: dict[frozenset[int], float] = defaultdict(float)
    for units, cycles in zip(choices, turns.tolist(), strict=True):
        if units:
            work[units] += cycles
    if not work:
        return np.zeros(len(uops))
    candidates = list(dict.fromkeys(a | b for a in work for b in work if a & b))
    busiest = max(candidates, key=lambda s: sum(w for u, w in work.items() if u <= s) / len(s))
    return turns * [bool(units) and units <= busiest for units in choices] / len(busiest)
