"""Loads an object for the simulator, with a private copy of a call's memory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from numpy.lib.array_utils import byte_bounds

from ...codegen.llvm import ENTRY
from ...ir.pipeline import Scalar
from ...machines.cpu import KEPT_ALIGNMENT
from ...runtime import jit
from ...runtime.arrays import HostArray
from ...runtime.compiled import Compiled
from ...runtime.frames import words_of
from ...runtime.pool import runtime
from .execution import IGNORED_CALL, PARALLEL_FOR, Execution
from .model.machine import Machine
from .sandbox import Region, Sandbox
from .simulation import ExecutionFactory, Progress, Simulation, no_progress


@dataclass(frozen=True)
class LoadedCall:
    entry: int  # the address of `void entry(thread, slots)`
    sandbox: Sandbox
    addresses: Mapping[str, int]  # of the pipeline's functions: one or more in each section
    libraries: tuple[jit.Library, ...]  # keep the code loaded
    # A note for each Func whose results a repeat finds in the scratch memory.
    kept_results: tuple[str, ...] = ()
    execution: ExecutionFactory = Execution  # stands in for the code's thread pool


class CallSimulation(Simulation):
    def __init__(
        self, machine: Machine, loaded: LoadedCall, progress: Progress = no_progress
    ) -> None:
        self.loaded, self.keeps_results = loaded, bool(loaded.kept_results)
        super().__init__(machine, loaded.sandbox, loaded.entry, progress, loaded.execution)


def regions_of(arrays: Sequence[HostArray], outputs: int) -> list[Region]:
    """The last `outputs` of the arrays are written."""
    return [
        Region(array.address, *byte_bounds(array.data), index >= len(arrays) - outputs)
        for index, array in enumerate(arrays)
    ]


def load_call(
    object_code: jit.Objects,
    entry: str,
    exports: Iterable[str],
    symbols: Mapping[str, int],
    arrays: Sequence[HostArray],
    outputs: int,
    words: Sequence[int],
    scratch_bytes: int,
    threads: int,
    alignment: int = KEPT_ALIGNMENT,
) -> LoadedCall:
    """Copies the arrays as they are now. The last `outputs` of them are written.

    The entry's slots hold the address of the scratch memory, that of each array, then `words`.
    `symbols` gives what the object imports; a parallel loop goes to `execution.PARALLEL_FOR`.
    """
    names = list(dict.fromkeys([entry, *exports]))
    library = jit.link_alone(object_code, names, symbols)
    sandbox = Sandbox(scratch_bytes, regions_of(arrays, outputs), words, threads, 0, alignment)
    return LoadedCall(library[entry], sandbox, {name: library[name] for name in names}, (library,))


def load_compiled(
    compiled: Compiled,
    arrays: Sequence[HostArray],
    values: Sequence[Scalar],
    outputs: int,
    cores: int = 1,
    alignment: int = KEPT_ALIGNMENT,
) -> LoadedCall:
    """Our compiler's code, the same that runs natively, with the pool left to `Execution`."""
    symbols = dict.fromkeys(runtime().symbols, IGNORED_CALL) | {"ls_parallel_for": PARALLEL_FOR}
    words = words_of(compiled.program, [array.shape for array in arrays], values)
    threads = cores if compiled.is_parallel else 1
    memory = arrays, outputs, words, compiled.module.arena_bytes(threads), threads
    loaded = load_call(compiled.objects, ENTRY, compiled.exports, symbols, *memory, alignment)
    kept = tuple(each.message for each in compiled.program.remarks if each.rule == "memoized")
    return replace(loaded, kept_results=kept)
