"""Decides where each Func's tile lies: in a scratchpad, or in global memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ....base.source import Site
from ...ir.pipeline import FuncDef
from ...ir.stmt import Allocate, Stmt, Storage, Store, walk
from .cube import factors_of
from .isa import MemorySpace, NpuBuffer
from .scratchpads import Scratchpads

_SCRATCHPAD = "VTCM"  # the MemoryType that insists on a scratchpad
_SHARE_FOR_TILES = 0.75  # of a scratchpad, beyond which a tile that does not insist stays out


def cube_homes(body: Stmt) -> dict[Storage, MemorySpace]:
    """Where tiles would best lie for the cube."""
    homes = {}
    for stmt in walk(body):
        factors = factors_of(stmt) if isinstance(stmt, Store) else None
        if factors and factors.has_cube_types:
            homes[factors.left.storage] = homes[factors.right.storage] = MemorySpace.L1
            homes[factors.sum.storage] = MemorySpace.L0C
    return homes


@dataclass
class Tiles:
    funcs: Mapping[str, FuncDef]
    slots: Mapping[str, int]  # of each Func that has a ring buffer
    homes: Mapping[Storage, MemorySpace]
    scratchpads: Scratchpads
    remark: Callable[[str, str, Site], None]

    def local(self, allocation: Allocate, *, in_loop: bool, is_shared: bool) -> NpuBuffer | None:
        """None where it goes to global memory. `is_shared`: several cores use it."""
        storage, scratchpads = allocation.storage, self.scratchpads
        insists = storage.memory == _SCRATCHPAD
        if storage.memory == "Heap" or not (insists or in_loop):
            return None
        tile = self._buffer(allocation, self.homes.get(storage, MemorySpace.UB))
        if is_shared:
            if insists:
                self._stays_out(tile, "several cores use it")
            return None
        inner = [
            self._buffer(each, tile.memory)
            for each in walk(allocation.body)
            if isinstance(each, Allocate) and each.storage.memory == _SCRATCHPAD
            if self.homes.get(each.storage, MemorySpace.UB) is tile.memory
        ]
        if insists:
            if tile.bytes > scratchpads.free(tile.memory):
                raise scratchpads.overflow(tile.memory, [tile, *inner], tile.site)
            return tile
        needed = scratchpads.used(tile.memory) + tile.bytes + sum(each.bytes for each in inner)
        share = _SHARE_FOR_TILES if tile.memory is MemorySpace.UB else 1
        if needed <= scratchpads.size(tile.memory) * share:
            return tile
        too_large = f"its {tile.bytes:,} bytes would leave too little of {tile.memory.value}"
        self._stays_out(tile, too_large)
        return None

    def in_global_memory(self, allocation: Allocate, *, is_private: bool) -> NpuBuffer:
        buffer = self._buffer(allocation, MemorySpace.GM)
        buffer.slots, buffer.is_private = 1, is_private
        return buffer

    def _stays_out(self, tile: NpuBuffer, reason: str) -> None:
        message = f"`{tile.name}` is in global memory, as {reason}"
        self.remark("not-in-scratchpad", message, tile.site)

    def _buffer(self, allocation: Allocate, memory: MemorySpace) -> NpuBuffer:
        storage, site = allocation.storage, allocation.site
        assert storage.func is not None
        span = self.funcs[storage.func].directive_spans.get("store_in", site.span)
        site, slots = site._replace(span=span), self.slots.get(storage.func, 1)
        return NpuBuffer(storage.name, storage.type, memory, storage.size, site, slots=slots)
