"""The directives that arrange the loops of one stage. A Func has them for its first stage."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, overload

from ...engine.ir.expr import Op, postorder
from ...engine.ir.pipeline import LoopKind, Prefetch, Specialization
from ..expressions import nodes
from ..expressions.diagnostics import expect, listed, mistake
from ..expressions.enums import (
    DeviceAPI,
    LoopAlignStrategy,
    Partition,
    PrefetchBoundStrategy,
    TailStrategy,
)
from ..expressions.expr import ExprLike, to_index, to_node
from ..expressions.locations import directive_span
from ..expressions.variables import LoopLike, RDom, RVar, Var, to_loop
from ..funcs.function import DirectiveCall, Function, StageState, called
from ..funcs.loop_level import LoopLevel
from ..scheduling.loops import LoopEditor, stage_name
from ..scheduling.rfactor import factor

if TYPE_CHECKING:
    from ..buffers.buffer import Buffer
    from .func import Func
    from .images import ImageParam

AUTO = TailStrategy.Auto
ANY_GPU = DeviceAPI.Default_GPU
Alignment: TypeAlias = LoopAlignStrategy | Sequence[tuple[LoopLike, LoopAlignStrategy]]
_POLICIES: dict[Partition, Literal["auto", "never", "always"]] = {
    Partition.Auto: "auto",
    Partition.Never: "never",
    Partition.Always: "always",
}


class _Arguments:
    """Sorts the arguments of a directive that has several forms, by keyword and then by type."""

    def __init__(self, directive: str, args: Sequence[Any], named: dict[str, Any]) -> None:
        self.directive, self.named = directive, dict(named)
        self.tail = self._option(args, "tail", AUTO)
        self.device = self._option(args, "device_api", ANY_GPU)
        _check_device(self.device)
        self.rest = [arg for arg in args if not isinstance(arg, TailStrategy | DeviceAPI)]

    def _option(self, args: Sequence[Any], name: str, default: Any) -> Any:
        given = (arg for arg in args if isinstance(arg, type(default)))
        return self.named.pop(name, next(given, default))

    def bind(self, *forms: str) -> list[Any]:
        """The values in the order of the one form, such as "x y xi yi", that they fit."""
        for form in forms:
            names = form.split()
            missing = names[len(self.rest) :]
            if len(self.rest) <= len(names) and set(missing) == set(self.named):
                return self.rest + [self.named[name] for name in missing]
        shown = "; ".join(f"({listed(form.split())})" for form in forms)
        raise TypeError(f"{self.directive}() takes one of: {shown}")


def _check_device(device: DeviceAPI) -> None:
    if expect(device, DeviceAPI) in (DeviceAPI.Hexagon, DeviceAPI.Host, DeviceAPI["None"]):
        raise mistake(
            f"{device} is not a GPU, so it has no blocks or threads",
            "Leave the DeviceAPI out.",
            directive_span(),
        )


def _split_by(factor: ExprLike | None, tail: TailStrategy) -> tuple[object, ...]:
    return () if factor is None else (factor, tail)


def _in_groups(values: list[Any], size: int) -> list[list[Any]]:
    return [values[start : start + size] for start in range(0, len(values), size)]


class Schedulable:
    """Every directive returns its receiver, so that they chain."""

    _function: Function

    def _stage(self) -> tuple[int, StageState]:
        raise NotImplementedError

    def _edit(self) -> LoopEditor:
        index, stage = self._stage()
        self._function.touch()
        stage.scheduled = True
        return LoopEditor(self._function, index, stage, directive_span())

    def _called(self, directive: str, *args: object, made: Function | None = None) -> Self:
        """Records a directive that has succeeded, with its arguments in Halide's order."""
        index, stage = self._stage()
        call = DirectiveCall(directive, directive_span(), args, index, stage.conditions, made)
        self._function.record(call)
        return self

    def split(
        self,
        old: LoopLike,
        outer: LoopLike,
        inner: LoopLike,
        factor: ExprLike,
        tail: TailStrategy = AUTO,
    ) -> Self:
        """Replaces a loop by two, of which the inner has `factor` iterations."""
        self._edit().split(old, outer, inner, factor, tail)
        return self._called("split", old, outer, inner, factor, tail)

    def fuse(self, inner: LoopLike, outer: LoopLike, fused: LoopLike) -> Self:
        """Replaces two loops by one over their product."""
        self._edit().fuse(inner, outer, fused)
        return self._called("fuse", inner, outer, fused)

    def rename(self, old_name: LoopLike, new_name: LoopLike) -> Self:
        self._edit().rename(old_name, new_name)
        return self._called("rename", old_name, new_name)

    def reorder(self, *args: LoopLike | Sequence[LoopLike], vars: Sequence[LoopLike] = ()) -> Self:
        """Nests the loops in this order, innermost first."""
        loops: Any = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
        self._edit().reorder([*loops, *vars])
        return self._called("reorder", *loops, *vars) if len(loops) + len(vars) > 1 else self

    @overload
    def tile(
        self, x: LoopLike, y: LoopLike, xo: LoopLike, yo: LoopLike, xi: LoopLike, yi: LoopLike,
        xfactor: ExprLike, yfactor: ExprLike, tail: TailStrategy = AUTO,
    ) -> Self: ...  # fmt: skip
    @overload
    def tile(
        self, x: LoopLike, y: LoopLike, xi: LoopLike, yi: LoopLike,
        xfactor: ExprLike, yfactor: ExprLike, tail: TailStrategy = AUTO,
    ) -> Self: ...  # fmt: skip
    @overload
    def tile(
        self, previous: Sequence[LoopLike], outers: Sequence[LoopLike], inners: Sequence[LoopLike],
        factors: Sequence[ExprLike], tail: TailStrategy = AUTO,
    ) -> Self: ...  # fmt: skip
    @overload
    def tile(
        self, previous: Sequence[LoopLike], inners: Sequence[LoopLike],
        factors: Sequence[ExprLike], tail: TailStrategy = AUTO,
    ) -> Self: ...  # fmt: skip
    def tile(self, *args: Any, **named: Any) -> Self:
        """Splits several loops, and moves all the inner halves inside the outer ones."""
        given = _Arguments("tile", args, named)
        values = given.bind(
            "x y xo yo xi yi xfactor yfactor",
            "x y xi yi xfactor yfactor",
            "previous outers inners factors",
            "previous inners factors",
        )
        groups = _in_groups(values, 2) if len(values) > 4 else values
        if not all(isinstance(group, list | tuple) for group in groups):
            raise TypeError("tile() takes (x, y, xi, yi, xfactor, yfactor), or lists of each")
        self._edit().tile(groups[0], groups[-3], groups[-2], groups[-1], given.tail)
        return self._called("tile", *values, given.tail)

    def serial(self, var: LoopLike) -> Self:
        self._edit().mark(var, LoopKind.SERIAL)
        return self._called("serial", var)

    def parallel(
        self, var: LoopLike, task_size: ExprLike | None = None, tail: TailStrategy = AUTO
    ) -> Self:
        """Spreads the loop over threads, `task_size` iterations at a time."""
        editor = self._edit()
        editor.split_off(var, "task", task_size, tail)
        editor.mark(var, LoopKind.PARALLEL)
        return self._called("parallel", var, *_split_by(task_size, tail))

    def vectorize(
        self, var: LoopLike, factor: ExprLike | None = None, tail: TailStrategy = AUTO
    ) -> Self:
        """Computes `factor` iterations, or the whole loop, as the lanes of one vector."""
        editor = self._edit()
        inner = editor.split_off(var, "lane", factor, tail)
        editor.mark(inner, LoopKind.VECTORIZED)
        return self._called("vectorize", var, *_split_by(factor, tail))

    def unroll(
        self, var: LoopLike, factor: ExprLike | None = None, tail: TailStrategy = AUTO
    ) -> Self:
        """Repeats the body for `factor` iterations, or for the whole loop."""
        editor = self._edit()
        inner = editor.split_off(var, "copy", factor, tail)
        editor.mark(inner, LoopKind.UNROLLED)
        return self._called("unroll", var, *_split_by(factor, tail))

    def partition(self, var: LoopLike, partition_policy: Partition) -> Self:
        """Says whether the loop is cut into edges and a steady state without boundary tests."""
        self._edit().find(var).partition = _POLICIES[expect(partition_policy, Partition)]
        return self._called("partition", var, partition_policy)

    def _partition(self, directive: str, vars: Sequence[LoopLike] | None, how: Partition) -> Self:
        editor = self._edit()
        for loop in editor.stage.loops[:-1] if vars is None else map(editor.find, vars):
            loop.partition = _POLICIES[how]
        return self._called(directive, vars)

    def never_partition(self, vars: Sequence[LoopLike]) -> Self:
        return self._partition("never_partition", vars, Partition.Never)

    def never_partition_all(self) -> Self:
        return self._partition("never_partition_all", None, Partition.Never)

    def always_partition(self, vars: Sequence[LoopLike]) -> Self:
        return self._partition("always_partition", vars, Partition.Always)

    def always_partition_all(self) -> Self:
        return self._partition("always_partition_all", None, Partition.Always)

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
        level, *var = _Arguments("compute_with", args, named).bind("stage var", "loop_level")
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

    def _mark_all(self, given: _Arguments, kind: LoopKind, *forms: str) -> Self:
        loops = given.bind(*forms)
        editor = self._edit()
        for loop in loops:
            editor.mark(loop, kind)
        return self._called(given.directive, *loops, given.device)

    def gpu_blocks(self, *args: LoopLike | DeviceAPI, **named: LoopLike | DeviceAPI) -> Self:
        """Makes up to three loops, innermost first, the grid of a GPU kernel."""
        forms = ("block_x", "block_x block_y", "block_x block_y block_z")
        return self._mark_all(_Arguments("gpu_blocks", args, named), LoopKind.GPU_BLOCK, *forms)

    def gpu_threads(self, *args: LoopLike | DeviceAPI, **named: LoopLike | DeviceAPI) -> Self:
        """Makes up to three loops, innermost first, the threads of a block."""
        forms = ("thread_x", "thread_x thread_y", "thread_x thread_y thread_z")
        return self._mark_all(_Arguments("gpu_threads", args, named), LoopKind.GPU_THREAD, *forms)

    def gpu_lanes(self, thread_x: LoopLike, device_api: DeviceAPI = ANY_GPU) -> Self:
        given = _Arguments("gpu_lanes", [thread_x], {"device_api": device_api})
        return self._mark_all(given, LoopKind.GPU_LANE, "thread_x")

    def gpu(self, *args: LoopLike | DeviceAPI, **named: LoopLike | DeviceAPI) -> Self:
        """`gpu_blocks` of the first half of the loops, and `gpu_threads` of the second."""
        given = _Arguments("gpu", args, named)
        loops = given.bind(
            "block_x thread_x",
            "block_x block_y thread_x thread_y",
            "block_x block_y block_z thread_x thread_y thread_z",
        )
        _map_to_gpu(self._edit(), *_in_groups(loops, len(loops) // 2))
        return self._called("gpu", *loops, given.device)

    def gpu_tile(self, *args: Any, **named: Any) -> Self:
        """Tiles up to three loops: `(x, y, [bx, by,] tx, ty, x_size, y_size, tail)`."""
        given = _Arguments("gpu_tile", args, named)
        one, two, three = ("x", "x y", "x y z")
        forms = [
            " ".join(pattern.replace("*", axis) for pattern in patterns for axis in axes.split())
            for axes in (one, two, three)
            for patterns in (("*", "b*", "t*", "*_size"), ("*", "t*", "*_size"))
        ]
        values = given.bind(*forms)
        groups = _in_groups(values, len(values) // (4 if len(values) in (4, 8, 12) else 3))
        editor = self._edit()
        editor.tile(groups[0], groups[-3], groups[-2], groups[-1], given.tail)
        _map_to_gpu(editor, groups[-3], groups[-2])
        return self._called("gpu_tile", *values, given.tail, given.device)

    def gpu_single_thread(self, device_api: DeviceAPI = ANY_GPU) -> Self:
        """Runs the whole stage on one thread of the GPU."""
        _check_device(device_api)
        editor = self._edit()
        editor.add_unit_loop("single_thread", LoopKind.GPU_THREAD)
        editor.add_unit_loop("single_block", LoopKind.GPU_BLOCK)
        return self._called("gpu_single_thread", device_api)

    def hexagon(self, x: LoopLike | None = None) -> Self:
        """As in Halide, a pipeline that uses it compiles only for a target with a Hexagon DSP."""
        editor = self._edit()
        if x is not None:
            editor.find(x)
        return self._called("hexagon", x)


def _map_to_gpu(editor: LoopEditor, blocks: list[LoopLike], threads: list[LoopLike]) -> None:
    for loops, kind in ((blocks, LoopKind.GPU_BLOCK), (threads, LoopKind.GPU_THREAD)):
        for loop in loops:
            editor.mark(loop, kind)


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

        values = _Arguments("rfactor", args, named).bind("r v", "preserved")
        pairs = [values] if len(values) == 2 else values[0]
        made = factor(self._edit(), pairs)
        self._called("rfactor", *(pairs[0] if len(pairs) == 1 else [pairs]), made=made)
        return Func._of(made)
