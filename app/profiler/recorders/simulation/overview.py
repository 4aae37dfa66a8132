"""Each unit's busy share through a whole simulation, divided among the Funcs."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ....engine.sim.x86.model.layout import NO_UNIT
from ...recording import FuncStats, Shares
from ...recording.builder import RecordingBuilder
from .loops import JudgedRun

_SLICES, _FEWEST_SLICES = 2048, 128  # of all cores together, and of each
_LEAST = 0.002


def busy_shares(
    builder: RecordingBuilder, rows: Mapping[str, FuncStats], judged: JudgedRun
) -> dict[tuple[int, int], Shares]:
    """By core and unit. Each total is exact, and samples of what was issuing divide it."""
    outcome, samples = judged.experiments.outcome, judged.experiments.outcome.samples
    cores, fine, _ = outcome.overview.shape
    joined = -(-fine // max(_FEWEST_SLICES, _SLICES // max(cores, 2)))
    firsts = np.arange(0, fine, joined)
    starts = firsts * outcome.slice_cycles
    widths = np.diff(starts, append=outcome.cycles)
    blocks, which = np.unique(samples.blocks, return_inverse=True)
    names, rates = _rates(judged, blocks)
    sites = [builder.recording.sites[rows[name].site] for name in names]
    kinds = np.array(
        [builder.kind(n, "", site) for n, site in zip(names, sites, strict=True)], np.uint32
    )
    slices = np.minimum(samples.cycles // (joined * outcome.slice_cycles), len(firsts) - 1)
    found = {}
    for core in range(cores):
        own, counts = samples.cores == core, np.zeros((len(firsts), len(blocks)), np.float32)
        np.add.at(counts, (slices[own], which[own]), np.float32(1))
        # Where no sample of a slice uses a unit, those of the whole run divide its work.
        counts += 1e-3 * np.bincount(which, minlength=len(blocks)) / max(len(which), 1)
        for unit in np.flatnonzero(outcome.overview[core].any(axis=0)).tolist():
            mix = counts @ (rates[:, unit] if rates[:, unit].any() else rates.sum(axis=1))
            busy = np.add.reduceat(outcome.overview[core, :, unit], firsts) / widths
            values = mix * (np.minimum(busy, 1) / np.maximum(mix.sum(axis=1), 1e-30))[:, None]
            at, func = np.nonzero(values >= _LEAST)
            shown = values[at, func].astype(np.float32)
            found[core, unit] = Shares(starts[at], widths[at], kinds[func], shown)
    return found


def _rates(judged: JudgedRun, blocks: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The Funcs, and as [block, unit, Func] about how busy each keeps a unit while a block runs."""
    experiments, code = judged.experiments, judged.code
    uops, outcome = experiments.simulation.table.uops, experiments.outcome
    funcs: dict[str, int] = {}
    turns = []
    for place, block in enumerate(outcome.blocks[blocks]):
        own = range(block["first"], block["end"])
        rate = block["runs"] / max(
            outcome.uops["cycles"][own.start : own.stop].sum(), block["runs"], 1
        )
        for number in own:
            site = code.owner(experiments.loops.payer[number])
            func = funcs.setdefault((site and site.func) or "", len(funcs))
            units = uops[number].units or (NO_UNIT,)
            turns += [(place, unit, func, rate * uops[number].busy / len(units)) for unit in units]
    rates = np.zeros((len(blocks), outcome.overview.shape[2], len(funcs)), np.float32)
    *where, cycles = np.array(turns).reshape(-1, 4).T
    np.add.at(rates, tuple(each.astype(np.intp) for each in where), cycles)
    return list(funcs), rates
