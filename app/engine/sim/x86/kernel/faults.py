"""Page faults, on the first use of memory that the system has just handed over."""

from __future__ import annotations

from ..model.layout import FINE, UOP, Stall, UopWork
from .caches import warm
from .primitives import Block, Core, routine, uop_at, words_at
from .sets import DIRTY, model_address

_UOP_BYTES = UOP.itemsize


@routine
def take_page_faults(core: Core, block: Block, uops: int, words: int) -> None:
    """Before a block issues. The core drains, and the system leaves the page zeroed in its L2."""
    at, last = uops + _UOP_BYTES * block.first_moving, uops + _UOP_BYTES * block.end
    while at < last:
        uop = uop_at(at, 0)
        at += uop.to_moving
        page = model_address(core, words_at(words)[uop.word]) >> 12
        index, touched = page - core.first_new_page, words_at(core.touched_at)
        is_new = 0 <= index < core.new_pages and touched[index >> 6] >> (index & 63) & 1 == 0
        if is_new and uop.work == UopWork.STORE.value:
            touched[index >> 6] |= 1 << (index & 63)
            for line in range(page << 6, (page + 1) << 6):
                warm(core, line, DIRTY)
            uop.page_faults += 1
            uop.cycles += core.page_fault
            uop.memory_cycles += core.page_fault
            core.retired += core.page_fault
            core.front, core.stall = max(core.front, core.retired << FINE), Stall.PAGE_FAULT.value
