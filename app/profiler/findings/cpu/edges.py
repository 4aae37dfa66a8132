"""Finds the boundary conditions that are inlined in a nest, and the loads that go through each."""

from __future__ import annotations

from collections.abc import Iterator

from ....engine.ir.expr import Op, postorder
from ....engine.ir.pipeline import FuncDef
from ..nests import Access, Nest
from .run import CLAMPS, CpuRun

_EDGES = (*CLAMPS, Op.MOD)


def boundary_conditions(run: CpuRun, nest: Nest) -> Iterator[tuple[FuncDef, list[Access]]]:
    inlined = [run.funcs[name] for name in run.inlined_in(nest)]
    for func in filter(_is_boundary, inlined):
        buffers = _buffers_behind(func, inlined)
        accesses = [
            access
            for access in nest.accesses
            if access.buffer in buffers
            and not access.is_store
            and any(e.op in _EDGES for e in postorder(access.coordinates))
        ]
        # `constant_exterior` is a select around a clamp, and one call makes both.
        around = (e for e in inlined if e.span == func.span and _is_select(e))
        if accesses:
            yield next(around, func), accesses


def boundary_of(run: CpuRun, nest: Nest, access: Access) -> FuncDef | None:
    return next((func for func, own in boundary_conditions(run, nest) if access in own), None)


def _is_boundary(func: FuncDef) -> bool:
    """It only reads another at coordinates that it clamps or wraps, whoever wrote it."""
    for value in func.stages[0].values:
        if value.op not in (Op.CALL, Op.IMAGE):
            return False
        operations = {e.op for e in postorder(value.args)}
        if operations & {Op.CALL, Op.IMAGE} or operations.isdisjoint(_EDGES):
            return False
    return True


def _is_select(func: FuncDef) -> bool:
    return func.stages[0].values[0].op is Op.SELECT


def _buffers_behind(func: FuncDef, inlined: list[FuncDef]) -> set[str]:
    """`inlined` has producers first."""
    found = {func.name}
    for each in (each for each in reversed(inlined) if each.name in found):
        for e in postorder(each.stages[0].values):
            if e.op in (Op.CALL, Op.IMAGE):
                found.add(e.image.name if e.op is Op.IMAGE else e.callee.func.name)
    return found
