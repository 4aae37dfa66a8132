"""What is a directive, and of which kind. The names are those of Halide's Python."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ..engine.ir.pipeline import LoopKind


class DirectiveKind(NamedTuple):
    subject: Literal["stage", "func", "dimension"]
    returns: Literal["subject", "func", "branch", "nothing"] = "subject"
    is_kept: bool = False  # it stays in force when a schedule is replaced


_BY_KIND = {
    DirectiveKind("stage"): """
        split fuse rename reorder tile serial parallel vectorize unroll
        partition never_partition never_partition_all always_partition always_partition_all
        allow_race_conditions atomic compute_with prefetch hexagon
        gpu gpu_blocks gpu_threads gpu_lanes gpu_tile gpu_single_thread
    """,
    DirectiveKind("stage", "func"): "rfactor",
    DirectiveKind("stage", "branch"): "specialize",
    DirectiveKind("stage", "nothing"): "specialize_fail unscheduled",
    DirectiveKind("func"): """
        compute_at compute_root compute_inline store_at store_root hoist_storage hoist_storage_root
        store_in async_ ring_buffer memoize align_bounds align_extent
        align_storage bound_storage fold_storage reorder_storage copy_to_device copy_to_host
    """,
    DirectiveKind("func", "func"): "in_ clone_in",
    DirectiveKind("func", is_kept=True): """
        bound bound_extent trace_loads trace_stores trace_realizations add_trace_tag
    """,
    DirectiveKind("dimension", is_kept=True): "set_min set_extent set_stride set_bounds",
}
DIRECTIVES = {name: kind for kind, names in _BY_KIND.items() for name in names.split()}
REPLACED = frozenset(name for name, kind in DIRECTIVES.items() if not kind.is_kept)

# The directive that makes a loop of each kind.
MARKS = {
    LoopKind.SERIAL: "serial",
    LoopKind.PARALLEL: "parallel",
    LoopKind.VECTORIZED: "vectorize",
    LoopKind.UNROLLED: "unroll",
    LoopKind.GPU_BLOCK: "gpu_blocks",
    LoopKind.GPU_THREAD: "gpu_threads",
    LoopKind.GPU_LANE: "gpu_lanes",
}
ENUMS = frozenset(
    {"DeviceAPI", "LoopAlignStrategy", "MemoryType", "Partition"}
    | {"PrefetchBoundStrategy", "TailStrategy"}
)
