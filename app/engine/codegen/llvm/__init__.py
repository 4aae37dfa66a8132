"""Writes a lowered program as LLVM IR.

The entry point is `void ls_entry(ptr thread, ptr slots)`. `slots` holds 64-bit words: the arena's
address, each buffer's address, then each Param. The first word of `thread` is that thread's index.
"""

from __future__ import annotations

from ...ir.compiling import compiling
from ...ir.program import LoweredProgram
from .arena import ArenaPlan
from .functions import LlvmFunction
from .module import ENTRY, IN_ORDER, LlvmModule, ModulePart, ModuleWriter

__all__ = ["ENTRY", "IN_ORDER", "LlvmModule", "ModulePart", "emit_llvm"]


def emit_llvm(program: LoweredProgram, triple: str, features: frozenset[str]) -> LlvmModule:
    with compiling():
        module, arena = ModuleWriter(features), ArenaPlan(program.body)
        LlvmFunction(module, arena).emit_entry(program)
    return LlvmModule(
        triple,
        module.functions,
        module.tasks,
        arena.shared_bytes,
        arena.thread_bytes,
        arena.keeps_results,
    )
