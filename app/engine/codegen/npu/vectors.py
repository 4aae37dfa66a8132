"""Turns a nest into vector instructions, with copies for what lies in global memory.

Each node is computed over only the axes that it depends on. What depends on none is left to the
scalar unit, unless it is already in a scratchpad.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

from ....base.source import Site
from ...ir.build import ONE, ZERO, add, maximum, minimum, sub
from ...ir.expr import Expr, Op, const, node, postorder
from ...ir.intervals import Interval, IntervalScope
from ...ir.linear import combine, from_terms, highest, terms_of
from ...ir.ranges import bounds
from ...ir.stmt import Storage, Write, expressions
from ...ir.types import I32, Type
from .emitter import blame
from .isa import (
    PATHS,
    MemorySpace,
    NpuBuffer,
    NpuInstruction,
    Opcode,
    Operand,
    Operation,
    Unit,
    View,
)
from .nests import Axis, Unsuitable, VectorLoops, affine, dense_strides, is_one_to_one

_REDUCIBLE = (Op.ADD, Op.MUL, Op.MIN, Op.MAX, Op.AND, Op.OR)
_LARGEST_TABLE = 32 << 10  # bytes of global memory that are copied in for one gather
Used = tuple[bool, ...]  # for each axis


class OutOfReach(Exception):
    """A unit needs a Func's tile, but it was placed in one of the cube's buffers."""

    def __init__(self, buffer: NpuBuffer) -> None:
        self.buffer = buffer


def copy(target: View, source: View, shape: Sequence[Expr], site: Site) -> NpuInstruction:
    unit = PATHS[source.buffer.memory, target.buffer.memory]
    return NpuInstruction(Opcode.COPY, unit, site, target, (source,), shape=tuple(shape))


def temporary(name: str, type: Type, memory: MemorySpace, axes: Sequence[Axis], used: Used) -> View:
    strides, size = dense_strides(axes, used)
    return View(NpuBuffer(name, type, memory, size, is_temporary=True), ZERO, strides)


def shape_of(axes: Sequence[Axis], used: Used) -> tuple[Expr, ...]:
    return tuple(axis.extent if each else ONE for axis, each in zip(axes, used, strict=True))


def plan_copy(
    nest: VectorLoops, buffers: Mapping[Storage, NpuBuffer]
) -> list[NpuInstruction] | None:
    """A nest that only moves a tile to or from global memory needs no `vectorize`."""
    axes, store = nest.axes, nest.store
    (write, *others), plan = store.writes, []
    if others or write.value.op is not Op.LOAD or write.value.storage is write.storage:
        return None
    to, origin = affine(write.index[0], axes), affine(write.value.args[0], axes)
    if to is None or origin is None or 0 in to[1] or not is_one_to_one(axes, to[1]):
        return None
    if write.storage in to[0].reads | origin[0].reads:
        return None
    target, source = View(buffers[write.storage], *to), View(buffers[write.value.storage], *origin)
    memories, everywhere = (source.buffer.memory, target.buffer.memory), (True,) * len(axes)
    shape = shape_of(axes, everywhere)
    if memories in ((MemorySpace.GM, MemorySpace.GM), (MemorySpace.L0C, MemorySpace.GM)):
        name = f"{target.buffer.name}.out"
        staged = temporary(name, write.storage.type, MemorySpace.UB, axes, everywhere)
        site = blame(write.value, store.site)
        if source.buffer.memory is MemorySpace.GM:
            plan.append(copy(staged, source, shape, site))
        else:
            move = NpuInstruction(Opcode.MOVE, Unit.VECTOR, site, staged, (source,), shape=shape)
            plan.append(replace(move, width=axes[-1].most))
        return [*plan, copy(target, staged, shape, store.site)]
    if memories not in PATHS:
        return None
    site = store.site if source.buffer.memory is MemorySpace.UB else blame(write.value, store.site)
    return [copy(target, source, shape, site)]


def plan_vectors(nest: VectorLoops, buffers: Mapping[Storage, NpuBuffer]) -> list[NpuInstruction]:
    """Raises `Unsuitable`."""
    axes = sorted(nest.axes, key=lambda axis: bool(axis.width))
    return _Planner(replace(nest, axes=tuple(axes)), buffers).plan()


class _Planner:
    def __init__(self, nest: VectorLoops, buffers: Mapping[Storage, NpuBuffer]) -> None:
        self._axes, self._store, self._buffers = nest.axes, nest.store, buffers
        self._variables = {axis.var for axis in nest.axes}
        self._copies_in: list[NpuInstruction] = []
        self._steps: list[NpuInstruction] = []
        self._known: dict[Expr, Operand] = {}
        self._temporaries = 0

    def plan(self) -> list[NpuInstruction]:
        store = self._store
        targets = [self._target(write) for write in store.writes]
        if any(0 in target.strides for target in targets):
            values: list[Operand] = [self._reduction(targets[0])]
        else:
            self._check_independent()
            values = [self._operand(write.value) for write in store.writes]
        if len(values) > 1:  # each value is read before any is written
            values = [self._in_temporary(v, t) for v, t in zip(values, targets, strict=True)]
        for target, value in zip(targets, values, strict=True):
            self._write(target, value)
        plan = [*self._copies_in, *self._steps]
        written = {write.storage for write in store.writes}
        if len(values) > 1 and any(written & write.index[0].reads for write in store.writes):
            raise Unsuitable("where it writes depends on what it writes")
        return plan

    def _buffer(self, storage: Storage) -> NpuBuffer:
        buffer = self._buffers[storage]
        if buffer.memory is MemorySpace.L1:
            raise OutOfReach(buffer)
        return buffer

    def _target(self, write: Write) -> View:
        found = affine(write.index[0], self._axes)
        if found is None or not is_one_to_one(self._axes, found[1]):
            raise Unsuitable("its lanes do not write at evenly spaced addresses")
        return View(self._buffer(write.storage), *found)

    def _check_independent(self) -> None:
        """Points along pure variables are independent by the language's rules."""
        if not any(axis.is_reduction for axis in self._axes):
            return
        places = {(write.storage, write.index[0].plain) for write in self._store.writes}
        written = {storage for storage, _ in places}
        loads = [e for e in postorder(expressions(self._store)) if e.op is Op.LOAD]
        if len(places) > len(written) or any(
            e.storage in written and (e.storage, e.args[0].plain) not in places for e in loads
        ):
            raise Unsuitable("each step reads what an earlier one wrote")

    def _reduction(self, target: View) -> View:
        """`f = op(f, values)`, where the vector's lanes all update one element."""
        write, *others = self._store.writes
        value, old = write.value, node(Op.LOAD, write.storage.type, write.index, write.storage)
        rest = [arg for arg in value.args if arg.plain is not old.plain]
        if target.strides[-1]:
            raise Unsuitable("its reduction is not vectorized")
        is_simple = not others and value.op in _REDUCIBLE and len(rest) == 1 and not value.strict
        if not is_simple or write.storage in rest[0].reads | write.index[0].reads:
            raise Unsuitable("it is not a plain sum, product, minimum or maximum of one value")
        kept, site = tuple(map(bool, target.strides)), blame(value, self._store.site)
        terms, operation = self._operand(rest[0]), Operation.of(value)
        if not isinstance(terms, View):
            terms = self._step(Opcode.MOVE, value.type, self._used(rest[0]), site, (terms,))
        folded = self._step(Opcode.REDUCE, value.type, kept, site, (terms,), operation)
        self._steps[-1].shape = tuple(axis.extent for axis in self._axes)
        so_far = self._load(old)
        return self._step(Opcode.VECTOR, value.type, kept, site, (so_far, folded), operation)

    def _in_temporary(self, value: Operand, target: View) -> View:
        """The value in the unified buffer, at each point that the target has."""
        used = tuple(map(bool, target.strides))
        if isinstance(value, View) and value.buffer.is_temporary:
            is_whole = tuple(map(bool, value.strides)) == used
            if is_whole and value.buffer.memory is MemorySpace.UB:
                return value
        return self._step(Opcode.MOVE, target.buffer.type, used, self._store.site, (value,))

    def _write(self, target: View, value: Operand) -> None:
        site, used = self._store.site, tuple(map(bool, target.strides))
        shape = shape_of(self._axes, used)
        if target.buffer.memory is MemorySpace.GM:
            staged = self._in_temporary(value, target)
            staged.buffer.name = f"{target.buffer.name}.out"
            self._steps.append(copy(target, staged, shape, site))
            return
        last = self._steps[-1] if self._steps else None
        is_fresh = last is not None and last.result is value and len(self._store.writes) == 1
        if last is None or not is_fresh or last.shape != shape:
            self._step(Opcode.MOVE, target.buffer.type, used, site, (value,))
        self._steps[-1].result = target

    def _used(self, e: Expr) -> Used:
        return tuple(axis.var in e.free for axis in self._axes)

    def _step(
        self,
        opcode: Opcode,
        type: Type,
        used: Used,
        site: Site,
        operands: tuple[Operand, ...],
        detail: object = None,
    ) -> View:
        result = temporary(f"t{self._temporaries}", type, MemorySpace.UB, self._axes, used)
        self._temporaries += 1
        shape, width = shape_of(self._axes, used), self._axes[-1].width
        self._steps.append(
            NpuInstruction(opcode, Unit.VECTOR, site, result, operands, detail, shape, width)
        )
        return result

    def _operand(self, e: Expr) -> Operand:
        if e.plain not in self._known:
            self._known[e.plain] = self._evaluate(e)
        return self._known[e.plain]

    def _evaluate(self, e: Expr) -> Operand:
        is_global = all(self._buffers[storage].memory is MemorySpace.GM for storage in e.reads)
        if is_global and self._variables.isdisjoint(e.free):
            return e
        if e.op is Op.LOAD:
            return self._load(e)
        site, used = blame(e, self._store.site), self._used(e)
        if not e.reads and (ramp := affine(e, self._axes)):
            return self._step(Opcode.RAMP, I32, used, site, (ramp[0],), ramp[1])
        if e.op is Op.LINEAR:
            return self._operand(self._expanded(e))
        operands = tuple([self._operand(arg) for arg in e.args])
        return self._step(Opcode.VECTOR, e.type, used, site, operands, Operation.of(e))

    def _expanded(self, e: Expr) -> Expr:
        """A sum as single operations, with all that one ramp can give in one term."""
        constant, terms = terms_of(e)
        even = {a: f for a, f in terms.items() if not a.reads and affine(a, self._axes)}
        parts = [
            atom if factor == 1 else node(Op.MUL, I32, (atom, const(I32, factor)), None, e.site)
            for atom, factor in terms.items()
            if atom not in even
        ]
        if constant or even:
            parts.append(from_terms(constant, even, e.site))
        return reduce(lambda a, b: node(Op.ADD, I32, (a, b), None, e.site), parts)

    def _load(self, e: Expr) -> View:
        buffer, site = self._buffer(e.storage), blame(e, self._store.site)
        found = affine(e.args[0], self._axes)
        if found is None:
            return self._gather(e, buffer, site)
        source = View(buffer, *found)
        if buffer.memory is not MemorySpace.GM:
            return source
        used = tuple(map(bool, source.strides))
        staged = temporary(f"{buffer.name}.in", e.type, MemorySpace.UB, self._axes, used)
        self._copies_in.append(copy(staged, source, shape_of(self._axes, used), site))
        return staged

    def _gather(self, e: Expr, buffer: NpuBuffer, site: Site) -> View:
        at = e.args[0]
        if affine(at, self._axes[-1:]):  # with fewer loops, this is a plain load
            raise Unsuitable(f"its rows of `{buffer.name}` are not evenly spaced")
        table = View(buffer, ZERO)
        if buffer.memory is MemorySpace.GM:
            first, count = self._span(e.storage, at)
            most = min(highest(count), bounds(count)[1])
            if most * e.type.bytes > _LARGEST_TABLE:
                raise Unsuitable(
                    f"its lanes may read anywhere in {most * e.type.bytes:,} bytes of"
                    f" `{buffer.name}`, and at most {_LARGEST_TABLE:,} are copied in for a gather"
                )
            staged = NpuBuffer(f"{buffer.name}.in", e.type, MemorySpace.UB, most, is_temporary=True)
            ends = View(staged, ZERO, (1,)), View(buffer, first, (1,))
            self._copies_in.append(copy(*ends, [count], site))
            table = View(staged, combine((first, -1)))
        operands = table, self._operand(at)
        return self._step(Opcode.GATHER, e.type, self._used(e), site, operands)

    def _span(self, storage: Storage, at: Expr) -> tuple[Expr, Expr]:
        """The first element and the number of them that an index may touch."""
        scope = IntervalScope(
            {axis.var: Interval(ZERO, sub(axis.extent, 1)) for axis in self._axes}
        )
        reaches = [(n - 1) * s for n, s in zip(storage.extents, storage.strides, strict=True)]
        first = const(I32, sum(min(reach, 0) for reach in reaches))
        last = const(I32, sum(max(reach, 0) for reach in reaches))
        low, high = scope.interval(at)
        if low is None or high is None:
            return first, add(sub(last, first), 1)
        most = min(highest(sub(high, low)), last.integer - first.integer) + 1
        first, last = maximum(low, first), minimum(high, last)
        return first, maximum(minimum(add(sub(last, first), 1), most), 1)
