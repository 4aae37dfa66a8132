"""A stage, and its directives beyond those for loops. A Func has them for its first stage."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, overload

from ...engine.ir.expr import Op, postorder
from ...engine.ir.pipeline import Prefetch, Specialization
from ..expressions import nodes
from ..expressions.diagnostics import expect, mistake
from ..expressions.enums import (
    LoopAlignStrategy,
    PrefetchBoundStrategy,
)
from ..expressions.expr import ExprLike, to_index, to_node
from ..expressions.variables import LoopLike, RDom, RVar, Var, to_loop
from ..funcs.function import Function, StageState, called
from ..funcs.loop_level import LoopLevel
from ..scheduling.loops import LoopEditor, stage_name
from ..scheduling.rfactor import factor
from .loop_directives import LoopDirectives
from .overloads import Arguments

if TYPE_CHECKING:
    from ..buffers.buffer import Buffer
    from .func import Func
    from .images import ImageParam

Alignment: TypeAlias = LoopAlignStrategy | Sequence[tuple[LoopLike, LoopAlignStrategy]]


class Schedulable(LoopDirectives):
    def allow_race_conditions(self) -> Self:
        """Lets RVars run in parallel although their points may collide."""
        self._edit().stage.allow_races = True
        return self._called("allow_race_conditions")

    def atomic(self, override_associativity_test: bool = False) -> Self:
        """Makes each update indivisible, so that its RVars may run in parallel or as vectors."""
        stage = self._edit().stage
        stage.atomic, stage.skip_associativity_test = True, override_associativity_test
        return self._called("atomic", bool(override_associativity_test) or None)

    def specialize(self, condition: ExprLike) -> Stage:
        """A copy of this stage's schedule so far, which runs when the condition holds."""
        editor = self._edit()
        test = nodes.require_bool("the condition of specialize", to_node(condition))
        for part in postorder((test,)):
            if part.op is Op.VAR or (part.op is Op.CALL and not called(part).passes_image):
                cause = part.name if part.op is Op.VAR else called(part).label
                raise editor.error(
                    f"the condition of specialize depends on {cause}",
                    "It may use only Params, and the shapes and single elements of buffers.",
                )
        for each in editor.stage.specializations:
            if each.condition.plain is test.plain and isinstance(each.definition, StageState):
                return Stage(self._function, editor.index, each.definition)
        _check_not_closed(editor)
        variant = editor.stage.copy()
        variant.specializations, variant.conditions = [], (*variant.conditions, test)
        editor.stage.specializations.append(Specialization(test, variant, "", editor.span))
        self._called("specialize", test)
        return Stage(self._function, editor.index, variant)

    def specialize_fail(self, message: str) -> None:
        """Makes it an error to run this stage when none of its specializations applies."""
        editor = self._edit()
        _check_not_closed(editor)
        if not expect(message, str):
            raise editor.error("specialize_fail needs a message", "Say what is not supported.")
        editor.stage.specializations.append(
            Specialization(to_node(True), None, message, editor.span)
        )
        self._called("specialize_fail", message)

    @overload
    def compute_with(
        self, stage: Stage | Func, var: LoopLike, align: Alignment = LoopAlignStrategy.Auto
    ) -> Self: ...
    @overload
    def compute_with(
        self, loop_level: LoopLevel, align: Alignment = LoopAlignStrategy.Auto
    ) -> Self: ...
    def compute_with(self, *args: Any, **named: Any) -> Self:
        """Shares this stage's outer loops, down to `var`, with those of another stage."""
        editor = self._edit()
        align = named.pop("align", LoopAlignStrategy.Auto)
        if args and isinstance(args[-1], LoopAlignStrategy | list | tuple):
            args, align = args[:-1], args[-1]
        level, *var = Arguments("compute_with", args, named).bind("stage var", "loop_level")
        if not hasattr(level, "_stage" if var else "_place"):
            raise TypeError("compute_with() takes a Func or a Stage and a Var, or a LoopLevel")
        if var:
            level = LoopLevel(level, var[0], level._stage()[0])
        if level._place.function is self._function:
            raise editor.error(
                f"{editor.name} cannot be computed with a stage of its own Func",
                "Name a stage of another Func.",
            )
        if editor.stage.specializations:
            raise editor.error(
                f"{editor.name} has specializations, so it cannot be computed with another stage",
                "Specialize the other stage instead.",
            )
        if isinstance(align, LoopAlignStrategy):
            wanted = {loop.name: align for loop in editor.stage.loops[:-1]}
        else:
            wanted = {to_loop(loop).name(): how for loop, how in align}
        editor.stage.alignments = {
            name: how.name for name, how in wanted.items() if how is not LoopAlignStrategy.Auto
        }
        editor.stage.fuse_level = level
        editor.stage.fuse_span = editor.span
        return self._called("compute_with", level, align)

    def prefetch(
        self,
        func: Func | ImageParam | Buffer | None = None,
        at: LoopLike | None = None,
        from_: LoopLike | None = None,
        offset: ExprLike = 1,
        strategy: PrefetchBoundStrategy = PrefetchBoundStrategy.GuardWithIf,
        **named: Any,
    ) -> Self:
        """In the loop `at`, fetches what `from_` will read `offset` iterations later.

        A prefetch never faults on this hardware, so every strategy gives the same code.
        """
        source, along = named.pop("image", func), named.pop("from", from_)
        is_source = isinstance(source, Schedulable) or hasattr(source, "_slot")
        if named or at is None or not is_source or not isinstance(strategy, PrefetchBoundStrategy):
            raise TypeError("prefetch() takes (func, at, from, offset, strategy)")
        editor = self._edit()
        target = source._function if isinstance(source, Schedulable) else source._slot
        if editor.position(along) < editor.position(at):
            raise editor.error(
                "prefetch looks ahead along a loop that is inside the one that holds it",
                "Make `from` the same loop as `at`, or one outside it.",
            )
        distance = to_index(offset, "the offset of prefetch")
        editor.stage.prefetches.append(
            Prefetch(target, editor.find(at).name, editor.find(along).name, distance, editor.span)
        )
        return self._called("prefetch", target, at, along, distance, strategy)


