"""Breaks wide interleaves and de-interleaves into steps that x86 does in one instruction each.

Before AVX-512, a shuffle is cheap only within each 16-byte block of a register. So the blocks of a
register work side by side on different parts of the data, and are paired up while they are loaded
or stored. The phases of one window share their steps, as in a transpose.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ....base.source import Site
from ...ir.build import Args
from ...ir.expr import Expr, Op, rewrite, with_args
from ...ir.program import LoweredProgram
from ...ir.stmt import Stmt, map_children, map_expressions
from ...ir.vectors import ANY_LANE, concatenate, is_dense_load, shuffle, slice_of
from ...machines.cpu import CpuFeatures

_BLOCK = 16  # bytes


class _Register(NamedTuple):
    value: Expr
    holds: Sequence[int]  # which element is in each lane of a block


def plan_shuffles(program: LoweredProgram, machine: CpuFeatures) -> LoweredProgram:
    done: dict[Expr, Expr] = {}

    def visit(e: Expr, args: Args) -> Expr:
        e = with_args(e, args)
        if e.op is not Op.SHUFFLE or e.type.is_bool:
            return e
        is_transpose = "ssse3" in machine.features and _is_loaded_by_blocks(e.args[0])
        if not (machine.shuffles_in_blocks(e.type) or is_transpose):
            return e
        return _Network(e, machine.vector_bytes // _BLOCK).build() or e

    def each(stmt: Stmt) -> Stmt:
        stmt = map_expressions(stmt, lambda e: rewrite(e, visit, done, lambda e: e.type.lanes > 1))
        return map_children(stmt, each)

    return replace(program, body=each(program.body))


def _is_loaded_by_blocks(e: Expr) -> bool:
    """As a transpose's rows are. Each block can then go straight to where it is needed."""
    rows = e.args if e.op is Op.SHUFFLE else ()
    return len(rows) > 2 and all(
        is_dense_load(r) and r.type.bytes * r.type.lanes == _BLOCK for r in rows
    )


class _Network:
    def __init__(self, e: Expr, most_blocks: int) -> None:
        self.e = e
        self.site: Site | None = e.site
        self.block = _BLOCK // e.type.bytes  # lanes
        self.most_blocks = most_blocks

    def build(self) -> Expr | None:
        e, first = self.e, self.e.args[0].type.lanes
        count, stride = len(e.args), first // e.type.lanes
        if count == 1 and stride > 1 and e.picks == tuple(range(e.picks[0], first, stride)):
            lanes = e.type.lanes
            fits = first % self.block == 0 and lanes & lanes - 1 == 0 and e.picks[0] < stride
            return self._deinterleave(e.picks[0], stride) if fits and first > self.block else None
        interleaved = tuple(n * first + lane for lane in range(first) for n in range(count))
        is_regular = all(arg.type.lanes == first for arg in e.args) and first % self.block == 0
        return self._interleave() if count > 1 and is_regular and e.picks == interleaved else None

    def _pick(self, sources: Sequence[_Register], wanted: Sequence[int]) -> _Register:
        """One shuffle, the same in each block. Elements that no source holds are left open."""
        width = sources[0].value.type.lanes
        places = {
            element: n * width + lane
            for n, source in enumerate(sources)
            for lane, element in enumerate(source.holds)
            if element != ANY_LANE
        }
        lanes = [
            places[element] + start if element in places else ANY_LANE
            for start in range(0, width, self.block)
            for element in wanted
        ]
        value = shuffle([source.value for source in sources], lanes, self.site)
        return _Register(value, [each if each in places else ANY_LANE for each in wanted])

    def _blend(self, sources: Sequence[_Register], wanted: Sequence[int]) -> _Register:
        useful = [source for source in sources if not set(source.holds).isdisjoint(wanted)]
        result = self._pick(useful[:2], wanted)
        for source in useful[2:]:
            result = self._pick([result, source], wanted)
        return result

    def _deinterleave(self, phase: int, stride: int) -> Expr:
        window, block = self.e.args[0], self.block
        lanes = min(block, self.e.type.lanes)  # of the result, in each block
        blocks = self.e.type.lanes // lanes
        together = min(blocks, self.most_blocks)
        wanted = [phase + n * stride for n in range(lanes)]
        results = []
        for first in range(0, blocks, together):
            sources = []
            for start in range(0, lanes * stride, block):
                starts = [(first + n) * block * stride + start for n in range(together)]
                parts = [slice_of(window, each, block, self.site) for each in starts]
                sources.append(
                    _Register(concatenate(parts, self.site), range(start, start + block))
                )
            if stride <= block and (stride > 2 or block > 4) and stride & stride - 1 == 0:
                sources = [self._transposed(sources, phase, stride)]
            picked = self._blend(sources, wanted + [ANY_LANE] * (block - lanes))
            results.append(shuffle([picked.value], range(lanes * together), self.site))
        return concatenate(results, self.site)

    def _transposed(self, sources: Sequence[_Register], phase: int, stride: int) -> _Register:
        """A register with all the sources' elements of this phase, and of those beside it."""
        phases = stride // len(sources)
        first = phase - phase % phases
        elements = range(sources[0].holds[0], sources[-1].holds[-1] + 1)
        wanted = [each for p in range(first, first + phases) for each in elements[p::stride]]
        half = len(sources) // 2
        if half:
            sources = [
                self._transposed(part, phase, stride) for part in (sources[:half], sources[half:])
            ]
        return self._pick(sources, wanted)

    def _interleave(self) -> Expr:
        vectors, block = self.e.args, self.block
        count, lanes = len(vectors), vectors[0].type.lanes
        together = self.most_blocks if lanes % (block * self.most_blocks) == 0 else 1
        width = block * together
        results = []
        for first in range(0, lanes, width):
            sources = [
                _Register(
                    shuffle([vector], range(first, first + width), self.site),
                    range(n, block * count, count),
                )
                for n, vector in enumerate(vectors)
            ]
            registers = [register.value for register in self._woven(sources)]
            blocks = [(value, n * block) for n in range(together) for value in registers]
            for start in range(0, len(blocks), together):
                parts = blocks[start : start + together]
                taken = [
                    n * width + at + lane
                    for n, (_, at) in enumerate(parts)
                    for lane in range(block)
                ]
                results.append(shuffle([value for value, _ in parts], taken, self.site))
        return concatenate(results, self.site)

    def _woven(self, sources: Sequence[_Register]) -> list[_Register]:
        """The same elements, in order. An even count takes the two halves first, then unpacks."""
        elements = sorted(element for source in sources for element in source.holds)
        if len(sources) > 2 and len(sources) % 2 == 0:
            sources = self._woven(sources[::2]) + self._woven(sources[1::2])
        starts = range(0, len(elements), self.block)
        return [self._blend(sources, elements[start : start + self.block]) for start in starts]
