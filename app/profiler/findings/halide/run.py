"""All that a rule may know of a run of Halide's code."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from ....base.source import Site
from ....engine.ir.expr import Op, postorder
from ....engine.ir.pipeline import FuncDef, LoopKind
from ....engine.ir.program import Remark
from ....libhalide.counting import Count
from ....libhalide.statement import Node
from ..cpu.run import CpuRun, Line
from ..nests import Nest, shown
from ..work import redundancy
from .definitions import expressions_of
from .terms import StoreTerms
from .unknowns import Unknowns, listed

_NOTABLE = 1.3  # times the points
_WAKE_SECONDS = 50e-6  # Halide's workers sleep between parallel loops


@dataclass
class HalideRun(CpuRun):
    """Its loop nests are ours, for the same schedule. Its instructions and counts are Halide's."""

    statement: Mapping[Node, Count]  # the lines that run
    nodes: Mapping[int, Node]  # by an instruction's `ip`: the line behind it
    callees: Mapping[int, str]  # by a call's `ip`
    our_name: Callable[[str], str]  # for one of the statement's buffers
    growth: Mapping[str, float]  # each Func's points over those that our compiler computes
    unknowns: Unknowns

    @property
    def bounds_single_points(self) -> bool:
        return False

    @property
    def wake_seconds(self) -> float:
        return _WAKE_SECONDS * (self.limits.basis == "measured")

    @property
    def allocates_anew(self) -> bool:
        return self.limits.basis == "measured"  # a simulation has no system

    def stores_of(self, nest: Nest) -> list[StoreTerms]:
        """The lines of the statement that run a stage. Each part of a partitioned loop has one."""
        return self._stores.get((nest.name, nest.store.stage), [])

    def part_of(self, nest: Nest, chosen: Collection[StoreTerms]) -> float:
        """Of the elements that a stage stores, those of some of its lines."""
        whole = sum(self.statement[store.node].amount for store in self.stores_of(nest))
        return sum(self.statement[store.node].amount for store in chosen) / max(whole, 1)

    def lines_of(self, stores: Collection[StoreTerms]) -> list[Line]:
        return [line for store in stores for line in self._code_by_node.get(store.node, ())]

    def clamped_part(self, nest: Nest) -> float:
        return self.part_of(nest, [store for store in self.stores_of(nest) if store.is_clamped])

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
                peak = self.rows[name or ""].peak_bytes or 0
                if name in stored and 2 * peak > stored[name].bytes:
                    yield remark

    @cached_property
    def _stores(self) -> dict[tuple[str, int], list[StoreTerms]]:
        found: dict[tuple[str, int], list[StoreTerms]] = {}
        for node in self.statement:
            if node.kind == "store" and node.holds_func:
                terms = StoreTerms(node, self.unknowns.by_name)
                found.setdefault((self.our_name(node.name), node.stage), []).append(terms)
        return found

    @cached_property
    def _code_by_node(self) -> dict[Node | None, list[Line]]:
        found: dict[Node | None, list[Line]] = {}
        for line in self.code:
            found.setdefault(self.nodes.get(line.decoded.ip), []).append(line)
        return found

    def _gathers(self) -> Iterator[Remark]:
        for nest in self.hot_nests:
            if lanes := nest.innermost(LoopKind.VECTORIZED):
                names = {self.our_name(n) for s in self.stores_of(nest) for n in s.gathered()}
                for access in nest.accesses:
                    if access.buffer in names and nest.stride(access, lanes) is None:
                        yield Remark("gather", "", access.site)

    def _scalarized(self) -> Iterator[Remark]:
        for nest in self.nests:
            if lanes := nest.innermost(LoopKind.VECTORIZED):
                counts = {store: self.statement[store.node] for store in self.stores_of(nest)}
                scalar = [s for s, n in counts.items() if n.amount == n.times and not s.has_lanes]
                if self.part_of(nest, scalar) > 0.5:
                    reason = "Halide's statement runs its vector lanes one after another"
                    message = f"{shown(lanes)} stays scalar: {reason}"
                    yield Remark("not-vectorized", message, lanes.site)

    def _not_slid(self, ours: Mapping[str | None, Remark]) -> Iterator[Remark]:
        for name, func in self.funcs.items():
            if func.store_at in (None, func.compute_at) or redundancy(self.rows[name]) < _NOTABLE:
                continue
            if name in ours:
                yield ours[name]
            elif self.growth.get(name, 1) >= _NOTABLE:
                span = func.store_at.span if func.store_at else None
                message = f"Halide does not slide `{name}`{self._why_not_slid(func)}"
                yield Remark("no-sliding", message, Site(span or func.span, name))

    def _why_not_slid(self, func: FuncDef) -> str:
        stages = (stage for each in self.pipeline.funcs for stage in each.stages)
        nodes = postorder(e for stage in stages for e in expressions_of(stage))
        reads = (e for e in nodes if e.op is Op.CALL and e.callee.func is func)
        indexing = postorder(at for read in reads for at in read.args)
        if scales := self.unknowns.within(e for e in indexing if e.op in (Op.MUL, Op.DIV)):
            return f": the way that its window moves depends on {listed(scales)}"
        return ", although it is stored further out"
