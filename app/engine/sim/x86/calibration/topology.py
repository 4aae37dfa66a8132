"""What the system says about this CPU."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .....base.cores import usable_cores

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
    return len(one_cpu_of_each_core())


def one_cpu_of_each_core() -> list[int]:
    """The fastest first, and no more than this process may keep busy."""
    cores: dict[str, int] = {}
    for cpu in sorted(sorted(os.sched_getaffinity(0)), key=_speed, reverse=True):
        cores.setdefault(_stated(cpu, "topology/thread_siblings_list") or str(cpu), cpu)
    return list(cores.values())[: usable_cores()]


def is_crowded() -> bool:
    """Whether other threads want half of the CPUs at this moment."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
        return running - 1 >= (os.cpu_count() or 1) / 2
    return False


def fastest_cpu() -> int:
    """On a hybrid CPU, a performance core. Among equals the current one, which is likely free."""
    current = ctypes.CDLL(None).sched_getcpu()
    return max(sorted(os.sched_getaffinity(0)), key=lambda cpu: (_speed(cpu), cpu == current))


@contextlib.contextmanager
def pinned_to(cpu: int) -> Iterator[None]:
    """Keeps the calling thread there, so that all its figures are of one kind of core."""
    allowed = os.sched_getaffinity(0)
    with contextlib.suppress(OSError):  # some sandboxes forbid it
        os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, allowed)


def _speed(cpu: int) -> list[int]:
    stated = (_stated(cpu, name) for name in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"))
    return [int(text) if text.isdecimal() else 0 for text in stated]


def _stated(cpu: int, name: str) -> str:
    with contextlib.suppress(OSError):
        return (_CPUS / f"cpu{cpu}" / name).read_text().strip()
    return ""


def data_caches() -> dict[int, CacheShape]:
    """Of the fastest core, by level. Some systems say nothing."""
    found = {}
    for folder in (_CPUS / f"cpu{fastest_cpu()}/cache").glob("index*"):
        with contextlib.suppress(OSError, ValueError):
            kind, level, size, ways = (
                (folder / name).read_text().strip()
                for name in ("type", "level", "size", "ways_of_associativity")
            )
            if kind != "Instruction" and int(ways) > 0:
                found[int(level)] = CacheShape(int(size.removesuffix("K")), int(ways))
    return found
