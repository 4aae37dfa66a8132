"""The targets `halide:opencl` and `halide:cuda`: Halide's kernels, on Halide's own runtime."""

from __future__ import annotations

import ctypes
import os
from dataclasses import replace
from functools import cached_property

from ....base.environment import with_variables
from ....base.errors import LanescopeError
from ....engine.runtime.nvidia.cupti import INSTALL
from ....engine.runtime.opencl import GPU_FEATURES
from ....engine.runtime.opencl.devices import DEVICE_VARIABLE, Device, choose_device
from ....libhalide.installation import require_halide
from ....libhalide.runtime import DEVICE_VARIABLES
from ...calls import Call
from ...executable import Hardware
from ...options import Options
from ...settings import CounterSettings
from ..opencl import OpenClTarget
from ..opencl.executable import hardware_of
from . import HalideTarget
from .executable import HalideExecutable, recipe_of
from .kernel_time import has_cupti


class _DeviceTarget(HalideTarget):
    known_settings = CounterSettings._fields

    def variables(self) -> dict[str, str]:
        """Other features that the user asks for stay."""
        variables = {}
        for name in ("HL_JIT_TARGET", "HL_TARGET"):
            words = (os.environ.get(name) or "host").split("-")
            variables[name] = "-".join(
                [*(word for word in words if word not in GPU_FEATURES), *self.features]
            )
        return variables

    def compile(self, call: Call, threads: int | None = None) -> HalideExecutable:
        with with_variables(self.variables()):
            executable = super().compile(call if call.recipe else self.adapted(call), threads)
        executable.further_notes += self.notes(call)
        return executable

    def notes(self, call: Call) -> list[str]:
        if call.recipe is None or self.features <= set(call.recipe.target.split("-")):
            return []
        return [
            f"The program compiled this pipeline for {recipe_of(call).target}. To follow"
            f" {self.traits.name} it must use get_jit_target_from_environment()."
        ]

    def _hardware_of(self, device: Device) -> Hardware:
        found = hardware_of(device)
        description = f"Halide {require_halide()} on {found.description}"
        return replace(found, description=description, knows_sizes=False)


class HalideOpenClTarget(_DeviceTarget):
    features = frozenset({"opencl"})
    variants = OpenClTarget.variants

    def variables(self) -> dict[str, str]:
        return super().variables() | self._device_variables

    @cached_property
    def _device_variables(self) -> dict[str, str]:
        """The device of the target `opencl`, unless only Halide's own variables name one."""
        is_named = self.variant or os.environ.get(DEVICE_VARIABLE)
        if not is_named and any(map(os.environ.get, DEVICE_VARIABLES)):
            return {}
        device = choose_device(self.variant)
        number = device.handle.platform.get_devices().index(device.handle)
        return dict(zip(DEVICE_VARIABLES, (device.platform, "", str(number)), strict=True))

    def hardware(self, call: Call) -> Hardware:
        return self._hardware_of(choose_device(self.variant))


class HalideCudaTarget(_DeviceTarget):
    features = frozenset({"cuda"})

    def __init__(self, variant: str, options: Options) -> None:
        super().__init__(variant, options)
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise LanescopeError(
                "halide:cuda needs NVIDIA's driver, and libcuda.so.1 is not installed",
                remedy="Install the driver, or use halide:opencl, which runs on any device.",
            ) from None

    def hardware(self, call: Call) -> Hardware:
        """NVIDIA's driver describes the card through OpenCL too."""
        found = self._hardware_of(choose_device("NVIDIA"))
        if has_cupti():
            return found
        without = f"timing whole calls, as kernel times need `{INSTALL}`"
        return replace(found, description=f"{found.description}, {without}")
