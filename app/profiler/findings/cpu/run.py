"""All that the CPU rules may know of a run, and the questions that several of them ask."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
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
from ...formats.units import in_words
from ...recording import FuncStats, Limit, Loop, Recording
from ...recording.account import NEAR_THE_FLOOR, Part
from ..drafts import WORTH_A_LOOK
from ..limits import Limits
from ..nests import Nest, find_nests, placed, trips
from ..work import operations_of
from .conditions import Conditions
from .costs import NestCosts, Split

CLAMPS = (Op.MIN, Op.MAX)
Claims = dict[tuple[Nest, Part], float]  # the fraction of each part


class Line(NamedTuple):
    """An instruction of the machine code."""

    decoded: Decoded
    mnemonic: str
    site: Site  # whom its time goes to
    share: float  # of the run, as sampled
    number: int = 0  # in the assembly listing
    # Where sites are too coarse to tell: the Func or input that it accesses or addresses, or "".
    buffer: str | None = None
    runs: int = 0  # this and the rest are known only where instructions were counted
    issuing: float = 0.0  # cycles in one run, with all data in L1; else its share stands in
    waiting: float = 0.0  # further cycles, for its loop's own results
    dispatching: float = 0.0  # of `issuing`, were the core's width the only limit
    block: int = 0  # the same for all that run together
    is_through_memory: bool = False  # its loop waits for what it has stored
    is_widenable: bool = False  # it would do as much again for more lanes
    calls_library: bool = False
    kind: str = ""


@dataclass(kw_only=True)
class Evidence:
    """What a recorder has measured."""

    counts: Counter[Tally]
    rows: Mapping[str, FuncStats]
    seconds: float
    limits: Limits
    code: Sequence[Line] = ()
    is_counted: bool = False
    conditions: Conditions = field(default_factory=Conditions)
    # By the site of an outermost parallel loop: threads at work in it, where that can be trusted.
    at_work: Mapping[Site, float] = field(default_factory=dict)
    loops: Sequence[Loop] | None = None  # from a simulation
    simulate: Callable[[], Sequence[Loop]] | None = None  # gives them for a run that was measured


@dataclass
class CpuRun(Evidence):
    pipeline: PipelineDef
    scheduled: LoweredProgram  # scalar, with its loops as the schedule wrote them
    program: LoweredProgram  # after all passes
    # These two come from counts and a machine file. A rule decides by them, and never by a time.
    costs: dict[Nest, NestCosts] = field(default_factory=dict, init=False)
    steady: dict[Nest, Split] = field(default_factory=dict, init=False)

    asked_loops: Sequence[Loop] = field(default=(), init=False)

    @cached_property
    def model(self) -> Limits:
        return self.limits.modelled()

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
        """As measured."""
        if self.code:
            return self.by_nest(lambda line: line.share)
        return {
            nest: self.shares_within.get(name, 0.0) * weight
            for name, nests in self._nests_by_func.items()
            for nest, weight in self._by_work(nests).items()
        }

    @cached_property
    def steady_seconds(self) -> float:
        return sum(split.seconds for split in self.steady.values()) or 1.0

    @cached_property
    def is_far(self) -> bool:
        """From the floor. Near it, only a fault that a rule can name is worth a finding."""
        return self.steady_seconds > NEAR_THE_FLOOR * sum(s.floor for s in self.steady.values())

    @property
    def bounds_single_points(self) -> bool:
        """Whether one point of a mirror or a wrap is known to need one point of its source."""
        return True

    @property
    def wake_seconds(self) -> float:
        """Until the pool's workers join a parallel loop. Ours spin between runs."""
        return 0.0

    @property
    def allocates_anew(self) -> bool:
        """Whether each run takes its buffers from `malloc`, and so perhaps from the system."""
        return False

    def seconds_of(self, nests: Iterable[Nest]) -> float:
        """By the steady account."""
        return sum(self.steady[nest].seconds for nest in nests)

    @cached_property
    def hot_nests(self) -> list[Nest]:
        least = WORTH_A_LOOK * self.steady_seconds
        return [nest for nest in self.nests if self.steady[nest].seconds >= least]

    @cached_property
    def refused_vectors(self) -> dict[Site, str]:
        """The compiler's reason, by the site of the loop."""
        return {each.site: each.message for each in self.remarks("not-vectorized")}

    @cached_property
    def line_at(self) -> dict[int, Line]:
        return {line.decoded.ip: line for line in self.code}

    def inlined_in(self, nest: Nest) -> dict[str, int]:
        """Each Func's evaluations for one point, producers first."""
        return self._inlined.get((nest.name, nest.store.stage), {})

    def inlines(self, nests: Iterable[Nest]) -> list[str]:
        """Without the Funcs that only wrap an input."""
        names = dict.fromkeys(name for nest in nests for name in self.inlined_in(nest))
        return [n for n in names if not _is_wrapper(self.funcs[n])]

    def nests_of(self, line: Line) -> Mapping[Nest, float]:
        """Whom an instruction works for. The stages of a Func go by their lines, else by work."""
        return self._nests_by_block.get(_block_of(line), {})

    def by_nest(self, figure: Callable[[Line], float]) -> dict[Nest, float]:
        found = dict.fromkeys(self.nests, 0.0)
        for line in self._live_code:
            if value := figure(line):
                for nest, weight in self.nests_of(line).items():
                    found[nest] += value * weight
        return found

    def claim(self, part: Part, nests: Iterable[Nest], fraction: float = 1.0) -> Claims:
        return {(nest, part): fraction for nest in nests}

    def claim_lines(self, lines: Iterable[Line], fraction: float = 1.0) -> dict[int, float]:
        return {line.decoded.ip: fraction for line in lines if line.issuing}

    def claim_repeats(self, func: str) -> Claims:
        """The work on points that a Func computes over again."""
        extras = {nest: costs.extra for nest, costs in self.costs.items()}
        return {
            (nest, "extra_points"): extra[func] / sum(extra.values())
            for nest, extra in extras.items()
            if extra.get(func, 0) > 0
        }

    def claim_buffer(self, buffer: str, nests: Iterable[Nest]) -> Claims:
        """The wait for one Func or input."""
        waits = {nest: self.costs[nest].waits_by_buffer.items() for nest in nests}
        return {
            (nest, "memory"): sum(part for at, part in each if buffer == (at.func or at.name))
            for nest, each in waits.items()
        }

    def part_of_issuing(self, lines: Collection[Line]) -> float:
        """Of the time for the instructions of their Funcs."""
        funcs = dict.fromkeys(line.site.within or "" for line in lines)
        whole = sum(line.issuing for func in funcs for line in self.lines(func))
        return sum(line.issuing for line in lines) / whole if whole else 0.0

    def taking(self, nests: Collection[Nest]) -> str:
        """Such as "takes 54% of the run, with `edge` inlined in it"."""
        names, text = self.inlines(nests), f"takes {self.share_of(nests):.0%} of the run"
        listed = in_words((f"`{name}`" for name in names), 4)
        return text + f", with {listed} inlined in it" * bool(names)

    def verdicts(self, nest: Nest, limit: Limit) -> list[str]:
        """What a simulation says of the Func's hottest loop with that limit, if anything."""
        own = (loop for loop in self.loops or () if loop.func == nest.name)
        return [loop.verdict for loop in own if loop.limit == limit][:1]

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
                    e.op in (*CLAMPS, Op.MOD) and not e.reads and e.free & inner for e in indexing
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

    @cached_property
    def _live_code(self) -> list[Line]:
        return [line for line in self.code if line.share or line.issuing]

    @cached_property
    def _inlined(self) -> dict[tuple[str, int], dict[str, int]]:
        found: dict[tuple[str, int], dict[str, int]] = defaultdict(dict)
        for func in self.scheduled.funcs:
            for stage, uses in func.evaluations.items():
                found[stage][func.name] = uses
        return found

    @cached_property
    def _nests_by_func(self) -> dict[str, list[Nest]]:
        found = defaultdict(list)
        for nest in self.nests:
            found[nest.name].append(nest)
        return found

    @cached_property
    def _nests_by_block(self) -> dict[tuple[str, int], dict[Nest, float]]:
        numbers: dict[tuple[str, int], set[int]] = defaultdict(set)
        for line in self._live_code:
            numbers[_block_of(line)].add(line.site.span.line if line.site.span else 0)
        found = {}
        for block, own in numbers.items():
            nests = self._nests_by_func.get(block[0], [])
            found[block] = self._by_work([n for n in nests if _starts_on(n) in own] or nests)
        return found

    def _by_work(self, nests: Sequence[Nest]) -> dict[Nest, float]:
        if len(nests) == 1:
            return {nests[0]: 1.0}
        work = [sum(operations_of(n).values()) + n.count * len(n.accesses) for n in nests]
        return {nest: each / sum(work) for nest, each in zip(nests, work, strict=True)}


def _block_of(line: Line) -> tuple[str, int]:
    """With no counts, a source line stands in."""
    return line.site.within or "", line.block or -(line.site.span.line if line.site.span else 0)


def _starts_on(nest: Nest) -> int | None:
    return nest.definition.span.line if nest.definition.span else None


def _is_wrapper(func: FuncDef) -> bool:
    value, *others = func.stages[0].values
    return not others and value.op is Op.IMAGE and all(at.op is Op.VAR for at in value.args)


def code_lines(recording: Recording, code: Disassembly, owners: Sequence[Site]) -> list[Line]:
    """Once the assembly listing has its shares."""
    shares = recording.listings["assembly"].shares
    assert shares is not None
    each, texts = shares.tolist(), code.text.lines
    return [
        Line(one.decoded, texts[one.line - 1].split()[0], owner, each[one.line - 1], one.line)
        for one, owner in zip(code.instructions, owners, strict=True)
    ]
