"""Loads the native runtime and starts its worker threads, which never hold Python's lock."""

from __future__ import annotations

import ctypes
import os
import threading
import time
from collections.abc import Iterable, Mapping
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_int, c_int64, c_long, c_void_p

from ...base import system
from ...base.cores import usable_cores
from ..ir.compiling import compiling
from . import jit, messages
from .isa import host_isa
from .pool_ir import runtime_text
from .records import MAX_THREADS, PoolRecord

STACK_BYTES = 16 << 20
_FOR_GENERATED_CODE = ("ls_parallel_for", "ls_value", "ls_message", "ls_event", "ls_batch")
_FOR_PYTHON = ("ls_run", "ls_run_timed", "ls_worker", "ls_pool")
_FROM_PYTHON = ("PyThread_acquire_lock", "PyThread_release_lock", "PyThread_get_thread_native_id")

_new_lock = PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = PYFUNCTYPE(c_int, c_void_p, c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_start_thread = PYFUNCTYPE(c_long, c_void_p, c_void_p)(
    ("PyThread_start_new_thread", ctypes.pythonapi)
)
_NO_THREAD = -1


def thread_count() -> int:
    """HL_NUM_THREADS, or else the cores that this process may use."""
    asked = os.environ.get("HL_NUM_THREADS", "").strip()
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), MAX_THREADS)
    return min(usable_cores(), MAX_THREADS)


def address_of(function: object) -> int:
    """Of a ctypes function."""
    return ctypes.cast(function, c_void_p).value or 0  # type: ignore[arg-type]


class Runtime:
    """There is one in a process: see `runtime`."""

    def __init__(self) -> None:
        isa = host_isa()
        imports = {name: address_of(getattr(ctypes.pythonapi, name)) for name in _FROM_PYTHON}
        imports["python_value"] = address_of(messages.on_value)
        imports["python_message"] = address_of(messages.on_message)
        object_code, _ = jit.compile_object(runtime_text(isa.triple), isa)
        library = jit.link_alone(object_code, _FOR_GENERATED_CODE + _FOR_PYTHON, imports)
        self._library = jit.keep_for_ever(library)
        self.symbols: dict[str, int] = {name: library[name] for name in _FOR_GENERATED_CODE}
        self.run = CFUNCTYPE(None, c_void_p)(library["ls_run"])
        self.run_timed = CFUNCTYPE(c_int64, c_void_p, c_int64)(library["ls_run_timed"])
        self._pool = PoolRecord.from_address(library["ls_pool"])
        self._threads = 1  # the caller is thread 0

    def start_workers(self, threads: int) -> int:
        """Returns how many threads there are to use: fewer, if the system refuses more."""
        with _lock:
            while self._threads < threads and self._start_worker(self._threads):
                self._threads += 1
            return min(threads, self._threads)

    def worker_ids(self, threads: int) -> list[int]:
        """The system's ids of the workers among the first `threads` threads."""
        workers = self._pool.workers[1 : min(threads, self._threads)]
        while not all(worker.native_id for worker in workers):
            time.sleep(0.0001)
        return [worker.native_id for worker in workers]

    def _start_worker(self, index: int) -> bool:
        worker = self._pool.workers[index]
        worker.index, worker.alarm = index, _new_lock()
        _acquire(worker.alarm, 1)
        former = threading.stack_size(STACK_BYTES)
        try:
            return _start_thread(self._library["ls_worker"], ctypes.addressof(worker)) != _NO_THREAD
        finally:
            threading.stack_size(former)

    def restart(self) -> None:
        """A forked child inherits the pool's state but none of its threads."""
        threads, self._threads = self._threads, 1
        ctypes.memset(ctypes.byref(self._pool), 0, ctypes.sizeof(PoolRecord))
        self.start_workers(threads)


_lock = threading.Lock()
_runtime: Runtime | None = None


def runtime() -> Runtime:
    global _runtime
    if _runtime is None:
        with compiling():
            _runtime = _runtime or Runtime()
    return _runtime


def link(
    object_code: jit.Objects, names: Iterable[str], symbols: Mapping[str, int] | None = None
) -> jit.Library:
    """Loads generated code against the runtime, whose functions `symbols` may replace."""
    return jit.link_alone(object_code, names, {**runtime().symbols, **(symbols or {})})


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    if _runtime is not None:
        _runtime.restart()


system.at_fork(after_in_child=_after_fork)
