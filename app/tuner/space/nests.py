"""The loops of one stage: how they are cut, and the places among them for other Funcs."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod

from ...engine.ir.pipeline import LoopKind
from ...profiler.executable import Hardware
from ...schedule.directive import Argument, Directive, FuncArg, LoopArg
from ...schedule.registry import MARKS
from ...schedule.tails import GUARD, ROUND_UP
from ..outline import Box, Func, Stage
from .choices import ALL, STYLE, Chooser, Genes, V
from .footprints import load_cost
from .walks import Walks

SMALL = 4  # a dimension this short is better unrolled than looped over or vectorised
_SPLITTING = (LoopKind.VECTORIZED, LoopKind.UNROLLED, LoopKind.PARALLEL)  # marks with a factor
_TAILS: dict[str, tuple[Argument, ...]] = {
    "Auto": (),  # a shift in a pure stage, and rounding up in an update
    "RoundUp": (ROUND_UP,),
    "GuardWithIf": (GUARD,),
}
_LEVEL_KINDS = {
    "unroll": LoopKind.UNROLLED,
    "phase": LoopKind.UNROLLED,
    "vector": LoopKind.VECTORIZED,
    "thread": LoopKind.GPU_THREAD,
}
_SUFFIXES = {"middle": "m", "inner": "i", "thread": "t", "unroll": "u", "vector": "v", "phase": "p"}


@dataclass(eq=False)
class Loop:
    name: str
    var: str  # that it stems from
    level: str  # "outer", "rest" (one iteration, left by a split), or one of _SUFFIXES
    extent: int
    kind: LoopKind = LoopKind.SERIAL
    is_reduction: bool = False

    @property
    def arg(self) -> LoopArg:
        return LoopArg(self.name, self.is_reduction)


@dataclass(eq=False)
class Site:
    """The inside of a loop."""

    func: Func
    stages: set[tuple[str, int]]  # whose loop it is: several, after compute_with
    loop: Loop
    cover: dict[str, int]  # of each variable, in one iteration
    runs: int  # iterations in one run of the pipeline
    roles: list[str] = field(default_factory=list)  # such as "task", "row" or "block"
    threads: tuple[int, ...] = ()  # of the GPU block that it is, along each dimension

    @property
    def level(self) -> tuple[FuncArg, LoopArg]:
        """The arguments of a `compute_at` here."""
        return FuncArg(self.func.key), self.loop.arg


@dataclass(eq=False)
class Nest:
    loops: list[Loop]  # innermost first
    directives: list[Directive]
    roles: dict[str, Loop] = field(default_factory=dict)
    aligned: dict[str, int] = field(default_factory=dict)  # variables that want align_bounds
    has_fused_channels: bool = False  # the first argument's loops run over the second too

    @property
    def vector(self) -> Loop | None:
        return next((loop for loop in self.loops if loop.kind is LoopKind.VECTORIZED), None)

    def size(self, *kinds: LoopKind) -> int:
        return prod(loop.extent for loop in self.loops if loop.kind in kinds)


class Variables:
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
class Task:
    """One stage to be given loops."""

    func: Func
    index: int
    extents: dict[str, int]  # of its pure variables where it is computed, and of its RVars
    path: tuple[Site, ...]  # the loops around it, outermost first
    strides: Box  # of the Func's storage
    variables: Variables
    chooser: Chooser
    walks: Walks
    is_rewritten: bool = False  # by rfactor, so the order of its loops must be spelled out

    @property
    def stage(self) -> Stage:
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

    levels: tuple[str, ...]  # the places that a whole pipeline's producers may prefer

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware

    @abstractmethod
    def shape(self, task: Task) -> Nest: ...

    @abstractmethod
    def guesses(self, funcs: Sequence[Func]) -> list[Genes]:
        """Structured first guesses, the likeliest first."""

    def fits(self, func: Func, points: int, site: Site) -> bool:
        """Whether that much of the Func can be kept at the site."""
        return True

    def keeps_copies(self, chooser: Chooser) -> bool:
        """Whether a Func that only copies an input is usually stored, as near its use as can be."""
        return False

    def storage(self, func: Func, path: Sequence[Site], chooser: Chooser) -> list[Directive]:
        """The directives on the memory of a Func that is computed there."""
        return []


class Cutter:
    """Splits a stage's variables into loops, and writes the directives that do the same."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._splits: dict[Loop, tuple[Loop, tuple[Argument, ...]]] = {}  # outer; factor and tail
        self._fuses: list[Directive] = []
        self._natural: dict[str, list[Loop]] = {}
        self.loops: list[Loop] = []

    def cut(self, var: str, sizes: Sequence[tuple[str, int]]) -> None:
        """`sizes` gives each level, outermost first, and what one of its iterations covers."""
        task, extent = self._task, self._task.extents[var]
        levels: list[tuple[str, int, int]] = []
        covered = extent
        for level, size in sizes:
            if size < covered:
                levels.append((level, -(-covered // size), size))
            covered = size if size < covered or not levels else covered
        is_rvar = var in task.stage.rvars
        is_known = var in task.func.bounded or (is_rvar and task.stage.has_literal_domain)
        if not levels:
            levels = [("rest", 1, 1)]
        elif levels[0][0] in _LEVEL_KINDS:
            whole = levels[0][1] * levels[0][2]
            if not is_known or whole != extent:
                levels.insert(0, ("rest", 1, whole))
        made: list[Loop] = []
        for n, (level, count, _) in enumerate(levels):
            name = task.variables.make(var + _SUFFIXES[level], is_rvar) if n else var
            loop = Loop(name, var, level, count, _LEVEL_KINDS.get(level, LoopKind.SERIAL), is_rvar)
            if n:
                factor, whole = levels[n - 1][2], levels[n - 2][2] if n > 1 else None
                self._splits[loop] = made[-1], (factor, *_TAILS[self._tail(var, factor, whole)])
            made.append(loop)
        self._natural[var] = made[::-1]
        self.loops += made

    def _tail(self, var: str, factor: int, whole: int | None) -> str:
        """`whole` is the extent of the loop to be split, where an earlier split has fixed it."""
        task = self._task
        if var in task.stage.rvars or (whole and whole % factor == 0):
            return "Auto"
        if var not in task.stage.may_overrun:
            return "GuardWithIf"
        extent = task.extents[var]
        options = ["Auto"] if task.index else ["Auto"] * (factor <= extent) + ["RoundUp"]
        if whole or extent % factor == 0:
            return options[0]
        return task.choose(f"tail {var}", [*options, "GuardWithIf"], options[0])

    def at(self, level: str, variables: Iterable[str]) -> list[Loop]:
        return [
            loop for var in variables for loop in self._natural.get(var, ()) if loop.level == level
        ]

    def fuse(self, inner: Loop, outer: Loop) -> Loop:
        is_rvar = bool({inner.var, outer.var} & self._task.stage.rvars.keys())
        name = self._task.variables.make("rtask" if is_rvar else "task", is_rvar)
        fused = Loop(name, inner.var, "outer", inner.extent * outer.extent, is_reduction=is_rvar)
        self._fuses.append(self._task.directive("fuse", inner.arg, outer.arg, fused.arg))
        return fused

    def directives(self, order: Sequence[Loop], marked: Sequence[Loop]) -> list[Directive]:
        """`order` has the loops before any fuse, and `marked` after; both innermost first."""
        task = self._task
        outers = {outer for outer, _ in self._splits.values()}
        # `vectorize(x, 8)` says in one call what would take a split and a name.
        short = {
            loop: split
            for loop, after in itertools.pairwise(marked)
            if (split := self._splits.get(loop))
            and split[0] is after
            and loop not in outers
            and loop.kind in _SPLITTING
        }
        directives = [
            task.directive("split", outer.arg, outer.arg, inner.arg, *rest)
            for inner, (outer, rest) in self._splits.items()
            if inner not in short
        ]
        natural = [
            loop for var in (*task.stage.rvars, *task.stage.pure) for loop in self._natural[var]
        ]
        before, wanted = (
            [each for each in loops if each not in short] for loops in (natural, order)
        )
        while before and before[-1] is wanted[-1] and not task.is_rewritten:
            before.pop(), wanted.pop()
        if len(wanted) > 1:
            directives.append(task.directive("reorder", *(loop.arg for loop in wanted)))
        directives += self._fuses
        for loop in marked:
            if loop in short:
                outer, rest = short[loop]
                directives.append(task.directive(MARKS[loop.kind], outer.arg, *rest))
            elif loop.kind in _SPLITTING:
                directives.append(task.directive(MARKS[loop.kind], loop.arg))
        for kind in (LoopKind.GPU_THREAD, LoopKind.GPU_BLOCK):
            if loops := [loop.arg for loop in marked if loop.kind is kind]:
                directives.append(task.directive(MARKS[kind], *loops))
        return directives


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
