"""The loops of one stage: how they are cut, and the places among them for other Funcs."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod

from ...engine.ir.pipeline import LoopKind
from ...profiler.executable import Hardware
from ...schedule.directive import Argument, Directive, FuncArg, LoopArg, Value
from ..outline import Box, FuncOutline, StageOutline
from .choices import ALL, STYLE, Chooser, Genes, V
from .footprints import load_cost
from .walks import Walks

SMALL = 4  # a dimension this short is better unrolled than looped over or vectorised


@dataclass(eq=False)
class PlannedLoop:
    name: str
    var: str  # that it stems from
    level: str  # "outer", "rest" (one iteration, left by a split), "inner", "vector"...
    extent: int
    kind: LoopKind = LoopKind.SERIAL
    is_reduction: bool = False

    @property
    def arg(self) -> LoopArg:
        return LoopArg(self.name, self.is_reduction)


@dataclass(eq=False)
class LoopBody:
    """The inside of a loop."""

    func: FuncOutline
    stages: set[tuple[str, int]]  # whose loop it is: several, after compute_with
    loop: PlannedLoop
    cover: dict[str, int]  # of each variable, in one iteration
    runs: int  # iterations in one run of the pipeline
    roles: list[str] = field(default_factory=list)  # such as "task", "row" or "block"
    threads: tuple[int, ...] = ()  # of the GPU block that it is, along each dimension
    is_large: Value | None = None  # as its nest has it

    @property
    def level(self) -> tuple[FuncArg, LoopArg]:
        """The arguments of a `compute_at` here."""
        return FuncArg(self.func.key), self.loop.arg


@dataclass(eq=False)
class PlannedNest:
    loops: list[PlannedLoop]  # innermost first
    directives: list[Directive]
    roles: dict[str, PlannedLoop] = field(default_factory=dict)
    aligned: dict[str, int] = field(default_factory=dict)  # variables that want align_bounds
    has_fused_channels: bool = False  # the first argument's loops run over the second too
    is_large: Value | None = None  # the condition of the only branch that has vectors
    guards_tiles: bool = False  # so Halide would copy its loops for the last tile

    @property
    def vector(self) -> PlannedLoop | None:
        return next((loop for loop in self.loops if loop.kind is LoopKind.VECTORIZED), None)

    def size(self, *kinds: LoopKind) -> int:
        return prod(loop.extent for loop in self.loops if loop.kind in kinds)


class ScheduleNames:
    """Names the Vars and the Funcs that one schedule makes."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._is_rvar: dict[str, bool] = {}

    def free_name(self, wanted: str) -> str:
        while wanted in self._taken:
            wanted += "_"
        return wanted

    def make(self, wanted: str, is_rvar: bool = False) -> str:
        name = self.free_name(wanted)
        if self._is_rvar.setdefault(name, is_rvar) != is_rvar:
            return self.make(name + "_", is_rvar)
        return name


@dataclass
class StageJob:
    """One stage to be given loops."""

    func: FuncOutline
    index: int
    extents: dict[str, int]  # of its pure variables where it is computed, and of its RVars
    path: tuple[LoopBody, ...]  # the loops around it, outermost first
    strides: Box  # of the Func's storage
    variables: ScheduleNames
    chooser: Chooser
    walks: Walks
    is_rewritten: bool = False  # by rfactor, so the order of its loops must be spelled out
    may_specialize: bool = True  # Halide lets no Func do so that shares its loops
    # Of an output whose stage may be specialized on them, along each variable.
    output_extents: dict[str, Value] = field(default_factory=dict)

    @property
    def stage(self) -> StageOutline:
        return self.func.stages[self.index]

    @property
    def free(self) -> list[str]:
        """The variables whose iterations may run in any order."""
        stage = self.stage
        return [*stage.pure, *(var for var in stage.rvars if var not in stage.ordered)]

    @property
    def ordered(self) -> list[str]:
        return [var for var in self.stage.rvars if var in self.stage.ordered]

    def directive(self, name: str, *args: Argument) -> Directive:
        return Directive(name, self.func.key, self.index, args)

    def choose(self, knob: str, options: Iterable[V], default: V) -> V:
        where = "in" if self.path else "root"
        return self.chooser(f"{self.func.name}/{self.index} {where} {knob}", options, default)

    def style(self, knob: str, options: Iterable[V], default: V) -> V:
        return self.chooser(f"{STYLE}/{knob}", options, default)

    def order(self, knob: str, names: Sequence[str]) -> list[str]:
        """A choice among the orders of `names`, by default the given one."""
        if len(names) <= 3:
            orders = list(itertools.permutations(names))
        else:
            orders = [(n, *(other for other in names if other != n)) for n in names]
            orders += [(*(other for other in names if other != n), n) for n in names]
        return self.choose(knob, map(" ".join, orders), " ".join(names)).split()

    def walk_cost(self, var: str) -> float:
        """Of the loads and the store, with `var` across the lanes."""
        cost = self.walks.cost(self.stage, {var: 1})
        return cost + (self.store_cost(var) if var in self.func.args else 1)

    def store_cost(self, var: str) -> float:
        return load_cost(tuple(float(arg == var) for arg in self.func.args), self.strides)


class Shaper(ABC):
    """Knows how one kind of hardware wants its loops."""

    specializes = False  # on the extents of an output, to do without guards
    levels: tuple[str, ...]  # the places that a whole pipeline's producers may prefer

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware

    @abstractmethod
    def shape(self, task: StageJob) -> PlannedNest: ...

    @abstractmethod
    def guesses(self, funcs: Sequence[FuncOutline]) -> list[Genes]:
        """Structured first guesses, the likeliest first."""

    def fits(self, func: FuncOutline, points: int, site: LoopBody) -> bool:
        """Whether that much of the Func can be kept at the site."""
        return True

    def keeps_copies(self, chooser: Chooser) -> bool:
        """Whether a Func that only copies an input is usually stored, as near its use as can be."""
        return False

    def storage(
        self, func: FuncOutline, path: Sequence[LoopBody], chooser: Chooser
    ) -> list[Directive]:
        """The directives on the memory of a Func that is computed there."""
        return []


def packs_windows(chooser: Chooser, hardware: Hardware) -> bool:
    """Our compiler finds the dense loads of an unrolled window by itself, and Halide does not."""
    usual = "unrolled" if hardware.knows_sizes else "packed"
    return chooser(f"{STYLE}/windows", ("unrolled", "packed"), usual) == "packed"


def tile_sizes(extent: int, unit: int) -> list[int]:
    """Multiples of `unit`, and ALL."""
    sizes = sorted({unit * scale << shift for shift in range(12) for scale in (1, 3)})
    return [*(size for size in sizes if 2 * size <= extent + unit), ALL]


def balanced(size: int, extent: int, unit: int) -> int:
    """The size near this one that leaves the least over in the last tile."""
    if size >= extent:
        return extent
    near = range(max(1, size * 5 // 6 // unit), size * 6 // 5 // unit + 1)
    fitting = [count * unit for count in near if count * unit <= extent] or [size]
    return min(fitting, key=lambda tile: (-extent % tile, abs(tile - size)))


def unroll_factors(extent: int, most: int, divides: bool = False) -> list[int]:
    usual = (1, 2, 3, 4, 5, 6, 8, 12, 16, 32, extent)
    return sorted(
        {n for n in usual if n <= min(extent, most) and not (divides and extent % n)} | {1}
    )
