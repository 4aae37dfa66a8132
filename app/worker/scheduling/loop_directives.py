"""Directives worth offering for the loops of one stage, each written from the Func's name on."""

from __future__ import annotations

from collections.abc import Iterator

from ...engine.ir.pipeline import Loop, LoopKind, Split
from ...halide.expressions import nodes
from ...halide.expressions.datatypes import public_type
from ...halide.funcs.function import Function
from ..inspection import Inspection
from ..scope import Scope

_LONGEST_UNROLL, _LONGEST_VECTOR = 16, 64
_NPU_VECTOR_BYTES = 256
_MOST_PREFETCHED = 2


def vector_lanes(inspection: Inspection, function: Function) -> int:
    if inspection.uses_npu:
        return _NPU_VECTOR_BYTES // function.types[0].bytes
    if inspection.uses_gpu:
        return 4
    return inspection.target.natural_vector_size(public_type(function.types[0]))


class StageOffers:
    def __init__(
        self, inspection: Inspection, scope: Scope, function: Function, index: int
    ) -> None:
        self._inspection, self._scope, self._function = inspection, scope, function
        self.index, self.state = index, function.stages[index]
        self._subject = f"update({index - 1})." if index else ""
        self._lanes = vector_lanes(inspection, function)

    def heading(self, text: str) -> str:
        return f"Update {self.index - 1}: {text[0].lower()}{text[1:]}" if self.index else text

    def loops(self) -> list[Loop]:
        """Those that the script can name, the outermost first."""
        return [loop for loop in reversed(self.state.loops[:-1]) if self.name(loop)]

    def name(self, loop: Loop) -> str:
        return self._scope.loop(self._function, self.index, loop) or ""

    def title(self, loop: Loop) -> str:
        name = self.name(loop)
        return name if len(name) < 12 and "(" not in name else loop.name

    def tilings(self) -> Iterator[str]:
        args, loops = self._function.args[:2], self.loops()
        pair = [loop for name in args for loop in loops if loop.name == name]
        if self._inspection.uses_gpu and all(loop.kind is LoopKind.SERIAL for loop in loops):
            yield f"{self._subject}gpu_single_thread()"
        if len(pair) < 2 or any(loop.kind is not LoopKind.SERIAL for loop in pair):
            return
        names = [*map(self.name, pair), *(self._scope.new_loop(self.state, loop) for loop in pair)]
        forms = ["tile({}, 256, 32)", "tile({}, 64, 32)", "tile({}, 8, 8)"]
        forms += ["gpu_tile({}, 32, 8)", "gpu_tile({}, 16, 16)"] * self._inspection.uses_gpu
        for form in forms if all(names) else ():
            yield self._subject + form.format(", ".join(names))

    def on_loop(self, loop: Loop) -> Iterator[str]:
        for offers in (self._marks, self._reshapings, self._hints):
            yield from (self._subject + each for each in offers(loop, self.name(loop)))

    def reductions(self) -> Iterator[str]:
        """Ways round the order that a reduction's loops must otherwise keep."""
        ordered = [loop for loop in self.loops() if loop.name in self.state.ordered]
        if not ordered:
            return
        outer, inner, lanes = self.name(ordered[0]), self.name(ordered[-1]), self._lanes
        if not self.state.atomic:
            yield f"{self._subject}atomic().parallel({outer})"
            yield f"{self._subject}atomic().vectorize({inner}, {lanes})"
        part = self._scope.unused_loop(self.state, "part", False)
        within = self._scope.new_loop(self.state, ordered[-1])
        if part and within:
            partial = "compute_root().update(0)"
            yield f"{self._subject}rfactor({outer}, {part}).{partial}.parallel({part})"
            split = f"{self._subject}split({inner}, {inner}, {within}, {lanes})"
            yield f"{split}.rfactor({within}, {part}).{partial}.vectorize({part})"

    def _marks(self, loop: Loop, var: str) -> Iterator[str]:
        if loop.kind is not LoopKind.SERIAL:
            yield f"serial({var})"
            return
        extent = self._fixed_extent(loop)
        yield f"parallel({var})"
        yield from self._in_steps(loop, f"parallel({var}, {{}})", 8)
        if all(each.kind is not LoopKind.VECTORIZED for each in self.state.loops):
            if extent and extent <= _LONGEST_VECTOR:
                yield f"vectorize({var})"
            yield from self._in_steps(loop, f"vectorize({var}, {{}})", self._lanes, 2 * self._lanes)
        if extent and extent <= _LONGEST_UNROLL:
            yield f"unroll({var})"
        yield from self._in_steps(loop, f"unroll({var}, {{}})", 2, 4)
        if self._inspection.uses_gpu:
            yield from (f"gpu_blocks({var})", f"gpu_threads({var})")
            if inner := self._scope.new_loop(self.state, loop):
                yield from self._in_steps(loop, f"gpu_tile({var}, {inner}, {{}})", 64, 256)

    def _reshapings(self, loop: Loop, var: str) -> Iterator[str]:
        inner = self._scope.new_loop(self.state, loop)
        if inner and loop.kind in (LoopKind.SERIAL, LoopKind.PARALLEL):
            split = f"split({var}, {var}, {inner}, {{}}"
            yield from self._in_steps(loop, split + ")", 8, 32, 128)
            if self._scope.module and not loop.is_reduction:
                guard = f"{self._scope.module}.TailStrategy.GuardWithIf"
                yield from self._in_steps(loop, f"{split}, {guard})", 32)
        inside = self.loops()[self.loops().index(loop) + 1 :]
        if not inside:
            return
        yield f"reorder({var}, {self.name(inside[0])})"
        if len(inside) > 1:
            yield f"reorder({', '.join([var, *map(self.name, reversed(inside))])})"
        is_next = self.state.loops.index(loop) == self.state.loops.index(inside[0]) + 1
        is_alike = (inside[0].kind, inside[0].is_reduction) == (LoopKind.SERIAL, loop.is_reduction)
        fused = self._scope.unused_loop(self.state, "fused", loop.is_reduction)
        if fused and is_next and is_alike and loop.kind is LoopKind.SERIAL:
            yield f"fuse({self.name(inside[0])}, {var}, {fused})"

    def _hints(self, loop: Loop, var: str) -> Iterator[str]:
        if self._inspection.uses_gpu or self._inspection.uses_npu:
            return
        if loop.kind in (LoopKind.SERIAL, LoopKind.PARALLEL):
            if loop.partition == "auto":
                yield f"never_partition([{var}])"
            stored = [
                callee
                for callee in self._function.callees()
                if callee in self._scope.funcs and not callee.is_inline
            ]
            for callee in stored[:_MOST_PREFETCHED]:
                if callee.levels["compute_at"][0]._place.kind == "root":
                    yield f"prefetch({self._scope.funcs[callee]}, {var}, {var}, 2)"

    def _in_steps(self, loop: Loop, form: str, *factors: int) -> Iterator[str]:
        extent = self._fixed_extent(loop)
        return (form.format(factor) for factor in factors if not extent or factor < extent)

    def _fixed_extent(self, loop: Loop) -> int | None:
        """Only what Halide too would know: we specialise to the buffers' sizes, and it does not."""
        for step in reversed(self.state.splits):
            if loop.name in vars(step).values():
                if isinstance(step, Split) and step.inner == loop.name:
                    return nodes.constant_int(step.factor)
                return None
        rvar = next((rvar for rvar in self.state.rvars if rvar.name == loop.name), None)
        return nodes.constant_int(rvar.extent) if rvar else None
