"""Gives the cube the nests that have a matrix product's shape: c[m, n] += a[m, k] * b[k, n].

Each of m, n and k may be several loops, so a convolution's taps count as part of k.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ...ir.build import ZERO, index, load
from ...ir.expr import Expr, Op, node
from ...ir.linear import combine
from ...ir.stmt import Storage, Store
from ...ir.types import F16, F32, I8, I32
from .emitter import blame
from .isa import INTERNAL, MatrixProduct, MemorySpace, NpuBuffer, NpuInstruction, Opcode, Unit, View
from .nests import Unsuitable, VectorLoops, affine, is_one_to_one
from .scratchpads import Scratchpads
from .vectors import OutOfReach, copy, plan_vectors, shape_of, temporary

_SUM_TYPES = {F16: F32, I8: I32}


class Factors(NamedTuple):
    """The loads of a statement `sum = sum + cast(left) * cast(right)`."""

    sum: Expr
    left: Expr
    right: Expr
    product: Expr

    @property
    def has_cube_types(self) -> bool:
        sum_type = _SUM_TYPES.get(self.left.type)
        return self.left.type is self.right.type and sum_type is self.sum.type


def factors_of(store: Store) -> Factors | None:
    write = store.writes[0]
    value = write.value
    if len(store.writes) > 1 or value.op is not Op.ADD or value.strict:
        return None
    for old, product in (value.args, value.args[::-1]):
        is_old = old.op is Op.LOAD and old.storage is write.storage
        if is_old and old.args[0].plain is write.index[0].plain and product.op is Op.MUL:
            left, right = (e.args[0] if e.op is Op.CAST else e for e in product.args)
            are_loads = left.op is Op.LOAD and right.op is Op.LOAD
            if are_loads and write.storage not in product.reads | write.index[0].reads:
                return Factors(old, left, right, product)
    return None


def plan_product(
    nest: VectorLoops, buffers: Mapping[Storage, NpuBuffer], scratchpads: Scratchpads
) -> list[NpuInstruction] | None:
    """None where the nest is no matrix product. Raises `Unsuitable` where its types are wrong."""
    factors = factors_of(nest.store)
    if factors is None:
        return None
    found = [affine(e.args[0], nest.axes) for e in factors[:3]]
    if None in found:
        return None
    moves = list(zip(*(map(bool, each[1]) for each in found if each), strict=True))
    rows, columns, depth = (
        [axis for axis, move in zip(nest.axes, moves, strict=True) if move == wanted]
        for wanted in ((True, True, False), (True, False, True), (False, True, True))
    )
    axes = (*rows, *columns, *depth)
    if not (rows and columns and depth) or len(axes) != len(nest.axes):
        return None
    if not factors.has_cube_types:
        raise Unsuitable("the cube takes only float16 summed in float32, or int8 summed in int32")

    def view_of(e: Expr) -> View:
        place = affine(e.args[0], axes)
        assert place is not None
        return View(buffers[e.storage], *place)

    total, stage = view_of(factors.sum), nest.store.site
    if not is_one_to_one(axes, total.strides):
        return None
    plan: list[NpuInstruction] = []

    def staged(source: View, memory: MemorySpace, e: Expr) -> View:
        used = tuple(map(bool, source.strides))
        name = f"{buffers[e.storage].name}.{memory.name.lower()}"
        target = temporary(name, e.type, memory, axes, used)
        if memory is not MemorySpace.L1 and 2 * target.buffer.bytes <= scratchpads.free(memory):
            target.buffer.slots = 2  # the next operand arrives while the cube works on this one
            plan.append(NpuInstruction(Opcode.ALLOC, Unit.SCALAR, INTERNAL, detail=target.buffer))
        plan.append(copy(target, source, shape_of(axes, used), blame(e, stage)))
        return target

    operands = []
    for e, memory in ((factors.left, MemorySpace.L0A), (factors.right, MemorySpace.L0B)):
        source = view_of(e)
        if source.buffer.memory is MemorySpace.L0C:
            raise OutOfReach(source.buffer)
        if source.buffer.memory is not MemorySpace.L1:
            source = staged(source, MemorySpace.L1, e)
        operands.append(staged(source, memory, e))

    is_resident = total.buffer.memory is MemorySpace.L0C
    kept = tuple(map(bool, total.strides))
    name = f"{total.buffer.name}.l0c"
    result = (
        total if is_resident else temporary(name, factors.sum.type, MemorySpace.L0C, axes, kept)
    )
    detail = MatrixProduct(len(rows), len(columns), accumulates=is_resident)
    site, shape = blame(factors.product, stage), tuple(axis.extent for axis in axes)
    plan.append(
        NpuInstruction(Opcode.MMAD, Unit.CUBE, site, result, tuple(operands), detail, shape)
    )
    if is_resident:
        return plan
    return plan + _add_to_sum(replace(nest, axes=axes), factors, result, total, buffers)


def _add_to_sum(
    nest: VectorLoops,
    factors: Factors,
    part: View,
    total: View,
    buffers: Mapping[Storage, NpuBuffer],
) -> list[NpuInstruction]:
    """The vector unit adds the product to a sum that lives outside L0C."""
    steps = [(a, s) for a, s in zip(nest.axes, part.strides, strict=True) if s]
    storage = Storage(part.buffer.name, part.buffer.type)
    at = combine((ZERO, 1), *((index(axis.var), stride) for axis, stride in steps))
    write = nest.store.writes[0]
    value = node(Op.ADD, storage.type, (factors.sum, load(storage, (at,))), None, write.value.site)
    strides = dict(zip(nest.axes, total.strides, strict=True))
    *outer, last = sorted((axis for axis, _ in steps), key=lambda axis: -abs(strides[axis]))
    axes = (*(replace(axis, width=0) for axis in outer), replace(last, width=last.most))
    adding = VectorLoops(axes, replace(nest.store, writes=(write._replace(value=value),)))
    return plan_vectors(adding, {**buffers, storage: part.buffer})
