"""The `opencl` target: a GPU, or any other OpenCL device.

Times come from the events of plain runs. On NVIDIA devices one further run, of kernels that take
time stamps, gives a lane for each multiprocessor.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from ...calls import Call
from ...executable import Executable, Hardware
from ...options import Options
from ...recorders import Recorder
from ...settings import CounterSettings
from ..base import Target

if TYPE_CHECKING:
    from ....engine.launcher import Launcher
    from ....engine.runtime.opencl.commands import CommandLog
    from ....engine.runtime.opencl.executable import DevicePipeline
    from ....engine.runtime.opencl.runner import DeviceRunner


class OpenClTarget(Target):
    """OpenCL loads with the first pipeline, so a plain PyOpenCL program starts as it does alone."""

    features = frozenset({"opencl"})
    known_settings = CounterSettings._fields

    def __init__(self, variant: str, options: Options) -> None:
        super().__init__(variant, options)
        self._runners: weakref.WeakKeyDictionary[Launcher, DeviceRunner] = (
            weakref.WeakKeyDictionary()
        )
        self._known: weakref.WeakKeyDictionary[DevicePipeline, CommandLog]
        self._known = weakref.WeakKeyDictionary()
        if variant:
            from ....engine.runtime.opencl.devices import choose_device

            choose_device(variant)

    @classmethod
    def variants(cls) -> list[str]:
        from ....engine.runtime.opencl.devices import all_devices

        names = [device.name for device in all_devices()]
        return [name if names.count(name) == 1 else str(n) for n, name in enumerate(names)]

    def recorder(self, call: Call) -> Recorder:
        from .recorder import OpenClRecorder

        builds = self._known[self._built(call)]
        note = self._runners[call.launcher].substitution_note()
        return OpenClRecorder(call, self._built, builds, note, self.options)

    def compile(self, call: Call) -> Executable:
        from .executable import OpenClExecutable

        return OpenClExecutable(call, self._built(call))

    def hardware(self, call: Call) -> Hardware:
        from ....engine.runtime.opencl.devices import choose_device
        from .executable import hardware_of

        return hardware_of(choose_device(self.variant))

    def _built(self, call: Call) -> DevicePipeline:
        from ....engine.runtime.opencl.commands import CommandLog, logging_to
        from ....engine.runtime.opencl.devices import choose_device
        from ....engine.runtime.opencl.runner import DeviceRunner

        launcher = call.launcher
        if launcher not in self._runners:
            device = choose_device(self.variant)
            self._runners[launcher] = DeviceRunner(launcher.pipeline, launcher.features, device)
        builds = CommandLog()
        with logging_to(builds):
            executable = self._runners[launcher].executable(call.shapes, call.values)
        self._known.setdefault(executable, builds)
        return executable


TARGET = OpenClTarget
