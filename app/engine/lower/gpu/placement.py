"""Gives each allocation inside a kernel its kind of memory.

What the threads of a group compute together is local. What one thread computes is private, and so
in registers once its loops are unrolled. `store_in` can ask for local or global memory instead.
"""

from __future__ import annotations

from dataclasses import replace
from math import prod

from ....base.errors import HalideError
from ...ir import build
from ...ir.expr import Expr
from ...ir.pipeline import LoopKind
from ...ir.stmt import Allocate, For, Stmt, Storage, map_children
from ...ir.types import I32
from ..loops.flatten import relocate
from .kernel import THREAD_KINDS, Kernel, has_loop, padded_bytes
from .lifetimes import lifetimes, share_slots
from .limits import DeviceLimits

# Beyond these, private arrays overflow a driver's stacks, and go to global memory.
_PRIVATE_BYTES = 64 << 10
_PRIVATE_BYTES_IN_GROUP = 1 << 20
# A driver reserves a private array for every thread that the device could hold. So a long one goes
# to global memory too, unless there are more threads than this.
_LONG_ARRAY_BYTES, _RESIDENT_THREADS = 4 << 10, 32 << 10


def place_allocations(kernel: Kernel, limits: DeviceLimits) -> None:
    """Lifts every Allocate out of the body. Where several live at once, each gets a slice."""

    def visit(stmt: Stmt, blocks: tuple[For, ...], threads: tuple[For, ...]) -> Stmt:
        if isinstance(stmt, For) and stmt.kind is LoopKind.GPU_BLOCK:
            blocks += (stmt,)
        elif isinstance(stmt, For) and stmt.kind in THREAD_KINDS:
            threads += (stmt,)
        if not isinstance(stmt, Allocate):
            return map_children(stmt, lambda child: visit(child, blocks, threads))
        storage, body = stmt.storage, visit(stmt.body, blocks, threads)
        is_shared = storage.memory == "GPUShared" or has_loop(body, *THREAD_KINDS)
        taken = storage.bytes + sum(other.bytes for other in kernel.private)
        too_large = taken > _PRIVATE_BYTES or (
            limits.is_cpu and taken * kernel.work_items > _PRIVATE_BYTES_IN_GROUP
        )
        count = prod(loop.var.high + 1 for loop in blocks + threads)
        is_long = storage.bytes > _LONG_ARRAY_BYTES and count <= _RESIDENT_THREADS and bool(threads)
        # A group can slice global memory only by the block loops around the allocation.
        if not has_loop(body, LoopKind.GPU_BLOCK) and (
            storage.memory == "Heap" or ((too_large or is_long) and not is_shared)
        ):
            space, owners = kernel.scratch, blocks + threads
        elif is_shared or too_large:
            space, owners = kernel.local, threads
        else:
            space, owners = kernel.private, ()
        sliced, offset = _sliced(stmt, owners)
        space[sliced] = stmt.site
        if sliced is storage:
            return body
        if threads and not has_loop(body, *THREAD_KINDS):
            return _interleaved(body, storage, sliced, owners[: -len(threads)], threads)
        return redirected(body, {storage: (sliced, offset)})

    kernel.body = visit(kernel.body, (), ())


def _sliced(allocation: Allocate, owners: tuple[For, ...]) -> tuple[Storage, Expr]:
    """A storage with room for every iteration of `owners`, and where this one's part starts."""
    storage = allocation.storage
    count = prod(loop.var.high + 1 for loop in owners)
    if count == 1:
        return storage, build.ZERO
    stride = padded_bytes(storage) // storage.type.bytes
    if stride * count > I32.highest:
        raise HalideError(
            f"{storage.name} needs {storage.bytes:,} bytes for each of {count:,} threads or blocks",
            allocation.site.span,
            "Compute it at an inner loop, where less of it is needed, or at the root.",
        )
    return replace(storage, size=stride * count), build.mul(_number(owners), stride)


def _number(loops: tuple[For, ...]) -> Expr:
    number = build.ZERO
    for loop in loops:
        number = build.add(build.mul(number, loop.var.high + 1), build.index(loop.var))
    return number


def _interleaved(
    body: Stmt, old: Storage, new: Storage, blocks: tuple[For, ...], threads: tuple[For, ...]
) -> Stmt:
    """A group's threads have the same element side by side: in one line, in different banks."""
    groups, count = (prod(loop.var.high + 1 for loop in loops) for loops in (blocks, threads))
    start = build.add(build.mul(_number(blocks), new.size // groups), _number(threads))
    return relocate(body, {old: new}, lambda _, index: build.add(build.mul(index, count), start))


def redirected(stmt: Stmt, places: dict[Storage, tuple[Storage, Expr]]) -> Stmt:
    """Moves the accesses of each storage to an offset in another."""
    homes = {storage: target for storage, (target, _) in places.items()}
    return relocate(stmt, homes, lambda storage, index: build.add(index, places[storage][1]))


def share_local_memory(kernel: Kernel, limits: DeviceLimits) -> None:
    """Where local memory is short, arrays that are never alive together take turns in it."""
    arrays = {storage for storage in kernel.local if storage.memory != "Register"}
    if sum(map(padded_bytes, arrays)) <= limits.local_bytes:
        return
    places: dict[Storage, tuple[Storage, Expr]] = {}
    spans = {s: span for s, span in lifetimes(kernel.body).items() if s in arrays}
    for sharers in share_slots(spans, lambda storage: storage.type):
        slot = replace(sharers[0], name="_or_".join(storage.name for storage in sharers))
        kernel.local[slot] = kernel.local[sharers[0]]
        places |= {storage: (slot, build.ZERO) for storage in sharers}
    kernel.local = {
        storage: site for storage, site in kernel.local.items() if storage not in arrays
    }
    kernel.body = redirected(kernel.body, places)


def check_local_memory(kernel: Kernel, limits: DeviceLimits) -> None:
    if kernel.local_bytes > limits.local_bytes:
        largest = max(kernel.local, key=lambda storage: storage.bytes)
        parts = ", ".join(f"{storage.name}: {storage.bytes:,}" for storage in kernel.local)
        raise HalideError(
            f"a work-group of {kernel.site.func} needs {kernel.local_bytes:,} bytes of local memory"
            f" ({parts}), but {limits.name} has {limits.local_bytes:,}",
            kernel.local[largest].span,
            f"Use smaller tiles, or compute {largest.func} at a thread loop or at the root.",
        )
