"""Directives worth offering for the loops of one stage."""

from __future__ import annotations

from collections.abc import Iterator

from ...engine.ir.pipeline import Loop, LoopKind, Split
from ...halide.expressions import nodes
from ...halide.funcs.function import Function
from ...profiler.findings.fixes import Steps, new_loop
from ...schedule.directive import LoopArg
from ...schedule.names import variable_label
from .context import MenuContext

_LONGEST_UNROLL, _LONGEST_VECTOR = 16, 64
_MOST_PREFETCHED = 2
_TILES, _GPU_TILES = ((256, 32), (64, 32), (8, 8)), ((32, 8), (16, 16))


def arg_of(loop: Loop) -> LoopArg:
    return LoopArg(loop.name, loop.is_reduction)


class StageOffers:
    def __init__(self, context: MenuContext, function: Function, index: int) -> None:
        self._context, self._function = context, function
        self.index, self.state = index, function.stages[index]
        self.steps, self._lanes = context.steps(function, index), context.vector_lanes(function)

    def heading(self, text: str) -> str:
        return f"Update {self.index - 1}: {text[0].lower()}{text[1:]}" if self.index else text

    def loops(self) -> list[Loop]:
        """Those that a program can name, the outermost first."""
        return [loop for loop in reversed(self.state.loops[:-1]) if "." not in loop.name]

    def title(self, loop: Loop) -> str:
        args = self._function.args
        position = args.index(loop.name) if loop.name in args else self.state.loops.index(loop)
        return variable_label(loop.name, position)

    def tilings(self) -> Iterator[Steps]:
        args, loops = self._function.args[:2], self.loops()
        pair = [loop for name in args for loop in loops if loop.name == name]
        if self._context.uses_gpu and all(loop.kind is LoopKind.SERIAL for loop in loops):
            yield self.steps.gpu_single_thread()
        if len(pair) < 2 or any(loop.kind is not LoopKind.SERIAL for loop in pair):
            return
        names = *map(arg_of, pair), *map(self._inner, pair)
        yield from (self.steps.tile(*names, *sizes) for sizes in _TILES)
        yield from (
            self.steps.gpu_tile(*names, *sizes) for sizes in _GPU_TILES * self._context.uses_gpu
        )

    def on_loop(self, loop: Loop) -> Iterator[Steps]:
        for offers in (self._marks, self._reshapings, self._hints):
            yield from offers(loop, arg_of(loop))

    def reductions(self) -> Iterator[Steps]:
        """Ways round the order that a reduction's loops must otherwise keep."""
        ordered = [loop for loop in self.loops() if loop.name in self.state.ordered]
        if not ordered:
            return
        outer, inner, within = arg_of(ordered[0]), arg_of(ordered[-1]), self._inner(ordered[-1])
        if not self.state.atomic:
            yield self.steps.atomic().parallel(outer)
            yield self.steps.atomic().vectorize(inner, self._lanes)
        part, name = new_loop(self._function, "part"), f"{self._function.label}_parts"
        yield self.steps.rfactor(outer, part, name).compute_root().update(0).parallel(part)
        split = self.steps.split(inner, inner, within, self._lanes)
        yield split.rfactor(within, part, name).compute_root().update(0).vectorize(part)

    def _inner(self, loop: Loop) -> LoopArg:
        return new_loop(self._function, f"{self.title(loop)}i", loop.is_reduction)

    def _marks(self, loop: Loop, var: LoopArg) -> Iterator[Steps]:
        steps, extent = self.steps, self._fixed_extent(loop)
        if loop.kind is not LoopKind.SERIAL:
            yield steps.serial(var)
            return
        yield steps.parallel(var)
        yield from (steps.parallel(var, n) for n in self._factors(loop, 8))
        if all(each.kind is not LoopKind.VECTORIZED for each in self.state.loops):
            if extent and extent <= _LONGEST_VECTOR:
                yield steps.vectorize(var)
            widths = self._factors(loop, self._lanes, 2 * self._lanes)
            yield from (steps.vectorize(var, n) for n in widths)
        if extent and extent <= _LONGEST_UNROLL:
            yield steps.unroll(var)
        yield from (steps.unroll(var, n) for n in self._factors(loop, 2, 4))
        if self._context.uses_gpu:
            yield from (steps.gpu_blocks(var), steps.gpu_threads(var))
            inner = self._inner(loop)
            yield from (steps.gpu_tile(var, inner, n) for n in self._factors(loop, 64, 256))

    def _reshapings(self, loop: Loop, var: LoopArg) -> Iterator[Steps]:
        if loop.kind in (LoopKind.SERIAL, LoopKind.PARALLEL):
            inner = self._inner(loop)
            yield from (
                self.steps.split(var, var, inner, n) for n in self._factors(loop, 8, 32, 128)
            )
        inside = self.loops()[self.loops().index(loop) + 1 :]
        if not inside:
            return
        yield self.steps.reorder(var, arg_of(inside[0]))
        if len(inside) > 1:
            yield self.steps.reorder(var, *map(arg_of, reversed(inside)))
        is_next = self.state.loops.index(loop) == self.state.loops.index(inside[0]) + 1
        is_alike = (inside[0].kind, inside[0].is_reduction) == (LoopKind.SERIAL, loop.is_reduction)
        if is_next and is_alike and loop.kind is LoopKind.SERIAL:
            fused = new_loop(self._function, "fused", loop.is_reduction)
            yield self.steps.fuse(arg_of(inside[0]), var, fused)

    def _hints(self, loop: Loop, var: LoopArg) -> Iterator[Steps]:
        is_plain = loop.kind in (LoopKind.SERIAL, LoopKind.PARALLEL)
        if self._context.uses_gpu or self._context.uses_npu or not is_plain:
            return
        if loop.partition == "auto":
            yield self.steps.never_partition((var,))
        stored = [callee for callee in self._function.callees() if not callee.is_inline]
        for callee in stored[:_MOST_PREFETCHED]:
            if callee.levels["compute_at"][0]._place.kind == "root":
                yield self.steps.prefetch(self._context.arg(callee), var, var, 2)

    def _factors(self, loop: Loop, *factors: int) -> list[int]:
        extent = self._fixed_extent(loop)
        return [factor for factor in factors if not extent or factor < extent]

    def _fixed_extent(self, loop: Loop) -> int | None:
        """Only what Halide too would know: we specialise to the buffers' sizes, and it does not."""
        for step in reversed(self.state.splits):
            if loop.name in vars(step).values():
                if isinstance(step, Split) and step.inner == loop.name:
                    return nodes.constant_int(step.factor)
                return None
        rvar = next((rvar for rvar in self.state.rvars if rvar.name == loop.name), None)
        return nodes.constant_int(rvar.extent) if rvar else None
