"""One thread compiles at a time, and a fork waits for it.

A forked child gets each lock as it was, but not the thread that would release it. Compiling holds
Python's lock or LLVM's throughout, so taking turns costs nothing.
"""

from __future__ import annotations

import gc
import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from ...base import system

_PACKAGE = __name__.partition(".")[0]
_lock = threading.RLock()
_other_locks: list[AbstractContextManager[object]] = []
_held = ExitStack()


@contextmanager
def compiling() -> Iterator[None]:
    """Statements nest as deeply as a schedule does, and collecting nodes midway only costs time."""
    with _lock:
        limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
        sys.setrecursionlimit(max(limit, 50_000))
        gc.disable()
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            if was_collecting:
                gc.enable()


def hold_across_forks(lock: AbstractContextManager[object]) -> None:
    """For a lock whose holder never waits for `compiling`."""
    _other_locks.append(lock)


def _before_fork() -> None:
    _lock.acquire()
    _held.callback(_lock.release)
    # The first call imports the compiler. Importing a module again waits until that has ended.
    for name in [name for name in sys.modules.copy() if name.startswith(_PACKAGE)]:
        with suppress(ImportError):
            importlib.import_module(name)
    for lock in _other_locks:
        _held.enter_context(lock)


def _after_fork() -> None:
    _held.pop_all().close()


system.at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
