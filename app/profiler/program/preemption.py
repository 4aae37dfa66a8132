"""When a program's thread was ready to run, but had no core."""

from __future__ import annotations

import contextlib
import heapq
import threading
from contextlib import ExitStack

from ...base import system
from ..recorders.threads.descheduled import PREEMPTED, SHORTEST, Pause, SwitchRecords

_MOST_PAUSES = 4000  # of one thread: beyond them, the shorter half goes
_POLL_INTERVAL = 10_000_000  # nanoseconds
_lock = threading.RLock()
_watching: set[Preemptions] = set()
_forking: set[int] = set()  # the threads that are about to fork


class Preemptions:
    """Of one thread, from now until `stop`. It finds none where the system does not tell."""

    def __init__(self, thread_id: int) -> None:
        self.pauses: list[Pause] = []  # in order, by `perf_counter_ns`
        self._thread_id, self._polled = thread_id, 0
        self._cleanup = ExitStack()
        self._records: SwitchRecords | None = None
        if system.IS_LINUX:
            with _lock:
                _watching.add(self)
                self._open()

    def poll(self, now: int) -> None:
        """The kernel holds only so many records."""
        if now - self._polled > _POLL_INTERVAL:
            with _lock:
                self._polled = now
                self._read()

    def stop(self) -> None:
        with _lock:
            _watching.discard(self)
            self._close()

    def _open(self) -> None:
        if not _forking:
            with contextlib.suppress(OSError):
                self._records = SwitchRecords(self._cleanup, self._thread_id)

    def _read(self) -> None:
        found = self._records.drain() if self._records else ()
        self.pauses += [p for p in found if p.why is PREEMPTED and p.end - p.start >= SHORTEST]
        if len(self.pauses) > _MOST_PAUSES:
            longest = heapq.nlargest(_MOST_PAUSES // 2, self.pauses, lambda p: p.end - p.start)
            self.pauses = sorted(longest)

    def _close(self) -> None:
        self._read()
        self._records = None
        with contextlib.suppress(OSError):  # the program may have closed every descriptor
            self._cleanup.close()


def _before_fork() -> None:
    """A child does not get the records' memory, so it must not read or free that.

    The lock is not held through the fork, which may wait for a thread that compiles and polls.
    """
    with _lock:
        _forking.add(threading.get_ident())
        for each in _watching:
            each._close()


def _in_parent() -> None:
    with _lock:
        _forking.discard(threading.get_ident())
        for each in _watching:
            each._open()


def _in_child() -> None:
    global _lock
    _lock = threading.RLock()
    _watching.clear()
    _forking.clear()


system.at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
