"""What the system says about this CPU."""

from __future__ import annotations

import contextlib
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

_CPUS = Path("/sys/devices/system/cpu")


class CacheShape(NamedTuple):
    kib: int
    ways: int


@cache
def _cpu_info() -> dict[str, str]:
    with contextlib.suppress(OSError):
        first = Path("/proc/cpuinfo").read_text(errors="replace").partition("\n\n")[0]
        pairs = (line.partition(":") for line in first.splitlines())
        return {key.strip(): value.strip() for key, _, value in pairs}
    return {}


def cpu_identity() -> str:
    keys = "vendor_id", "cpu family", "model", "stepping", "model name", "cache size"
    return " ".join(_cpu_info().get(key, "") for key in keys)


def cpu_vendor() -> str:
    return _cpu_info().get("vendor_id", "")


def cpu_description() -> str:
    info = _cpu_info()
    name = info.get("model name", "An x86-64 CPU")
    return f"{name}, family {info.get('cpu family', '?')}, model {info.get('model', '?')}"


def physical_cores() -> int:
    """Of those that this process may use. The hyperthreads of a core count as one."""

    def siblings(cpu: int) -> str:
        with contextlib.suppress(OSError):
            return (_CPUS / f"cpu{cpu}/topology/thread_siblings_list").read_text()
        return str(cpu)

    return len({siblings(cpu) for cpu in os.sched_getaffinity(0)})


def data_caches() -> dict[int, CacheShape]:
    """By level. Some systems say nothing."""
    found = {}
    for folder in (_CPUS / "cpu0/cache").glob("index*"):
        with contextlib.suppress(OSError, ValueError):
            kind, level, size, ways = (
                (folder / name).read_text().strip()
                for name in ("type", "level", "size", "ways_of_associativity")
            )
            if kind != "Instruction" and int(ways) > 0:
                found[int(level)] = CacheShape(int(size.removesuffix("K")), int(ways))
    return found
