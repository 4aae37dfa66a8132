"""Parts of fixes that several GPU rules share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from ....engine.ir.expr import Op
from ....engine.ir.pipeline import FuncDef, LoopKind, Split
from ....engine.ir.stmt import For
from ....schedule.directive import LoopArg
from ...recording import Fix
from ..fixes import Steps, can_name, fix, name_of, new_loop, steps
from ..nests import Nest, trips
from .run import WARP, GpuRun, Launched, loops_of, serial_in_kernel

GRID_KINDS = (LoopKind.GPU_BLOCK, LoopKind.GPU_THREAD)
MOST_GRID_LOOPS = 3  # of each kind
MOST_THREADS = 1024  # in a work-group
USUAL_GROUP = {1: (256,), 2: (32, 8), 3: (32, 8, 1)}
_SHORT = 4  # a dimension that is not worth threads


class Tiling(NamedTuple):
    """A stage's `gpu_tile`, which a fix can replace."""

    nest: Nest
    splits: list[Split]  # innermost first

    @property
    def drops(self) -> list[For]:
        return loops_of(self.nest, *GRID_KINDS)

    @property
    def olds(self) -> list[LoopArg]:
        return [LoopArg(split.old) for split in self.splits]

    @property
    def sizes(self) -> list[int]:
        return [split.factor.integer for split in self.splits]

    def resized(self, sizes: Sequence[int], after: Steps | None = None) -> Steps:
        outers = [LoopArg(split.outer) for split in self.splits]
        inners = [LoopArg(split.inner) for split in self.splits]
        names = self.olds + outers * (outers != self.olds) + inners
        return (after or self.nest.steps).gpu_tile(*names, *sizes)


def tiling_of(run: GpuRun, nest: Nest | None) -> Tiling | None:
    """None unless one directive made all its GPU loops, and those of no other stage."""
    if nest is None or not is_own_directive(run, nest, loops := loops_of(nest, *GRID_KINDS)):
        return None
    splits = [each for each in nest.definition.splits if each.span == loops[0].site.span]
    tiles = [each for each in splits if isinstance(each, Split) and each.factor.op is Op.CONST]
    names = {name for split in tiles for name in (split.outer, split.inner)}
    is_one = len({loop.site.span for loop in loops}) == 1 and names == set(map(name_of, loops))
    return Tiling(nest, tiles) if is_one and not any(e.is_reduction for e in loops) else None


def is_own_directive(run: GpuRun, nest: Nest, loops: Sequence[For]) -> bool:
    """Whether to take out what made these loops would leave other stages as they are."""
    spans = {loop.site.span for loop in loops}
    others = (each for each in run.nests if each.definition is not nest.definition)
    shared = any(loop.span in spans for each in others for loop in each.definition.loops)
    return bool(spans) and None not in spans and not shared


def smaller_groups(run: GpuRun, launched: Launched, wanted: int) -> Iterator[Fix]:
    """At least `wanted` times as many, if a warp is left in each."""
    nest, title = launched.main, "Make more and smaller work-groups"
    parts = min(1 << (wanted - 1).bit_length(), (launched.work_items or 0) // WARP)
    if nest is None or parts < 2:
        return
    if tiling := tiling_of(run, nest):
        sizes = tiling.sizes
        for d in reversed(range(len(sizes))):
            while parts > 1 and sizes[d] % 2 == 0:
                sizes[d], parts = sizes[d] // 2, parts // 2
        if sizes != tiling.sizes:
            yield fix(title, tiling.resized(sizes), drops=tiling.drops)
        return
    threads, blocks = loops_of(nest, LoopKind.GPU_THREAD), loops_of(nest, LoopKind.GPU_BLOCK)
    if threads and len(blocks) < MOST_GRID_LOOPS and can_name(loop := threads[0]):
        size = trips(loop) >> min(parts, trips(loop)).bit_length() - 1
        group = nest.new_loop("group", loop.is_reduction)
        yield fix(title, nest.steps.split(loop, group, loop, size).gpu_blocks(group))


def free_loop(nest: Nest) -> For | None:
    """The longest of its own serial loops whose iterations are independent."""
    own = (loop for loop in serial_in_kernel(nest) if loop in nest.own_loops and can_name(loop))
    free = [loop for loop in own if loop.kind is LoopKind.SERIAL and not loop.is_reduction]
    return max(free, key=trips, default=None)


def spread(nest: Nest, loop: For | LoopArg, kind: LoopKind, after: Steps) -> Steps | None:
    """Makes a loop the outermost of the stage's block loops or thread loops."""
    passed = loops_of(nest, LoopKind.GPU_THREAD, kind)
    if len(loops_of(nest, kind)) >= MOST_GRID_LOOPS or not all(map(can_name, passed)):
        return None
    moved = after.reorder(*reversed(passed), loop) if passed else after
    return moved.gpu_blocks(loop) if kind is LoopKind.GPU_BLOCK else moved.gpu_threads(loop)


def long_args(run: GpuRun, func: FuncDef) -> list[LoopArg]:
    """Its first two dimensions that are worth threads."""
    region = next((each.region for each in run.funcs if each.name == func.name), None)
    sizes = [extent for _, extent in region] if region else [_SHORT + 1] * len(func.args)
    return [LoopArg(arg) for arg, n in zip(func.args, sizes, strict=True) if n > _SHORT][:2]


def in_local_memory(run: GpuRun, func: FuncDef, host: Nest) -> Steps | None:
    """For a Func with no loops of its own yet. The host's threads take turns over its tile."""
    blocks, threads = (loops_of(host, kind) for kind in GRID_KINDS)
    args = long_args(run, func)[: len(threads)]
    if not blocks or not args or not can_name(blocks[-1]):
        return None
    inner = [new_loop(func, f"{arg.name}_thread") for arg in args]
    sizes = [trips(loop) for loop in reversed(threads)][: len(args)]
    placed = steps(func).compute_at(host.func, blocks[-1])
    for index, stage in enumerate(func.stages):
        if any(at.payload != arg for at, arg in zip(stage.args, func.args, strict=True)):
            return None
        placed = placed.update(index - 1) if index else placed
        if len(args) > 1:
            placed = placed.tile(*args, *inner, *sizes).gpu_threads(*inner)
        else:
            placed = placed.split(args[0], args[0], inner[0], sizes[0]).gpu_threads(*inner)
    return placed


def own_kernel(run: GpuRun, func: FuncDef) -> Steps | None:
    """For a Func with one stage, and no loops of its own yet."""
    if not (args := long_args(run, func)) or len(func.stages) > 1:
        return None
    inner = [new_loop(func, f"{arg.name}_thread") for arg in args]
    others = [LoopArg(arg) for arg in func.args if LoopArg(arg) not in args]
    root = steps(func).compute_root()
    root = root.reorder(*others, *args) if others else root
    return root.gpu_tile(*args, *inner, *USUAL_GROUP[len(args)])


def less_unrolling(run: GpuRun, launched: Launched) -> Iterator[Fix]:
    """Of the stage with the most copies, the outermost unrolled loop."""
    unrolled = {nest: loops_of(nest, LoopKind.UNROLLED) for nest in launched.nests}
    nest = max(unrolled, key=lambda each: prod(map(trips, unrolled[each])), default=None)
    if nest and unrolled[nest]:
        yield fix("Unroll less", drops=unrolled[nest][:1])
