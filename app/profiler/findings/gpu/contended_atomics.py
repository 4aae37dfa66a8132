"""Many work-items update the same few words of global memory, one at a time."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from ....engine.lower.gpu.atomics import collides
from ..leads import Lead
from .run import GpuRun

RULE = "contended-atomics"

_MANY = 256  # updates of one element in one launch


def find(run: GpuRun) -> Iterator[Lead]:
    for launched in run.kernels:
        kernel = launched.kernel
        atomic = [touch for touch in launched.touches() if touch.store and touch.store.atomic]
        # The compiler counts small integer tables in local memory: that flush never collides.
        contended = [each for each in atomic if each.store and collides(each.store, kernel)]
        if not contended:
            continue
        storage = contended[0].storage
        each_item = max(touch.times for touch in contended if touch.storage is storage)
        updates, size = each_item * kernel.work_items * launched.groups, prod(storage.extents)
        if updates >= _MANY * size:
            yield Lead(
                contended[0].site,
                launched.share * launched.slack,
                f"Work-items queue up to update `{storage.name}`",
                f"{kernel.name} makes {updates:,} atomic updates of global memory to {size:,}"
                f" element{'s' * (size > 1)}: {updates // size:,} each, one after another.",
                "Give each work-group or work-item a partial result with rfactor, and add those"
                " up at the end.",
            )
