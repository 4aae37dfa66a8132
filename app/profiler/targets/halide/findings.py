"""Runs the CPU rules on Halide's code."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ....base.source import Site
from ....engine.ir.pipeline import LoopKind
from ....engine.ir.program import Remark
from ....libhalide.counting import Count
from ....libhalide.expressions import Term, parse
from ....libhalide.statement import Node
from ...findings import cpu
from ...findings.cpu.run import CpuRun, Evidence
from ...findings.drafts import add_findings, rules_in, survived
from ...findings.nests import Nest, shown
from ...findings.roofline import cpu_roofline
from ...findings.work import redundancy
from ...recording.builder import RecordingBuilder
from .code import HalideCode

_CLAMPS = ("min", "max")
_NOTABLE = 1.3  # times the points


@dataclass
class HalideRun(CpuRun):
    """Its loop nests are ours, for the same schedule. Its instructions and counts are Halide's.

    A rule for Halide's code alone finds in `halide` the statement, how often each line of it runs,
    and the line behind each instruction: `halide.origins[line.decoded.ip]`.
    """

    halide: HalideCode

    def remarks(self, rule: str) -> Iterator[Remark]:
        """What our compiler says of itself counts only where Halide's statement bears it out."""
        ours = {remark.site.func: remark for remark in super().remarks(rule)}
        if rule == "memoized":
            yield from ours.values()
        elif rule == "gather":
            yield from self._gathers()
        elif rule == "not-vectorized":
            yield from self._scalarized()
        elif rule == "no-sliding":
            yield from self._not_slid(ours)
        elif rule == "no-folding":
            stored = {a.storage.func: a.storage for nest in self.nests for a in nest.accesses}
            for name, remark in ours.items():
                if (
                    name in stored
                    and 2 * (self.rows[name or ""].peak_bytes or 0) > stored[name].bytes
                ):
                    yield remark

    def clamped_part(self, nest: Nest) -> float:
        stores = self.stores_of(nest)
        clamped = sum(count.amount for node, count in stores.items() if _loads_through_clamp(node))
        return clamped / max(sum(count.amount for count in stores.values()), 1)

    def stores_of(self, nest: Nest) -> dict[Node, Count]:
        """The lines of the statement that run a stage. Each part of a partitioned loop has one."""
        return {
            node: count
            for node, count in self.halide.counts.items()
            if node.kind == "store"
            and node.stage == nest.store.stage
            and self.halide.sites.func(node.func or "") == nest.name
        }

    def _gathers(self) -> Iterator[Remark]:
        """Halide has no other way to load through an irregular index."""
        for nest in self.nests:
            if lanes := nest.innermost(LoopKind.VECTORIZED):
                irregular = (each for each in nest.accesses if nest.stride(each, lanes) is None)
                yield from (Remark("gather", "", access.site) for access in irregular)

    def _scalarized(self) -> Iterator[Remark]:
        for nest in self.nests:
            lanes, stores = nest.innermost(LoopKind.VECTORIZED), self.stores_of(nest)
            scalar = sum(count.amount for node, count in stores.items() if _is_scalar(node, count))
            if lanes and 2 * scalar > sum(count.amount for count in stores.values()):
                reason = "Halide's statement runs its vector lanes one after another"
                yield Remark("not-vectorized", f"{shown(lanes)} stays scalar: {reason}", lanes.site)

    def _not_slid(self, ours: Mapping[str | None, Remark]) -> Iterator[Remark]:
        for name, func in self.funcs.items():
            if func.store_at in (None, func.compute_at) or redundancy(self.rows[name]) < _NOTABLE:
                continue
            if name in ours:
                yield ours[name]
            elif self.halide.growth.get(name, 1) >= _NOTABLE:
                span = func.store_at.span if func.store_at else None
                message = f"Halide does not slide `{name}`, although it is stored further out"
                yield Remark("no-sliding", message, Site(span or func.span, name))


def explain(builder: RecordingBuilder, code: HalideCode, evidence: Evidence) -> None:
    recording = builder.recording
    if code.scheduled is None:
        recording.notes.append(
            "Nothing was examined for findings or for the roofline, as those read Lanescope's own"
            f" loops for the pipeline, and it has none: {code.refusal}"
        )
    else:
        lines = [
            line._replace(buffer=code.sites.buffer(origin) or "")
            if (origin := code.origins.get(line.decoded.ip))
            else line
            for line in evidence.code
        ]
        ours = {func.name for func in code.scheduled.funcs}
        rows = {name: row for name, row in evidence.rows.items() if name in ours}
        measured = vars(replace(evidence, code=lines, rows=rows))
        run = HalideRun(code.call.pipeline, code.scheduled, code.scheduled, code, **measured)
        with survived(recording, "The roofline"):
            recording.roofline = cpu_roofline(
                recording.name, run.seconds, run.nests, run.rows, run.shares_within, run.limits
            )
        add_findings(builder, rules_in(cpu.__name__), run, run.pipeline.funcs)
    if inlined := [row for row in evidence.rows.values() if row.inlined]:
        for row in inlined:
            row.share = row.seconds = None
        recording.notes.append(
            "Halide leaves no mark of an inlined Func, so its time counts as its caller's. Only a"
            " load that one expression alone can be the cause of leads to that expression."
        )


def _is_scalar(store: Node, count: Count) -> bool:
    """A reduction across vector lanes also stores one element at a time."""
    return count.amount == count.times and not re.search(r"vector_reduce|ramp\(", store.body)


def _loads_through_clamp(store: Node) -> bool:
    """Whether a vector of indices is clamped, in the line itself or in a `let` that it uses."""
    lets = {
        each.name: each.body
        for node in store.around()
        for each in node.children
        if each.kind == "let" and each.line < store.line
    }

    def parts(term: Term) -> Iterator[Term]:
        for each in term.walk():
            yield each
            if each.op == "name" and each.text in lets:
                yield from parts(parse(lets.pop(each.text))[0])

    value = parse(store.body.partition("] = ")[2])[0]
    terms = list(parts(value))
    return any(
        term.op in _CLAMPS
        and any(each.op == "ramp" for each in term.walk())
        and not any(each.op == "load" for each in term.walk())
        for term in terms
    )
