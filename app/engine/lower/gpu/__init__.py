"""Cuts a program into kernels and the host code that launches them."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace

from ...ir.compiling import compiling
from ...ir.program import LoweredProgram, Remark
from ...ir.stmt import Allocate, For, Produce, Store, walk
from ..loops.flatten import flatten
from ..loops.trim import trim_loops
from ..loops.unroll import check_size
from .atomics import gather_in_local_memory, separate_atomics
from .barriers import insert_barriers
from .coarsen import coarsen_groups
from .host import DevicePlan, cut_kernels
from .interior import specialize_interior
from .kernel import Kernel
from .limits import DeviceLimits
from .nesting import (
    check_nesting,
    count_from_zero,
    join_messages,
    keep_independent_blocks,
    sink_vector_loops,
)
from .pairs import order_selects, reduce_in_pairs
from .placement import check_local_memory, place_allocations, share_local_memory
from .prefetch import prefetch_streams
from .registers import keep_own_elements_in_registers
from .staging import stage_shared_operands
from .straighten import merge_stores, unroll_loops
from .sweeps import fuse_sweeps
from .tables import stage_tables
from .threads import fuse_threads, map_blocks, mark_stages, size_group
from .widen import widen_accesses


def plan_for_device(
    program: LoweredProgram, limits: DeviceLimits, as_written: bool = False
) -> DevicePlan:
    """`program` is from `build_program`.

    Kernels `as_written` have none of our own rewriting, so they show what the schedule asks of any
    compiler. They are for reading, not for running.
    """
    names: Counter[str] = Counter()

    def make_kernel(nest: For) -> Kernel:
        name = _kernel_name(nest)
        names[name] += 1
        flat = trim_loops(flatten(replace(program, body=nest))).body
        if isinstance(flat, For):
            flat = keep_independent_blocks(flat, program.remarks)
        body = sink_vector_loops(count_from_zero(join_messages(flat)))
        check_size(body)
        name += f"_{names[name]}" * (names[name] > 1)
        kernel = Kernel(name, nest.site, body, nest)
        (_lower_as_written if as_written else _lower)(kernel, limits)
        program.remarks.extend(kernel.remarks)
        return kernel

    with compiling():
        check_nesting(program.body)
        program.remarks.extend(_idle_directives(program))
        return cut_kernels(program, make_kernel)


def _idle_directives(program: LoweredProgram) -> list[Remark]:
    remarks = {}
    for stmt in walk(program.body):
        if isinstance(stmt, Produce):
            for directive, is_asked in (("async_", stmt.is_async), ("memoize", stmt.is_memoized)):
                if is_asked:
                    message = f"{directive} has no effect on {stmt.func} in a pipeline for a GPU"
                    remarks[message] = Remark("gpu-idle-directive", message, stmt.site)
    return list(remarks.values())


def _lower_as_written(kernel: Kernel, limits: DeviceLimits) -> None:
    size_group(kernel, limits)
    place_allocations(kernel, limits)
    separate_atomics(kernel, limits)
    kernel.body = mark_stages(kernel.body, kernel.site)
    map_blocks(kernel)
    fuse_threads(kernel)
    unroll_loops(kernel)
    merge_stores(kernel)
    widen_accesses(kernel)


def _lower(kernel: Kernel, limits: DeviceLimits) -> None:
    size_group(kernel, limits)
    place_allocations(kernel, limits)  # while the loops still say who shares what
    share_local_memory(kernel, limits)  # before barriers, which must see arrays that take turns
    separate_atomics(kernel, limits)
    kernel.body = mark_stages(kernel.body, kernel.site)
    insert_barriers(kernel)
    map_blocks(kernel)
    fuse_threads(kernel)
    gather_in_local_memory(kernel, limits)
    order_selects(kernel)
    fuse_sweeps(kernel)
    stage_shared_operands(kernel, limits)  # while unrolled loops still have counters
    coarsen_groups(kernel)
    stage_tables(kernel, limits)
    specialize_interior(kernel)  # before unrolling, while each clamp stands once
    unroll_loops(kernel)
    keep_own_elements_in_registers(kernel)  # once unrolling has made indices constant
    check_local_memory(kernel, limits)
    merge_stores(kernel)
    widen_accesses(kernel)  # no pass before it knows vectors
    reduce_in_pairs(kernel, limits)  # picks bytes from the wide loads
    prefetch_streams(kernel)


def _kernel_name(nest: For) -> str:
    """As Halide has it: `blur_s0` for a first definition, and `blur_s1` for the first update."""
    inner = {stmt.storage for stmt in walk(nest) if isinstance(stmt, Allocate)}
    stores = (s for s in walk(nest) if isinstance(s, Store) and s.writes[0].storage not in inner)
    stage = next((store.stage for store in stores), 0)
    func = re.sub(r"[^A-Za-z0-9]+", "_", nest.site.func or "").strip("_")
    return f"{func if func[:1].isalpha() else 'f' + func}_s{stage}"
