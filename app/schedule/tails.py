"""Which tail strategy keeps a split right at every size, and with buffers that overlap.

`GuardWithIf` always does. The others are faster, as every iteration is whole, but they compute
points that nobody asked for, or some points twice:

- An output has no room for more points, so it is refused at sizes below the factor. In place, a
  point that is computed twice is computed from its own result.
- Any other Func has room, but then needs more of its producers, and in the end of an input.

Where an output's extent leaves room, a `specialize` does without the guard: see `room_for`.
A `bound` proves nothing here: a program that is run at another size usually bounds it to that size.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from ..engine.ir.expr import Expr, Op, postorder
from ..engine.ir.pipeline import Definition, FuncDef, Fuse, Image, PipelineDef, Rename
from .directive import (
    ONLY,
    BufferArg,
    Directive,
    EnumArg,
    ExprArg,
    FuncArg,
    LoopArg,
    ShapeArg,
    Value,
)
from .in_place import may_run_in_place
from .registry import DIRECTIVES
from .stages import expressions_of

GUARD = EnumArg("TailStrategy", "GuardWithIf")
ROUND_UP = EnumArg("TailStrategy", "RoundUp")
_SPLITTING = {"split": 4, "tile": 3, "gpu_tile": 3, "vectorize": 2, "unroll": 2, "parallel": 2}
_BLOCKS = ("vectorize", "unroll")
_FIXING_SIZES = ("bound", "bound_extent", "bound_storage", "fold_storage")
_EFFECTS = (Op.REQUIRE, Op.PRINT, Op.PROMISE)  # they hold only for the points that are wanted

_Limit = Image | None  # an input that may be too small; None for a limit that no clamp can keep


class Tails:
    """What the tails of one pipeline's Funcs may do."""

    def __init__(self, pipeline: PipelineDef) -> None:
        self._pipeline = pipeline
        # What keeps each stage, or one before it, from computing more along each argument.
        self._limits: dict[FuncDef, list[dict[str, frozenset[_Limit]]]] = {}
        for func in pipeline.funcs:
            fixed = {bound.var for bound in func.bounds if bound.extent is not None}
            fixed |= {dim.var for dim in func.storage if dim.bound or dim.fold}
            limits: dict[str, frozenset[_Limit]] = {
                arg: frozenset([None] if func.outputs or arg in fixed else []) for arg in func.args
            }
            self._limits[func] = []
            for stage in func.stages:
                limits = dict(limits)
                for var, found in self._limits_in(func, stage):
                    if var in limits:
                        limits[var] |= found
                self._limits[func].append(limits)

    def may_overrun(self, func: FuncDef, stage: int) -> frozenset[str]:
        """The arguments along which the stage may compute more than is wanted."""
        limits = self._limits[func][stage]
        return frozenset(
            arg
            for d, arg in enumerate(func.args)
            if not limits[arg] and all(each.args[d].payload == arg for each in func.stages)
        )

    def for_split(self, func: FuncDef, stage: int, loop: str, factor: int) -> tuple[EnumArg, ...]:
        """What to pass after the factor of a split of this loop: nothing, or a guard."""
        definition = func.stages[stage]
        variables, extent = _origin(definition, loop)
        is_reduction = any(rvar.name in variables for rvar in definition.rvars)
        if is_reduction or (extent is not None and extent % factor == 0):
            return ()
        return () if variables <= self.may_overrun(func, stage) else (GUARD,)

    def may_recompute(self, func: FuncDef) -> bool:
        """Whether it is an output that no caller could write over an input."""
        return bool(func.outputs) and not may_run_in_place(self._pipeline, func)

    def cheapened(
        self, directives: Sequence[Directive], is_in_place: bool = False
    ) -> list[Directive]:
        """Guarded directives that follow the pipeline's own, with only the guards that are needed.

        `is_in_place` says that some call writes an output over an input.
        """
        result = list(directives)
        if any(each.name in _FIXING_SIZES for each in directives):
            return result
        for func in self._pipeline.funcs:
            for stage in range(len(func.stages)):
                own = [e for e in result if (e.func, e.stage) == (func.key, stage)]
                if not own or any(e.branch or e.makes or e.name == "specialize" for e in own):
                    continue
                splits = list(_splits_of(func.stages[stage], own))
                free = self.may_overrun(func, stage)
                needless = [e for e, cuts in splits if all(cut.is_free(free) for cut in cuts)]
                result = [_unguarded(e) if _is_among(e, needless) else e for e in result]
                if func.outputs and not stage and self._may_specialize(func, directives):
                    may_recompute = not is_in_place and self.may_recompute(func)
                    result = _specialized(func, result, may_recompute)
        return result

    def _may_specialize(self, func: FuncDef, directives: Sequence[Directive]) -> bool:
        """Not where it shares its loops, which Halide refuses, nor on a GPU."""
        return not any(each.stages[0].compute_with for each in self._pipeline.outputs) and not any(
            each.name.startswith(("compute_with", "gpu"))
            and FuncArg(func.key) in (FuncArg(each.func), *each.values())
            for each in directives
        )

    def _limits_in(
        self, func: FuncDef, stage: Definition
    ) -> Iterator[tuple[str, frozenset[_Limit]]]:
        for e in postorder(expressions_of(stage)):
            if e.op in _EFFECTS:
                yield from ((var, frozenset([None])) for var in _variables(e))
            elif e.op is Op.IMAGE or (e.op is Op.CALL and e.callee.func is not func):
                for d, coordinate in enumerate(e.args):
                    if e.op is Op.IMAGE:
                        limits: frozenset[_Limit] = frozenset([e.image])
                    else:
                        limits = self._limits[e.callee.func][-1][e.callee.func.args[d]]
                    if limits and (limits := _beyond_clamps(coordinate, limits)):
                        yield from ((var, limits) for var in _moving(coordinate))


