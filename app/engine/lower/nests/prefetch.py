"""Loops that ask the cache for what a later iteration will touch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

from ....base.errors import HalideError
from ...ir.build import ZERO, add, div, index, load, mul, substitute
from ...ir.pipeline import Level, LoopKind, Prefetch
from ...ir.specialize import counter
from ...ir.stmt import NOTHING, Fetch, For, Stmt, Storage, block
from ...machines.cpu import CACHE_LINE
from ..model.arguments import BoundArguments
from ..model.funcs import StoredFunc, StoredStage
from .accesses import has_limits, touched_by
from .placement import depth_of
from .regions import Footprint, ends, extent_of, join
from .sliding import OpenLoop


def prefetch(
    request: Prefetch,
    stage: StoredStage,
    footprints: Sequence[Footprint],
    frames: Sequence[OpenLoop],
    placed: Mapping[StoredFunc, tuple[Storage, ...]],
    arguments: BoundArguments,
) -> Stmt:
    depth = depth_of(
        Level(stage.func.source, request.along, stage.index), [f.place for f in frames]
    )
    if depth is None:
        cause = (
            f"a prefetch at `{request.at}` cannot look ahead along `{request.along}`, an inner loop"
        )
        raise HalideError(cause, request.span)
    var = frames[depth - 1].var
    ahead = {var: add(index(var), arguments.number(request.offset, request.span))}
    site = stage.func.site(request.span)
    storages: tuple[Storage, ...] = ()
    boxes = []
    for footprint in footprints:
        for buffer in [] if footprint.is_empty else {footprint.stage.func, *footprint.stage.reads}:
            if isinstance(buffer, StoredFunc) and buffer.source is request.target:
                storages = buffer.storages if buffer.is_output else placed.get(buffer, ())
            elif isinstance(buffer, Storage) and buffer.image is request.target:
                storages = (buffer,)
            else:
                continue
            boxes += touched_by(footprint, buffer)
    if not boxes or not all(map(has_limits, boxes)):
        return NOTHING
    box = reduce(join, boxes)
    fetches = []
    for storage in storages:
        steps = [CACHE_LINE // storage.type.bytes if d == 0 else 1 for d in range(len(box))]
        counts = [
            div(add(extent_of(each), step - 1), step) for each, step in zip(box, steps, strict=True)
        ]
        counters = [counter(f"{storage.name}.prefetch{d}", ZERO, n) for d, n in enumerate(counts)]
        at = tuple(
            add(substitute(ends(each)[0], ahead), mul(index(counted), step))
            for each, counted, step in zip(box, counters, steps, strict=True)
        )
        body: Stmt = Fetch(load(storage, at, site), site)
        for counted, count in zip(counters, counts, strict=True):
            body = For(counted, ZERO, count, LoopKind.SERIAL, body, site, "never")
        fetches.append(body)
    return block(fetches)
