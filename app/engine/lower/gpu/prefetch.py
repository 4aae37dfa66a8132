"""Asks L2 for what a long loop will load two iterations later, where threads are few.

DRAM is busy only with megabytes in flight. A few thousand threads cannot hold that in registers.
"""

from __future__ import annotations

from dataclasses import replace

from ...ir import build
from ...ir.expr import Expr, Op
from ...ir.stmt import Fetch, For, Stmt, Store, block, expressions, map_children, sequence
from .kernel import Kernel, loads
from .straighten import split_index

_MOST_THREADS = 32 << 10
_AHEAD = 2  # iterations
_FEWEST_LOADS, _FEWEST_ITERATIONS = 8, 8
_SECTOR_BYTES = 32


def prefetch_streams(kernel: Kernel) -> None:
    if kernel.groups * kernel.work_items > _MOST_THREADS:
        return
    buffers = set(kernel.buffers())

    def visit(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, For) or not all(isinstance(s, Store) for s in sequence(stmt.body)):
            return map_children(stmt, visit)
        if (build.as_int(stmt.extent) or 0) < _FEWEST_ITERATIONS:
            return stmt
        sectors: dict[object, Expr] = {}
        for load in loads(e for store in sequence(stmt.body) for e in expressions(store)):
            storage, index = load.storage, load.args[0]
            if storage in buffers and stmt.var in index.free and not index.reads:
                first = index.args[0] if index.op is Op.RAMP else index
                base, offset = split_index(first)
                sector = storage, base, offset * storage.type.bytes // _SECTOR_BYTES
                sectors.setdefault(sector, build.load(storage, (first.plain,)))
        if len(sectors) < _FEWEST_LOADS:
            return stmt
        later = {stmt.var: build.minimum(build.add(build.index(stmt.var), _AHEAD), stmt.var.high)}
        fetches = [Fetch(build.substitute(load, later), stmt.site) for load in sectors.values()]
        return replace(stmt, body=block([*fetches, stmt.body]))

    kernel.body = visit(kernel.body)
