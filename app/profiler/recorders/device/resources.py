"""Gives kernels their registers, spills and occupancy, which need no counters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ....base.errors import LanescopeError
from ....engine.runtime.nvidia.assembler import Module, assemble, occupancy
from ....engine.runtime.opencl.commands import DeviceFacts
from ....engine.runtime.opencl.seen import SeenKernel
from ...recording import Recording

_MOST_MODULES = 16


class KernelCode(NamedTuple):
    module: Module
    name: str  # in the PTX
    threads: int | None  # in a work-group, unless the driver chose


def code_of(kernel: SeenKernel, most_registers: int | None = None) -> KernelCode:
    module = Module(kernel.program.ptx, kernel.program.options, most_registers)
    return KernelCode(module, kernel.name, kernel.largest and kernel.largest[1])


def add_resources(
    recording: Recording, device: DeviceFacts, codes: Mapping[str, KernelCode]
) -> None:
    """`codes` go by the names of `recording.kernels`."""
    kernels = sorted(recording.kernels, key=lambda stats: -stats.seconds)
    known = [(stats, codes[stats.name]) for stats in kernels if codes[stats.name].module.ptx]
    modules = list(dict.fromkeys(code.module for _, code in known))[:_MOST_MODULES]
    if not device.nvidia_uuid or not modules:
        return
    try:
        assembly = assemble(device, modules)
    except LanescopeError as error:
        recording.notes.append(f"Registers and occupancy are not known: {error.cause}.")
        return
    assembled = dict(zip(modules, assembly.modules, strict=True))
    for stats, code in known:
        if found := assembled.get(code.module, {}).get(code.name):
            stats.registers, stats.spill_bytes, stats.private_bytes = found
            if code.threads:
                stats.resident_groups, stats.occupancy, stats.occupancy_limit = occupancy(
                    assembly.multiprocessor, code.threads, found.registers, stats.local_bytes or 0
                )
