"""Runs the CPU rules on Halide's code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ....engine.ir.pipeline import LoopKind
from ....engine.ir.program import Remark
from ....libhalide.expressions import Term, parse
from ....libhalide.statement import Node
from ...findings import cpu
from ...findings.cpu.run import CpuRun, Evidence
from ...findings.leads import add_findings, rules_in, survived
from ...findings.nests import Nest
from ...findings.roofline import cpu_roofline
from ...recording.builder import RecordingBuilder
from .code import HalideCode

_CLAMPS = ("min", "max")
_TRUE_OF_HALIDE = ("memoized",)  # our other remarks say what our own compiler did


@dataclass
class HalideRun(CpuRun):
    """Its loop nests are ours, for the same schedule. Its instructions and counts are Halide's.

    A rule for Halide's code alone finds in `halide` the statement, how often each line of it runs,
    and the line behind each instruction: `halide.origins[line.decoded.ip]`.
    """

    halide: HalideCode

    def remarks(self, rule: str) -> Iterator[Remark]:
        if rule == "gather":  # Halide has no other way to load through an irregular index
            for nest in self.nests:
                if lanes := nest.innermost(LoopKind.VECTORIZED):
                    irregular = (a for a in nest.accesses if nest.stride(a, lanes) is None)
                    yield from (Remark(rule, "", access.site) for access in irregular)
        elif rule in _TRUE_OF_HALIDE:
            yield from super().remarks(rule)

    def clamped_part(self, nest: Nest) -> float:
        stores = {
            node: count.amount
            for node, count in self.halide.counts.items()
            if node.kind == "store"
            and (self.halide.sites.func(node.func or ""), node.stage)
            == (nest.name, nest.store.stage)
        }
        clamped = sum(amount for node, amount in stores.items() if _loads_through_clamp(node))
        return clamped / max(sum(stores.values()), 1)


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
        add_findings(builder, rules_in(cpu.__name__), run)
    if inlined := [row for row in evidence.rows.values() if row.inlined]:
        for row in inlined:
            row.share = row.seconds = None
        recording.notes.append(
            "Halide leaves no mark of an inlined Func, so its time counts as its caller's. Only a"
            " load that one expression alone can be the cause of leads to that expression."
        )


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
