"""Puts a loop's verdict into a sentence, with the instructions and the line behind it."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

import numpy as np
from iced_x86 import Register

from ....base.source import Site
from ....engine.sim.x86.model.forms import form_of
from ....engine.sim.x86.model.layout import UopWork
from ....engine.sim.x86.uops import Uop
from ....engine.sim.x86.verdicts import TIE, Experiments, Gain
from .code_map import CodeMap

_ACCESSES = {UopWork.LOAD: "load", UopWork.STORE: "store", UopWork.PREFETCH: "prefetch"}
_NOUNS = {
    "integer": "integer operation",
    "vector integer": "vector integer operation",
    "vector to integer": "vector-to-integer move",
    "integer to vector": "integer-to-vector move",
    "lane shuffle": "cross-lane shuffle",
    "convert": "conversion",
    "mask": "mask operation",
}
_LEVELS = ("L2", "L3", "DRAM")
_NEARLY_ALL = 0.9


def verdict_sentence(
    experiments: Experiments, loop: int, cause: Gain, code: CodeMap, site: Site | None
) -> str:
    loops = experiments.loops
    each = experiments.cycles[loop] / experiments.iterations[loop]
    unit = "a call" if loops.is_function[loop] else "an iteration"
    apart = " outside its inner loops" * bool(loops.has_inner[loop])
    why = _Cause(experiments, loop, code, site).describe(cause)
    tie = " Another limit is nearly as tight." * (cause.share < TIE)
    return f"{each:,.1f} cycles {unit}{apart}, limited by {why}.{tie}"


class _Cause:
    def __init__(
        self, experiments: Experiments, loop: int, code: CodeMap, site: Site | None
    ) -> None:
        self._experiments, self._loop, self._code = experiments, loop, code
        self._file = site.span.file if site and site.span else None
        # Turns a total for each operation into its part in one iteration of this loop.
        self._each = (experiments.loops.of == loop) / experiments.iterations[loop]

    def describe(self, cause: Gain) -> str:
        experiments, loop, name = self._experiments, self._loop, cause.name
        records, each = experiments.outcome.uops, self._each
        if cause.limit == "unit":
            culprits = self._culprits(experiments.held(loop, cause.units))
            return f"{name} ({experiments.busy(loop, cause.units):.0%} busy){culprits}"
        if name in _LEVELS:
            lines = records["fetched"][:, _LEVELS.index(name)] * each
            if lines.sum() < 0.005:
                return f"{name}, through lines that earlier code asked for"
            return f"{name} ({lines.sum():.3g} cache lines an iteration){self._culprits(lines)}"
        if name == "page faults":
            source = self._source(records["page_faults"] * each)
            return f"page faults{source}, as each run gets its buffer anew from the system"
        if name == "TLB":
            return "the TLB" + self._culprits(records["fetched"].sum(axis=1) * each)
        if name == "store forwarding":
            return name + self._culprits(
                records["cycles"] * each * (records["work"] == UopWork.LOAD)
            )
        if cause.limit != "front end":
            return name + self._culprits(records["cycles"] * each)
        if name == "mispredictions":
            wrong = records["mispredicts"] * each
            if wrong.sum() < 0.005:
                return "mispredictions, as the loop before it ends"
            return f"mispredictions ({wrong.sum():.2g} an iteration){self._source(wrong)}"
        core, slots = experiments.simulation.machine.core, f"{experiments.slots(loop):,.0f}"
        width = core.dispatch_width
        return {
            "dispatch": f"the front end, which issues {slots} operations at {width} a cycle",
            "fetch": "the front end, whose fetch ends at each taken branch",
            "decoders": f"the decoders, as its code overflows the op cache of {core.op_cache:,}",
        }[name]

    def _culprits(self, weights: np.ndarray) -> str:
        """Such as " through 8 shuffles from line 19", of the one or two kinds that weigh most."""
        experiments = self._experiments
        uops, runs = experiments.simulation.table.uops, experiments.runs * self._each
        nouns = {number: _noun(uops[number]) for number in np.flatnonzero(weights > 0).tolist()}
        totals: Counter[str] = Counter()
        for number, noun in nouns.items():
            totals[noun] += weights[number]
        chosen = [noun for noun, total in totals.most_common(2) if total >= weights.sum() / 4]
        parts, named = [], np.zeros(len(weights))
        for noun in chosen or [noun for noun, _ in totals.most_common(1)]:
            own = [number for number in nouns if nouns[number] == noun]
            count = sum({id(uops[number].traced): runs[number] for number in own}.values())
            named[own] = weights[own]
            parts.append(_counted(max(1, round(count)), noun))
        return f" through {' and '.join(parts)}{self._source(named)}" if parts else ""

    def _source(self, weights: np.ndarray) -> str:
        lines: Counter[tuple[str, int]] = Counter()
        for number in np.flatnonzero(weights > 0).tolist():
            if (site := self._code.owner(number)) and site.span:
                lines[site.span.file, site.span.line] += weights[number]
        if not lines:
            return ""
        (file, line), most = lines.most_common(1)[0]
        place = f"line {line}" if file == self._file else f"{Path(file).name}:{line}"
        if most >= _NEARLY_ALL * weights.sum():
            return f" from {place}"
        return f", {'most' if most > weights.sum() / 2 else 'some'} from {place}"


def _noun(uop: Uop) -> str:
    form = form_of(uop.traced.instruction)
    if form and form.family in ("gather", "scatter"):
        return form.family
    if uop.work in _ACCESSES and uop.access:
        return "stack " * (uop.access.base == Register.RSP) + _ACCESSES[uop.work]
    return _NOUNS.get(form.family, form.family) if form else "address"


def _counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith(("s", "ch")) else "s"
    return f"{count:,} " + (noun[:-1] + "ies" if noun.endswith("ly") else noun + ending)
