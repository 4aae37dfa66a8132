"""Adds up a whole simulation by Func, by line and by instruction."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path

import numpy as np

from ....base.source import Site
from ....engine.sim.x86.bounds import Figure, cycles_of, tally
from ....engine.sim.x86.simulation import Outcome, Simulation
from ...recording import Cell, FuncStats, Table
from ...recording.builder import RecordingBuilder
from ..code_image import ELSEWHERE
from .code_map import CodeMap

HEADERS = [
    "Cycles",
    "Instructions",
    "Instructions a cycle",
    "L1 misses",
    "L2 misses",
    "L3 misses",
    "Mispredicts",
    "Memory %",
    "One unit %",
    "Dependences %",
    "Front end %",
]


def fill_summaries(
    builder: RecordingBuilder,
    rows: Mapping[str, FuncStats],
    code: CodeMap,
    simulation: Simulation,
    outcome: Outcome,
) -> dict[str, float]:
    """Returns, for each stored Func, the part of its cycles that dependences bound."""
    recording = builder.recording
    figures = _by_instruction(code, tally(simulation.machine, simulation.table.uops, outcome))
    cycles = cycles_of(figures)
    waited = _waited(code, cycles, outcome.cycles)
    shares = waited / waited.sum()
    listing = recording.listings["assembly"]
    listing.shares, listing.basis = np.zeros(len(listing.sites), np.float32), "simulated"
    listing.shares[[one.line - 1 for one in code.code.instructions]] = shares
    sites = [builder.site(owner) for owner in code.owners]
    recording.site_shares = np.bincount(sites, shares, len(recording.sites)).astype(np.float32)

    def group(key: Callable[[Site], Hashable]) -> list[list[int]]:
        groups = defaultdict(list)
        for index in np.flatnonzero(figures.any(axis=1)).tolist():
            groups[key(code.owners[index])].append(index)
        return sorted(groups.values(), key=lambda members: -cycles[members].sum())

    width = simulation.machine.core.dispatch_width
    for row in rows.values():
        row.share = row.seconds = 0.0
    by_func = Table("Cycles by Func", "simulated", ["Func", *HEADERS], [])
    for members in group(lambda site: site.func):
        row = rows[code.owners[members[0]].func or ""]
        row.share = float(shares[members].sum())
        row.seconds = row.share * outcome.cycles / (simulation.machine.core.clock_ghz * 1e9)
        if row.share:
            row.threads = max(1.0, float(cycles[members].sum() / waited[members].sum()))
        by_func.rows.append([row.name, *_cells(figures[members].sum(axis=0), width)])
        by_func.sites.append(row.site)

    by_line = Table("Cycles by line", "simulated", ["Line", *HEADERS], [])
    for members in group(lambda site: site.span and (site.span.file, site.span.line)):
        hottest = max(members, key=cycles.__getitem__)
        span = code.owners[hottest].span
        label = f"{Path(span.file).name}:{span.line}" if span else "(internal)"
        by_line.rows.append([label, *_cells(figures[members].sum(axis=0), width)])
        by_line.sites.append(sites[hottest])
    recording.tables += [by_func, by_line]
    return {
        code.owners[members[0]].within or "": float(
            figures[members, Figure.DEPENDENCES].sum() / max(cycles[members].sum(), 1)
        )
        for members in group(lambda site: site.within)
    }


def _by_instruction(code: CodeMap, by_uop: np.ndarray) -> np.ndarray:
    """Work inside libm or libc goes to the calls, in proportion to how often each was made."""
    figures = np.zeros((len(code.code.instructions), len(Figure)))
    is_own = code.instructions != ELSEWHERE
    np.add.at(figures, code.instructions[is_own], by_uop[is_own])
    inside: dict[str | None, np.ndarray] = defaultdict(lambda: np.zeros(len(Figure)))
    for uop in np.flatnonzero(~is_own).tolist():
        inside[code.library_function(uop)] += by_uop[uop]
    made = figures[:, Figure.INSTRUCTIONS].copy()
    all_callers = [index for callers in code.callers.values() for index in callers]
    for name, work in inside.items():
        choices = (code.callers[name] if name else [], all_callers, list(range(len(made))))
        callers = next(callers for callers in choices if made[callers].any())
        figures[callers] += np.outer(made[callers] / made[callers].sum(), work)
    return figures


def _waited(code: CodeMap, cycles: np.ndarray, length: int) -> np.ndarray:
    """As on `cpu`, shares are of the caller's wait: tasks divide what serial code leaves of it."""
    is_serial = np.array([one.function not in code.code.tasks for one in code.code.instructions])
    in_tasks = cycles[~is_serial].sum()
    weight = min(1.0, max(0.0, length - cycles[is_serial].sum()) / in_tasks) if in_tasks else 1.0
    return np.where(is_serial, cycles, cycles * weight)


def _cells(figures: np.ndarray, width: int) -> list[Cell]:
    cycles, instructions = float(cycles_of(figures)), float(figures[Figure.INSTRUCTIONS])
    counts = [round(count) for count in figures[Figure.L1_MISSES :].tolist()]
    if round(cycles) == 0:
        return [0, round(instructions), None, *counts, None, None, None, None]
    bound = [round(100 * part / cycles, 1) for part in figures[: Figure.INSTRUCTIONS].tolist()]
    # Work that hides behind other work has no rate of its own. A fused pair takes one slot.
    rate = round(instructions / cycles, 2) if instructions <= 2 * width * cycles else None
    return [round(cycles), round(instructions), rate, *counts, *bound]
