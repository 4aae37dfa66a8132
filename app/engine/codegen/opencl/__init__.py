"""OpenCL C from the kernels of a lowered pipeline."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...ir.compiling import compiling
from ...ir.program import Message, Text
from ...lower.gpu.kernel import Kernel
from ...lower.gpu.limits import DeviceLimits
from . import services
from .operations import Operations
from .statements import KernelWriter


class OpenClModule(NamedTuple):
    listing: Text  # it holds no paths or script line numbers, so drivers can cache its build
    lines: dict[Kernel, range]  # of each kernel's function, from 1


def emit_opencl(
    kernels: Sequence[Kernel],
    limits: DeviceLimits,
    messages: list[Message],
    stamps: Mapping[Kernel, services.StampPlan] | None = None,
) -> OpenClModule:
    """With `stamps`, each work-group records where and when it ran. Only NVIDIA builds that."""
    operations = Operations(limits.runs_ptx)
    with compiling():
        functions = [
            KernelWriter(kernel, operations, limits, messages, (stamps or {}).get(kernel)).write()
            for kernel in kernels
        ]
    preamble = [
        *["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] * operations.uses_float64,
        *["#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable"]
        * operations.uses_atomics64,
        *operations.helpers.values(),
        *[services.RESERVE] * any(map(services.sends_messages, kernels)),
        *[services.STAMP_HELPERS] * bool(stamps),
    ]
    lines = "\n".join(preamble).splitlines()
    listing, places = Text(lines, [None] * len(lines)), {}
    for kernel, function in zip(kernels, functions, strict=True):
        if listing.lines:
            listing.lines.append("")
            listing.sites.append(None)
        first = len(listing.lines) + 1
        places[kernel] = range(first, first + len(function.lines))
        listing.lines.extend(function.lines)
        listing.sites.extend(function.sites)
    return OpenClModule(listing, places)
