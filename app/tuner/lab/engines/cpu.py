"""Trials on this machine's cores."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import ClassVar, NoReturn

import numpy as np

from ....engine.launcher import Launcher
from ....engine.machines.cpu import CpuFeatures
from ....engine.runtime import pool
from ....engine.runtime.isa import isa_for
from ....engine.runtime.opencl import GPU_FEATURES
from ....profiler.calls import Call, keeps_old_output
from ....profiler.executable import Hardware
from ....profiler.recording.machine import cpu_name
from ....profiler.replay import Replay
from ...outline import Outline
from ...trials import Job
from ..subject import Subject, catch_call
from .base import Engine, spoil

_SLOWEST_PAGING = 1e9  # bytes a second, when memory is first touched


def cpu_hardware(features: frozenset[str]) -> Hardware:
    isa, threads = isa_for(features), pool.thread_count()
    machine = CpuFeatures(isa.features)
    name = f"{cpu_name()} ({isa.cpu}), {threads} thread{'s' * (threads > 1)}"
    registers = machine.vector_registers
    return Hardware("cpu", name, threads, machine.vector_bytes, vector_registers=registers)


@contextlib.contextmanager
def a_core_each(threads: list[int]) -> Iterator[None]:
    """Threads that wake together often share a core for longer than a whole timing takes."""
    cores = sorted(os.sched_getaffinity(0))
    pinned = threads if len(threads) == len(cores) else []
    try:
        for thread, core in zip(pinned, cores, strict=False):
            os.sched_setaffinity(thread, {core})
        yield
    finally:
        for thread in pinned:
            os.sched_setaffinity(thread, cores)


class CpuEngine(Engine):
    features: ClassVar[frozenset[str]] = frozenset()  # added to the script's target

    def __init__(self, subject: Subject, variant: str) -> None:
        from ....engine.runtime import compiled, frames  # noqa: F401  (once, not in every fork)

        self._subject, self._variant = subject, variant
        self._call = subject.call
        pool.runtime()

    @classmethod
    def attach(cls, job: Job, as_written: bool, serve: Callable[[Engine], NoReturn]) -> NoReturn:
        variant = job.target.partition(":")[2]
        catch_call(job, cls.features, lambda subject: serve(cls(subject, variant)))

    def outline(self) -> Outline:
        return self._subject.outline()

    def can_fork(self) -> bool:
        return "pyopencl" not in sys.modules

    def hardware(self) -> Hardware:
        return cpu_hardware(self._call.launcher.features)

    @cached_property
    def _replay(self) -> Replay:
        """A fork's own buffers: the script's would be copied page by page, as small pages."""
        return Replay(self._subject.call)

    @property
    def _outputs(self) -> list[np.ndarray]:
        return [array.data for array in self._call.arrays[len(self._call.pipeline.inputs) :]]

    def _schedule(self, text: str | None) -> Call:
        self._call.launcher.release_memory()
        self._call = self._subject.scheduled(text, self._replay.call)
        if not keeps_old_output(self._call.pipeline):
            self._spoil()
        return self._call

    def _spoil(self) -> None:
        for output in self._outputs:
            spoil(output)

    def compile(self, text: str | None) -> float:
        call = self._schedule(text)
        compiled = call.launcher.compiled(call.shapes, call.values)
        return compiled.module.arena_bytes(pool.thread_count()) / _SLOWEST_PAGING

    def run(self) -> float:
        self._replay.reset()
        return self._call.launcher.run_timed(self._call.arrays, self._call.values)

    def steadied(self) -> contextlib.AbstractContextManager[None]:
        workers = pool.runtime().worker_ids(pool.thread_count())
        return a_core_each([] if self.features else [0, *workers])

    def outputs(self) -> list[np.ndarray]:
        return self._outputs

    def reference(self, text: str) -> list[np.ndarray]:
        call = self._subject.scheduled(text, Replay(self._subject.call).call)
        on_host = Launcher(call.pipeline, call.launcher.features - GPU_FEATURES - self.features)
        on_host.run_timed(call.arrays, call.values)
        return [array.data for array in call.arrays[len(call.pipeline.inputs) :]]


ENGINE = CpuEngine
