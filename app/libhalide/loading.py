"""Runs Halide's object in this process, on Halide's own runtime."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from ..base.errors import CompilerFault, HalideError
from ..engine.ir.pipeline import Scalar
from ..engine.runtime import jit
from ..engine.runtime.arrays import HostArray
from ..engine.runtime.isa import host_isa
from ..engine.runtime.messages import is_muted
from ..engine.runtime.pool import address_of, runtime, thread_count
from ..engine.runtime.records import CallRecord, expand_fields
from .arguments import HOST_DIRTY, HalideBuffer, argv_bytes, write_argv
from .compiler import ENTRY, CompiledRecipe
from .externs import extern_addresses, missing_externs
from .runtime import HalideRuntime, halide_runtime

ARGV = f"{ENTRY}_argv"
_TO_DEVICE, _SYNC = "halide_copy_to_device", "halide_device_sync"

# The slots hold the `_argv` function, its table, then `halide_device_sync` and an output, or 0.
_ADAPTER = """
define void @enter(ptr %call, ptr %slots) {
  %table.at = getelementptr ptr, ptr %slots, i64 1
  %sync.at = getelementptr ptr, ptr %slots, i64 2
  %output.at = getelementptr ptr, ptr %slots, i64 3
  %failed.at = field Call.failed %call
  %argv = load ptr, ptr %slots
  %table = load ptr, ptr %table.at
  %sync = load ptr, ptr %sync.at
  %status = call i32 %argv(ptr %table)
  %wide = sext i32 %status to i64
  store i64 %wide, ptr %failed.at
  %on.host = icmp eq ptr %sync, null
  br i1 %on.host, label %done, label %wait
wait:
  %output = load ptr, ptr %output.at
  call i32 %sync(ptr null, ptr %output)
  br label %done
done:
  ret void
}

define i32 @succeed() {
  ret i32 0
}

; A task. The words hold `ls_run_timed`, then each task's call, which its nanoseconds replace.
define i32 @time_call(ptr %context, i32 %number, ptr %words) {
  %calls = getelementptr ptr, ptr %words, i64 1
  %call.at = getelementptr ptr, ptr %calls, i32 %number
  %run = load ptr, ptr %words
  %call = load ptr, ptr %call.at
  %took = call i64 %run(ptr %call, i64 1)
  store i64 %took, ptr %call.at
  ret i32 0
}
"""


@cache
def _adapter() -> jit.Library:
    object_code, _ = jit.compile_object(expand_fields(_ADAPTER), host_isa())
    return jit.keep_for_ever(jit.link_alone(object_code, ["enter", "succeed", "time_call"], {}))


def link_pipeline(
    compiled: CompiledRecipe,
    symbols: Mapping[str, int] | None = None,
    linked_to: HalideRuntime | None = None,
) -> jit.Library:
    """Looks up `ARGV` and `compiled.functions`. `symbols` replace functions of the runtime."""
    # The program's own run has written these files, and a repeat must not replace them.
    symbols = {"halide_debug_to_file": _adapter()["succeed"], **(symbols or {})}
    symbols = extern_addresses(compiled.externs, compiled.object_code) | symbols
    library = (linked_to or halide_runtime(compiled.target)).library
    try:
        return jit.link_alone(compiled.object_code, [ARGV, *compiled.functions], symbols, [library])
    except CompilerFault:
        if not (missing := missing_externs(compiled.object_code, symbols)):
            raise
        raise HalideError(
            f"the pipeline calls extern functions that are not loaded here: {', '.join(missing)}",
            remedy='Define each under that very name, as `extern "C"` and not `static`.'
            if compiled.externs
            else "Put them in a shared library, and name that in LD_PRELOAD.",
        ) from None


class PipelineFrame:
    """One call, ready to run any number of times. The caller keeps the arrays alive."""

    def __init__(
        self,
        compiled: CompiledRecipe,
        library: jit.Library,
        arrays: Sequence[HostArray],
        values: Sequence[Scalar],
        threads: int | None = None,
        linked_to: HalideRuntime | None = None,
    ) -> None:
        self.compiled, self.library = compiled, library
        self.runtime = linked_to or halide_runtime(compiled.target)
        self.threads = threads or thread_count()
        self._memory = np.zeros(argv_bytes(arrays, values), np.uint8)
        addresses = [array.address for array in arrays]
        self._buffers = write_argv(self._memory, compiled, arrays, values, addresses)
        self._outputs = self._buffers[-len(compiled.outputs) :]
        self.slots = (ctypes.c_uint64 * 4)(library[ARGV], self._memory.ctypes.data)
        self.call = CallRecord(entry=_adapter()["enter"], slots=ctypes.addressof(self.slots))
        if compiled.uses_gpu:
            sync = self.runtime.library[_SYNC]
            self.slots[2:] = [sync, ctypes.addressof(self._outputs[-1])]
            weakref.finalize(self, _free_on_device, self.runtime, self._buffers).atexit = False
            for buffer in self._buffers:
                buffer.flags = HOST_DIRTY
        if compiled.calls("halide_memoization_cache_lookup"):  # it holds other buffers' results
            with self.runtime.running(self.threads, silent=True):
                self.runtime.call("halide_memoization_cache_cleanup")

    def run_timed(self, runs: int = 1, fetches: bool = True) -> float:
        """The seconds that `runs` runs took together, with no Python in them.

        Unless it `fetches`, outputs stay on the GPU. Fetching is never timed.
        """
        with self.runtime.running(self.threads, is_muted()):
            seconds = runtime().run_timed(ctypes.byref(self.call), runs) * 1e-9
            self.runtime.check(self.call.failed)
        if fetches and self.compiled.uses_gpu:
            self.fetch()
        return seconds

    def fetch(self) -> None:
        with self.runtime.running(self.threads, is_muted()):
            for buffer in self._outputs:
                address = ctypes.addressof(buffer)
                self.runtime.check(self.runtime.call("halide_copy_to_host", 0, address))

    def worker_ids(self) -> list[int]:
        """The system's ids of the pool's threads, which this starts."""
        with self.runtime.running(self.threads, silent=True):
            self.runtime.call("halide_do_par_for", 0, _adapter()["succeed"], 0, self.threads, 0)
            return self.runtime.worker_ids()

    def time_as_tasks(self, calls: Sequence[CallRecord]) -> list[float]:
        """The seconds of each of some calls of our own serial code, on the pool's threads."""
        addresses = address_of(runtime().run_timed), *map(ctypes.addressof, calls)
        words, task = (ctypes.c_uint64 * len(addresses))(*addresses), _adapter()["time_call"]
        with self.runtime.running(self.threads, is_muted()):
            self.runtime.call("halide_do_par_for", 0, task, 0, len(calls), ctypes.addressof(words))
        return [max(1, nanoseconds) * 1e-9 for nanoseconds in words[1:]]

    def outputs_changed(self) -> None:
        """The host has written to them, so they go to the GPU again, and not in a timed run."""
        for buffer in self._outputs if self.compiled.uses_gpu else ():
            buffer.flags, address = HOST_DIRTY, ctypes.addressof(buffer)
            if buffer.device:
                with self.runtime.running(self.threads, silent=True):
                    status = self.runtime.call(_TO_DEVICE, 0, address, buffer.device_interface)
                    self.runtime.check(status or self.runtime.call(_SYNC, 0, address))


def _free_on_device(runtime: HalideRuntime, buffers: list[HalideBuffer]) -> None:
    for buffer in buffers:
        runtime.call("halide_device_free", 0, ctypes.addressof(buffer))
