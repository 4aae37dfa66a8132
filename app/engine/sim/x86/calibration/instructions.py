"""Measures an instruction form's latency, its issue slots and the units that can run it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence

from ....machines.files import FileEntry
from ..model.forms import FAMILIES, Form, form_of
from ..model.machine import Entry, Machine
from ..native import assemble
from .bench import Bench, BenchLoop
from .mixes import COPIES, Mix, MixTrial, Probe
from .samples import Sample, parse, round_trip

# One operation each, with a result that it does not read. The first two run on any unit of a kind.
PROBES = (
    "cmp r12, r13",
    "vpor ymm0, ymm1, ymm2",
    "imul r10, r12, 7",
    "vmulps ymm0, ymm1, ymm2",
    "vaddps ymm0, ymm1, ymm2",
    "vpslld ymm0, ymm1, 3",
    "vpmullw ymm0, ymm1, ymm2",
    "vpshufb ymm0, ymm1, ymm2",
    "vperm2i128 ymm0, ymm1, ymm2, 33",
    "rorx r10, r12, 7",
)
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
TYPICAL_OF_AVX512 = {
    "mask": "kandw k1, k2, k3",
    "scatter": "vpscatterdd [rax + 4 * ymm1] {k1}, ymm0",
}
_ON_ANY_WIDE_UNIT = "vpord zmm0, zmm1, zmm2"
_DIVIDERS = {"integer divide": "D0", "float divide": "D1", "float square root": "D1"}
_LINKS = 32  # of a chain
_MOST_TRIES = 4


def form_in(text: str) -> Form:
    form = form_of(parse(text))
    assert form is not None
    return form


class FormMeter:
    def __init__(self, bench: Bench, machine: Machine) -> None:
        """`machine` gives the widths, and the families' timings for what cannot be measured."""
        self._bench, self._machine = bench, machine
        self._probes: list[Probe] = []

    def find_probes(self) -> dict[str, Entry]:
        """Each is placed against those before it, which gives the units their numbers."""
        entries: dict[str, Entry] = {}
        for form in map(form_in, PROBES):
            entries |= self.measure([form])
            self._add_probe(form, entries[form.name])
        return entries

    def recall_probes(self) -> None:
        for form in map(form_in, PROBES):
            self._add_probe(form, self._machine.entry(form))

    def find_closed_unit(self) -> int:
        """Where vector units share ports with integer ones, two may join to take 512 bits."""
        machine = self._machine
        trials = self._prepare([form_in(_ON_ANY_WIDE_UNIT)]) if machine.core.shared_units else []
        if not trials:
            return -1
        self._run(trials)
        misfits = [trials[0].place(machine, unit).misfit for unit in (None, *machine.units("V"))]
        return misfits.index(min(misfits)) - 1

    def measure(self, forms: Sequence[Form]) -> dict[str, Entry]:
        trials = self._prepare(forms)
        # A core that has run no 512-bit code for a millisecond starts it slowly, so it goes apart.
        for is_wide in (False, True):
            if alike := [trial for trial in trials if trial.sample.is_wide == is_wide]:
                self._run(alike)
        entries = {form.name: self.assumed(form) for form in forms}
        return entries | {trial.form.name: self._explain(trial) for trial in trials}

    def measure_until_agreed(self, forms: Sequence[Form]) -> dict[str, Entry]:
        """Two sets of units may fit a form about as well, and noise then picks one."""
        seen: dict[str, list[Entry]] = {form.name: [] for form in forms}
        for _ in range(_MOST_TRIES):
            if not forms:
                break
            entries = self.measure(forms)
            forms = [form for form in forms if entries[form.name] not in seen[form.name]]
            for name, entry in entries.items():
                seen[name].append(entry)
        return {name: own[-1] for name, own in seen.items()}

    def assumed(self, form: Form) -> Entry:
        entry = {key: FileEntry(found.value) for key, found in self._machine.entry(form).items()}
        letter = entry["units"].value[:1]
        return entry | {"units": FileEntry(self._names(self._machine.timing(form).units, letter))}

    def _names(self, units: Iterable[int], letter: str) -> str:
        """A shared unit has two names; the one with this letter is taken."""
        named = sorted(self._machine.unit_numbers.items(), key=lambda pair: pair[0][0] == letter)
        names = {number: name for name, number in named}
        return " ".join(names[unit] for unit in units)

    def _add_probe(self, form: Form, entry: Entry) -> None:
        assert form.sample is not None
        sample, units = Sample(form.sample), self._machine.parse_units(entry["units"].value)
        probe = Probe(sample.as_probe(), frozenset(units), sample.is_vector)
        if units and "uops" not in entry and all(probe[1:] != old[1:] for old in self._probes):
            self._probes.append(probe)

    def _prepare(self, forms: Sequence[Form]) -> list[MixTrial]:
        """Leaves out those that cannot be run alone."""
        trials = []
        for form in forms:
            with contextlib.suppress(ValueError):  # the encoder refuses these registers
                if form.sample is not None and (sample := Sample(form.sample)).can_run_alone:
                    copies = [sample.independent(number) for number in range(COPIES)]
                    trials.append(MixTrial(form, sample, copies, sample.chain()))
        faults = self._bench.faults([loop for trial in trials for loop in _first_loops(trial)])
        return [trial for n, trial in enumerate(trials) if not any(faults[2 * n : 2 * n + 2])]

    def _run(self, trials: Sequence[MixTrial]) -> None:
        bridges = [trial.chain.bridge for trial in trials if trial.chain and trial.chain.bridge]
        trips = {bridge: code for bridge in bridges if (code := round_trip(bridge))}
        loops = [loop for trial in trials for loop in _first_loops(trial)]
        cycles = self._bench.cycles(
            [*loops, *(BenchLoop(code * _LINKS) for code in trips.values())]
        )
        crossings = {b: t / _LINKS / 2 for b, t in zip(trips, cycles[len(loops) :], strict=True)}
        for trial, alone, chained in zip(trials, cycles[::2], cycles[1::2], strict=False):
            trial.mixes = [Mix(COPIES, 0, Probe(self._bench.nop, frozenset(), False), alone)]
            if chain := trial.chain:
                crossing = crossings.get(chain.bridge, 1) if chain.bridge else 0
                trial.latency = chained / _LINKS - crossing

        planned = [(t, mix) for t in trials for mix in t.plan_mixes(self._machine, self._probes)]
        cycles = self._bench.cycles([trial.loop(mix) for trial, mix in planned])
        for (trial, mix), time in zip(planned, cycles, strict=True):
            trial.mixes.append(mix._replace(cycles=time))

    def _explain(self, trial: MixTrial) -> Entry:
        form, sample, machine = trial.form, trial.sample, self._machine
        latency = self.assumed(form)["latency"]
        if trial.latency is not None:
            access, loading = machine.load_store, 0
            if form.family == "gather":  # whose chain goes through its loads
                loading = access.vector_latency + (sample.loads - 1) // access.vector_load_ports
            latency = FileEntry(min(1000, max(0, round(trial.latency) - loading)), "measured")

        found: dict[str, int | str]
        if form.family in _DIVIDERS:
            busy = min(60, max(1, round(trial.interval)))
            found = {"units": _DIVIDERS[form.family], "busy": busy}
        else:
            _, units, uops = trial.place(machine, machine.closed_unit if sample.is_wide else None)
            is_all = units == set(machine.units(trial.letter))
            names = f"{trial.letter}*" if is_all else self._names(sorted(units), trial.letter)
            found = {"units": names, "uops": uops}
            if not units and sample.loads + sample.stores:
                latency = FileEntry(0)
        found["slots"] = trial.slots(machine)
        measured = {key: FileEntry(value, "measured") for key, value in found.items() if value != 1}
        return {"latency": latency} | measured


