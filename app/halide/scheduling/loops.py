"""Edits the loops of one stage, and refuses the edits that would change its results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...base.errors import HalideError
from ...base.source import Span
from ...engine.ir.expr import Expr as Node
from ...engine.ir.pipeline import OUTERMOST, Fuse, Loop, LoopKind, Rename, Split, Tail
from ..expressions import nodes
from ..expressions.diagnostics import expect, listed, warn
from ..expressions.enums import TailStrategy
from ..expressions.expr import ExprLike, to_index
from ..expressions.variables import LoopLike, Var, VarOrRVar, to_loop
from ..funcs.associativity import is_order_free
from ..funcs.function import Function, StageState

_BLENDS = (Tail.ROUND_UP_AND_BLEND, Tail.SHIFT_INWARDS_AND_BLEND)
_IN_ORDER = (LoopKind.SERIAL, LoopKind.UNROLLED)
_MOVED_OUTERMOST = f"{OUTERMOST}.moved"


def loop_for(stage: StageState, name: str) -> str:
    """The engine keeps its outermost loop in place, so a directive moves a stand-in instead."""
    is_moved = name == OUTERMOST and any(loop.name == _MOVED_OUTERMOST for loop in stage.loops)
    return _MOVED_OUTERMOST if is_moved else name


def stage_name(function: Function, index: int) -> str:
    return function.label if index == 0 else f"{function.label}.update({index - 1})"


class LoopEditor:
    """Made for one directive, whose span it leaves on all that it touches."""

    def __init__(self, function: Function, index: int, stage: StageState, span: Span) -> None:
        self.function, self.index, self.stage, self.span = function, index, stage, span

    @property
    def name(self) -> str:
        return stage_name(self.function, self.index)

    def error(self, cause: str, remedy: str) -> HalideError:
        return HalideError(cause, self.span, remedy)

    def _names(self) -> list[str]:
        return [loop.name for loop in self.stage.loops]

    def _loop_list(self) -> str:
        return f"Its loops, innermost first, are: {listed(self._names()[:-1])}."

    def _resolved(self, var: LoopLike) -> VarOrRVar:
        loop = to_loop(var)
        return VarOrRVar(loop_for(self.stage, loop.name()), loop.is_rvar)

    def _movable(self, *vars: LoopLike) -> list[VarOrRVar]:
        """The loops, with a stand-in for `Var.outermost()`, which is made at its first use."""
        if any(self._resolved(var).name() == OUTERMOST for var in vars):
            self._add_unit(_MOVED_OUTERMOST)
        return [self._resolved(var) for var in vars]

    def _add_unit(self, name: str) -> None:
        """A loop of one iteration around all the others."""
        unit = Split(OUTERMOST, OUTERMOST, name, nodes.int32(1), Tail.ROUND_UP, self.span)
        self.stage.splits.append(unit)
        self.stage.loops.insert(-1, Loop(name, span=self.span))

    def position(self, var: LoopLike) -> int:
        wanted = self._resolved(var)
        if wanted.name() not in self._names():
            raise self.error(f"{self.name} has no loop over {wanted.name()}", self._loop_list())
        position = self._names().index(wanted.name())
        if self.stage.loops[position].is_reduction != wanted.is_rvar:
            kind = "a Var" if wanted.is_rvar else "an RVar"
            raise self.error(
                f"the loop {wanted.name()} of {self.name} is over {kind}",
                f"Name it with {kind} here too.",
            )
        return position

    def find(self, var: LoopLike) -> Loop:
        return self.stage.loops[self.position(var)]

    def _check_new(self, new: VarOrRVar, replaced: Sequence[Loop]) -> None:
        if new.name() in self._names() and all(new.name() != loop.name for loop in replaced):
            raise self.error(
                f"{self.name} already has a loop over {new.name()}",
                f"Use another Var for the new loop. {self._loop_list()}",
            )
        if new.is_rvar != any(loop.is_reduction for loop in replaced):
            kind = "a Var" if new.is_rvar else "an RVar"
            raise self.error(
                f"{new.name()} is made from {listed(loop.name for loop in replaced)}, so it must"
                f" be {kind}",
                f'Declare it as hl.{kind.split()[1]}("{new.name()}").',
            )

    def _inherit_order(self, old: Sequence[str], new: Sequence[str]) -> None:
        if self.stage.ordered.intersection(old):
            self.stage.ordered.difference_update(old)
            self.stage.ordered.update(new)

    def split(
        self, old: LoopLike, outer: LoopLike, inner: LoopLike, factor: ExprLike, tail: TailStrategy
    ) -> None:
        old, outer, inner = self._movable(old, outer, inner)
        position = self.position(old)
        loop = self.stage.loops[position]
        if outer.name() == inner.name():
            raise self.error(
                f"both halves of the split of {loop.name} are called {inner.name()}",
                "Use a different Var for the inner loop.",
            )
        for new in (outer, inner):
            self._check_new(new, [loop])
        size = self._factor(factor, loop)
        chosen = self._tail(loop, size, tail)
        self.stage.splits.append(
            Split(loop.name, outer.name(), inner.name(), size, chosen, self.span)
        )
        self.stage.loops[position : position + 1] = [
            replace(loop, name=new.name(), span=self.span) for new in (inner, outer)
        ]
        self._inherit_order([loop.name], [inner.name(), outer.name()])
        self._check_blends()

    def split_off(
        self, var: LoopLike, role: str, factor: ExprLike | None, tail: TailStrategy
    ) -> VarOrRVar:
        """Splits a loop for a directive such as `vectorize(x, 8)`, and returns the inner half."""
        old = to_loop(var)
        if factor is None:
            if tail is not TailStrategy.Auto:
                warn(f"{tail} has no effect without a factor to split by", self.span)
            return old
        name = f"{old.name()}.{role}"
        while name in self._names():
            name += "'"
        inner = VarOrRVar(name, old.is_rvar)
        self.split(old, old, inner, factor, tail)
        return inner

    def _factor(self, factor: ExprLike, loop: Loop) -> Node:
        size = to_index(factor, f"the factor of the split of {loop.name}")
        if names := nodes.variables_in([size]):
            raise self.error(
                f"the factor of the split of {loop.name} depends on {names[0]}",
                "Use a constant, or an expression of Params and buffer sizes.",
            )
        number = nodes.constant_int(size)
        if number is not None and number < 1:
            raise self.error(
                f"{loop.name} of {self.name} is split by {number}", "The factor must be 1 or more."
            )
        return size if number is None else nodes.int32(number)

    def _tail(self, loop: Loop, factor: Node, wanted: TailStrategy) -> Tail:
        expect(wanted, TailStrategy)
        is_inner = loop.name in self._inner_loops()
        if wanted is TailStrategy.Auto:
            if loop.is_reduction or (self.index > 0 and is_inner):
                return Tail.GUARD
            if self.index > 0 or self._is_shifted_by_at_least(loop.name, factor):
                return Tail.ROUND_UP
            return Tail.SHIFT_INWARDS
        tail = Tail(wanted.name)
        if loop.is_reduction and tail not in (Tail.GUARD, Tail.PREDICATE):
            why = "it would change which points of the RDom are visited"
        elif self.index > 0 and tail is Tail.SHIFT_INWARDS:
            why = "it would apply the update twice to some points"
        elif self.index > 0 and tail is Tail.ROUND_UP and is_inner:
            why = "inside another split, it would apply the update twice to some points"
        elif tail is Tail.PREDICATE_LOADS and is_inner:
            why = "inside another split, it would overwrite points with values that were not loaded"
        else:
            return tail
        raise self.error(
            f"{loop.name} of {self.name} cannot be split with TailStrategy.{tail.value}: {why}",
            "Use TailStrategy.GuardWithIf.",
        )

    def _inner_loops(self) -> set[str]:
        """Those that stem from the inner half of a split."""
        inner: set[str] = set()
        for step in self.stage.splits:
            old, new = _names_of(step)
            stems = bool(inner.intersection(old))
            inner.difference_update(old)
            if stems:
                inner.update(new)
            elif isinstance(step, Split):
                inner.add(step.inner)
        return inner

    def _is_shifted_by_at_least(self, name: str, factor: Node) -> bool:
        """An earlier ShiftInwards keeps its outer loop in bounds, however far that loop runs."""
        shifted: dict[str, int] = {}
        for step in self.stage.splits:
            old, new = _names_of(step)
            inherited = shifted.get(old[0])
            shifted = {key: size for key, size in shifted.items() if key not in old}
            if isinstance(step, Split) and step.tail is Tail.SHIFT_INWARDS:
                shifted[step.outer] = nodes.constant_int(step.factor) or 0
            elif inherited is not None and not isinstance(step, Fuse):
                shifted.update(dict.fromkeys(new, inherited))
        number = nodes.constant_int(factor)
        return number is not None and shifted.get(name, 0) >= number

    def fuse(self, inner: LoopLike, outer: LoopLike, fused: LoopLike) -> None:
        inner, outer, new = self._movable(inner, outer, fused)
        first, second = self.find(inner), self.find(outer)
        if first is second:
            raise self.error(
                f"{first.name} cannot be fused with {second.name}",
                f"Name two different loops. {self._loop_list()}",
            )
        self._check_new(new, [first, second])
        self.stage.splits.append(Fuse(first.name, second.name, new.name(), self.span))
        self._inherit_order([first.name, second.name], [new.name()])
        self.stage.loops.remove(second)
        first.name, first.is_reduction, first.span = new.name(), new.is_rvar, self.span
        self._check_race(first)

    def rename(self, old: LoopLike, new: LoopLike) -> None:
        old, new = self._movable(old, new)
        loop = self.find(old)
        self._check_new(new, [loop])
        self.stage.splits.append(Rename(loop.name, new.name(), self.span))
        self._inherit_order([loop.name], [new.name()])
        loop.name, loop.span = new.name(), self.span

    def reorder(self, vars: Sequence[LoopLike]) -> None:
        self._movable(*vars[:-1])
        positions = [self.position(var) for var in vars]
        loops = [self.stage.loops[position] for position in positions]
        for loop in loops:
            if loops.count(loop) > 1:
                raise self.error(
                    f"reorder names {loop.name} twice",
                    f"Name each loop once, innermost first. {self._loop_list()}",
                )
        reordered = list(self.stage.loops)
        for position, loop in zip(sorted(positions), loops, strict=True):
            reordered[position] = loop
        before, after = (
            [loop.name for loop in order if loop.name in self.stage.ordered]
            for order in (self.stage.loops, reordered)
        )
        if before != after and not self._is_associative():
            raise self.error(
                f"reordering {listed(before)} of {self.name} could change its result",
                "Keep these RVars in their order, or write the update with an operator that is"
                " associative and commutative.",
            )
        self.stage.loops = reordered

    def tile(
        self,
        previous: Sequence[LoopLike],
        outers: Sequence[LoopLike],
        inners: Sequence[LoopLike],
        factors: Sequence[ExprLike],
        tail: TailStrategy,
    ) -> None:
        if not len(previous) == len(outers) == len(inners) == len(factors):
            raise self.error(
                "the lists of a tile differ in length",
                "Give one outer loop, one inner loop and one factor for each loop that is tiled.",
            )
        for old, outer, inner, factor in zip(previous, outers, inners, factors, strict=True):
            self.split(old, outer, inner, factor, tail)
        self.reorder([*inners, *outers])

    def mark(self, var: LoopLike, kind: LoopKind) -> None:
        loop = self.find(*self._movable(var))
        marked = replace(loop, kind=kind, span=self.span)
        self._check_race(marked)
        loop.kind, loop.span = kind, self.span
        self._check_blends()

    def add_unit_loop(self, name: str, kind: LoopKind) -> None:
        self._check_new(VarOrRVar(name), [])
        self._add_unit(name)
        self.mark(Var(name), kind)

    def _is_associative(self) -> bool:
        return is_order_free(self.function, self.stage)

    def _check_race(self, loop: Loop) -> None:
        stage = self.stage
        if loop.kind in _IN_ORDER or loop.name not in stage.ordered or stage.allow_races:
            return
        if not stage.atomic:
            raise self.error(
                f"making {loop.name} of {self.name} {loop.kind.value} is a race: its iterations"
                " may write or read the same points",
                "Use rfactor to give each its own partial result, or call atomic() first. If the"
                " points never collide, call allow_race_conditions() first.",
            )
        if not stage.skip_associativity_test and not self._is_associative():
            raise self.error(
                f"{self.name} is atomic, but its operator is not known to be associative, so the"
                f" order of {loop.name} could change its result",
                "If the order does not matter, call atomic(True).",
            )

    def _check_blends(self) -> None:
        """A blended tail rewrites its neighbours' points, which another thread may own."""
        blended: set[str] = set()
        for step in self.stage.splits:
            old, new = _names_of(step)
            stems = bool(blended.intersection(old))
            blended.difference_update(old)
            if stems or (isinstance(step, Split) and step.tail in _BLENDS):
                blended.update(new)
        for loop in self.stage.loops:
            threaded = loop.kind not in (*_IN_ORDER, LoopKind.VECTORIZED)
            if threaded and loop.name in blended and not self.stage.allow_races:
                raise self.error(
                    f"making {loop.name} of {self.name} {loop.kind.value} is a race: it stems from"
                    " a split whose tail is blended",
                    "Use TailStrategy.GuardWithIf, or run another loop in parallel.",
                )


def _names_of(step: Split | Fuse | Rename) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The loops that a step consumes, and those that it makes."""
    if isinstance(step, Split):
        return (step.old,), (step.inner, step.outer)
    if isinstance(step, Fuse):
        return (step.inner, step.outer), (step.fused,)
    return (step.old,), (step.new,)
