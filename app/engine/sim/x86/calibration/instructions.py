"""Measures an instruction form's latency, its issue slots and the units that can run it.

Its rate alone says how many units it has. Mixing it with probes, whose units are known, says
which: forms that share a unit slow each other down. The set that best explains all mixes wins.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from ...machine_files import Figure
from ..forms import FAMILIES, Form, form_of
from ..machine import Entry, Machine
from ..native import assemble
from .bench import NOP, Bench, Loop
from .samples import Sample, parse

# One operation each, with a result that it does not read. The first runs on any unit of its kind.
PROBES = {
    "I": ("cmp r12, r13", "imul r10, r12, 7", "rorx r10, r12, 7"),
    "V": (
        "vpor ymm0, ymm1, ymm2",
        "vmulps ymm0, ymm1, ymm2",
        "vaddps ymm0, ymm1, ymm2",
        "vpslld ymm0, ymm1, 3",
        "vpmullw ymm0, ymm1, ymm2",
        "vpshufb ymm0, ymm1, ymm2",
        "vperm2i128 ymm0, ymm1, ymm2, 33",
    ),
}
TYPICAL = {
    "move": "vmovaps ymm0, ymm1",
    "broadcast load": "vbroadcastss ymm0, dword ptr [rax]",
    "masked load": "vmaskmovps ymm0, ymm1, [rax]",
    "masked store": "vmaskmovps [rax], ymm1, ymm0",
    "integer multiply": "imul rax, rbx",
    "integer divide": "div ebx",
    "integer shift": "shl rax, 3",
    "integer select": "cmovl rax, rbx",
    "integer": "add rax, rbx",
    "gather": "vpgatherdd ymm0, [rax + 4 * ymm1], ymm2",
    "vector to integer": "vmovd eax, xmm0",
    "integer to vector": "vmovd xmm0, eax",
    "float divide": "vdivps ymm0, ymm1, ymm2",
    "float square root": "vsqrtps ymm0, ymm1",
    "float multiply-add": "vfmadd231ps ymm0, ymm1, ymm2",
    "float multiply": "vmulps ymm0, ymm1, ymm2",
    "float add": "vaddps ymm0, ymm1, ymm2",
    "float compare": "vmaxps ymm0, ymm1, ymm2",
    "convert": "vcvtdq2ps ymm0, ymm1",
    "vector multiply": "vpmullw ymm0, ymm1, ymm2",
    "vector shift": "vpslld ymm0, ymm1, 3",
    "lane shuffle": "vperm2i128 ymm0, ymm1, ymm2, 33",
    "shuffle": "vpshufb ymm0, ymm1, ymm2",
    "vector integer": "vpaddd ymm0, ymm1, ymm2",
}
_DIVIDERS = {"integer divide": "D0", "float divide": "D1", "float square root": "D1"}
_COPIES = 60  # a whole number of turns through the registers of any file
_MOST_UOPS = 64
_TRANSFERS = ("vector to integer", "integer to vector")
_TRANSFER = -1  # the unit that some cores keep for those


class _Probe(NamedTuple):
    code: bytes
    units: frozenset[int]


class _Mix(NamedTuple):
    """Copies of a form among other instructions."""

    copies: int
    others: int
    units: frozenset[int]  # of the others; none for nops
    cycles: float = 0.0


@dataclass
class _Trial:
    form: Form
    sample: Sample
    latency: float | None = None
    mixes: list[_Mix] = field(default_factory=list)

    @property
    def letter(self) -> str:
        return "V" if self.sample.is_vector else "I"

    @property
    def interval(self) -> float:
        return self.mixes[0].cycles / self.mixes[0].copies


def form_in(text: str) -> Form:
    form = form_of(parse(text))
    assert form is not None
    return form


class FormMeter:
    def __init__(self, bench: Bench, machine: Machine) -> None:
        """`machine` gives the widths, and the families' timings for what cannot be measured."""
        self._bench, self._machine = bench, machine
        self._counts = {"I": machine.core.integer_units, "V": machine.core.vector_units}
        self._probes: dict[str, list[_Probe]] = {"I": [], "V": []}

    def find_probes(self) -> dict[str, Entry]:
        """Each is placed against those before it, which gives the units their numbers."""
        entries: dict[str, Entry] = {}
        for turn in range(max(map(len, PROBES.values()))):
            texts = [texts[turn] for texts in PROBES.values() if turn < len(texts)]
            entries |= self.measure([form_in(text) for text in texts])
            for text in texts:
                self._add_probe(text, entries[form_in(text).name])
        return entries

    def recall_probes(self) -> None:
        for text in (*PROBES["I"], *PROBES["V"]):
            self._add_probe(text, self._machine.entry(form_in(text)))

    def measure(self, forms: Sequence[Form]) -> dict[str, Entry]:
        entries = {form.name: self.assumed(form) for form in forms}
        trials, loops = [], []
        for form in forms:
            with contextlib.suppress(ValueError):  # the encoder refuses these registers
                if form.sample is not None and (sample := Sample(form.sample)).can_run_alone:
                    body, bridged = sample.chain() or (b"", False)
                    alone = _Mix(_COPIES, 0, frozenset())
                    loops += [_mix_loop(sample, alone, b""), Loop(body * 16, sample.chain_setup)]
                    trials.append((_Trial(form, sample, mixes=[alone]), bool(body), bridged))
        round_trip = Loop(assemble("vmovd xmm0, ebx; vmovd ebx, xmm0") * 32)
        *cycles, both_ways = self._bench.cycles([*loops, round_trip])
        for (trial, has_chain, bridged), alone_cycles, chain in zip(
            trials, cycles[::2], cycles[1::2], strict=True
        ):
            trial.mixes[0] = trial.mixes[0]._replace(cycles=alone_cycles)
            if has_chain:
                trial.latency = (chain - bridged * both_ways / 2) / 32

        planned = [(trial, *pair) for trial, _, _ in trials for pair in self._plan_mixes(trial)]
        loops = [_mix_loop(trial.sample, mix, code) for trial, mix, code in planned]
        for (trial, mix, _), time in zip(planned, self._bench.cycles(loops), strict=True):
            trial.mixes.append(mix._replace(cycles=time))
        return entries | {trial.form.name: self._explain(trial) for trial, _, _ in trials}

    def assumed(self, form: Form) -> Entry:
        entry = {key: Figure(found.value) for key, found in self._machine.entry(form).items()}
        names = {number: name for name, number in self._machine.unit_numbers.items()}
        return entry | {
            "units": Figure(" ".join(names[n] for n in self._machine.timing(form).units))
        }

    def _add_probe(self, text: str, entry: Entry) -> None:
        sample = Sample(parse(text))
        letter = "V" if sample.is_vector else "I"
        names = entry["units"].value.split()
        everywhere = f"{letter}*" in names
        units = frozenset(
            n for n in range(self._counts[letter]) if everywhere or f"{letter}{n}" in names
        )
        is_new = all(units != probe.units for probe in self._probes[letter])
        if units and is_new and "uops" not in entry:
            self._probes[letter].append(_Probe(sample.as_probe(), units))

    def _plan_mixes(self, trial: _Trial) -> Iterator[tuple[_Mix, bytes]]:
        """Nops that fill the front end, then as much of each probe as takes equally long."""
        copies = _COPIES if trial.interval < 1.5 else 10
        cycles = min(copies * trial.interval, 150)
        yield (
            _Mix(copies, round(1.5 * cycles * self._machine.core.dispatch_width), frozenset()),
            NOP,
        )
        for probe in self._probes[trial.letter]:
            yield _Mix(copies, max(1, round(cycles * len(probe.units))), probe.units), probe.code

    def _explain(self, trial: _Trial) -> Entry:
        form, sample, among_nops = trial.form, trial.sample, trial.mixes[1]
        width = self._machine.core.dispatch_width
        issued = min(
            (among_nops.cycles * width - among_nops.others - 1) / among_nops.copies,
            trial.interval * width,
        )
        slots = min(250, max(1, math.floor(issued + 0.35) - sample.extra_slots))
        latency = self.assumed(form)["latency"]
        if trial.latency is not None:
            loading = self._machine.load_store.vector_latency if form.family == "gather" else 0
            latency = Figure(max(0, round(trial.latency) - loading), "measured")

        found: dict[str, int | str]
        if form.family in _DIVIDERS:
            found = {
                "units": _DIVIDERS[form.family],
                "busy": min(60, max(1, round(trial.interval))),
            }
        else:
            units, uops = min(
                self._candidates(trial, slots),
                key=lambda choice: self._misfit(trial, slots, *choice),
            )
            is_all = len(units) == self._counts[trial.letter]
            names = [f"{trial.letter}{unit}" for unit in (["*"] if is_all else sorted(units))]
            found = {"units": "T0" if _TRANSFER in units else " ".join(names), "uops": uops}
            if not units and sample.loads + sample.stores:
                latency = Figure(0)
        found["slots"] = slots
        measured = {key: Figure(value, "measured") for key, value in found.items() if value != 1}
        return {"latency": latency} | measured

    def _candidates(self, trial: _Trial, slots: int) -> Iterator[tuple[frozenset[int], int]]:
        if trial.sample.loads + trial.sample.stores or (trial.latency or 1) < 0.5:
            yield frozenset(), 1
        count = self._counts[trial.letter]
        # More operations than issue slots is believed only where one unit could not be so slow.
        most = min(_MOST_UOPS, max(slots, round(trial.interval)))
        for size in range(count, 0, -1):
            filling = min(most, max(1, round(trial.interval * size)))
            for units in combinations(range(count), size):
                for uops in sorted({1, max(1, filling // 2), filling}):
                    yield frozenset(units), uops
        if trial.form.family in _TRANSFERS:
            yield frozenset([_TRANSFER]), min(most, max(1, round(trial.interval)))

    def _misfit(self, trial: _Trial, slots: int, units: frozenset[int], uops: int) -> float:
        sample, machine = trial.sample, self._machine
        access = machine.load_store
        load_ports = access.vector_load_ports if sample.is_vector else access.load_ports
        store_ports = access.vector_store_ports if sample.is_vector else access.store_ports
        error = 0.02 if units and sample.loads else 0.0  # loads are slowed by much else
        for mix in trial.mixes:
            work = mix.copies * uops if units else 0
            expected = max(
                (mix.copies * (slots + sample.extra_slots) + mix.others + 1)
                / machine.core.dispatch_width,
                mix.copies * max(sample.loads / load_ports, sample.stores / store_ports),
                work / max(len(units), 1),
                mix.others / len(mix.units) if mix.units else 0,
                (work + mix.others) / len(units | mix.units) if mix.units else 0,
            )
            # Hardware picks units less well than this ideal, so slower is the smaller surprise.
            ratio = math.log(mix.cycles / expected)
            error += (8 if mix is trial.mixes[0] else 1) * ratio**2 * (1 if ratio > 0 else 4)
        return round(error + 0.002 * (uops - 1) / slots, 4)


def _mix_loop(sample: Sample, mix: _Mix, other: bytes) -> Loop:
    parts = []
    for number in range(mix.copies):
        share = (number + 1) * mix.others // mix.copies - number * mix.others // mix.copies
        parts += [sample.independent(number), other * share]
    return Loop(b"".join(parts))


def measure_families(bench: Bench, machine: Machine) -> tuple[dict[str, Entry], dict[str, Entry]]:
    """Every family's timing, and the forms that were measured on the way."""
    meter = FormMeter(bench, machine)
    forms = meter.find_probes()
    typical = {family: form_in(text) for family, text in TYPICAL.items()}
    forms |= meter.measure([form for form in typical.values() if form.name not in forms])
    families = {family: meter.assumed(Form(family, family)) for family in FAMILIES}
    families |= {family: forms[form.name] for family, form in typical.items()}
    return families | _branch_and_atomic(bench, machine), forms


def _branch_and_atomic(bench: Bench, machine: Machine) -> dict[str, Entry]:
    count = machine.core.integer_units
    branch = b"\x70\x00" + NOP  # jo, which is never taken; the nop keeps branches apart
    negations = assemble(
        "; ".join(
            f"not {r}" for r in ("rbx", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11")[:count]
        )
    )
    atomic = assemble("lock add dword ptr [r14 + 2048], 1")
    loops = [Loop(branch * 48), Loop((negations + branch[:2]) * 48), Loop(atomic * 48)]
    alone, mixed, locked = (cycles / 48 for cycles in bench.cycles(loops))
    has_own_unit = mixed < 1 + 0.5 / count
    names = ["B0"] * has_own_unit + ["I0", f"I{count - 1}", f"I{count // 2}"]
    units = " ".join(names[: max(1, round(1 / alone))])
    held = Figure(min(60, max(1, round(locked))), "measured")
    return {
        "branch": {"latency": Figure(1), "units": Figure(units, "measured")},
        "atomic": {"latency": Figure(1), "units": Figure("D0"), "busy": held},
    }
