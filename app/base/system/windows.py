"""Windows, through pywin32. It has no fork, so it has no need of all that `posix.py` has."""

from __future__ import annotations

import contextlib
import ctypes
import json
import mmap
import msvcrt
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import pywintypes
import win32api
import win32con
import win32file
import win32job
import win32pipe
import winerror

assert sys.platform == "win32"  # for mypy

__all__ = [
    "ENDING_SIGNALS",
    "KILLED",
    "Channel",
    "Lifeline",
    "at_fork",
    "c_library",
    "channel_ends",
    "hold_lifeline",
    "lock",
    "open_lock",
    "page_faults",
    "read_at",
    "read_ready",
    "readable",
    "spare_core_dumps",
    "zeroed_pages",
]

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
KILLED = 137
_LIFELINE = "LANESCOPE_LIFELINE"
_POLL_SECONDS = 0.01  # an anonymous pipe cannot be waited for


class Lifeline:
    """A job that ends with its handle, and a pipe that carries interrupts to a Python child."""

    def __init__(self, passed: Sequence[int]) -> None:
        far, near = os.pipe()
        self._far, self._near = open(far, "rb", 0), open(near, "wb", 0)  # noqa: SIM115
        files = [(each, msvcrt.get_osfhandle(each)) for each in (far, *passed)]
        handles = [handle for _, handle in files]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        self.options: dict[str, Any] = {
            "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles}),
            "creationflags": subprocess.CREATE_NO_WINDOW,  # nor does it share our Ctrl+C
        }
        self.variables = {_LIFELINE: json.dumps(files)}
        self._job = win32job.CreateJobObject(None, "")
        kind = win32job.JobObjectExtendedLimitInformation
        limits = win32job.QueryInformationJobObject(self._job, kind)
        limits["BasicLimitInformation"]["LimitFlags"] = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        win32job.SetInformationJobObject(self._job, kind, limits)

    def tie(self, child: int) -> None:
        self._far.close()
        rights = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
        with contextlib.suppress(pywintypes.error):  # it has ended already
            win32job.AssignProcessToJobObject(self._job, win32api.OpenProcess(rights, False, child))

    def interrupt(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._near.write(b".")

    def kill(self) -> None:
        with contextlib.suppress(pywintypes.error):
            win32job.TerminateJobObject(self._job, KILLED)

    def close(self) -> None:
        for each in (self._far, self._near, self._job):
            each.close()


def hold_lifeline() -> None:
    """It also gives each inherited file the descriptor that it has in the parent."""
    files = json.loads(os.environ.pop(_LIFELINE))
    for wanted, handle in sorted(files, reverse=True):
        if (lowest := msvcrt.open_osfhandle(handle, os.O_NOINHERIT)) != wanted:
            os.dup2(lowest, wanted, inheritable=False)
            os.close(lowest)

    def watch() -> None:
        while os.read(files[0][0], 1):
            signal.raise_signal(signal.SIGINT)
        os._exit(KILLED)

    threading.Thread(target=watch, daemon=True).start()


def at_fork(**hooks: Callable[[], object]) -> None:
    pass


class Channel:
    """Two pipes, since a pair of sockets would need a port here."""

    def __init__(self, ends: Sequence[int]) -> None:
        self.source = ends[0]
        self._source, self._sink = open(ends[0], "rb", 0), open(ends[1], "wb")  # noqa: SIM115

    def write(self, data: bytes | memoryview) -> None:
        try:
            self._sink.write(data)
            self._sink.flush()
        except (OSError, ValueError):  # a closed pipe gives EINVAL
            raise BrokenPipeError from None

    def read_into(self, room: memoryview) -> int:
        return self._source.readinto(room) or 0

    def close(self) -> None:
        with contextlib.suppress(OSError), self._source, self._sink:
            pass


def channel_ends() -> tuple[list[int], list[int]]:
    down, up = os.pipe(), os.pipe()
    return [up[0], down[1]], [down[0], up[1]]


def readable(sources: Sequence[int], seconds: float) -> list[int]:
    end = time.monotonic() + seconds
    while not (ready := list(filter(_holds_or_has_ended, sources))) and time.monotonic() < end:
        time.sleep(_POLL_SECONDS)
    return ready


def read_ready(pipe: int, most: int) -> bytes | None:
    return os.read(pipe, most) if _holds_or_has_ended(pipe) else None


def _holds_or_has_ended(pipe: int) -> bool:
    try:
        return win32pipe.PeekNamedPipe(msvcrt.get_osfhandle(pipe), 0)[1] > 0
    except pywintypes.error:
        return True


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Unlike `pread`, it moves the file's position."""
    place = pywintypes.OVERLAPPED()
    place.OffsetHigh, place.Offset = divmod(offset, 1 << 32)
    size = min(size, os.fstat(descriptor).st_size - offset)
    if size <= 0:
        return b""
    return bytes(win32file.ReadFile(msvcrt.get_osfhandle(descriptor), size, place)[1])


def open_lock(folder: str | os.PathLike[str]) -> int:
    """A folder cannot be locked, so a file beside it is."""
    return os.open(f"{os.fspath(folder)}.lock", os.O_RDWR | os.O_CREAT)


def lock(descriptor: int, wait: bool = True) -> bool:
    flags = win32con.LOCKFILE_EXCLUSIVE_LOCK | (0 if wait else win32con.LOCKFILE_FAIL_IMMEDIATELY)
    try:
        win32file.LockFileEx(msvcrt.get_osfhandle(descriptor), flags, 1, 0, pywintypes.OVERLAPPED())
    except pywintypes.error as error:
        if error.winerror != winerror.ERROR_LOCK_VIOLATION:
            raise ctypes.WinError(error.winerror) from None
        return False
    return True


def zeroed_pages(size: int) -> mmap.mmap:
    return mmap.mmap(-1, size)


def page_faults() -> int:
    return 0  # only Halide's code makes any, and it does not run here


def c_library() -> ctypes.CDLL:
    return ctypes.CDLL("ucrtbase")


def spare_core_dumps() -> None:
    win32api.SetErrorMode(win32con.SEM_NOGPFAULTERRORBOX)
