"""Lowers a pipeline, for one set of shapes, to loops over vectors."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from ...base.errors import HalideError
from ..ir.compiling import compiling
from ..ir.pipeline import Dim, FuncDef, Image, PipelineDef, Scalar, Shape
from ..ir.program import LoweredProgram
from ..ir.stmt import Stmt
from ..ir.verifier import verify
from ..machines.cpu import CpuFeatures
from .instrument.tracing import trace
from .loops.carry import carry_scans
from .loops.flatten import flatten
from .loops.memoize import keep_memoized
from .loops.overlap import overlap_producers
from .loops.partition import partition_loops
from .loops.short_loops import unroll_short_loops
from .loops.streams import prefetch_streams
from .loops.trim import trim_loops
from .loops.unroll import unroll_loops
from .model.arguments import BoundArguments, NeedsValues
from .model.cpu_only import refuse_gpu_loops
from .model.evaluate import evaluate_constant
from .model.funcs import Box, StoredFunc
from .model.inline import Inliner
from .model.oversized import TooLarge, announce, funcs_to_store
from .nests.loop_nests import NestBuilder
from .nests.placement import place_funcs
from .nests.regions import interval_from, is_empty, join
from .nests.skipping import skip_unused
from .nests.summaries import summarize
from .vectors.dot_products import pair_products
from .vectors.forwarding import forward_stores
from .vectors.interleave import interleave_stores
from .vectors.narrow import narrow_arithmetic
from .vectors.paired_gathers import pair_gathers
from .vectors.reductions import hoist_reductions
from .vectors.register_blocking import block_registers
from .vectors.requantize import shorten_requantizing
from .vectors.shifted_loads import align_shifted_loads
from .vectors.shuffle_networks import plan_shuffles
from .vectors.vectorize import vectorize_loops
from .vectors.windows import reduce_windows

Pass = Callable[[LoweredProgram], LoweredProgram]
Region = tuple[tuple[int, int], ...]  # (min, extent) in each dimension

CPU_PASSES: tuple[Pass, ...] = (
    refuse_gpu_loops,
    flatten,  # first, as a storage's mins are not rewritten when its loops are copied
    trim_loops,  # guards become loop bounds, which partitioning can make constant
    partition_loops,  # before unrolling, while each clamp stands once
    unroll_short_loops,  # once partitioning has made their extents constant
    unroll_loops,  # before vectorizing, so that `x % 2` and the like are settled for each copy
    vectorize_loops,
    interleave_stores,
)
# For a whole pipeline on the CPU. Other code, such as a GPU's host part, stays in order.
PIPELINE_PASSES: tuple[Pass, ...] = (
    *CPU_PASSES[:2],
    keep_memoized,  # while the root's statements are still in sequence
    overlap_producers,  # while each loop's body is as it was built
    *CPU_PASSES[2:4],
    reduce_windows,  # once the clamps have gone, and while a window is still a loop
    *CPU_PASSES[4:],
)


def machine_passes(features: frozenset[str]) -> tuple[Pass, ...]:
    """What follows CPU_PASSES once the CPU is known."""
    machine = CpuFeatures(features)
    return (
        partial(hoist_reductions, machine=machine),
        partial(pair_products, machine=machine),  # while products are still written in 32 bits
        narrow_arithmetic,  # before registers are counted
        partial(shorten_requantizing, machine=machine),  # it hides the ranges that narrowing needs
        partial(block_registers, machine=machine),  # while each load is still one node
        partial(carry_scans, machine=machine),
        prefetch_streams,  # once the loops are final, and before wide loads are cut up
        partial(forward_stores, machine=machine),  # once no pass counts a value twice for that
        partial(align_shifted_loads, machine=machine),
        partial(plan_shuffles, machine=machine),
        pair_gathers,  # last, as the back end must find its index unchanged
    )


def lower(
    pipeline: PipelineDef, shapes: Sequence[Shape], values: Sequence[Scalar]
) -> LoweredProgram:
    return run_passes(build_program(pipeline, shapes, values), PIPELINE_PASSES)


def run_passes(program: LoweredProgram, passes: Sequence[Pass]) -> LoweredProgram:
    with compiling():
        for each in passes:
            program = _verified(each(program), getattr(each, "__name__", "a pass"))
    return program


def check_call(pipeline: PipelineDef, shapes: Sequence[Shape], values: Sequence[Scalar]) -> None:
    """What must be checked again when a Param changes, though the code stays the same."""
    arguments = BoundArguments.of_call(pipeline, shapes, values)
    arguments.bake(pipeline.params)
    arguments.check_values(pipeline)


def build_program(
    pipeline: PipelineDef, shapes: Sequence[Shape], values: Sequence[Scalar]
) -> LoweredProgram:
    """Checks the call, and builds scalar loop nests over multi-dimensional storage."""
    check_call(pipeline, shapes, values)
    return build_with_regions(pipeline, BoundArguments.of_call(pipeline, shapes, values))[0]


def build_with_regions(
    pipeline: PipelineDef, arguments: BoundArguments
) -> tuple[LoweredProgram, dict[Image, Region]]:
    """Also gives what the program touches of each buffer."""
    with compiling():
        arguments.check_constraints()
        inliner, builder, body = _build_nests(pipeline, arguments)
        if builder.external.is_exceeded and arguments.bake_the_rest():  # as a bounds query may
            inliner, builder, body = _build_nests(pipeline, arguments)
        builder.external.check()
        program = LoweredProgram(
            pipeline.name,
            skip_unused(body, builder.promised),  # before tracing, which uses every load
            tuple(inliner.buffers[image] for image in pipeline.images),
            (*pipeline.params, *arguments.shifts),
            arguments.baked,
            summarize(pipeline, builder.funcs, builder.whole),
            builder.messages,
            [*builder.remarks, *announce(pipeline, inliner.at_root)],
            tuple(arguments.conditions),
        )
        program = _verified(trace(program, pipeline), "building loop nests")
    return program, _regions(inliner, builder, arguments)


def infer_regions(
    pipeline: PipelineDef,
    requested: Sequence[Region],
    shapes: Mapping[Image, Shape],
    values: Sequence[Scalar],
) -> dict[Image, Region]:
    """What each input and output must cover for the outputs' requested regions."""
    shapes = dict(shapes)
    for func, region in zip(pipeline.outputs, requested, strict=True):
        dims, stride = [], 1
        for first, extent in region:
            dims.append(Dim(first, extent, stride))
            stride *= extent
        shapes.update(dict.fromkeys(func.outputs, tuple(dims)))
    arguments = BoundArguments(shapes, dict(zip(pipeline.params, values, strict=True)))
    with compiling():
        inliner, builder, _ = _build_nests(pipeline, arguments)
    return _regions(inliner, builder, arguments)


