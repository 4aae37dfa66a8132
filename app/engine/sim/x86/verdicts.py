"""Finds what limits each loop, by simulating stretches of it again with one thing relieved."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from .loops import Callee, Loops
from .model.layout import NO_UNIT
from .model.machine import MOST_UNITS
from .reliefs import (
    BRANCHES,
    DEPENDENCES,
    FRONT_END,
    MEMORY,
    Limit,
    Relief,
    add_unit,
    make_free,
)
from .simulation import Outcome, Simulation
from .stretches import Baseline, Stretch, Trial
from .uops import busiest_units

HOT = 0.01  # of the run
TIE = 0.04  # where no relief gains this much, two limits are as tight as each other
_MOST_LOOPS = 24
_STRETCH = 12_000  # instructions
_MORE_STRETCHES = 4  # that the loops share by their cycles, beside one each
_WELL_SEEN = 1500  # cycles of a loop in one stretch
_UNIT_SETS = 2
_NAMES_IT = {"memory": 0.25, "dependences": 0.5, "front end": 0.8}  # of the whole relief's gain
_TYPICAL = 0.1


class Gain(NamedTuple):
    limit: Limit
    name: str
    change: str
    share: float  # of the loop's cycles that it saves
    units: tuple[int, ...] = ()


@dataclass
class Verdict:
    cause: Gain
    gains: list[Gain]  # the greatest first
    steady: int  # a cycle at which the loop runs as it typically does

    def parts(self) -> dict[Limit, float]:
        """Divides the loop's cycles in proportion to the gains, so that the cause has most."""
        gains = {gain.limit: gain.share for gain in reversed(self.gains)}
        gains[self.cause.limit] = max(gains[self.cause.limit], TIE)
        return {limit: gain / sum(gains.values()) for limit, gain in gains.items()}


class _Seen(NamedTuple):
    cycle: int
    stretch: Stretch
    baseline: Baseline
    cycles: np.ndarray  # of each loop


