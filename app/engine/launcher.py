"""Runs a pipeline, compiling it for each new set of sizes. LLVM loads at the first compile."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from . import interception
from .ir.compiling import compiling
from .ir.pipeline import PipelineDef, Scalar, Shape
from .runtime import residency
from .runtime.arrays import HostArray
from .runtime.opencl import GPU_FEATURES

if TYPE_CHECKING:
    from .runtime.compiled import Compiled
    from .runtime.frames import Frame
    from .runtime.versions import Versions

PROFILE_FEATURES = frozenset({"profile", "profile_by_timer"})
MAX_VERSIONS = 32  # of one pipeline's code, kept in memory


class Launcher:
    """One for each unchanged pipeline. Several Python threads may call it at once."""

    def __init__(
        self, pipeline: PipelineDef, features: frozenset[str] = frozenset(), origin: object = None
    ) -> None:
        """`features` holds the tokens of a Halide target string, such as "host" or "avx2".

        `origin` is what the language compiled, for whoever takes the calls.
        """
        self.pipeline, self.features, self.origin = pipeline, features, origin
        self.uses_gpu = bool(features & GPU_FEATURES)
        self._wants_profile = bool(features & PROFILE_FEATURES)
        self._has_float_params = any(param.type.is_float for param in pipeline.params)
        self._versions: Versions[Compiled] | None = None
        self._idle: deque[Frame] = deque()  # as many as there have been calls at once
        self._run_on_gpu: Callable[[Sequence[HostArray], Sequence[Scalar]], None] | None = None

    def run(self, arrays: Sequence[HostArray], values: Sequence[Scalar]) -> None:
        """The arrays follow `pipeline.images`, and the values `pipeline.params`."""
        profile = interception.active
        if profile is None and self._wants_profile and interception.for_profile_feature:
            profile = interception.for_profile_feature()
        if profile is None:
            self.run_plainly(arrays, values)
        else:
            profile.take(self, arrays, values)

    def run_plainly(self, arrays: Sequence[HostArray], values: Sequence[Scalar]) -> None:
        if self.uses_gpu:
            if self._run_on_gpu is None:
                from .runtime.opencl.runner import DeviceRunner  # PyOpenCL is slow to load

                self._run_on_gpu = DeviceRunner(self.pipeline, self.features)
            self._run_on_gpu(arrays, values)
            return
        frame = self._frame(arrays, values)
        try:
            frame.run()
        finally:
            self._idle.append(frame)

    def run_timed(self, arrays: Sequence[HostArray], values: Sequence[Scalar]) -> float:
        """Runs on the CPU, and returns the seconds spent in generated code."""
        frame = self._frame(arrays, values)
        try:
            return frame.run_timed()
        finally:
            self._idle.append(frame)

    def compiled(self, shapes: Sequence[Shape], values: Sequence[Scalar]) -> Compiled:
        """Checks a call, and gives the CPU code for it."""
        if self._versions is None:
            with compiling():  # or a fork's child could find one of these half imported, and hang
                from .runtime import frames  # noqa: F401
                from .runtime.compiled import cpu_versions  # the compiler and LLVM are slow to load

            self._versions = cpu_versions(self.pipeline, self.features, MAX_VERSIONS)
        return self._versions.get(shapes, values)

    def release_memory(self) -> None:
        """Frees the arenas. The next call makes a new one."""
        self._idle.clear()

    def _frame(self, arrays: Sequence[HostArray], values: Sequence[Scalar]) -> Frame:
        """A frame that is ready for this call, and that no other thread has."""
        if residency.copies.data:  # type: ignore[attr-defined]  # the set itself is slower to test
            inputs = len(self.pipeline.inputs)
            residency.before_host_run(arrays[:inputs], arrays[inputs:])
        try:
            frame = self._idle.pop()
        except IndexError:
            frame = None
        if not frame or [a.shape for a in arrays] != frame.shapes or list(values) != frame.values:
            return self._refit(frame, arrays, values)
        frame.set_arrays(arrays)
        if self._has_float_params and 0 in values:  # -0.0 equals 0.0
            frame.set_call(arrays, values)
        return frame

    def _refit(
        self, frame: Frame | None, arrays: Sequence[HostArray], values: Sequence[Scalar]
    ) -> Frame:
        compiled = self.compiled([array.shape for array in arrays], values)
        if frame is not None and frame.compiled is compiled:
            frame.set_call(arrays, values)
            return frame
        from .runtime.frames import Frame  # which `compiled` has loaded

        return Frame(compiled, arrays, values, arena_of=frame)
