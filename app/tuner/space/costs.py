"""Counts what a schedule makes the machine do. The cost model learns what each count is worth."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from math import prod

from ...engine.ir.pipeline import LoopKind
from ...profiler.executable import Hardware
from ..outline import Box, FuncOutline
from .footprints import Step
from .nests import LoopBody, PlannedNest

# In rough cycles. They order the candidates until there are measurements.
_WEIGHTS = {
    "vector operations": 0.4,
    "scalar operations": 0.4,
    "dense loads": 0.5,
    "scattered loads": 0.5,
    "stores": 1.0,
    "iterations": 1.0,
    "stalls": 1.0,
    "spills": 1.0,
    "productions": 15.0,
    "tasks": 100.0,
    "bytes in L2": 0.03,
    "bytes in memory": 0.15,
}
_L1_BYTES, _L2_BYTES = 24 << 10, 512 << 10
_SPARE_REGISTERS, _LATENCY = 2, 4


@dataclass(eq=False)
class Sink:
    """A stage that has loops, and so takes in the Funcs that are inlined."""

    stage: tuple[str, int]
    nest: PlannedNest
    path: tuple[LoopBody, ...]  # all its loops and those around them, outermost first
    iterations: float  # of its unrolled and vectorised block
    lanes: int
    copies: int  # of the block along the vector, which share no values
    threads: float  # that share the work
    cost: float = 0


@dataclass
class Use:
    """How one block of a sink uses a Func."""

    count: int  # distinct points, or vectors
    box: Box
    step: Step

    def merge(self, other: Use) -> None:
        self.count += other.count
        self.box = tuple(map(max, self.box, other.box))
        self.step = tuple(map(max, self.step, other.step))


class CostEstimate:
    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self.counts = dict.fromkeys(_WEIGHTS, 0.0)
        self.code = 0.0  # operations in the generated code
        self.edge_loads = 0  # lanes that Halide loads one by one at a boundary: slow to compile
        self._sinks: dict[str, set[Sink]] = defaultdict(set)  # that compute or load each Func

    @property
    def cost(self) -> float:
        return 1 + sum(_WEIGHTS[name] * count for name, count in self.counts.items())

    def features(self) -> list[float]:
        cost = self.cost
        shares = [_WEIGHTS[name] * count / cost for name, count in self.counts.items()]
        return [math.log(cost), math.log1p(self.code) / 4, *shares]

    def shares(self) -> dict[str, float]:
        """Of the cost: what each Func bears on, and as "func/0" what lies in each stage's loops."""
        costs = {name: math.fsum(s.cost for s in sinks) for name, sinks in self._sinks.items()}
        inside: dict[str, list[float]] = defaultdict(list)
        for sink in set().union(*self._sinks.values()):
            for name, index in {sink.stage}.union(*(site.stages for site in sink.path)):
                inside[f"{name}/{index}"].append(sink.cost)
        costs |= {name: math.fsum(parts) for name, parts in inside.items()}
        return {name: cost / self.cost for name, cost in costs.items()}

    def _registers(self, sink: Sink, size: int) -> float:
        if self._hardware.kind == "gpu":
            return sink.lanes
        return max(1, sink.lanes * size / self._hardware.vector_bytes)

    def _add(self, name: str, sink: Sink, per_block: float) -> None:
        count = per_block * sink.copies * sink.iterations / sink.threads
        self.counts[name] += count
        sink.cost += _WEIGHTS[name] * count

    def evaluate(self, func: FuncOutline, operations: float, sink: Sink, count: int) -> None:
        self._sinks[func.name].add(sink)
        work = operations * count * self._registers(sink, max(2, *func.sizes))
        self._add("vector operations" if sink.lanes > 1 else "scalar operations", sink, work)
        self.code += work * sink.copies

    def load(self, func: FuncOutline, sink: Sink, count: int, cost: float) -> None:
        self._sinks[func.name].add(sink)
        work = count * sum(self._registers(sink, size) for size in func.sizes)
        is_dense = cost <= 1 or sink.lanes == 1
        self._add("dense loads" if is_dense else "scattered loads", sink, work * (is_dense or cost))
        self.code += work * sink.copies * (is_dense or cost)

    def clamp(self, sink: Sink, count: int) -> None:
        """Of loads that are clamped along the vector."""
        if not self._hardware.knows_sizes:
            self.edge_loads += count * sink.lanes * sink.copies

    def store(self, func: FuncOutline, index: int, sink: Sink, count: int) -> None:
        stage = func.stages[index]
        registers = count * sum(self._registers(sink, size) for size in func.sizes)
        serial = [e for e in sink.nest.loops if e.kind is LoopKind.SERIAL and e.extent > 1]
        self._add("iterations", sink, 1 / sink.copies)
        self.code += registers * sink.copies
        if not (serial and serial[0].var in stage.ordered and not stage.scatters):
            self._add("stores", sink, registers)
            return
        unrolled = (e for e in sink.nest.loops if e.kind is LoopKind.UNROLLED)
        chains = (
            registers * sink.copies / prod(e.extent for e in unrolled if e.var in stage.ordered)
        )
        self._add("stalls", sink, max(0, _LATENCY - chains / 2) * func.is_float / sink.copies)
        room = self._hardware.vector_registers - _SPARE_REGISTERS
        self._add("spills", sink, max(0, chains - room) / 4 / sink.copies)

    def allocate(
        self, func: FuncOutline, held: float, computed: float, runs: int, threads: float
    ) -> None:
        """`held` points at a time, of `computed` in all, in `runs` productions."""
        size = sum(func.sizes)
        self.counts["productions"] += runs / threads
        if held * size > _L1_BYTES:
            name = "bytes in L2" if held * size <= _L2_BYTES else "bytes in memory"
            self.counts[name] += computed * size * (1 + len(func.stages)) / threads

    def threads(self, path: tuple[LoopBody, ...]) -> float:
        """How many times faster than one thread the loops run."""
        shared = (LoopKind.PARALLEL, LoopKind.GPU_BLOCK, LoopKind.GPU_THREAD)
        tasks = prod(site.loop.extent for site in path if site.loop.kind in shared)
        return tasks / math.ceil(tasks / self._hardware.cores)
