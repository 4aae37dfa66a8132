"""Runs the CPU rules, and those that only it needs, on Halide's code."""

from __future__ import annotations

from dataclasses import replace

from ....engine.runtime.decoding import Flow
from ...findings import cpu, halide
from ...findings.cpu.run import Evidence
from ...findings.drafts import rules_in
from ...findings.halide.run import HalideRun
from ...findings.halide.unknowns import Unknowns
from ...recording.builder import RecordingBuilder
from .code import HalideCode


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
        instructions = code.assembly.instructions if lines else []
        run = HalideRun(
            code.call.pipeline,
            code.scheduled,
            code.scheduled,
            statement=code.counts,
            nodes={ip: origin.node for ip, origin in code.origins.items()},
            callees={
                i.offset: i.symbol for i in instructions if i.symbol and i.decoded.flow is Flow.CALL
            },
            our_name=code.sites.buffer_name,
            growth=code.growth,
            unknowns=Unknowns(code.call, code.compiled),
            **measured,
        )
        cpu.account_for(builder, run, rules_in(halide.__name__))
    if inlined := [row for row in evidence.rows.values() if row.inlined]:
        for row in inlined:
            row.share = row.seconds = None
        for row in evidence.rows.values():
            if row.share_with_inlined is not None:
                row.share, row.seconds = (row.share_with_inlined * n for n in (1, evidence.seconds))
        recording.notes.append(
            "Halide leaves no mark of an inlined Func, so its time counts as its caller's. Only a"
            " load that one expression alone can be the cause of leads to that expression."
        )
