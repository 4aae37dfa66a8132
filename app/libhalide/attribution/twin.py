"""Compiles Halide's LLVM IR once more, with each instruction's own line as its debug line.

Halide can write no debug lines. Our LLVM is of another version, so this twin's machine code is
nearly that of Halide's object. It never runs.
"""

from __future__ import annotations

import re
import signal
from types import ModuleType

import llvmlite.binding as llvm

from ...base import system
from ...base.processes import ChildFailed
from ...engine.runtime import disk_cache, jit
from ...engine.runtime.isa import Isa
from ..process import in_halide
from .llvm_ir import LlvmIr

_MOST_CPU_SECONDS = 20  # it takes about as long as Halide did, which may be minutes
_FIRST_NUMBER = 10_000_000  # for our metadata: above all of Halide's
_DEBUG_UNIT = """
!llvm.dbg.cu = !{{!{0}}}
!{0} = distinct !DICompileUnit(language: DW_LANG_C, file: !{1}, emissionKind: LineTablesOnly)
!{1} = !DIFile(filename: "twin.ll", directory: "")
!{2} = !DISubroutineType(types: !{{}})
!{3} = !{{i32 2, !"Debug Info Version", i32 3}}
!llvm.module.flags = !{{!{3}}}
"""
_SUBPROGRAM = (
    '!{0} = distinct !DISubprogram(name: "f", file: !{2}, type: !{3}, unit: !{1},'
    " spFlags: DISPFlagDefinition)"
)


def with_debug_lines(ir: LlvmIr) -> str:
    """The debug line of an instruction is its index in `ir.lines`."""
    unit, file, type, flag = range(_FIRST_NUMBER, _FIRST_NUMBER + 4)
    lines, added = list(ir.lines), [_DEBUG_UNIT.format(unit, file, type, flag)]
    for scope, indices in enumerate(ir.functions.values(), flag + 1):
        added.append(_SUBPROGRAM.format(scope, unit, file, type))
        lines[indices[0]] = f"{lines[indices[0]].removesuffix('{')}!dbg !{scope} {{"
        for index in indices:
            if index in ir.origins and not lines[index].endswith("["):  # a switch goes on
                lines[index] += f", !dbg !DILocation(line: {index}, scope: !{scope})"
    return "\n".join(lines + added)


def compile_twin(ir: LlvmIr) -> bytes | None:
    """None where our LLVM fails, or takes too long."""
    text = with_debug_lines(ir)
    key = disk_cache.key_of("twin", str(llvm.llvm_version_info), text)
    if (object_code := disk_cache.fetch(key)) is None:
        try:
            object_code = in_halide(_compile, text, _MOST_CPU_SECONDS)
        except ChildFailed as failure:
            if failure.status != -signal.SIGXCPU:
                return None
            object_code = b""  # so that the next run does not wait again
        disk_cache.store(key, object_code)
    return object_code or None


def _compile(hl: ModuleType, text: str, cpu_seconds: int) -> bytes:
    """With the passes that Halide runs."""
    system.limit_cpu_time(cpu_seconds)
    triple = _setting(r'target triple = "(.*)"', text)
    cpu, features = (
        _setting(rf'"halide_{name}", !"(.*)"', text) for name in ("mcpu_target", "mattrs")
    )
    machine = jit.new_machine(Isa(triple, cpu, frozenset(re.findall(r"\+([^,]+)", features))), 3)
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.loop_unrolling = tuning.loop_interleaving = False
    tuning.slp_vectorization = True
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        builder = llvm.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(module, builder)
        return machine.emit_object(module)


def _setting(pattern: str, text: str) -> str:
    found = re.search(pattern, text)
    return found[1] if found else ""