class Experiments:
    def __init__(
        self, simulation: Simulation, outcome: Outcome, callees: Sequence[Callee] = ()
    ) -> None:
        self.simulation, self.outcome, self.runs = simulation, outcome, outcome.runs
        self.loops = Loops(simulation.table.uops, self.runs, callees)
        self.cycles = self.loops.totals(outcome.uops["cycles"], self.runs)
        self.iterations = self.loops.iterations(self.runs)
        self._seen: list[_Seen] = []

    def judge(self, shares: np.ndarray | None = None) -> dict[int, Verdict]:
        """Call it once. It covers the loops with most of `shares`, and those that ran near them."""
        shares = self.cycles / self.cycles.sum() if shares is None else shares
        held = self._gather(shares)
        runs = sum(seen.baseline.runs for seen in self._seen)
        # The cycles for which each operation holds each unit when it runs; 0 if it was not seen.
        self.pressure: np.ndarray = held / np.maximum(runs, 1)[:, None]
        self.pressure[:, NO_UNIT] = 0
        seen_cycles = sum(seen.cycles for seen in self._seen)
        judged = np.flatnonzero((seen_cycles > 0) & (self.iterations > 0)).tolist()
        gains: dict[int, list[Gain]] = {loop: [] for loop in judged}
        for family in (MEMORY, DEPENDENCES, FRONT_END, BRANCHES):
            self.simulation.progress("Trying what would relieve each loop", None)
            for loop, found in zip(judged, self._try(family, judged), strict=True):
                gains[loop] += found
        for loop, gain in self._try_units(judged):
            gains[loop].append(gain)
        return {loop: self._verdict(loop, found) for loop, found in gains.items()}

    def gain_if_free(self, freed: np.ndarray) -> np.ndarray:
        """The share of each loop's cycles that would be saved if some operations cost nothing."""
        blocks, uops = self.outcome.blocks, self.simulation.table.uops
        lasts = [(end - 1, uops[end - 1].traced.instruction) for end in blocks["end"].tolist()]
        # The pipeline's own loops must still go round.
        latches = blocks[
            [
                self.loops.payer[n] == n and 0 < last.near_branch_target < last.ip
                for n, last in lasts
            ]
        ]
        steering = np.zeros(len(freed), bool)
        steering[latches["end"] - 1] = steering[latches["end"] - 1 - latches["is_fused"]] = True
        instructions = np.cumsum(self.loops.is_first)
        freed = freed & ~np.isin(instructions, instructions[steering])
        return self._gains(partial(make_free, freed=freed), freed, signed=True)

    def held(self, loop: int, units: Sequence[int]) -> np.ndarray:
        """The cycles for which each operation holds those units in an iteration of a loop."""
        cycles = self.pressure[:, list(units)].sum(axis=1) * self.runs * (self.loops.of == loop)
        return cycles / self.iterations[loop]

    def busy(self, loop: int, units: Sequence[int]) -> float:
        cycles = self.held(loop, units).sum() * self.iterations[loop]
        return min(1.0, float(cycles / len(units) / max(self.cycles[loop], 1)))

    def slots(self, loop: int) -> float:
        """Of the dispatch width, in an iteration."""
        slots = self.outcome.uops["slots"] * self.runs
        return float(self.loops.totals(slots, self.runs)[loop] / self.iterations[loop])

    def _gather(self, shares: np.ndarray) -> np.ndarray:
        """Takes stretches at even steps through each hot loop. Returns the units that they held."""
        outcome, loops, samples = self.outcome, self.loops, self.outcome.samples
        sampled = loops.of[outcome.blocks["end"][samples.blocks] - 1]
        wanted = []
        for loop in np.argsort(-shares, kind="stable")[:_MOST_LOOPS].tolist():
            own = np.flatnonzero(sampled == loop)
            own = own[np.argsort(samples.cycles[own], kind="stable")]
            count = 1 + 2 * round(_MORE_STRETCHES / 2 * shares[loop])
            for step in range(count if shares[loop] >= HOT else 0):
                at = own[(2 * step + 1) * len(own) // (2 * count) :][:1].tolist()
                cycle, core = (samples.cycles[at[0]], samples.cores[at[0]]) if at else (0, 0)
                wanted.append((int(cycle), int(core), loop, step))
        uops, blocks = outcome.uops.copy(), outcome.blocks.copy()
        held = np.zeros((len(uops), MOST_UNITS))
        enough = np.minimum(_WELL_SEEN, self.cycles / 4)
        for cycle, core, loop, step in sorted(wanted or [(0, 0, 0, 0)]):
            if sum(seen.cycles[loop] >= enough[loop] for seen in self._seen) <= step:
                stretch = self.simulation.stretch(core, cycle, _STRETCH)
                baseline = stretch.baseline(uops, blocks, held)
                cycles = loops.totals(baseline.cycles, baseline.runs)
                self._seen.append(_Seen(cycle, stretch, baseline, cycles))
        return held

    def _gains(
        self, change: Callable[[Trial], object], touched: np.ndarray, signed: bool = False
    ) -> np.ndarray:
        """For each loop. Only stretches that run some of the `touched` operations can differ."""
        usual, changed = np.zeros((2, self.loops.count))
        for _, stretch, baseline, cycles in self._seen:
            after = cycles
            if baseline.runs[touched].any():
                after = self.loops.totals(stretch.cycles_with(change), baseline.runs)
            weight = 1 / max(cycles.sum(), 1)  # a slow stretch was already likelier to be taken
            usual, changed = usual + weight * cycles, changed + weight * after
        gains = (usual - changed) / np.maximum(usual, 1e-9)
        return gains if signed else np.maximum(gains, 0)

    def _try(self, family: Sequence[Relief], judged: list[int]) -> Iterator[list[Gain]]:
        """The whole relief, named after the first of its parts that gives much of its gain."""
        *parts, whole = family
        gains = self._gains(whole.apply, self.runs > 0)
        worth_naming = (gains >= TIE / 2)[self.loops.of]
        of_parts = [self._gains(part.apply, worth_naming) for part in parts]
        for loop in judged:
            least = max(_NAMES_IT[whole.limit] * gains[loop], TIE / 2)
            pairs = zip(parts, of_parts, strict=True)
            found = [Gain(*part[:3], float(own[loop])) for part, own in pairs if own[loop] >= least]
            name = found[0].name if found else whole.name
            yield [Gain(whole.limit, name, whole.change, float(gains[loop])), *found[:1]]

    def _try_units(self, judged: list[int]) -> Iterator[tuple[int, Gain]]:
        uops, names = self.simulation.table.uops, self.simulation.machine.unit_names
        work = self.pressure.sum(axis=1) * self.runs
        held: dict[int, dict[int, float]] = {loop: {} for loop in judged}
        for number in np.flatnonzero(work).tolist():
            held.get(self.loops.of[number], {})[number] = work[number]
        sets = {loop: list(busiest_units(uops, own)) for loop, own in held.items()}
        for rank in range(_UNIT_SETS):
            chosen = {loop: own[rank] for loop, own in sets.items() if rank < len(own)}
            served = np.zeros(len(uops), bool)
            for loop, units in chosen.items():
                served[[n for n in held[loop] if set(units).issuperset(uops[n].units)]] = True
            gains = self._gains(partial(add_unit, served=served), served)
            for loop, units in chosen.items():
                name = name_units([names[unit] for unit in units])
                gain = float(gains[loop])
                if self.loops.has_inner[loop]:  # any more has only moved to the loops inside it
                    gain = min(gain, 1 / (len(units) + 1))
                yield loop, Gain("unit", name, f"one more unit like {name}", gain, units)

    def _verdict(self, loop: int, gains: list[Gain]) -> Verdict:
        gains = sorted(gains, key=lambda gain: -gain.share)
        each, cause = self.cycles[loop] / self.iterations[loop], gains[0]
        if cause.share < TIE:  # then the fuller of the units and the front end
            issuing = (
                self.slots(loop) / self.simulation.machine.core.dispatch_width / max(each, 1e-9)
            )
            fills = {gain: self.busy(loop, gain.units) for gain in gains if gain.units}
            fills |= {gain: issuing for gain in gains if gain.change == FRONT_END[-1].change}
            fullest = max(fills, key=fills.__getitem__)
            cause = fullest if fills[fullest] > 0.75 else cause

        def oddness(seen: _Seen) -> tuple[bool, float, int]:
            own = seen.cycles[loop] / max(self.loops.iterations(seen.baseline.runs)[loop], 1)
            is_glimpse = seen.cycles[loop] < min(_WELL_SEEN, most) / 2
            off = max(abs(own / max(each, 1e-9) - 1), _TYPICAL)
            return is_glimpse, off, abs(2 * seen.cycle - self.outcome.cycles)

        most = max(seen.cycles[loop] for seen in self._seen)
        return Verdict(cause, gains, min(self._seen, key=oddness).cycle)


def name_units(names: Sequence[str]) -> str:
    """Such as "Vector 1", "Vector 0 and 2", "Integer 0 to 3" or "Integer 0 and Branch"."""
    words = []
    for kind, alike in groupby(names, lambda name: re.sub(r"^(\w+) \d$", r"\1", name)):
        numbers = [name.removeprefix(kind) for name in alike]
        is_run = len(numbers) > 2 and int(numbers[-1]) - int(numbers[0]) == len(numbers) - 1
        numbers = [f"{numbers[0]} to{numbers[-1]}"] if is_run else numbers
        words += [kind + numbers[0], *(number.strip() for number in numbers[1:])]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