def union(first: Region, second: Region) -> Region:
    joined = []
    for pair in zip(first, second, strict=True):
        filled = [each for each in pair if each[1] > 0] or [pair[1]]
        low = min(start for start, _ in filled)
        joined.append((low, max(start + extent for start, extent in filled) - low))
    return tuple(joined)


def _regions(
    inliner: Inliner, builder: NestBuilder, arguments: BoundArguments
) -> dict[Image, Region]:
    """With the elements that are read before the run, and all of each output."""
    shapes, regions = arguments.shapes, {}
    for image, storage in inliner.buffers.items():
        limits = builder.external.limits.get(storage, ((0, -1),) * image.dimensions)
        regions[image] = tuple((low, high - low + 1) for low, high in limits)
        if storage.func is not None:
            asked = tuple((dim.min, dim.extent) for dim in shapes[image])
            regions[image] = union(regions[image], asked)
    for read in (param.element for param in arguments.values if param.element is not None):
        point = [evaluate_constant(each, shapes, arguments.values) for each in read.args]
        regions[read.image] = union(regions[read.image], tuple((int(at or 0), 1) for at in point))
    return regions


def _build_nests(
    pipeline: PipelineDef, arguments: BoundArguments
) -> tuple[Inliner, NestBuilder, Stmt]:
    try:
        return _build_with(pipeline, arguments, frozenset())
    except TooLarge:
        if at_root := funcs_to_store(pipeline):
            with suppress(HalideError):  # the user's own levels may not allow it
                return _build_with(pipeline, arguments, at_root)
        raise


def _build_with(
    pipeline: PipelineDef, arguments: BoundArguments, at_root: frozenset[FuncDef]
) -> tuple[Inliner, NestBuilder, Stmt]:
    while True:
        try:
            inliner = Inliner(pipeline, arguments, at_root)
            funcs = list(inliner.funcs.values())
            place_funcs(funcs)
            outputs: dict[StoredFunc, Box] = {}
            for source in pipeline.outputs:
                func = inliner.funcs[source]
                for image in source.outputs:
                    storage = inliner.buffers[image]
                    box = tuple(map(interval_from, storage.mins, storage.extents))
                    if not is_empty(box):
                        outputs[func] = join(outputs.get(func), box)
            builder = NestBuilder(funcs, arguments)
            return inliner, builder, builder.build(outputs)
        except NeedsValues as needed:
            arguments.settle(needed.params)


def _verified(program: LoweredProgram, after: str) -> LoweredProgram:
    if os.environ.get("LANESCOPE_VERIFY"):
        verify(program, after)
    return program
