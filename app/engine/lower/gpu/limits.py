"""What the compiler must know of a device."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class DeviceLimits:
    """The defaults are those of an NVIDIA GPU."""

    name: str = "the device"
    work_items: int = 1024  # in one work-group
    work_items_along: tuple[int, ...] = (1024, 1024, 64)
    local_bytes: int = 48 * 1024
    has_float64: bool = True
    has_atomics64: bool = True
    is_cpu: bool = False
    runs_ptx: bool = False  # so kernels may hold inline PTX
    has_packed_halves: bool = True  # one instruction gives the maxima of two 16-bit pairs
