"""Which tail strategy keeps a split right at every size, and with buffers that overlap.

`GuardWithIf` always does. The others are faster, as every iteration is whole, but they compute
points that nobody asked for, or some points twice:

- An output has no room for more points, so it is refused at sizes below the factor. In place, a
  point that is computed twice is computed from its own result.
- Any other Func has room, but then needs more of its producers, and in the end of an input.

A `bound` proves nothing here: a program that is run at another size usually bounds it to that size.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from ..engine.ir.expr import Expr, Op, postorder
from ..engine.ir.pipeline import Definition, FuncDef, Fuse, Image, PipelineDef, Rename
from .directive import Directive, EnumArg

GUARD = EnumArg("TailStrategy", "GuardWithIf")
ROUND_UP = EnumArg("TailStrategy", "RoundUp")
_SPLITTING = {"split": 4, "tile": 3, "gpu_tile": 3, "vectorize": 2, "unroll": 2, "parallel": 2}
_EFFECTS = (Op.REQUIRE, Op.PRINT, Op.PROMISE)  # they hold only for the points that are wanted

_Limit = Image | None  # an input that may be too small; None for a limit that no clamp can keep


class Tails:
    """What the tails of one pipeline's Funcs may do."""

    def __init__(self, pipeline: PipelineDef) -> None:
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


def guarded(directive: Directive) -> Directive:
    """The same, but with a guard for its tail if it splits a loop."""
    args = [arg for arg in directive.args if not isinstance(arg, EnumArg)]
    if len(args) < _SPLITTING.get(directive.name, len(args) + 1):
        return directive
    device = [a for a in directive.args if isinstance(a, EnumArg) and a.enum == "DeviceAPI"]
    return replace(directive, args=(*args, GUARD, *device))


def expressions_of(stage: Definition) -> list[Expr]:
    """All that each point evaluates."""
    scattered = (e for args, values in stage.scattered for e in (*values, *args))
    return [e.plain for e in (stage.predicate, *stage.values, *stage.args, *scattered) if e]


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
