"""Lowers a scheduled pipeline to the instructions of a decoupled accelerator core."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ....base.errors import HalideError
from ....base.source import Site
from ...ir.compiling import compiling
from ...ir.pipeline import FuncDef, PipelineDef, Scalar, Shape
from ...ir.program import LoweredProgram, Remark
from ...ir.stmt import Allocate, For, Stmt, map_children, params_in, walk
from ...lower import build_program, run_passes
from ...lower.loops.flatten import flatten
from ...lower.loops.trim import trim_loops
from ...lower.model.cpu_only import refuse_gpu_loops
from ...lower.model.evaluate import evaluate_constant
from ...machines.npu import NpuMachine
from .flags import place_flags
from .isa import NpuKernel
from .nests import with_vector_inside
from .statements import Lowering
from .tiles import cube_homes
from .vectors import OutOfReach


def compile_kernel(
    pipeline: PipelineDef, shapes: Sequence[Shape], values: Sequence[Scalar], machine: NpuMachine
) -> NpuKernel:
    scheduled = build_program(pipeline, shapes, values)
    funcs = {func.name: func for func in pipeline.funcs}
    _pack_tiles(scheduled, funcs)
    program = run_passes(scheduled, (refuse_gpu_loops, flatten, trim_loops, _sink_vector_loops))
    slots = _ring_sizes(pipeline, shapes, values, scheduled)
    with compiling():
        homes = cube_homes(program.body)
        while True:
            try:
                lowering = Lowering(program, funcs, slots, homes, machine)
                break
            except OutOfReach as wrong:
                name = wrong.buffer.name
                homes = {storage: home for storage, home in homes.items() if storage.name != name}
        instructions = place_flags(lowering.emitter.items, machine.core.flag_ids)
    remarks = [
        *(remark for remark in scheduled.remarks if remark.rule != "async_"),
        *_single_buffered(pipeline, slots),
        *lowering.remarks,
        *lowering.missed_cube(),
    ]
    registers = lowering.emitter.registers
    return NpuKernel(
        scheduled, instructions, lowering.buffers, registers, remarks, lowering.on_scalar_unit
    )


def _pack_tiles(program: LoweredProgram, funcs: Mapping[str, FuncDef]) -> None:
    """Drops the padding that keeps rows apart in a CPU's cache."""
    for stmt in walk(program.body):
        if isinstance(stmt, Allocate) and stmt.storage.func:
            storage, func = stmt.storage, funcs[stmt.storage.func]
            if all(dim.alignment is None for dim in func.storage):
                strides, storage.size = list(storage.strides), 1
                for d in (func.args.index(dim.var) for dim in func.storage):
                    strides[d] = storage.size
                    storage.size *= storage.extents[d]
                storage.strides = tuple(strides)


def _sink_vector_loops(program: LoweredProgram) -> LoweredProgram:
    def visit(stmt: Stmt) -> Stmt:
        stmt = map_children(stmt, visit)
        return with_vector_inside(stmt) if isinstance(stmt, For) else stmt

    return replace(program, body=visit(program.body))


def _ring_sizes(
    pipeline: PipelineDef,
    shapes: Sequence[Shape],
    values: Sequence[Scalar],
    program: LoweredProgram,
) -> dict[str, int]:
    given = dict(zip(pipeline.params, values, strict=True))
    bound = dict(zip(pipeline.images, shapes, strict=True))
    sizes = {}
    for func in pipeline.funcs:
        if func.ring_buffer is not None:
            size = evaluate_constant(func.ring_buffer, bound, given)
            if size is None or size < 1:
                cause = f"the ring buffer of `{func.name}` needs a fixed size of at least 1"
                raise HalideError(cause, func.directive_spans.get("ring_buffer"))
            program.baked.update({param: given[param] for param in params_in(func.ring_buffer)})
            sizes[func.name] = int(size)
    return sizes


def _single_buffered(pipeline: PipelineDef, slots: Mapping[str, int]) -> Iterator[Remark]:
    for func in pipeline.funcs:
        if func.is_async and slots.get(func.name, 1) == 1:
            message = (
                f"`{func.name}` has one slot, so its next tile waits until this one has been read;"
                " add hoist_storage and ring_buffer(2)"
            )
            site = Site(func.directive_spans.get("async_", func.span), func.name)
            yield Remark("single-buffered", message, site)
