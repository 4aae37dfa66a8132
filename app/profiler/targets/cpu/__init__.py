"""The `cpu` target: our compiler's code on this machine, vectorised and threaded."""

from __future__ import annotations

from ....engine.ir.program import Text
from ....engine.lower import lower
from ....engine.runtime.compiled import cross_compile
from ....engine.runtime.disassembly import disassemble_parts
from ....engine.runtime.isa import isa_named
from ....engine.runtime.pool import runtime
from ...calls import Call
from ..native import NativeTarget
from .executable import CpuExecutable


class CpuTarget(NativeTarget):
    def warm_up(self) -> list[int]:
        runtime()
        return []

    def prepare(self, call: Call) -> None:
        call.launcher.compiled(call.shapes, call.values)

    def compile(self, call: Call, threads: int | None = None) -> CpuExecutable:
        call.launcher.release_memory()
        return CpuExecutable(call, call.launcher.compiled(call.shapes, call.values), threads)

    def serve(self, call: Call) -> float:
        return call.launcher.run_timed(call.arrays, call.values)

    def arm_assembly(self, call: Call) -> Text:
        program = lower(call.pipeline, call.shapes, call.values)
        compiled = cross_compile(program, isa_named(call.features | {"arm"}))
        return disassemble_parts([compiled.object_code], [compiled.module.whole]).text


TARGET = CpuTarget
