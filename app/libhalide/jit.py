"""Runs a recipe under Halide's JIT, in another process and on copies of the buffers."""

from __future__ import annotations

import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..base import system
from ..engine.ir.pipeline import Scalar
from ..engine.machines.cpu import PAGE
from ..engine.runtime.arrays import HostArray
from .externs import load_externs
from .process import HalideJob
from .recipes import HalideObject, Recipe, Serialized


class JitRuns(NamedTuple):
    seconds: list[float]  # of each run, with Halide's Python binding
    outputs: list[np.ndarray]  # as the first run left them
    printed: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.seconds[1:] or self.seconds)


class _Copy(NamedTuple):
    """A buffer that pickles with its strides, and its place in a page."""

    memory: np.ndarray
    page_offset: int
    first: int  # the offset of the element at the minimum coordinates
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    mins: list[int]


class JitJob(HalideJob[JitRuns]):
    """Compiles at once. When told to finish, it runs once, and then again for about `seconds`.

    With `profile`, each run prints the report of Halide's profiler.
    """

    def __init__(
        self,
        recipe: Recipe,
        arrays: Sequence[HostArray],
        values: Sequence[Scalar],
        seconds: float = 0.0,
        profile: bool = False,
    ) -> None:
        self._gate = tempfile.NamedTemporaryFile()  # noqa: SIM115
        system.lock(self._gate.fileno())
        copies = list(map(_copy, arrays))
        super().__init__(_run, recipe, copies, list(values), seconds, profile, self._gate.name)

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self._gate.close()

    def finish(self) -> JitRuns:
        system.unlock(self._gate.fileno())
        return self.result()._replace(printed=self.printed())


def run_jit(
    recipe: Recipe,
    arrays: Sequence[HostArray],
    values: Sequence[Scalar],
    seconds: float = 0.0,
    profile: bool = False,
) -> JitRuns:
    with JitJob(recipe, arrays, values, seconds, profile) as job:
        return job.finish()


def _copy(array: HostArray) -> _Copy:
    data = array.data
    low, high = byte_bounds(data)
    corner = np.flip(
        data[None], tuple(axis for axis, step in enumerate(data.strides, 1) if step < 0)
    )
    flat = np.lib.stride_tricks.as_strided(corner, [(high - low) // data.itemsize], [data.itemsize])
    mins = [dim.min for dim in array.shape]
    first = data.ctypes.data - low
    return _Copy(flat.view(np.uint8), low % PAGE, first, data.dtype, data.shape, data.strides, mins)


def _restored(copy: _Copy) -> np.ndarray:
    block = np.empty(copy.memory.size + PAGE, np.uint8)
    memory = block[(copy.page_offset - block.ctypes.data) % PAGE :][: copy.memory.size]
    memory[:] = copy.memory
    dtype = np.dtype("Q") if copy.dtype == np.uint64 else copy.dtype  # Halide refuses "L"
    return np.ndarray(copy.shape, dtype, memory, copy.first, copy.strides)


def _run(
    hl: ModuleType,
    recipe: Recipe,
    copies: list[_Copy],
    values: list[Scalar],
    seconds: float,
    profile: bool,
    gate: str,
) -> JitRuns:
    os.environ.pop("HL_TRACE_FILE", None)  # the program's own run wrote it
    if isinstance(recipe, Serialized) and recipe.externs:
        load_externs(recipe.externs, for_all=True)
    built = recipe.build(hl)
    target = hl.Target(recipe.target).without_feature(hl.TargetFeature.NoRuntime)
    target.set_feature(hl.TargetFeature.ProfileByTimer, False)
    target.set_feature(hl.TargetFeature.Profile, profile)
    function = built.pipeline.compile_to_callable(built.arguments, target)
    arrays = list(map(_restored, copies))
    buffers = [_buffer(hl, array, copy.mins) for array, copy in zip(arrays, copies, strict=True)]
    scalars = sum(each.kind == hl.ArgumentKind.InputScalar for each in built.arguments)
    inputs = len(built.arguments) - scalars
    arguments = *buffers[:inputs], *values[:scalars], *buffers[inputs:]
    uses_gpu = target.has_gpu_feature()

    def run() -> float:
        started = time.perf_counter()
        function(*arguments)
        if uses_gpu:
            buffers[-1].device_sync()
        return time.perf_counter() - started

    with open(gate, "rb") as file:
        system.lock(file.fileno())
    times = [run()]
    for buffer in buffers[inputs:]:
        buffer.copy_to_host()
    outputs = [array.copy() for array in arrays[inputs:]]
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        times.append(run())
    return JitRuns(times, outputs)


def _buffer(hl: ModuleType, array: np.ndarray, mins: list[int]) -> HalideObject:
    buffer = hl.Buffer(array)
    if mins:
        buffer.set_min(mins)
    buffer.set_host_dirty(True)
    return buffer
