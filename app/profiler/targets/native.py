"""What targets share whose code runs on this machine's cores."""

from __future__ import annotations

from abc import abstractmethod

from ...engine.ir.program import Text
from ...engine.machines.cpu import CpuFeatures
from ...engine.runtime.isa import isa_for
from ...engine.runtime.pool import thread_count
from ..calls import Call
from ..executable import Hardware
from ..recorders import Recorder
from ..recorders.native import NativeExecutable
from ..recorders.threads import ThreadRecorder
from ..recording.machine import cpu_name
from .base import Target


class NativeTarget(Target):
    @abstractmethod
    def compile(self, call: Call, threads: int | None = None) -> NativeExecutable:
        """With no `threads`, it gets those that the environment asks for."""

    @abstractmethod
    def serve(self, call: Call) -> float | None:
        """Runs one of the program's own calls. Gives its seconds, if it ran `compile`'s code."""

    @abstractmethod
    def arm_assembly(self, call: Call) -> Text:
        """The same compiler's code for AArch64, which is not run."""

    def recorder(self, call: Call) -> Recorder:
        return ThreadRecorder(call, self)

    def hardware(self, call: Call) -> Hardware:
        isa, threads = isa_for(call.features), thread_count()
        machine = CpuFeatures(isa.features)
        name = f"{cpu_name()} ({isa.cpu}), {threads} thread{'s' * (threads > 1)}"
        registers = machine.vector_registers
        return Hardware("cpu", name, threads, machine.vector_bytes, vector_registers=registers)
