"""NVIDIA's CUDA driver. Starting it bars a process from forking, so only children call it."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_char_p, c_int, c_void_p
from functools import cache
from typing import NamedTuple

from ....base.errors import LanescopeError
from ..opencl.commands import DeviceFacts

LIBRARY = "libcuda.so.1"
_MULTIPROCESSORS, _MAJOR = 16, 75  # of CUdevice_attribute
_THREADS, _GROUPS, _REGISTERS, _LOCAL_BYTES, _RESERVED_BYTES = 39, 106, 82, 81, 111
_MAX_REGISTERS, _INFO_LOG, _INFO_LOG_BYTES, _VERBOSE = 0, 3, 4, 12  # of CUjit_option
_LOG_BYTES = 1 << 20


class Multiprocessor(NamedTuple):
    """What one holds at once."""

    threads: int
    groups: int
    registers: int
    local_bytes: int
    reserved_bytes: int  # of local memory, by the driver for each group
    local_step: int  # in which a group is given local memory


@cache
def _driver() -> ctypes.CDLL:
    try:
        driver = ctypes.CDLL(LIBRARY)
    except OSError:
        raise LanescopeError(f"NVIDIA's {LIBRARY} is not installed") from None
    _check(driver, "cuInit", driver.cuInit(0))
    return driver


def _call(function: str, *arguments: object) -> None:
    _check(_driver(), function, getattr(_driver(), function)(*arguments))


def _check(driver: ctypes.CDLL, function: str, status: int) -> None:
    if status:
        driver.cuGetErrorName(status, byref(name := c_char_p()))
        raise LanescopeError(f"{function} failed with {(name.value or b'an error').decode()}")


def _attribute(device: int, number: int) -> int:
    _call("cuDeviceGetAttribute", byref(value := c_int()), number, device)
    return value.value


def device_count() -> int:
    _call("cuDeviceGetCount", byref(count := c_int()))
    return count.value


def facts_of(device: int) -> DeviceFacts:
    name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    _call("cuDeviceGetName", name, len(name), device)
    _call("cuDeviceGetUuid", uuid, device)
    _call("cuDriverGetVersion", byref(version := c_int()))
    driver = f"NVIDIA CUDA {version.value // 1000}.{version.value % 1000 // 10}"
    units = _attribute(device, _MULTIPROCESSORS)
    return DeviceFacts(name.value.decode(errors="replace"), units, driver, 1.0, uuid.raw)


def find_device(uuid: bytes) -> int:
    """CUDA and OpenCL may number the devices differently."""
    for device in range(device_count()):
        if facts_of(device).nvidia_uuid == uuid:
            return device
    raise LanescopeError("NVIDIA's CUDA driver does not list this device")


def multiprocessor_of(device: int) -> Multiprocessor:
    numbers = _THREADS, _GROUPS, _REGISTERS, _LOCAL_BYTES, _RESERVED_BYTES
    threads, groups, registers, local, reserved = (_attribute(device, each) for each in numbers)
    step = 128 if _attribute(device, _MAJOR) >= 8 else 256
    return Multiprocessor(threads, groups, registers, local, reserved, step)


def assembler_log(device: int, ptx: str, most_registers: int) -> str:
    """What the driver's assembler says of each kernel, unless the driver has it cached."""
    _call("cuDevicePrimaryCtxRetain", byref(context := c_void_p()), device)
    _call("cuCtxSetCurrent", context)
    log = ctypes.create_string_buffer(_LOG_BYTES)
    options = {
        _MAX_REGISTERS: most_registers,
        _INFO_LOG: ctypes.addressof(log),
        _INFO_LOG_BYTES: len(log),
        _VERBOSE: 1,
    }
    keys, values = (c_int * len(options))(*options), (c_void_p * len(options))(*options.values())
    _call("cuModuleLoadDataEx", byref(c_void_p()), ptx.encode(), len(options), keys, values)
    return log.value.decode(errors="replace")
