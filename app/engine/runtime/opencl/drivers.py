"""Examines the installed drivers from other processes, so that one that crashes harms nothing."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from ....base.errors import LanescopeError
from ....base.processes import call_in_child

T = TypeVar("T")

_TIMEOUT = 120  # seconds; a first build on a busy machine is slow
_SYSTEM_VENDORS = "/etc/OpenCL/vendors"
_POCL = "sudo apt-get install pocl-opencl-icd"
# By PCI vendor: the name, a word in the name of its platform, and where its driver comes from.
_VENDORS = {
    "0x10de": ("NVIDIA", "nvidia", "NVIDIA's driver (Debian: nvidia-opencl-icd; "
               "Ubuntu: libnvidia-compute-VERSION)"),
    "0x1002": ("AMD", "amd", "ROCm's rocm-opencl-runtime, or mesa-opencl-icd"),
    "0x8086": ("Intel", "intel", "intel-opencl-icd"),
}  # fmt: skip


@dataclass
class DeviceReport:
    name: str
    kind: str
    platform: str
    driver: str
    units: int
    memory_bytes: int
    local_bytes: int
    work_items: int
    clock_step: int  # nanoseconds
    has_multiprocessor_lanes: bool
    nvidia_uuid: bytes
    fault: str | None = None
    event_unit: float | None = None  # nanoseconds, by the host's clock
    timer_step: int | None = None  # nanoseconds, of the clock that kernels read
    remedy: str = ""


@dataclass
class Examination:
    devices: list[DeviceReport] = field(default_factory=list)  # in the order of their numbers
    problems: list[tuple[str, str]] = field(default_factory=list)  # a cause and its remedy


def examine() -> Examination:
    found = Examination()
    listed, fault = _ask(_list_devices)
    if fault:
        remedy = "Reinstall PyOpenCL, or remove the driver that crashes from " + _SYSTEM_VENDORS
        found.problems.append((f"OpenCL could not be started: {fault}", remedy + "."))
    for number, device in enumerate(listed or []):
        build_fault, crash = _ask(_try_device, number)
        device.fault = crash or build_fault
        if not device.fault:
            device.event_unit, device.timer_step = _ask(_check_clocks, number)[0] or (None, None)
        device.remedy = _remedy(device.fault) if device.fault else ""
        found.devices.append(device)
    found.problems += _broken_entries() + _unserved_cards(found.devices)
    if not found.devices:
        remedy = f"Install your GPU's driver, or one that runs on the CPU: {_POCL}"
        found.problems.append(("No OpenCL device was found.", remedy))
    return found


def _remedy(fault: str) -> str:
    if "unknown target CPU" in fault:
        return (
            f"This PoCL is older than the CPU. Run: pip uninstall pocl-binary-distribution; {_POCL}"
        )
    return f"Update or reinstall this driver. Meanwhile kernels can run on the CPU: {_POCL}"


def _broken_entries() -> list[tuple[str, str]]:
    """Drivers that are registered but cannot be loaded, or that the environment hides."""
    chosen = os.environ.get("OCL_ICD_VENDORS")
    entries = sorted(Path(chosen or _SYSTEM_VENDORS).glob("*.icd"))
    problems = []
    if chosen and not entries and not os.path.isfile(chosen):
        cause = f"OCL_ICD_VENDORS is {chosen}, which holds no .icd file."
        problems.append((cause, f"Unset it, or set it to {_SYSTEM_VENDORS}."))
    for entry in entries:
        _, fault = _ask(_load_driver, entry)
        if fault:
            cause = f"{entry} names a driver that cannot be loaded: {fault}"
            problems.append((cause, "Reinstall that driver, or delete the file."))
    return problems


def _unserved_cards(devices: list[DeviceReport]) -> list[tuple[str, str]]:
    """Graphics cards on the PCI bus for which no driver offers a device."""
    served = " ".join(f"{d.platform} {d.name}" for d in devices if d.kind == "GPU").lower()
    present = set()
    for slot in Path("/sys/bus/pci/devices").glob("*"):
        try:
            if (slot / "class").read_text().startswith("0x03"):
                present.add((slot / "vendor").read_text().strip())
        except OSError:
            continue
    return [
        (f"There is an {name} GPU, but no OpenCL driver offers it.", f"Install {driver}.")
        for vendor, (name, word, driver) in _VENDORS.items()
        if vendor in present and word not in served
    ]


def _ask(question: Callable[..., T], *arguments: object) -> tuple[T | None, str | None]:
    """The answer from a new process, or why there is none."""
    try:
        return call_in_child(question, *arguments, name="the driver", timeout=_TIMEOUT), None
    except LanescopeError as error:
        return None, error.cause


def _load_driver(entry: Path) -> None:
    try:
        ctypes.CDLL(entry.read_text().strip(), os.RTLD_LAZY)
    except OSError as error:
        raise LanescopeError(str(error)) from None


def _try_device(number: int) -> str | None:
    from .devices import all_devices  # loads the drivers, which only a child may do

    return all_devices()[number].fault


def _check_clocks(number: int) -> tuple[float | None, int | None]:
    from .clocks import event_unit  # as above
    from .devices import all_devices

    device = all_devices()[number]
    return event_unit(device.queue), device.timer_step


def _list_devices() -> list[DeviceReport]:
    from .clocks import nvidia_uuid  # as above
    from .devices import all_devices

    return [
        DeviceReport(
            device.name,
            device.kind,
            device.platform,
            device.driver,
            device.handle.max_compute_units,
            device.handle.global_mem_size,
            device.handle.local_mem_size,
            device.handle.max_work_group_size,
            device.handle.profiling_timer_resolution,
            device.runs_ptx,
            nvidia_uuid(device.handle),
        )
        for device in all_devices()
    ]
