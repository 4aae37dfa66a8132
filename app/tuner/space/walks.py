"""What a pipeline's reads say of each direction, before anything is scheduled."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from ..outline import FuncOutline, Read, StageOutline, Window
from .footprints import GATHER, Step, dense_strides, load_cost, step_read, stride_of

LONG_SUM = 16  # terms
_WINDOWS = (2, 4, 8, 16)  # their widths


class Reuse(enum.Flag):
    """What the points along one variable have in common."""

    SAME = enum.auto()  # they read the same values
    OVERLAP = enum.auto()  # neighbours need some of the same computed values
    WHOLE = enum.auto()  # each needs the whole of a scan along it


class Product(NamedTuple):
    """A long sum whose operands each serve several sums, as in a matrix product."""

    size: int  # of the accumulator, in bytes
    operands: tuple[frozenset[str], ...]  # the pure variables that each depends on
    is_dot: bool  # only along the sum are the operands dense in memory

    def shares_across(self, vector: str, var: str) -> bool:
        """Whether a vector that is loaded for one `var` also serves the next."""
        return any(vector in each and var not in each for each in self.operands)


class Walks:
    """Funcs go by name. One that a schedule has added is unknown here, and has no traits."""

    def __init__(self, funcs: Mapping[str, FuncOutline]) -> None:
        """Consumers come first."""
        self._funcs = funcs
        self._costs: dict[tuple[str, Step], float] = {}
        self._work: dict[str, float] = {}
        self._reuse: dict[tuple[str, str], Reuse] = {}
        self._products: dict[str, Product | None] = {}
        self._pair_costs: dict[tuple[str, Step, Step, int], float] = {}
        for func in reversed([*funcs.values()]):
            self._work[func.name] = self._find_work(func)
            self._products[func.name] = self._own_product(func) or self._read_product(func)
            for arg in func.args:
                self._reuse[func.name, arg] = self._find_reuse(func, arg)

    def cost(self, stage: StageOutline, steps: Mapping[str, float]) -> float:
        """Of the average load in a walk by these steps, were all pure Funcs inlined."""
        reads = [read for read in stage.reads if read.producer in self._funcs]
        costs = [self.load(read.producer, step_read(read, steps)) for read in reads]
        return sum(costs) / len(costs) if costs else 1

    def work(self, name: str) -> float:
        """The operations on the costliest path of Funcs that could be computed in its loops."""
        return self._work.get(name, 0)

    def reuse(self, name: str, var: str) -> Reuse:
        return self._reuse.get((name, var), Reuse(0))

    def product(self, name: str) -> Product | None:
        """The Func's own, or one that it takes point by point."""
        return self._products.get(name)

    def window(self, stage: StageOutline) -> Window | None:
        """Of a reduction whose loads are dense only with its first RVar inside each vector."""
        if not (stage.is_associative and stage.has_literal_domain) or stage.scatters:
            return None
        short, width = next(iter(stage.rvars.items()))
        for var in stage.pure if width in _WINDOWS else ():
            if (
                self._pair_cost(stage, {short: 1}, {var: 1}, width)
                <= 1
                < self.cost(stage, {var: 1})
            ):
                return Window(short, var)
        return None

    def window_width(self, name: str) -> int:
        """Of a reduction that the Func reads. 1 if there is none with a window."""
        func = self._funcs.get(name)
        reads = func.stages[0].reads if func else ()
        stages = (stage for read in reads for stage in self._funcs[read.producer].stages)
        return max((s.rvars[w.short] for s in stages if (w := self.window(s))), default=1)

    def _pair_cost(
        self,
        stage: StageOutline,
        inner: Mapping[str, float],
        outer: Mapping[str, float],
        width: int,
    ) -> float:
        """Of the dearest load, with `width` inner steps to each outer one across the lanes."""
        reads = (read for read in stage.reads if read.producer in self._funcs)
        keys = ((r.producer, step_read(r, inner), step_read(r, outer), width) for r in reads)
        return max((self._pair_load(*key) for key in keys), default=1)

    def _pair_load(self, name: str, inner: Step, outer: Step, width: int) -> float:
        key, func = (name, inner, outer, width), self._funcs[name]
        if key not in self._pair_costs:
            if len(func.stages) == 1:
                steps = (dict(zip(func.args, step, strict=True)) for step in (inner, outer))
                cost = self._pair_cost(func.stages[0], next(steps), next(steps), width)
            else:
                strides = func.strides or dense_strides(func.extents)
                moves = stride_of(inner, strides), stride_of(outer, strides)
                cost = 1 if moves in ((1, width), (1, 0), (0, 1), (0, 0)) else GATHER
            self._pair_costs[key] = cost
        return self._pair_costs[key]

    def transposes(self, name: str) -> bool:
        """Whether it reads a producer with its own first two coordinates exchanged."""
        func = self._funcs.get(name)
        if func is None or len(func.args) < 2:
            return False
        exchanged = [((var, 1),) for var in func.args[1::-1]]
        reads = func.stages[0].reads
        return any([index.terms for index in read.indices[:2]] == exchanged for read in reads)

    def load(self, name: str, step: Step) -> float:
        """What a load of the Func costs, or the average of its own if it is pure."""
        if name not in self._funcs:
            return 1
        if (name, step) not in self._costs:
            func = self._funcs[name]
            if len(func.stages) == 1:
                cost = self.cost(func.stages[0], dict(zip(func.args, step, strict=True)))
            else:
                cost = load_cost(step, func.strides or dense_strides(func.extents))
            self._costs[name, step] = cost
        return self._costs[name, step]

    def _find_work(self, func: FuncOutline) -> float:
        sizes = dict(zip(func.args, func.extents, strict=True))
        own = sum(
            stage.operations * stage.domain * prod(sizes[var] for var in stage.pure)
            for stage in func.stages
        )
        producers = (
            self._funcs[read.producer]
            for stage in func.stages
            for read in stage.reads
            if read.variables.intersection(stage.pure)
            and not all(index.is_opaque for index in read.indices)
        )
        divisible = (each for each in producers if len(each.scanned) < len(each.args))
        return own + max((self._work[each.name] for each in divisible), default=0)

    def _find_reuse(self, func: FuncOutline, var: str) -> Reuse:
        found = Reuse(0)
        for stage in func.stages:
            for read in stage.reads if var in stage.pure else ():
                if var in read.variables:
                    found |= self._reuse_through(read, var)
                elif read.variables.intersection(stage.pure):
                    found |= Reuse.SAME
        return found

    def _reuse_through(self, read: Read, var: str) -> Reuse:
        found, producer = Reuse(0), self._funcs[read.producer]
        for arg, index in zip(producer.args, read.indices, strict=True):
            if var in dict(index.terms) and not index.is_opaque:
                found |= self.reuse(producer.name, arg)
                if arg in producer.scanned:
                    found |= Reuse.WHOLE
                if (index.spread or len(index.terms) > 1) and self._work[producer.name]:
                    found |= Reuse.OVERLAP
        return found

    def _own_product(self, func: FuncOutline) -> Product | None:
        for stage in func.stages:
            if stage.scatters or stage.domain < LONG_SUM:
                continue
            moving = [read.variables for read in stage.reads if read.variables & stage.rvars.keys()]
            operands = tuple(each.intersection(stage.pure) for each in moving)
            if any(a - b and b - a for a in operands for b in operands):
                along, across = (
                    min(self.cost(stage, {var: 1}) for var in variables)
                    for variables in (stage.rvars, stage.pure)
                )
                return Product(
                    sum(func.sizes), operands, stage.is_associative and across > 3 * along
                )
        return None

    def _read_product(self, func: FuncOutline) -> Product | None:
        for read in func.stages[0].reads if len(func.stages) == 1 else ():
            product = self._products[read.producer]
            if product and all(len(i.terms) == 1 and not i.spread for i in read.indices):
                args = self._funcs[read.producer].args
                names = {a: index.terms[0][0] for a, index in zip(args, read.indices, strict=True)}
                operands = (frozenset(names[var] for var in each) for each in product.operands)
                return product._replace(operands=tuple(operands))
        return None