def _first_loops(trial: MixTrial) -> tuple[BenchLoop, BenchLoop]:
    """Its independent copies, and its chain."""
    chain = (
        BenchLoop(trial.chain.code * (_LINKS // 2), trial.chain.setup)
        if trial.chain
        else BenchLoop(b"")
    )
    return BenchLoop(b"".join(trial.copies)), chain


def measure_families(
    bench: Bench, machine: Machine
) -> tuple[dict[str, Entry], dict[str, Entry], int]:
    """Every family's timing, the forms that were measured on the way, and `wide.closed_unit`."""
    meter = FormMeter(bench, machine)
    forms = meter.find_probes()
    texts = TYPICAL | (TYPICAL_OF_AVX512 if bench.has_wide else {})
    typical = {family: form_in(text) for family, text in texts.items()}
    forms |= meter.measure_until_agreed([f for f in typical.values() if f.name not in forms])
    families = {family: meter.assumed(Form(family, family)) for family in FAMILIES}
    families |= {family: forms[form.name] for family, form in typical.items()}
    families |= _branch_and_atomic(bench, machine, families["integer shift"])
    return families, forms, meter.find_closed_unit() if bench.has_wide else -1


def _branch_and_atomic(bench: Bench, machine: Machine, shift: Entry) -> dict[str, Entry]:
    count = machine.core.integer_units
    branch = b"\x70\x00" + bench.nop  # jo, which is never taken; the nop keeps branches apart
    negations = assemble(
        "; ".join(
            f"not {r}" for r in ("rbx", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11")[:count]
        )
    )
    atomic = assemble("lock add dword ptr [r14 + 2048], 1")
    loops = [
        BenchLoop(branch * 48),
        BenchLoop((negations + branch[:2]) * 48),
        BenchLoop(atomic * 48),
    ]
    alone, mixed, locked = (cycles / 48 for cycles in bench.cycles(loops))
    has_own_unit = mixed < 1 + 0.5 / count
    names = ["B0"] * has_own_unit + ["I0", f"I{count - 1}", f"I{count // 2}"]
    units = " ".join(names[: max(1, round(1 / alone))])
    if machine.core.shared_units and not has_own_unit:  # on such cores, the shifters take them
        units = shift["units"].value
    held = FileEntry(min(60, max(1, round(locked))), "measured")
    return {
        "branch": {"latency": FileEntry(1), "units": FileEntry(units, "measured")},
        "atomic": {"latency": FileEntry(1), "units": FileEntry("D0"), "busy": held},
    }
