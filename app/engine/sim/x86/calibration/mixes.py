"""Works out which units run an instruction, from how it slows down and is slowed by others.

Its rate alone says how many units it has. Mixing it with probes, whose units are known, says
which: forms that share a unit slow each other down. The set that best explains all mixes wins.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from ..model.forms import Form
from ..model.machine import Machine
from .bench import BenchLoop
from .samples import Chain, Sample

COPIES = 60  # a whole number of turns through the registers of any file
_MOST_UOPS = 64
# What runs on none of the arithmetic units, on some cores.
_MAY_BE_APART = ("vector to integer", "integer to vector", "gather", "scatter")
Units = frozenset[int]  # as the machine numbers them


class Probe(NamedTuple):
    code: bytes
    units: Units
    is_vector: bool


class Mix(NamedTuple):
    """Copies of a form among other instructions."""

    copies: int
    others: int
    probe: Probe
    cycles: float = 0.0


class Placement(NamedTuple):
    misfit: float
    units: Units
    uops: int


@dataclass
class MixTrial:
    form: Form
    sample: Sample
    copies: list[bytes]  # that do not depend on each other
    chain: Chain | None
    latency: float | None = None
    mixes: list[Mix] = field(default_factory=list)  # alone, among nops, then among probes

    @property
    def letter(self) -> str:
        return "V" if self.sample.is_vector else "I"

    @property
    def interval(self) -> float:
        return self.mixes[0].cycles / self.mixes[0].copies

    def loop(self, mix: Mix) -> BenchLoop:
        parts = []
        for number, copy in enumerate(self.copies[: mix.copies]):
            share = (number + 1) * mix.others // mix.copies - number * mix.others // mix.copies
            parts += [copy, mix.probe.code * share]
        return BenchLoop(b"".join(parts))

    def plan_mixes(self, machine: Machine, probes: Sequence[Probe]) -> Iterator[Mix]:
        """Nops that fill the front end, then as much of each probe as takes equally long."""
        copies = COPIES if self.interval < 1.5 else 10
        cycles = min(copies * self.interval, 150)
        yield Mix(copies, round(1.5 * cycles * machine.core.dispatch_width), self.mixes[0].probe)
        for probe in probes:
            if probe.units & set(machine.units(self.letter)):
                yield Mix(copies, max(1, round(cycles * len(probe.units))), probe)

    def slots(self, machine: Machine) -> int:
        width, among_nops = machine.core.dispatch_width, self.mixes[1]
        issued = min(
            (among_nops.cycles * width - among_nops.others - 1) / among_nops.copies,
            self.interval * width,
        )
        return min(250, max(1, math.floor(issued + 0.35) - self.sample.extra_slots))

    def place(self, machine: Machine, closed: int | None) -> Placement:
        """`closed` is the unit that does no vector work while this form runs."""
        slots = self.slots(machine)
        fits = (
            Placement(self._misfit(machine, closed, slots, units, uops), units, uops)
            for units, uops in self._candidates(machine, closed, slots)
        )
        return min(fits, key=lambda fit: fit.misfit)

    def _candidates(
        self, machine: Machine, closed: int | None, slots: int
    ) -> Iterator[tuple[Units, int]]:
        sample = self.sample
        may_need_none = sample.loads + sample.stores and self.form.family != "gather"
        if may_need_none or (self.latency is not None and self.latency < 0.5):
            yield frozenset(), 1
        alike = machine.units(self.letter)
        choices = [unit for unit in alike if unit != closed] or list(alike)
        # More operations than issue slots is believed only where one unit could not be so slow,
        # or where the units may take a 512-bit vector in two halves.
        halves = 2 if sample.is_wide and closed is None else 1
        most = min(_MOST_UOPS, halves * max(slots, round(self.interval)))
        for size in range(len(choices), 0, -1):
            filling = min(most, max(1, round(self.interval * size)))
            for units in combinations(choices, size):
                for uops in sorted({1, max(1, filling // 2), filling}):
                    yield frozenset(units), uops
        if self.form.family in _MAY_BE_APART:
            yield frozenset(machine.units("T")), min(most, max(1, round(self.interval)))

    def _misfit(
        self, machine: Machine, closed: int | None, slots: int, units: Units, uops: int
    ) -> float:
        sample, access = self.sample, machine.load_store
        load_ports = access.vector_load_ports if sample.is_vector else access.load_ports
        store_ports = access.vector_store_ports if sample.is_vector else access.store_ports
        if sample.is_wide and sample.loads == 1:
            load_ports = machine.wide.load_ports or load_ports
        error = 0.02 if units and sample.loads else 0.0  # loads are slowed by much else
        for mix in self.mixes:
            work, theirs = mix.copies * uops if units else 0, mix.probe.units
            if mix.probe.is_vector:
                theirs = theirs - {closed} or theirs
            expected = max(
                (mix.copies * (slots + sample.extra_slots) + mix.others + 1)
                / machine.core.dispatch_width,
                mix.copies * max(sample.loads / load_ports, sample.stores / store_ports),
                work / max(len(units), 1),
                mix.others / len(theirs) if theirs else 0,
                (work + mix.others) / len(units | theirs) if theirs else 0,
            )
            # Hardware picks units less well than this ideal, so slower is the smaller surprise.
            ratio = math.log(mix.cycles / expected)
            error += (8 if mix is self.mixes[0] else 1) * ratio**2 * (1 if ratio > 0 else 4)
        return round(error + 0.002 * (uops - 1) / slots, 4)
