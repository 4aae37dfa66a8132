"""Halide's code on a GPU, timed as the target `opencl` times ours: by its kernels."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from functools import cached_property

from ....base.environment import with_variables
from ....engine.runtime.nvidia import activity
from ....engine.runtime.nvidia.cupti import CountersError, library_paths
from ....libhalide.compiler import CompiledRecipe
from ....libhalide.loading import PipelineFrame, link_pipeline
from ....libhalide.runtime import halide_runtime
from ....libhalide.statement import LoweredStatement
from ...calls import Call
from .executable import HalideExecutable
from .kernels import computes_on_host


def timed_by_kernels(call: Call, compiled: CompiledRecipe) -> HalideExecutable:
    """Where the host computes some Funcs too, the time is that of the whole call."""
    assert compiled.listings
    if not computes_on_host(LoweredStatement(compiled.listings.conceptual_statement)):
        if compiled.calls("halide_opencl_run"):
            return _OnOpenCl(call, compiled)
        if compiled.calls("halide_cuda_run") and has_cupti():
            return _OnCuda(call, compiled)
    return HalideExecutable(call, compiled)


def has_cupti() -> bool:
    try:
        return bool(library_paths())
    except CountersError:
        return False


class _OnOpenCl(HalideExecutable):
    def __init__(self, call: Call, compiled: CompiledRecipe) -> None:
        super().__init__(call, compiled)
        self._runtime = halide_runtime(compiled.target, keeps_events=True)

    @cached_property
    def frame(self) -> PipelineFrame:
        compiled, call, runtime = self.compiled, self.call, self._runtime
        with with_variables(self._device):
            library = link_pipeline(compiled, linked_to=runtime)
            return PipelineFrame(compiled, library, call.arrays, call.values, self.threads, runtime)

    def run(self, runs: int = 1) -> float:
        events = self._runtime.kernel_events
        events.take()  # of a run that failed
        whole = super().run(runs)
        return sum(events.take()) / 1e9 or whole


class _OnCuda(HalideExecutable):
    def run(self, runs: int = 1) -> float:
        seconds: list[float] = []
        with ExitStack() as stack:
            with suppress(CountersError):  # as under a driver that is older than CUPTI
                seconds = stack.enter_context(activity.kernel_seconds())
            whole = super().run(runs)
        return sum(seconds) or whole
