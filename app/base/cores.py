"""How many cores this process may keep busy."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_PROC = Path("/proc/self")


def usable_cores() -> int:
    """Those that it may run on, or fewer where a container has a smaller CPU quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(allowed or 1, _cpu_quota()))


@cache
def _cpu_quota() -> float:
    """In cores: the tightest of its cgroup and of those above it."""
    quotas = [math.inf]
    with contextlib.suppress(OSError, ValueError):
        quotas += map(_quota_of, _cgroup_folders())
    return min(quotas)


def _quota_of(folder: Path) -> float:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # v2, v1
        with contextlib.suppress(OSError, ValueError):  # no limit is "max" in v2, and -1 in v1
            quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
            if quota > 0 and period > 0:
                return quota / period
    return math.inf


def _cgroup_folders() -> Iterator[Path]:
    groups = {}
    for line in _lines("cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _lines("mountinfo"):
        mount, _, system = line.partition(" - ")
        kind, options = system.split()[0], system.split()[-1].split(",")
        if kind in groups and (kind == "cgroup2" or "cpu" in options):
            # A container often mounts its own cgroup, `root`, as the top of the tree.
            root, top = (Path(_unescaped(word)) for word in mount.split()[3:5])
            inner = groups[kind].relative_to(root) if groups[kind].is_relative_to(root) else Path()
            yield from (top / part for part in (inner, *inner.parents))


def _lines(name: str) -> list[str]:
    return os.fsdecode((_PROC / name).read_bytes()).splitlines()


def _unescaped(word: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), word)
