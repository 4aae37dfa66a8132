"""The directives that arrange the loops of one stage, and map them to a CPU or a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Self, overload

from ...engine.ir.pipeline import LoopKind
from ..expressions.diagnostics import expect
from ..expressions.enums import DeviceAPI, Partition, TailStrategy
from ..expressions.expr import ExprLike
from ..expressions.locations import directive_span
from ..expressions.variables import LoopLike
from ..funcs.function import DirectiveCall, Function, StageState
from ..scheduling.loops import LoopEditor
from .overloads import ANY_GPU, AUTO, Arguments, check_device, in_groups

_POLICIES: dict[Partition, Literal["auto", "never", "always"]] = {
    Partition.Auto: "auto",
    Partition.Never: "never",
    Partition.Always: "always",
}


def _split_by(factor: ExprLike | None, tail: TailStrategy) -> tuple[object, ...]:
    return () if factor is None else (factor, tail)


class LoopDirectives:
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
        given = Arguments("tile", args, named)
        values = given.bind(
            "x y xo yo xi yi xfactor yfactor",
            "x y xi yi xfactor yfactor",
            "previous outers inners factors",
            "previous inners factors",
        )
        groups = in_groups(values, 2) if len(values) > 4 else values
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

    def _mark_all(self, given: Arguments, kind: LoopKind, *forms: str) -> Self:
        loops = given.bind(*forms)
        editor = self._edit()
        for loop in loops:
            editor.mark(loop, kind)
        return self._called(given.directive, *loops, given.device)

    def gpu_blocks(self, *args: LoopLike | DeviceAPI, **named: LoopLike | DeviceAPI) -> Self:
        """Makes up to three loops, innermost first, the grid of a GPU kernel."""
        forms = ("block_x", "block_x block_y", "block_x block_y block_z")
        return self._mark_all(Arguments("gpu_blocks", args, named), LoopKind.GPU_BLOCK, *forms)

    def gpu_threads(self, *args: LoopLike | DeviceAPI, **named: LoopLike | DeviceAPI) -> Self:
        """Makes up to three loops, innermost first, the threads of a block."""
        forms = ("thread_x", "thread_x thread_y", "thread_x thread_y thread_z")
        return self._mark_all(Arguments("gpu_threads", args, named), LoopKind.GPU_THREAD, *forms)

    def gpu_lanes(self, thread_x: LoopLike, device_api: DeviceAPI = ANY_GPU) -> Self:
        given = Arguments("gpu_lanes", [thread_x], {"device_api": device_api})
        return self._mark_all(given, LoopKind.GPU_LANE, "thread_x")

    def gpu(self, *args: LoopLike | DeviceAPI, **named: LoopLike | DeviceAPI) -> Self:
        """`gpu_blocks` of the first half of the loops, and `gpu_threads` of the second."""
        given = Arguments("gpu", args, named)
        loops = given.bind(
            "block_x thread_x",
            "block_x block_y thread_x thread_y",
            "block_x block_y block_z thread_x thread_y thread_z",
        )
        _map_to_gpu(self._edit(), *in_groups(loops, len(loops) // 2))
        return self._called("gpu", *loops, given.device)

    def gpu_tile(self, *args: Any, **named: Any) -> Self:
        """Tiles up to three loops: `(x, y, [bx, by,] tx, ty, x_size, y_size, tail)`."""
        given = Arguments("gpu_tile", args, named)
        one, two, three = ("x", "x y", "x y z")
        forms = [
            " ".join(pattern.replace("*", axis) for pattern in patterns for axis in axes.split())
            for axes in (one, two, three)
            for patterns in (("*", "b*", "t*", "*_size"), ("*", "t*", "*_size"))
        ]
        values = given.bind(*forms)
        groups = in_groups(values, len(values) // (4 if len(values) in (4, 8, 12) else 3))
        editor = self._edit()
        editor.tile(groups[0], groups[-3], groups[-2], groups[-1], given.tail)
        _map_to_gpu(editor, groups[-3], groups[-2])
        return self._called("gpu_tile", *values, given.tail, given.device)

    def gpu_single_thread(self, device_api: DeviceAPI = ANY_GPU) -> Self:
        """Runs the whole stage on one thread of the GPU."""
        check_device(device_api)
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
