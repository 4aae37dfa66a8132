"""Notices when other work keeps this process's threads off the cores."""

from __future__ import annotations

import contextlib
from pathlib import Path
from time import perf_counter

CROWDED = 0.2  # of the time


def seconds_waited(process: str = "self") -> dict[str, float]:
    """How long each thread has been ready to run with no core; empty where nothing says."""
    waits = {}
    with contextlib.suppress(OSError):
        for thread in Path("/proc", process, "task").iterdir():
            with contextlib.suppress(OSError, ValueError, IndexError):
                waits[thread.name] = int((thread / "schedstat").read_bytes().split()[1]) * 1e-9
    return waits


class Crowding:
    """Watches from the moment that it is made."""

    def __init__(self, process: str = "self") -> None:
        self._process = process
        self._before, self._started = seconds_waited(process), perf_counter()

    def is_high(self) -> bool:
        """Whether any thread has had to wait for much of the time."""
        elapsed = perf_counter() - self._started
        after = seconds_waited(self._process)
        waits = (now - self._before.get(thread, 0) for thread, now in after.items())
        return max(waits, default=0) > max(CROWDED * elapsed, 0.005)
