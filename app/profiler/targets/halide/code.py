"""All that is known of Halide's code for one call without running it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ....base.errors import LanescopeError
from ....engine.ir.compiling import compiling
from ....engine.ir.program import FuncSummary, LoweredProgram, Text
from ....engine.lower import build_program
from ....engine.runtime.decoding import Decoded
from ....engine.runtime.disassembly import Disassembly, InstructionPlace, disassemble
from ....libhalide.attribution import Attribution
from ....libhalide.attribution.llvm_ir import Origin
from ....libhalide.compiler import CompiledRecipe
from ....libhalide.counting import UNKNOWN, Count, count_lines
from ....libhalide.statement import LoweredStatement, Node
from ...calls import Call
from ...findings.nests import find_nests
from ...formats.units import format_bytes, plural
from .sites import Sites


class HalideCode:
    def __init__(self, call: Call, compiled: CompiledRecipe) -> None:
        """`compiled` has its listings."""
        assert compiled.listings
        self.call, self.compiled, self._listings = call, compiled, compiled.listings
        self.statement = LoweredStatement(compiled.listings.statement)
        self.conceptual = LoweredStatement(compiled.listings.conceptual_statement)
        self.origins: dict[int, Origin] = {}  # by offset, once there is an `assembly`
        self.growth: dict[str, float] = {}  # each Func's points over ours, once they are counted
        self._placed: dict[Origin, InstructionPlace] = {}
        # Our own loops for the same schedule, which the rules read, or why there are none.
        self.scheduled: LoweredProgram | None = None
        self.refusal = call.refusal
        try:
            if self.refusal is None:
                self.scheduled = build_program(call.pipeline, call.shapes, tuple(call.values))
        except LanescopeError as error:
            self.refusal = error.cause

    @cached_property
    def sites(self) -> Sites:
        with compiling():
            nests = find_nests(self.call.pipeline, self.scheduled, None) if self.scheduled else []
            return Sites(self.call, self.compiled, self.conceptual.produced, nests)

    @cached_property
    def counts(self) -> dict[Node, Count]:
        return count_lines(self.statement, self.compiled, self.call.shapes, self.call.values)

    @cached_property
    def funcs(self) -> list[FuncSummary]:
        """Producers first."""
        lines = [node for node in self.statement.root.walk() if node.kind in ("store", "produce")]
        stored = list(dict.fromkeys(self.sites.func(n.func) for n in reversed(lines) if n.func))
        if self.compiled.uses_gpu:  # the kernels have left the statement
            stored += map(self.sites.func, self.conceptual.produced)
        if self.scheduled:
            known = list(self.scheduled.funcs)
        elif self.call.refusal is None:
            known = [FuncSummary(f.name, f.span, True, None) for f in self.call.pipeline.funcs]
        else:
            known = []
        names = {func.name for func in known}
        produced = (self.sites.definition(node) for node in lines if node.kind == "produce")
        spans = {site.func: site.span for site in produced if site}
        others = [
            FuncSummary(name, spans.get(name), False, None)
            for name in dict.fromkeys(stored)
            if name not in names
        ]
        return [*others[::-1], *(replace(f, inlined=f.name not in stored) for f in known)]

    @cached_property
    def assembly(self) -> Disassembly:
        def locate(function: str, decoded: Sequence[Decoded]) -> list[InstructionPlace]:
            origins = self.attribution.origins(function, decoded)
            self.origins |= {one.ip: o for one, o in zip(decoded, origins, strict=True) if o}
            return [self._place(origin) if origin else InstructionPlace() for origin in origins]

        return disassemble(self.compiled.object_code, locate)

    def statement_text(self) -> Text:
        """The form whose parallel loops and kernels are still in place, with this call's counts."""
        statement = self.conceptual
        counts = count_lines(statement, self.compiled, self.call.shapes, self.call.values)
        text = self.sites.listing(statement)
        for node, count in counts.items():
            if count is UNKNOWN:
                continue
            about = "" if count.is_exact else "about "
            if node.kind == "loop":
                text.lines[node.line - 1] += (
                    f"  # {about}{plural(count.amount, 'iteration')} in all"
                )
            elif node.kind == "allocate" and count.times:
                times = plural(count.times, "time")
                text.lines[node.line - 1] += f"  # {format_bytes(count.amount)}, {about}{times}"
        return text

    def listings(self) -> dict[str, tuple[str, Text]]:
        ir, text = self.attribution.ir, Text([], [])
        for indices in ir.functions.values():
            for index in (*indices, indices.stop):
                origin = ir.origins.get(index)
                text.lines.append(ir.lines[index])
                text.sites.append(origin and self._place(origin).site)
        return {
            "loop nest": ("Halide's statement", self.statement_text()),
            "llvm": ("LLVM IR", text),
        }

    @cached_property
    def attribution(self) -> Attribution:
        return Attribution(self._listings.llvm_output, self.statement)

    def _place(self, origin: Origin) -> InstructionPlace:
        if origin not in self._placed:
            self._placed[origin] = InstructionPlace(
                self.sites.of_instruction(origin), self.sites.loop(origin.node)
            )
        return self._placed[origin]
