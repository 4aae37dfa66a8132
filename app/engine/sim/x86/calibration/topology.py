"""What the system says about this CPU."""

from __future__ import annotations

import contextlib
from functools import cache
from pathlib import Path
from typing import NamedTuple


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


def cpu_description() -> str:
    info = _cpu_info()
    name = info.get("model name", "An x86-64 CPU")
    return f"{name}, family {info.get('cpu family', '?')}, model {info.get('model', '?')}"


def data_caches() -> dict[int, CacheShape]:
    """By level. Some systems say nothing."""
    found = {}
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        with contextlib.suppress(OSError, ValueError):
            kind, level, size, ways = (
                (folder / name).read_text().strip()
                for name in ("type", "level", "size", "ways_of_associativity")
            )
            if kind != "Instruction" and int(ways) > 0:
                found[int(level)] = CacheShape(int(size.removesuffix("K")), int(ways))
    return found
