"""The TLB. A page stays in a level until as many others have entered as the level holds."""

from __future__ import annotations

from ..model.layout import TLB_TABLE
from .primitives import Core, inlined

_PAGE, _IN_FIRST, _IN_SECOND = range(3)
_STAMP = 0x7FFF_FFFF


@inlined
def translation_delay(core: Core, line: int) -> int:
    """It is asked only for lines that are new to L1: the others' pages are nearly always there."""
    walk = core.huge_walk if line >= core.huge_line else core.walk
    if core.tlb_entries == 0 or (walk == 0 and line >= core.huge_line):
        return 0
    page, fills = line >> 6, core.tlb_fills
    entry = core.tlb[(page + (page >> 13) * 2731) & (TLB_TABLE - 1)]
    is_known, delay = entry[_PAGE] == page, 0
    if not is_known or (fills[0] - entry[_IN_FIRST]) & _STAMP >= core.tlb_entries:
        fills[0] += 1
        delay = core.tlb_latency
        if not is_known or (fills[1] - entry[_IN_SECOND]) & _STAMP >= core.second_tlb_entries:
            fills[1] += 1
            delay += walk
        entry[_PAGE], entry[_IN_SECOND] = page, fills[1] & _STAMP
    entry[_IN_FIRST] = fills[0] & _STAMP
    return delay
