"""Where and with what a recording was made."""

from __future__ import annotations

import contextlib
import os
import platform
import sys
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from ...base.version import __version__

HOST_VARIABLE = "LANESCOPE_HOST"  # set on a remote host, to the name that the user has for it


def machine_facts() -> dict[str, str]:
    facts = {
        "recorded": datetime.now(UTC).isoformat(timespec="seconds"),
        "cpu": cpu_name(),
        "logical cores": str(os.cpu_count()),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "python": platform.python_version(),
        "lanescope": __version__,
    }
    if host := os.environ.get(HOST_VARIABLE):
        facts = {"host": host} | facts
    if llvm := sys.modules.get("llvmlite.binding"):
        facts["llvm"] = ".".join(map(str, llvm.llvm_version_info))
    return facts


@cache
def cpu_name() -> str:
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open(errors="replace") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    from llvmlite.binding import get_host_cpu_name  # slow, but only Linux on x86 names it above

    return f"{get_host_cpu_name()} ({platform.machine()})"
