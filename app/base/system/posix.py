"""Linux and macOS."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import mmap
import os
import resource
import select
import signal
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

__all__ = [
    "ENDING_SIGNALS",
    "KILLED",
    "Channel",
    "Lifeline",
    "at_fork",
    "c_library",
    "channel_ends",
    "die_at_close",
    "hold_lifeline",
    "limit_cpu_time",
    "limit_memory",
    "lock",
    "open_lock",
    "page_faults",
    "read_at",
    "read_ready",
    "readable",
    "spare_core_dumps",
    "unlock",
    "zeroed_pages",
]

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
KILLED = -signal.SIGKILL  # the exit status of a process that was
_KERNEL_SIGNALS_PIPES = sys.platform == "linux"
_LIFELINE = "LANESCOPE_LIFELINE"


class Lifeline:
    """Ends a child, and all that it starts, when it is closed or this process ends.

    It is a pipe. Linux sends the signal itself, so it works on a child that is stopped or is in
    native code. Elsewhere, only a Python child watches it.
    """

    def __init__(self, passed: Sequence[int]) -> None:
        far, near = os.pipe()
        self._far, self._near = open(far, "rb", 0), open(near, "wb", 0)  # noqa: SIM115
        self.options: dict[str, Any] = {"pass_fds": [*passed, far], "start_new_session": True}
        self.variables = {_LIFELINE: str(far)}

    def tie(self, child: int) -> None:
        """Once it is started, with `options` for Popen and `variables` in its environment."""
        self._child = child
        with self._far:
            if _KERNEL_SIGNALS_PIPES:
                fcntl.fcntl(self._far, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(self._far, fcntl.F_SETOWN, -child)
                fcntl.fcntl(self._far, fcntl.F_SETFL, os.O_ASYNC)

    def interrupt(self) -> None:
        self._signal(signal.SIGINT)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def close(self) -> None:
        self._far.close()
        self._near.close()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS, for a zombie
            os.killpg(self._child, number)


def hold_lifeline() -> None:
    """The first thing that a Python child does."""
    lifeline = int(os.environ.pop(_LIFELINE))
    os.set_inheritable(lifeline, False)

    def die_at_its_end() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    if not _KERNEL_SIGNALS_PIPES:
        threading.Thread(target=die_at_its_end, daemon=True).start()
    elif readable([lifeline], 0):
        os._exit(1)  # the parent went before it could ask for the signal


def die_at_close(line: int) -> None:
    """SIGIO ends this process as soon as the other end of a socket is closed."""
    fcntl.fcntl(line, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(line, fcntl.F_SETFL, os.O_ASYNC)
    os.write(line, b"")  # fails if it has closed already


def at_fork(**hooks: Callable[[], object]) -> None:
    os.register_at_fork(**hooks)


class Channel:
    """Both ways between two processes. `ends` are one of the two that `channel_ends` gives."""

    def __init__(self, ends: Sequence[int]) -> None:
        self._socket, self.source = socket.socket(fileno=ends[0]), ends[0]
        self._socket.set_inheritable(False)

    def write(self, data: bytes | memoryview) -> None:
        self._socket.sendall(data)

    def read_into(self, room: memoryview) -> int:
        """In one call, where a pipe would take the GIL again for every 64 KiB."""
        return self._socket.recv_into(room, 0, socket.MSG_WAITALL)

    def close(self) -> None:
        self._socket.close()


def channel_ends() -> tuple[list[int], list[int]]:
    near, far = socket.socketpair()
    return [near.detach()], [far.detach()]


def readable(sources: Sequence[int], seconds: float) -> list[int]:
    """Waits for pipes and channels that hold something, or have ended."""
    watch = select.poll()
    for each in sources:
        watch.register(each, select.POLLIN)
    return [each for each, _ in watch.poll(seconds * 1000)]


def read_ready(pipe: int, most: int) -> bytes | None:
    """None where it would have to wait."""
    return os.read(pipe, most) if readable([pipe], 0) else None


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Other processes may be reading the same open file."""
    return os.pread(descriptor, size, offset)


def open_lock(folder: str | os.PathLike[str]) -> int:
    """A descriptor that stands for the folder in `lock`."""
    return os.open(folder, os.O_RDONLY)


def lock(descriptor: int, wait: bool = True) -> bool:
    """Until `unlock`, or until it is closed. Raises OSError on a disk that has no locks."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


def unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def zeroed_pages(size: int) -> mmap.mmap:
    """They take memory only once they are touched, and a fork gets its own."""
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)


def page_faults() -> int:
    """Of this process so far, without those that read a disk."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def spare_core_dumps() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def limit_cpu_time(seconds: int) -> None:
    """SIGXCPU then ends this process."""
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, resource.getrlimit(resource.RLIMIT_CPU)[1]))


def limit_memory(size: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (size, resource.getrlimit(resource.RLIMIT_DATA)[1]))
