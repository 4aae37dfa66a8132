"""All that the CPU rules may know of a run, and the questions that several of them ask."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple

from ....base.source import Site, Span
from ....engine.ir.expr import Op, postorder
from ....engine.ir.pipeline import FuncDef, PipelineDef
from ....engine.ir.program import LoweredProgram, Remark
from ....engine.ir.stmt import For, Store, expressions
from ....engine.ir.types import Type
from ....engine.lower.instrument.counting import Tally
from ....engine.runtime.decoding import Decoded
from ....engine.runtime.disassembly import Disassembly
from ...recording import FuncStats, Loop, Recording
from ..drafts import WORTH_A_LOOK
from ..limits import Limits
from ..nests import Nest, find_nests, placed, trips
from ..work import operations_of

CLAMPS = (Op.MIN, Op.MAX)


class Line(NamedTuple):
    """An instruction of the machine code."""

    decoded: Decoded
    mnemonic: str
    site: Site  # whom its time goes to
    share: float  # of the run
    # Where sites are too coarse to tell: the Func or input that it accesses or addresses, or "".
    buffer: str | None = None


@dataclass(kw_only=True)
class Evidence:
    """What a recorder has measured."""

    counts: Counter[Tally]
    rows: Mapping[str, FuncStats]
    seconds: float
    limits: Limits
    code: Sequence[Line] = ()
    # By the site of an outermost parallel loop: threads at work in it, where that can be trusted.
    at_work: Mapping[Site, float] = field(default_factory=dict)
    loops: Sequence[Loop] | None = None  # from a simulation


@dataclass
class CpuRun(Evidence):
    pipeline: PipelineDef
    scheduled: LoweredProgram  # scalar, with its loops as the schedule wrote them
    program: LoweredProgram  # after all passes

    @cached_property
    def funcs(self) -> dict[str, FuncDef]:
        return {func.name: func for func in self.pipeline.funcs}

    @cached_property
    def nests(self) -> list[Nest]:
        """Those that a timed run goes through, which a memoized Func's are not."""
        kept = {remark.site.func for remark in self.remarks("memoized")}
        nests = find_nests(self.pipeline, self.scheduled, self.counts)
        return [nest for nest in nests if nest.root not in kept]

    @cached_property
    def shares_within(self) -> dict[str, float]:
        """Of each stored Func, with what is inlined in it."""
        if not self.code:
            return {name: row.share for name, row in self.rows.items() if row.share}
        shares: dict[str, float] = defaultdict(float)
        for line in self.code:
            shares[line.site.within or ""] += line.share
        return dict(shares)

    @cached_property
    def shares(self) -> dict[Nest, float]:
        """The stages of one Func divide its share by their lines, else by their work."""
        by_func: dict[str, list[Nest]] = defaultdict(list)
        for nest in self.nests:
            by_func[nest.name].append(nest)
        shares: dict[Nest, float] = {}
        for func, nests in by_func.items():
            weights = self._weights(func, nests) if len(nests) > 1 else [1.0]
            whole = self.shares_within.get(func, 0.0) / sum(weights)
            shares |= {nest: whole * weight for nest, weight in zip(nests, weights, strict=True)}
        return shares

    @property
    def hot_nests(self) -> list[Nest]:
        return [nest for nest in self.nests if self.shares[nest] >= WORTH_A_LOOK]

    def lines(self, within: str, spans: Collection[Span | None] | None = None) -> list[Line]:
        """The instructions in a Func's loops: all of them, or those blamed on `spans`."""
        inside = self._code_by_func.get(within, [])
        return inside if spans is None else [line for line in inside if line.site.span in spans]

    def remarks(self, rule: str) -> Iterator[Remark]:
        return (each for each in dict.fromkeys(self.program.remarks) if each.rule == rule)

    def clamped_part(self, nest: Nest) -> float:
        """Of the stage's vectors in the final program, those whose loads are still clamped."""
        clamped = total = 0
        for stmt, around in placed(self.program.body):
            is_own = isinstance(stmt, Store) and stmt.writes[0].storage.func == nest.name
            if isinstance(stmt, Store) and is_own and stmt.stage == nest.store.stage:
                loops = [loop for loop in around if isinstance(loop, For)]
                times, inner = prod(map(trips, loops)), {loop.var for loop in loops[-1:]}
                indexing = postorder(
                    e.args[0] for e in postorder(expressions(stmt)) if e.op is Op.LOAD
                )
                total += times
                clamped += times * any(
                    e.op in CLAMPS and not e.reads and e.free & inner for e in indexing
                )
        return clamped / total if total else 0.0

    def lanes_for(self, type: Type) -> int:
        return max(2, self.limits.vectors.vector_bytes // type.bytes)

    def share_of(self, nests: Collection[Nest]) -> float:
        return sum(self.shares[nest] for nest in nests)

    @cached_property
    def _code_by_func(self) -> dict[str | None, list[Line]]:
        found = defaultdict(list)
        for line in self.code:
            found[line.site.within].append(line)
        return found

    def _weights(self, func: str, nests: list[Nest]) -> list[float]:
        work = [
            sum(operations_of(nest).values()) + nest.count * len(nest.accesses) for nest in nests
        ]
        weights = [1e-9 * each / sum(work) for each in work]
        by_line: dict[int, float] = defaultdict(float)
        for line in self.lines(func):
            by_line[line.site.span.line if line.site.span else 0] += line.share
        for number, share in by_line.items():
            own = [n for n, nest in enumerate(nests) if _starts_on(nest, number)]
            own = own or list(range(len(nests)))
            for n in own:
                weights[n] += share * work[n] / sum(work[k] for k in own)
        return weights


def _starts_on(nest: Nest, line: int) -> bool:
    span = nest.definition.span
    return span is not None and span.line == line


def code_lines(recording: Recording, code: Disassembly, owners: Sequence[Site]) -> list[Line]:
    """Once the assembly listing has its shares."""
    shares = recording.listings["assembly"].shares
    assert shares is not None
    each, texts = shares.tolist(), code.text.lines
    return [
        Line(one.decoded, texts[one.line - 1].split()[0], owner, each[one.line - 1])
        for one, owner in zip(code.instructions, owners, strict=True)
    ]
