"""Splits a stage's variables into loops, and gives the directives that do the same.

An output's tails must be guarded. But a guard makes the extent of a block of vectors vary, and with
it those of the Funcs that are computed for the block, which can halve the speed. So where the
output is large enough, a specialization shifts the last block inwards instead:

    is_large = out.output_buffer().width() >= 16
    out.split(y, y, yi, 8, GuardWithIf).parallel(y).specialize(is_large).vectorize(x, 16)
    producer.compute_at(out, yi).specialize(is_large).vectorize(x, 16)

What is smaller than a block runs without blocks, as a second set of vector loops would double the
time that Halide takes to compile.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from ...engine.ir.pipeline import LoopKind
from ...schedule.directive import Argument, Directive, ExprArg, LoopArg, Value
from ...schedule.registry import MARKS
from ...schedule.tails import GUARD, ROUND_UP, room_for
from .nests import PlannedLoop, StageJob

_SPLITTING = (LoopKind.VECTORIZED, LoopKind.UNROLLED, LoopKind.PARALLEL)  # marks with a factor
_ON_ONE_LOOP = ("parallel", "never_partition")  # and on no order among loops
_COPYING = (LoopKind.VECTORIZED, LoopKind.UNROLLED)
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


class _Cut(NamedTuple):
    outer: PlannedLoop
    factor: int
    tail: str
    condition: Value | None = None  # under which it needs no guard


class Cutter:
    def __init__(
        self, task: StageJob, guards_vectors: bool = True, drops_blocks: bool = False
    ) -> None:
        """Without `guards_vectors`, a vector that needs a guard is unrolled instead.

        With `drops_blocks`, a small output has no loops for them. On a GPU they size the threads.
        """
        self._task, self._guards_vectors, self._drops_blocks = task, guards_vectors, drops_blocks
        self._splits: dict[PlannedLoop, _Cut] = {}  # by inner loop, in order
        self._tiles: dict[PlannedLoop, _Cut] = {}  # those that are left without the blocks
        self._fuses: list[Directive] = []
        self._natural: dict[str, list[PlannedLoop]] = {}
        self.loops: list[PlannedLoop] = []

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
        made: list[PlannedLoop] = []
        for n, (level, count, _) in enumerate(levels):
            name = task.variables.make(var + _SUFFIXES[level], is_rvar) if n else var
            kind = _LEVEL_KINDS.get(level, LoopKind.SERIAL)
            made.append(PlannedLoop(name, var, level, count, kind, is_rvar))
        self._natural[var] = made[::-1]
        self.loops += made
        covers = [size for _, _, size in levels]
        block = next((n for n, loop in enumerate(made) if loop.level in _LEVEL_KINDS), 0)
        condition = self._room_for(var, covers[:block]) if block else None
        if condition:  # the block comes off first, so that the condition asks for no more
            self._splits[made[block]] = _Cut(made[0], covers[block - 1], "GuardWithIf", condition)
        for n, loop in enumerate(made[1:], 1):
            factor = covers[n - 1]
            tail = self._tail(var, factor, covers[n - 2] if n > 1 else None)
            if loop.kind not in _COPYING:
                self._tiles[loop] = _Cut(made[n - 1], factor, tail)
            if condition and n < block:
                factor //= covers[block - 1]
            self._splits.setdefault(loop, _Cut(made[n - 1], factor, tail))

    def _room_for(self, var: str, covers: Sequence[int]) -> Value | None:
        """When the output's last block may go unguarded. `covers` ends with the block's size."""
        task, size = self._task, covers[-1]
        extent, measure = task.extents[var], task.output_extents.get(var)
        if measure is None or size > extent or any(each % size for each in covers):
            return None
        if extent % size == 0 and var in task.func.bounded:
            return None  # both compilers see that the guard always holds
        if extent % size and not task.func.may_recompute:
            return None
        return room_for(measure, size, task.func.may_recompute)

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

    def at(self, level: str, variables: Iterable[str]) -> list[PlannedLoop]:
        return [
            loop for var in variables for loop in self._natural.get(var, ()) if loop.level == level
        ]

    def fuse(self, inner: PlannedLoop, outer: PlannedLoop) -> PlannedLoop:
        is_rvar = bool({inner.var, outer.var} & self._task.stage.rvars.keys())
        name = self._task.variables.make("rtask" if is_rvar else "task", is_rvar)
        fused = PlannedLoop(
            name, inner.var, "outer", inner.extent * outer.extent, is_reduction=is_rvar
        )
        self._fuses.append(self._task.directive("fuse", inner.arg, outer.arg, fused.arg))
        return fused

    def guards(self, var: str) -> list[PlannedLoop]:
        """The inner loops of its splits whose guards are tested, where the output is large."""
        task = self._task
        is_bounded = var in task.func.bounded and task.func.is_output
        return [
            inner
            for inner, cut in self._splits.items()
            if inner.var == var and cut.tail == "GuardWithIf" and not cut.condition
            if not is_bounded or task.extents[var] % cut.factor
        ]

    def directives(
        self,
        order: Sequence[PlannedLoop],
        marked: Sequence[PlannedLoop],
        unpartitioned: Sequence[PlannedLoop] = (),
    ) -> list[Directive]:
        """`order` has the loops before any fuse, and `marked` after; both innermost first."""
        task, splits = self._task, self._splits
        names = tuple(loop.arg for loop in reversed(unpartitioned))
        last = [task.directive("never_partition", names)] * bool(names)
        plain = self._directives(order, marked, splits)
        is_large = task.path[0].is_large if task.path else self.is_large
        condition = self._condition or is_large
        has_blocks = any(loop.kind in _COPYING for loop in marked)
        if not (condition and has_blocks and task.may_specialize):
            return plain + last
        shifted = {i: c._replace(tail="Auto") if c.condition else c for i, c in splits.items()}
        fast = self._directives(order, marked, shifted)
        if is_large and self._drops_blocks:
            plain = self._without_blocks(order, marked)
        elif task.path:
            marks = [each for each in plain if each.name in ("vectorize", "unroll")]
            return [each for each in plain if each not in marks] + self._branch(condition, marks)
        elif is_large:
            serial = [loop for loop in marked if loop.kind not in _COPYING]
            plain = self._directives(order, serial, splits)
        common, fast, plain = _common_first(fast + last, plain + last)
        return [*common, *self._branch(condition, fast), *plain]

    def _without_blocks(
        self, order: Sequence[PlannedLoop], marked: Sequence[PlannedLoop]
    ) -> list[Directive]:
        """Each serial loop keeps its name, so Funcs can be computed at it in both branches."""
        gone = self._splits.keys() - self._tiles.keys()
        serial = [loop for loop in marked if loop.kind not in _COPYING]
        return self._directives([e for e in order if e not in gone], serial, self._tiles, gone)

    @property
    def _condition(self) -> Value | None:
        conditions = [cut.condition for cut in self._splits.values() if cut.condition]
        return reduce(lambda a, b: ExprArg("and_", (a, b)), conditions) if conditions else None

    @property
    def is_large(self) -> Value | None:
        """The condition, where all that fails it is smaller than a block."""
        return self._condition if self._task.func.may_recompute else None

    def _branch(self, condition: Value, directives: Iterable[Directive]) -> list[Directive]:
        inside = (replace(each, branch=(condition,)) for each in directives)
        return [self._task.directive("specialize", condition), *inside]

    def _directives(
        self,
        order: Sequence[PlannedLoop],
        marked: Sequence[PlannedLoop],
        splits: dict[PlannedLoop, _Cut],
        gone: Collection[PlannedLoop] = (),
    ) -> list[Directive]:
        task = self._task
        outers = {cut.outer for cut in splits.values()}
        # `vectorize(x, 8)` says in one call what would take a split and a name.
        short = {
            loop: split
            for loop, after in itertools.pairwise(marked)
            if (split := splits.get(loop))
            and split.outer is after
            and loop not in outers
            and loop.kind in _SPLITTING
        }
        directives = [
            task.directive("split", outer.arg, outer.arg, inner.arg, factor, *_TAILS[tail])
            for inner, (outer, factor, tail, _) in splits.items()
            if inner not in short
        ]
        natural = [
            loop for var in (*task.stage.rvars, *task.stage.pure) for loop in self._natural[var]
        ]
        before, wanted = (
            [each for each in loops if each not in short and each not in gone]
            for loops in (natural, order)
        )
        while before and before[-1] is wanted[-1] and not task.is_rewritten:
            before.pop(), wanted.pop()
        if len(wanted) > 1:
            directives.append(task.directive("reorder", *(loop.arg for loop in wanted)))
        directives += self._fuses
        guarded = {cut.outer.var for cut in splits.values() if cut.tail == "GuardWithIf"}
        for loop in marked:
            mark = MARKS[loop.kind]
            if mark == "vectorize" and loop.var in guarded and not self._guards_vectors:
                mark = "unroll"
            if loop in short:
                outer, factor, tail, _ = short[loop]
                directives.append(task.directive(mark, outer.arg, factor, *_TAILS[tail]))
            elif loop.kind in _SPLITTING:
                directives.append(task.directive(mark, loop.arg))
        for kind in (LoopKind.GPU_THREAD, LoopKind.GPU_BLOCK):
            if loops := [loop.arg for loop in marked if loop.kind is kind]:
                directives.append(task.directive(MARKS[kind], *loops))
        return directives


def _common_first(
    fast: list[Directive], plain: list[Directive]
) -> tuple[list[Directive], list[Directive], list[Directive]]:
    """What both branches do and can be said before they part, and then the rest of each."""
    common: list[Directive] = []
    for each in plain:
        if each in fast and all(
            _loops(each).isdisjoint(_loops(before))
            or (before.name == "reorder" and each.name in _ON_ONE_LOOP)
            for branch in (fast, plain)
            for before in branch[: branch.index(each)]
            if before not in common
        ):
            common.append(each)
    return common, [e for e in fast if e not in common], [e for e in plain if e not in common]


def _loops(directive: Directive) -> set[LoopArg]:
    return {value for value in directive.values() if isinstance(value, LoopArg)}