def room_for(extent: Value, block: int, may_recompute: bool) -> Value:
    """When an output's last block needs no guard: it shifts inwards, or is whole anyway."""
    if may_recompute:
        return ExprArg("ge", (extent, block))
    return ExprArg("eq", (ExprArg("mod", (extent, block)), 0))


def guarded(directive: Directive) -> Directive:
    """The same, but with a guard for its tail if it splits a loop."""
    args = [arg for arg in directive.args if not isinstance(arg, EnumArg)]
    if len(args) < _SPLITTING.get(directive.name, len(args) + 1):
        return directive
    device = [a for a in directive.args if isinstance(a, EnumArg) and a.enum == "DeviceAPI"]
    return replace(directive, args=(*args, GUARD, *device))


class _Cut(NamedTuple):
    """The split of one loop."""

    variables: set[str]  # that the loop stems from
    extent: int | None  # of the loop, where an earlier split has fixed it
    is_first: bool  # of its variable
    factor: int

    def is_free(self, may_overrun: frozenset[str]) -> bool:
        is_even = self.extent is not None and self.extent % self.factor == 0
        return is_even or self.variables <= may_overrun


def _splits_of(
    stage: Definition, directives: Iterable[Directive]
) -> Iterator[tuple[Directive, list[_Cut]]]:
    """The guarded ones, as far as the loops can be followed."""
    made: dict[str, tuple[set[str], int | None]] = {}
    cut = {var for loop in stage.loops for var in _cut_from(stage, loop.name)}
    for each in directives:
        loops = [arg.name for arg in each.args if isinstance(arg, LoopArg)]
        factors = [arg for arg in each.args if isinstance(arg, int)]
        is_split = len(each.args) >= _SPLITTING.get(each.name, len(each.args) + 1)
        is_plain = (
            loops and factors and all(isinstance(a, LoopArg | int | EnumArg) for a in each.args)
        )
        if each.name in ("fuse", "rename") or (is_split and not is_plain):
            return
        count, cuts = len(factors), []
        for n, factor in enumerate(factors if is_split else ()):
            variables, extent = made.pop(loops[n], _origin(stage, loops[n]))
            cuts.append(_Cut(variables, extent, cut.isdisjoint(variables), factor))
            cut |= variables
            made[loops[count + n] if len(loops) == 3 * count else loops[n]] = variables, None
            if len(loops) > count:
                made[loops[n - count]] = variables, factor
        if cuts and each.args[-1] == GUARD:
            yield each, cuts


def _cut_from(stage: Definition, loop: str) -> set[str]:
    """The variables that a loop is only a part of."""
    is_changed = any(loop in vars(step).values() for step in stage.splits)
    return _origin(stage, loop)[0] if is_changed else set()


