"""Tries machine code in a child process, where a fault does no harm."""

from __future__ import annotations

import contextlib
import faulthandler
import mmap
import os
import warnings
from collections.abc import Callable, Sequence

from .....base import system


def crashes(calls: Sequence[Callable[[], object]]) -> list[bool]:
    """Whether each ends the process. Where no child can be made, all are trusted."""
    with mmap.mmap(-1, len(calls) + 1) as survived:
        first = 0
        with contextlib.suppress(OSError):
            while first < len(calls):
                _run_in_child(calls, first, survived)
                first = survived.find(b"\0", first) + 1
        return [index < first and not survived[index] for index in range(len(calls))]


def _run_in_child(calls: Sequence[Callable[[], object]], first: int, survived: mmap.mmap) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # the child takes no thread's locks
        child = os.fork()
    if child:
        with contextlib.suppress(ChildProcessError):  # a script may have children reaped for it
            os.waitpid(child, 0)
        return
    try:
        faulthandler.disable()
        system.spare_core_dumps()
        for index in range(first, len(calls)):
            calls[index]()
            survived[index] = 1
    finally:
        os._exit(0)
