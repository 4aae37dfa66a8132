"""Runs one pipeline on a device, compiling it for each new set of sizes."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache

from ...ir.pipeline import PipelineDef, Scalar, Shape
from ...lower.shifting import Changes
from ..arrays import HostArray
from ..versions import Versions
from . import GPU_FEATURES
from .devices import Device, choose_device, require_own_drivers
from .executable import DevicePipeline

MAX_VERSIONS = 16
_API_NAMES = {"cuda": "CUDA", "d3d12compute": "Direct3D 12", "webgpu": "WebGPU"}


class DeviceRunner:
    def __init__(
        self, pipeline: PipelineDef, features: frozenset[str], device: Device | None = None
    ) -> None:
        self.pipeline, self.features = pipeline, features
        self.device = device or choose_device()
        self._versions = Versions(pipeline, MAX_VERSIONS, self._compile)

    def __call__(self, arrays: Sequence[HostArray], values: Sequence[Scalar]) -> None:
        require_own_drivers()
        if note := self.substitution_note():
            _say_once(note)
        self.executable([array.shape for array in arrays], values).run(arrays, values)

    def substitution_note(self) -> str | None:
        """What to tell a script that asked for another GPU interface."""
        asked = sorted(self.features & GPU_FEATURES - {"opencl"})
        if not asked:
            return None
        names = " and ".join(_API_NAMES.get(api, api.capitalize()) for api in asked)
        return f"The script asks for {names}; it runs through OpenCL on {self.device.name}."

    def executable(self, shapes: Sequence[Shape], values: Sequence[Scalar]) -> DevicePipeline:
        former, found = self._versions.latest, self._versions.get(shapes, values)
        if former and former is not found:
            former.release_memory()
        return found

    def _compile(
        self, shapes: Sequence[Shape], values: Sequence[Scalar], changes: Changes
    ) -> DevicePipeline:
        return DevicePipeline(self.pipeline, shapes, values, self.device, self.features, changes)


@cache
def _say_once(note: str) -> None:
    print(f"lanescope: {note}", file=sys.stderr)
