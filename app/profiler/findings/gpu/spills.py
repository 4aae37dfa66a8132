"""A work-item keeps values in memory, for want of registers or of constant indices."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from ....engine.ir.pipeline import LoopKind
from ....engine.ir.stmt import For, Storage
from ....schedule.directive import EnumArg
from ...formats.units import format_bytes
from ...recording import Fix
from ..drafts import FindingDraft
from ..fixes import can_name, fix, steps
from ..nests import Nest, trips
from .directives import less_unrolling
from .run import GpuRun, Launched, serial_in_kernel, touches

RULE = "spills"

_REGISTER_BYTES = 255 * 4  # the most that a work-item has
_NOTABLE_BYTES = 48  # sin and cos keep a few words on the stack, and rarely use them
_HALF_BYTES = 128  # at which half of the time above the floor is put down to them
_MOST_COPIES = 1024
_DRIVERS_COPIES = 64  # a driver unrolls about this much by itself
_SHARED = EnumArg("MemoryType", "GPUShared")


def find(run: GpuRun) -> Iterator[FindingDraft]:
    for launched in run.kernels:
        stats, arrays = launched.stats, _arrays_in_memory(launched)
        spilled, size = stats.spill_bytes or 0, sum(array.bytes for array in arrays)
        if stats.registers is not None:  # the driver knows best
            size = max(stats.private_bytes or 0, spilled)
        if size < _NOTABLE_BYTES:
            continue
        if spilled >= _NOTABLE_BYTES:
            evidence = (
                f"A work-item has {stats.registers} registers, and its code stores"
                f" {format_bytes(spilled)} for want of more."
            )
        else:
            names = ", ".join(f"`{array.name}`" for array in arrays) or "private arrays"
            evidence = (
                f"A work-item has {format_bytes(size)} in {names}. An array stays in registers only"
                " if it is small, and all its indices are constant."
            )
        yield FindingDraft(
            launched.site,
            launched.share * launched.slack * size / (size + _HALF_BYTES),
            f"{launched.name} keeps private values in memory, not in registers",
            evidence,
            launched.advice(
                "Keep less in each thread, unroll every loop that indexes it, or store it in"
                " GPUShared where data decides the index.",
                "Use smaller private arrays, and index them by constants or by loops with"
                " #pragma unroll. Move one that data indexes to __local memory.",
            ),
            [
                *(each for array in arrays[:1] for each in _moved(launched, array)),
                *(less_unrolling(run, launched) if spilled or not arrays else ()),
            ],
        )


def _arrays_in_memory(launched: Launched) -> list[Storage]:
    """The largest first."""
    if (kernel := launched.kernel) is None:
        return []
    is_told = launched.stats.registers is not None
    found = {
        touch.storage
        for touch in touches(kernel, kernel.private)
        if touch.first.reads
        or touch.storage.bytes > _REGISTER_BYTES
        or (touch.first.free and (is_told or touch.storage.size > _DRIVERS_COPIES))
    }
    return sorted(found, key=lambda array: (-array.bytes, array.name))


def _moved(launched: Launched, array: Storage) -> Iterator[Fix]:
    owner = next((nest.func for nest in launched.nests if nest.name == array.func), None)
    if owner is None:
        return
    indexing: dict[For, Nest] = {}
    is_indirect = False
    for nest in launched.nests:
        for access in (each for each in nest.accesses if each.storage.func == owner.name):
            is_indirect |= access.is_indirect
            serial = (e for e in serial_in_kernel(nest) if e.kind is LoopKind.SERIAL)
            moving = [loop for loop in serial if loop.var in access.element.free]
            is_small = prod(map(trips, moving)) <= _MOST_COPIES
            is_indirect |= not is_small or not all(e in nest.own_loops for e in moving)
            indexing |= dict.fromkeys(moving, nest)
    if not is_indirect and array.bytes <= _REGISTER_BYTES and all(map(can_name, indexing)):
        unrolled = (nest.steps.unroll(loop) for loop, nest in indexing.items())
        yield fix("Unroll the loops that index it", *unrolled)
    yield fix("Store it in local memory", steps(owner).store_in(_SHARED))
