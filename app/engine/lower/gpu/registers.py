"""Moves a local array to registers where each thread touches only elements of its own.

A tiled matrix product computes its sums at the block, and yet thread (x, y) only ever sees
`sums[32 * y + 2 * x + c]` for a few constants c. It gives up on any index with another part.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...ir.expr import Expr, Op, const
from ...ir.linear import terms_of
from ...ir.stmt import Storage
from ...ir.types import I32
from ..loops.flatten import relocate
from .kernel import Kernel, accesses

_MOST_REGISTERS = 256


def keep_own_elements_in_registers(kernel: Kernel) -> None:
    for storage in list(kernel.local):
        indices = {a.at.plain for a in accesses(kernel.body) if a.storage is storage}
        offsets = _own_offsets(kernel, indices)
        if storage.memory != "GPUShared" and offsets is not None:
            _move(kernel, storage, offsets)


def _own_offsets(kernel: Kernel, indices: set[Expr]) -> list[int] | None:
    """The constants, if all indices are one function of the thread plus a constant, and no two
    threads can reach the same element.
    """
    offsets, steps, reach = set(), set(), [0, 0, 0]
    for index in indices:
        offset, terms = terms_of(index)
        step = [0, 0, 0]
        for atom, factor in terms.items():
            where = kernel.coordinates.get(atom.var) if atom.op is Op.INDEX else None
            if where is None or where.level != "local":
                return None
            step[where.dimension] += factor
            reach[where.dimension] = max(reach[where.dimension], atom.var.high + 1)
        offsets.add(offset)
        steps.add(tuple(step))
    if len(steps) != 1 or len(offsets) > _MOST_REGISTERS:
        return None
    elements = np.array(sorted(offsets))
    for factor, threads, size in zip(steps.pop(), reach, kernel.group, strict=True):
        elements = np.add.outer(elements, factor * np.arange(threads or size))
    return sorted(offsets) if len(np.unique(elements)) == elements.size else None


def _move(kernel: Kernel, storage: Storage, offsets: list[int]) -> None:
    registers = replace(storage, size=len(offsets))
    kernel.private[registers] = kernel.local.pop(storage)

    def place(_: Storage, index: Expr) -> Expr:
        return const(I32, offsets.index(terms_of(index.plain)[0]))

    kernel.body = relocate(kernel.body, {storage: registers}, place)