def _specialized(
    func: FuncDef, directives: list[Directive], may_recompute: bool
) -> list[Directive]:
    """With a branch in which the output's blocks of vectors have no guards.

    A guard makes the extent of a block vary, and with it those of the Funcs that are computed for
    the block, which can halve the speed.
    """
    own = [e for e in directives if (e.func, e.stage) == (func.key, 0)]
    own = [e for e in own if DIRECTIVES[e.name].subject == "stage"]
    marked = (e.args[0] for e in own if e.name in _BLOCKS)
    blocks = {loop.name for loop in marked if isinstance(loop, LoopArg)}
    buffer = BufferArg(func.key, ONLY if len(func.outputs) == 1 else 0)
    shifted, conditions = [], []
    for each, cuts in _splits_of(func.stages[0], own):
        loops = [arg.name for arg in each.args if isinstance(arg, LoopArg)]
        makes_block = each.name in _BLOCKS or not blocks.isdisjoint(loops[-len(cuts) :])
        if makes_block and all(cut.is_first for cut in cuts):
            shifted.append(each)
            for loop, cut in zip(loops, cuts, strict=False):
                extent = ShapeArg(buffer, func.args.index(loop), "extent")
                conditions.append(room_for(extent, cut.factor, may_recompute))
    if not conditions:
        return directives
    condition = reduce(lambda a, b: ExprArg("and_", (a, b)), conditions)
    branch = [
        replace(_unguarded(e) if _is_among(e, shifted) else e, branch=(condition,)) for e in own
    ]
    first = next(n for n, each in enumerate(directives) if each is own[0])
    fork = Directive("specialize", func.key, 0, (condition,))
    return [*directives[:first], fork, *branch, *directives[first:]]


def _unguarded(directive: Directive) -> Directive:
    return replace(directive, args=directive.args[:-1])


def _is_among(directive: Directive, others: Iterable[Directive]) -> bool:
    return any(directive is other for other in others)


def _origin(stage: Definition, loop: str) -> tuple[set[str], int | None]:
    """The variables that a loop stems from, and its extent if a split has fixed that."""
    made: dict[str, tuple[set[str], int | None]] = {}
    for step in stage.splits:
        if isinstance(step, Fuse):
            halves = (made.pop(name, ({name}, None))[0] for name in (step.inner, step.outer))
            made[step.fused] = set().union(*halves), None
            continue
        variables, extent = made.pop(step.old, ({step.old}, None))
        if isinstance(step, Rename):
            made[step.new] = variables, extent
        else:
            factor = step.factor.integer if step.factor.op is Op.CONST else None
            made[step.inner], made[step.outer] = (variables, factor), (variables, None)
    return made.get(loop, ({loop}, None))


def _variables(root: Expr) -> set[str]:
    return {e.name for e in postorder([root]) if e.op is Op.VAR}


def _moving(coordinate: Expr) -> set[str]:
    """The variables whose range bears on the coordinate's. That of a pixel comes from its type."""
    return {e.name for e in postorder([coordinate], enter=_is_computed) if e.op is Op.VAR}


def _is_computed(e: Expr) -> bool:
    return e.op is not Op.IMAGE and not (e.op is Op.CALL and e.type.bits <= 16)


class _Ends(NamedTuple):
    """Whether a value has each bound, whatever its variables are."""

    low: bool
    high: bool


def _beyond_clamps(coordinate: Expr, limits: Iterable[_Limit]) -> frozenset[_Limit]:
    """A clamp keeps to an input if it is to that input's own shape, or the input cannot change."""
    ends: dict[Expr, _Ends] = {}
    measured = set()
    for e in postorder([coordinate]):
        ends[e] = _ends(e, [ends[arg] for arg in e.args])
        if e.op is Op.SHAPE:
            measured.add(e.shape.image)
    if not all(ends[coordinate]):
        return frozenset(limits)
    return frozenset(i for i in limits if i is None or not (i.is_embedded or i in measured))


def _ends(e: Expr, args: list[_Ends]) -> _Ends:
    if e.op is Op.VAR or e.op is Op.IMAGE:
        return _Ends(e.op is Op.IMAGE, e.op is Op.IMAGE)
    if e.op is Op.MIN:
        return _Ends(all(arg.low for arg in args), any(arg.high for arg in args))
    if e.op is Op.MAX:
        return _Ends(any(arg.low for arg in args), all(arg.high for arg in args))
    if e.op in (Op.LIKELY, Op.INTRINSIC):
        return args[0]
    # Neither a select's condition nor what a remainder is taken of bounds the result.
    deciding = args[1:] if e.op in (Op.SELECT, Op.MUX, Op.MOD) else args
    is_bounded = all(arg.low and arg.high for arg in deciding)
    return _Ends(is_bounded, is_bounded)
