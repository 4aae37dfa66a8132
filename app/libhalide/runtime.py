"""Halide's own runtime in this process: its thread pool, allocator, messages and GPU drivers.

It is the object that `compile_standalone_runtime` makes, so a pipeline runs here as it would in a
program that ships it. Halide's compiler is never loaded.
"""

from __future__ import annotations

import contextlib
import ctypes
import io
import os
import sys
import threading
from collections.abc import Iterator
from ctypes import CFUNCTYPE, c_char_p, c_int, c_void_p

from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import SymbolTableSection

from ..base import system
from ..base.errors import HalideError
from ..engine.runtime import jit
from ..engine.runtime.opencl import GPU_FEATURES
from ..engine.runtime.pool import address_of
from .compiler import runtime_object
from .kernel_times import KernelEvents

_EXPORTS = (
    "halide_copy_to_device",
    "halide_copy_to_host",
    "halide_device_free",
    "halide_device_sync",
    "halide_do_par_for",
    "halide_do_parallel_tasks",
    "halide_free",
    "halide_malloc",
    "halide_memoization_cache_cleanup",
    "halide_memoization_cache_lookup",
    "halide_memoization_cache_release",
    "halide_memoization_cache_store",
    "halide_set_custom_print",
    "halide_set_error_handler",
    "halide_set_num_threads",
    "halide_set_trace_file",
    "halide_shutdown_thread_pool",
)
# A runtime reads them once, when it first uses a GPU.
DEVICE_VARIABLES = ("HL_OCL_PLATFORM_NAME", "HL_OCL_DEVICE_TYPE", "HL_GPU_DEVICE")
_PIPELINES_OWN = ("no_asserts", "no_bounds_query", "strict_float", "trace_", "user_context")
_ST_INFO, _GLOBAL_FUNCTION = 4, 0x12  # a field's offset in an ELF symbol, and a value for it
_Handler = CFUNCTYPE(None, c_void_p, c_char_p)
_ThreadMaker = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p)
_TRACE_AS_PRINTS, _TRACE_AS_THE_ENVIRONMENT_SAYS = 0, -1

_lock = threading.RLock()  # a runtime has one size of pool, and one list of errors
_runtimes: dict[tuple[object, ...], HalideRuntime] = {}


class HalideRuntime:
    """There is one for each target and device: see `halide_runtime`."""

    def __init__(self, target: str, keeps_events: bool = False) -> None:
        self.kernel_events = KernelEvents()
        self._errors: list[str] = []
        self._is_silent = False
        self._threads = 0
        self._workers: list[int] = []  # pthread_t
        self._callbacks = (
            _ThreadMaker(self._make_thread),
            _Handler(self._on_error),
            _Handler(self._on_print),
        )
        on_thread, on_error, on_print = map(address_of, self._callbacks)
        object_code, constructors = _export_constructors(runtime_object(target))
        names, symbols = [*_EXPORTS, *constructors], {"pthread_create": on_thread}
        symbols |= self.kernel_events.symbols if keeps_events else {}
        self.library = jit.keep_for_ever(jit.link_alone(object_code, names, symbols))
        for name in constructors:
            self.call(name)
        self.call("halide_set_error_handler", on_error)
        self.call("halide_set_custom_print", on_print)

    def call(self, name: str, *words: int) -> int:
        return CFUNCTYPE(c_int, *[ctypes.c_int64] * len(words))(self.library[name])(*words)

    @contextlib.contextmanager
    def running(self, threads: int, silent: bool) -> Iterator[None]:
        """Hold it around each use of a pipeline."""
        with _lock:
            if threads != self._threads:
                self.stop_workers()  # Halide never stops one by itself
                self.call("halide_set_num_threads", threads)
                self._threads = threads
            if silent != self._is_silent:
                tracing = _TRACE_AS_PRINTS if silent else _TRACE_AS_THE_ENVIRONMENT_SAYS
                self.call("halide_set_trace_file", tracing)
                self._is_silent = silent
            self._errors.clear()
            yield

    def check(self, status: int) -> None:
        """Raises Halide's own message for a status that is not 0."""
        if status:
            raise HalideError(next(iter(self._errors), f"the pipeline returned the error {status}"))

    def worker_ids(self) -> list[int]:
        """The system's ids, on Linux, of the threads that the pool has started so far."""
        return list(filter(None, map(native_id, self._workers)))

    def stop_workers(self) -> None:
        """The next parallel loop starts them again."""
        self.call("halide_shutdown_thread_pool")
        self._workers.clear()
        self._threads = 0

    def _make_thread(self, handle: int, *arguments: int | None) -> int:
        status = ctypes.CDLL(None).pthread_create(*map(c_void_p, (handle, *arguments)))
        if not status:
            self._workers.append(c_void_p.from_address(handle).value or 0)
        return status

    def _on_error(self, user_context: int | None, message: bytes) -> None:
        self._errors.append(message.decode(errors="replace").strip())

    def _on_print(self, user_context: int | None, message: bytes) -> None:
        if b"halide_abort_if_false" in message:  # its last words
            os.write(2, message)
        elif not self._is_silent:
            sys.stdout.write(message.decode(errors="replace"))


def _export_constructors(object_code: bytes) -> tuple[bytes, list[str]]:
    """A GPU's runtime has static constructors. LLVM's linker runs none, and hides local symbols."""
    if b".rela.init_array" not in object_code:
        return object_code, []
    elf, patched, names = ELFFile(io.BytesIO(object_code)), bytearray(object_code), []
    table, entries = elf.get_section_by_name(".symtab"), elf.get_section_by_name(".rela.init_array")
    assert isinstance(table, SymbolTableSection) and isinstance(entries, RelocationSection)
    symbols = list(table.iter_symbols())
    functions = {  # each has a section of its own
        symbol["st_shndx"]: number
        for number, symbol in enumerate(symbols)
        if symbol["st_info"]["type"] == "STT_FUNC"
    }
    for entry in entries.iter_relocations():
        number = functions[symbols[entry["r_info_sym"]]["st_shndx"]]
        patched[table["sh_offset"] + number * table["sh_entsize"] + _ST_INFO] = _GLOBAL_FUNCTION
        names.append(symbols[number].name)
    return bytes(patched), names


def runtime_target(target: str) -> str:
    """Without the features that change only a pipeline's own code, so that targets share one."""
    return "-".join(word for word in target.split("-") if not word.startswith(_PIPELINES_OWN))


def halide_runtime(target: str, keeps_events: bool = False) -> HalideRuntime:
    """One that `keeps_events` times OpenCL's kernels, and so is slower to launch them."""
    target = runtime_target(target)
    uses_gpu = not GPU_FEATURES.isdisjoint(target.split("-"))
    key = target, keeps_events, *(os.environ.get(name) for name in DEVICE_VARIABLES if uses_gpu)
    with _lock:
        if key not in _runtimes:
            _runtimes[key] = HalideRuntime(target, keeps_events)
        return _runtimes[key]


def _before_fork() -> None:
    """A fork would inherit each pool's state, but none of its threads."""
    _lock.acquire()
    for runtime in _runtimes.values():
        runtime.stop_workers()


system.at_fork(before=_before_fork, after_in_parent=_lock.release, after_in_child=_lock.release)


def native_id(thread: int) -> int:
    """The system's id of a living `pthread_t`, on Linux; 0 where it cannot be had."""
    clock, find = c_int(), getattr(ctypes.CDLL(None), "pthread_getcpuclockid", None)
    if find is None or find(c_void_p(thread), ctypes.byref(clock)):
        return 0
    return ~(clock.value >> 3)  # a thread's clock is named for its id
