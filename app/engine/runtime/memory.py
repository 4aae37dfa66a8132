"""Aligned memory for arenas and logs."""

from __future__ import annotations

import contextlib
import mmap

import numpy as np

from ...base import system
from ...base.errors import LanescopeError

_HUGE_PAGE = 2 << 20


def allocate(size: int) -> np.ndarray:
    """Zeroed bytes that start on a page, and go back to the system with the last reference."""
    huge = size >= _HUGE_PAGE // 2
    # Whole huge pages spare the TLB and most page faults.
    length = (size // _HUGE_PAGE + 2) * _HUGE_PAGE if huge else max(size, 1)
    try:
        pages = system.zeroed_pages(length)
    except (OSError, OverflowError):
        raise LanescopeError(
            f"there is no room for {size / 2**20:,.0f} MiB of working memory",
            remedy="Compute the largest Funcs at an inner loop, or use smaller buffers.",
        ) from None
    memory = np.frombuffer(pages, np.uint8)
    if not huge:
        return memory[:size]
    with contextlib.suppress(AttributeError, OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    skip = -memory.ctypes.data % _HUGE_PAGE
    return memory[skip : skip + size]
