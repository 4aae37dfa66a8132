"""A lowered program as machine code in this process."""

from __future__ import annotations

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..codegen.llvm import ENTRY, LlvmModule, emit_llvm
from ..ir.compiling import compiling
from ..ir.pipeline import LoopKind, PipelineDef, Scalar, Shape
from ..ir.program import LoweredProgram
from ..ir.stmt import For, walk
from ..lower import PIPELINE_PASSES, machine_passes, run_passes
from ..lower.shifting import Changes, build_movable
from . import jit
from .event_ir import with_inline_events
from .isa import Isa, isa_for
from .pool import link
from .versions import Versions

_NO_EFFECT = ("async_", "memoize")  # remarks that a directive has no effect, which no finding shows


@dataclass(eq=False)
class Compiled:
    program: LoweredProgram  # after all passes
    scheduled: LoweredProgram  # before them: scalar, with its loops as the schedule wrote them
    module: LlvmModule
    isa: Isa
    objects: list[bytes]  # one for each of the module's parts
    library: jit.Library
    entry: int
    is_parallel: bool
    compile_seconds: float
    from_disk: int  # how many of the objects came from the disk cache

    @property
    def exports(self) -> list[str]:
        return [part.export for part in self.module.parts]


class CrossCompiled(NamedTuple):
    """An object for any CPU. It is not loaded."""

    program: LoweredProgram
    module: LlvmModule
    isa: Isa
    object_code: bytes


def cross_compile(program: LoweredProgram, isa: Isa) -> CrossCompiled:
    """For what `lower` gives."""
    program = run_passes(program, machine_passes(isa.features))
    module = emit_llvm(program, isa.triple, isa.features)
    return CrossCompiled(program, module, isa, jit.compile_object(module.whole.text, isa)[0])


def cpu_versions(pipeline: PipelineDef, features: frozenset[str], most: int) -> Versions[Compiled]:
    def compile(shapes: Sequence[Shape], values: Sequence[Scalar], changes: Changes) -> Compiled:
        return compile_pipeline(pipeline, shapes, values, isa_for(features), changes)

    return Versions(pipeline, most, compile)


@compiling()  # throughout, so that the nodes are collected once
def compile_pipeline(
    pipeline: PipelineDef,
    shapes: Sequence[Shape],
    values: Sequence[Scalar],
    isa: Isa,
    changes: Changes = frozenset(),
) -> Compiled:
    started = time.perf_counter()
    scheduled, program = build_movable(
        pipeline, shapes, values, changes, lambda each: run_passes(each, PIPELINE_PASSES)
    )
    compiled = compile_program(program, isa)
    for remark in compiled.program.remarks:
        if remark.rule in _NO_EFFECT and (span := remark.site.span):
            warnings.warn_explicit(remark.message, RuntimeWarning, span.file, span.line)
    compiled.scheduled = scheduled
    compiled.compile_seconds = time.perf_counter() - started
    return compiled


@compiling()
def compile_program(
    program: LoweredProgram, isa: Isa, symbols: Mapping[str, int] | None = None
) -> Compiled:
    """For a program that has been through the passes. `symbols` serve its own Invokes."""
    started = time.perf_counter()
    compiled = load_program(run_passes(program, machine_passes(isa.features)), isa, symbols)
    compiled.compile_seconds = time.perf_counter() - started
    return compiled


def load_program(
    program: LoweredProgram, isa: Isa, symbols: Mapping[str, int] | None = None
) -> Compiled:
    """Compiles it exactly as it is."""
    started = time.perf_counter()
    module = emit_llvm(program, isa.triple, isa.features)
    texts = [with_inline_events(part.text, isa.triple) for part in module.parts]
    objects, from_disk = zip(*jit.compile_objects(texts, isa), strict=True)
    library = link(objects, [part.export for part in module.parts], symbols)
    is_parallel = any(
        isinstance(stmt, For) and stmt.kind is LoopKind.PARALLEL for stmt in walk(program.body)
    )
    return Compiled(
        program=program,
        scheduled=program,
        module=module,
        isa=isa,
        objects=list(objects),
        library=library,
        entry=library[ENTRY],
        is_parallel=is_parallel,
        compile_seconds=time.perf_counter() - started,
        from_disk=sum(from_disk),
    )
