"""Adds up a whole simulation by Func, by line and by instruction."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path

import numpy as np

from ....base.source import Site
from ....engine.sim.x86.bounds import Figure, cycles_of, tally
from ...recording import Cell, FuncStats, Pressure, Table
from ...recording.builder import RecordingBuilder
from .loops import JudgedRun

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
    "Limited by",
]


_LINES_TRIED = 8
_LEAST_TRIED = 0.02  # of the run


def fill_summaries(
    builder: RecordingBuilder, rows: Mapping[str, FuncStats], judged: JudgedRun
) -> None:
    recording, code, experiments = builder.recording, judged.code, judged.experiments
    simulation, outcome = experiments.simulation, experiments.outcome
    by_uop = tally(experiments, judged.verdicts)
    figures = code.by_instruction(by_uop)
    cycles = cycles_of(figures)
    waited = code.by_instruction(cycles_of(by_uop) * judged.weights)
    shares = waited / waited.sum()
    listing = recording.listings["assembly"]
    listing.shares, listing.basis = np.zeros(len(listing.sites), np.float32), "simulated"
    listing.shares[[one.line - 1 for one in code.code.instructions]] = shares
    listing.pressure = _pressure(judged)
    sites = [builder.site(owner) for owner in code.owners]
    recording.site_shares = np.bincount(sites, shares, len(recording.sites)).astype(np.float32)

    def group(key: Callable[[Site], Hashable]) -> list[list[int]]:
        groups = defaultdict(list)
        for index in np.flatnonzero(figures.any(axis=1)).tolist():
            groups[key(code.owners[index])].append(index)
        return sorted(groups.values(), key=lambda members: -cycles[members].sum())

    def cells(members: list[int]) -> list[Cell]:
        width = simulation.machine.core.dispatch_width
        limit = judged.limit_of(cycles_of(by_uop) * np.isin(code.instructions, members))
        return [*_cells(figures[members].sum(axis=0), width), limit]

    for row in rows.values():
        row.share = row.seconds = 0.0
    by_func = Table("Cycles by Func", "simulated", ["Func", *HEADERS], [])
    for members in group(lambda site: site.func):
        row = rows[code.owners[members[0]].func or ""]
        row.share = float(shares[members].sum())
        row.seconds = row.share * outcome.cycles / (simulation.machine.core.clock_ghz * 1e9)
        if row.share:
            row.threads = max(1.0, float(cycles[members].sum() / waited[members].sum()))
        by_func.rows.append([row.name, *cells(members)])
        by_func.sites.append(row.site)

    by_line = Table("Cycles by line", "simulated", ["Line", *HEADERS, "Gain if free %"], [])
    for members in group(lambda site: site.span and (site.span.file, site.span.line)):
        hottest = max(members, key=cycles.__getitem__)
        span = code.owners[hottest].span
        label = f"{Path(span.file).name}:{span.line}" if span else "(internal)"
        gain = None
        if span and len(by_line.rows) < _LINES_TRIED and shares[members].sum() >= _LEAST_TRIED:
            gain = round(100 * judged.gain_if_free(np.isin(code.instructions, members)), 1)
        by_line.rows.append([label, *cells(members), gain])
        by_line.sites.append(sites[hottest])
    recording.tables += [by_func, by_line]


def _pressure(judged: JudgedRun) -> Pressure:
    code, experiments = judged.code, judged.experiments
    runs = experiments.runs * experiments.pressure.any(axis=1)  # some blocks were not seen
    held = code.by_instruction(experiments.pressure * runs[:, None])
    # An instruction's first operation may need no unit, so its runs are those of any that does.
    instruction = np.cumsum(experiments.loops.is_first) - 1
    was_seen = np.bincount(instruction, runs)[instruction] > 0
    times = code.by_instruction(experiments.runs * experiments.loops.is_first * was_seen)
    used, units = np.flatnonzero(times), np.flatnonzero(held.any(axis=0))
    return Pressure(
        [experiments.simulation.machine.unit_names[unit] for unit in units],
        np.array([code.code.instructions[index].line for index in used], np.int32),
        (held[used][:, units] / times[used, None]).astype(np.float32),
    )


def _cells(figures: np.ndarray, width: int) -> list[Cell]:
    cycles, instructions = float(cycles_of(figures)), float(figures[Figure.INSTRUCTIONS])
    counts = [round(count) for count in figures[Figure.L1_MISSES :].tolist()]
    if round(cycles) == 0:
        return [0, round(instructions), None, *counts, None, None, None, None]
    bound: list[Cell] = [None] * Figure.UNEXAMINED
    if figures[Figure.UNEXAMINED] < cycles / 2:
        bound = [round(100 * part / cycles, 1) for part in figures[: Figure.UNEXAMINED].tolist()]
    # Work that hides behind other work has no rate of its own. A fused pair takes one slot.
    rate = round(instructions / cycles, 2) if instructions <= 2 * width * cycles else None
    return [round(cycles), round(instructions), rate, *counts, *bound]
