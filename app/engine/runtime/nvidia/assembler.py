"""Each kernel's registers and spills, from the driver's own assembler, and the occupancy they give.

The driver prints them only when it really assembles, so a child does that again with no cache.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from ....base.processes import call_in_child
from .. import disk_cache
from ..opencl.commands import DeviceFacts
from . import driver
from .driver import Multiprocessor

WARP = 32
_SCHEDULERS = 4  # in a multiprocessor; each has its own part of the registers
_REGISTER_STEP = 256  # in which a warp is given them
_PATIENCE = 60  # seconds
_ENTRY = re.compile(r"Compiling entry function '([^']+)'")

OccupancyLimit = Literal["registers", "local memory", "work-group size"]


class Module(NamedTuple):
    ptx: str
    options: str = ""  # of an OpenCL build
    most_registers: int | None = None  # given only for a module that CUDA loads


class Assembled(NamedTuple):
    registers: int
    spill_bytes: int
    stack_bytes: int


class Assembly(NamedTuple):
    multiprocessor: Multiprocessor
    modules: list[dict[str, Assembled]]  # by each kernel's name in the PTX


class Occupancy(NamedTuple):
    groups: int
    share: float
    limit: OccupancyLimit | None


def assemble(device: DeviceFacts, modules: Sequence[Module]) -> Assembly:
    key = disk_cache.key_of("assembly", device.name, device.driver, *map(repr, modules))
    if stored := disk_cache.fetch(key):
        return msgspec.msgpack.decode(stored, type=Assembly)
    found = call_in_child(
        _assemble,
        *(device.nvidia_uuid, modules),
        name="NVIDIA's assembler",
        timeout=_PATIENCE,
        env={"CUDA_CACHE_DISABLE": "1"},
    )
    disk_cache.store(key, msgspec.msgpack.encode(found))
    return found


def read_log(log: str) -> dict[str, Assembled]:
    _, *parts = _ENTRY.split(log)
    found = {}
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        if registers := re.search(r"Used (\d+) registers", text):
            frame = re.search(r"(\d+) bytes stack frame, (\d+) bytes spill stores", text)
            stack, spilled = map(int, frame.groups()) if frame else (0, 0)
            found[name] = Assembled(int(registers[1]), spilled, stack)
    return found


def occupancy(holds: Multiprocessor, threads: int, registers: int, local_bytes: int) -> Occupancy:
    """Of work-groups of `threads`, each with `local_bytes`."""
    warps, most_warps = -(-threads // WARP), holds.threads // WARP
    in_warp = _rounded_up(max(registers, 1) * WARP, _REGISTER_STEP)
    in_group = _rounded_up(max(local_bytes + holds.reserved_bytes, 1), holds.local_step)
    allowed: dict[OccupancyLimit, int] = {
        "work-group size": min(holds.groups, most_warps // warps),
        "registers": holds.registers // _SCHEDULERS // in_warp * _SCHEDULERS // warps,
        "local memory": holds.local_bytes // in_group,
    }
    limit = min(allowed, key=allowed.__getitem__)
    share = allowed[limit] * warps / most_warps
    return Occupancy(allowed[limit], share, limit if share < 1 else None)


def _rounded_up(number: int, step: int) -> int:
    return -(-number // step) * step


def _assemble(uuid: bytes, modules: Sequence[Module]) -> Assembly:
    device = driver.find_device(uuid)
    logs = [
        _opencl_log(uuid, module)
        if module.most_registers is None
        else driver.assembler_log(device, module.ptx, module.most_registers)
        for module in modules
    ]
    return Assembly(driver.multiprocessor_of(device), list(map(read_log, logs)))


def _opencl_log(uuid: bytes, module: Module) -> str:
    import pyopencl as cl  # loading the drivers is slow

    from ..opencl.clocks import nvidia_uuid
    from ..opencl.devices import all_devices

    for device in all_devices():
        if nvidia_uuid(device.handle) == uuid:
            program = cl._cl._Program(device.context, [device.handle], [module.ptx.encode()])
            program.build(f"{module.options} -cl-nv-verbose".encode())
            return str(program.get_build_info(device.handle, cl.program_build_info.LOG))
    return ""