def _check_not_closed(editor: LoopEditor) -> None:
    if any(each.definition is None for each in editor.stage.specializations):
        raise editor.error(
            f"{editor.name} already ends its specializations with specialize_fail",
            "Call specialize_fail last.",
        )


class Stage(Schedulable):
    """One definition of a Func, or one specialization of it."""

    def __init__(
        self, function: Function | Func, index: int = 0, state: StageState | None = None
    ) -> None:
        self._function = function if isinstance(function, Function) else function._function
        self._index = index
        self._state = state or self._function.stages[index]

    def _stage(self) -> tuple[int, StageState]:
        return self._index, self._state

    def name(self) -> str:
        suffix = stage_name(self._function, self._index).removeprefix(self._function.label)
        return self._function.name + suffix

    def dump_argument_list(self) -> str:
        return "Vars: " + " ".join(loop.name for loop in self._state.loops) + "\n"

    def unscheduled(self) -> None:
        """Says that the default schedule is meant, which silences a warning."""
        if self._state.scheduled:
            raise mistake(f"{self.name()} is called unscheduled, but has a schedule")
        self._edit()
        self._called("unscheduled")

    @overload
    def rfactor(self, r: RVar | RDom, v: Var) -> Func: ...
    @overload
    def rfactor(self, preserved: Sequence[tuple[RVar | RDom, Var]]) -> Func: ...
    def rfactor(self, *args: Any, **named: Any) -> Func:
        """Moves this update into a new Func that holds a partial result for each value of `r`."""
        from .func import Func  # a Func has Stages, so that module imports this one

        values = Arguments("rfactor", args, named).bind("r v", "preserved")
        pairs = [values] if len(values) == 2 else values[0]
        made = factor(self._edit(), pairs)
        self._called("rfactor", *(pairs[0] if len(pairs) == 1 else [pairs]), made=made)
        return Func._of(made)
