"""Copies a small look-up table into local memory, where a work-group reads it many times over.

A warp's scattered load from global memory takes a cycle for every few lines that it touches. Local
memory serves 32 banks at once, wherever the words lie.
"""

from __future__ import annotations

from dataclasses import replace

from ...ir import build
from ...ir.expr import const
from ...ir.pipeline import LoopKind
from ...ir.program import Remark
from ...ir.stmt import (
    For,
    Invoke,
    Stmt,
    Storage,
    Store,
    Variable,
    Write,
    block,
    children,
    expressions,
    written_in,
)
from ...ir.types import I32
from .kernel import LOCAL_BARRIER, WORD_BYTES, Kernel, guarded, loads, origin, padded_bytes
from .limits import DeviceLimits
from .placement import redirected

_MOST_BYTES_A_THREAD = 128  # more would keep other groups off the multiprocessor
_FEWEST_READS = 4  # of each entry, by one group


def stage_tables(kernel: Kernel, limits: DeviceLimits) -> None:
    written = written_in(kernel.body)
    for storage in kernel.buffers():
        room = min(_MOST_BYTES_A_THREAD * kernel.work_items, limits.local_bytes // 2)
        if storage in written or kernel.local_bytes + padded_bytes(storage) > room:
            continue
        reads = kernel.work_items * _look_ups(kernel.body, storage)
        if not origin(storage) and reads >= _FEWEST_READS * storage.size > 0:
            _stage(kernel, storage)


def _look_ups(stmt: Stmt, storage: Storage) -> int:
    own = loads(e.plain for e in expressions(stmt))
    count = sum(load.storage is storage and bool(load.args[0].reads) for load in own)
    inner = sum(_look_ups(child, storage) for child in children(stmt))
    return count + inner * (stmt.var.high + 1 if isinstance(stmt, For) else 1)


def _stage(kernel: Kernel, storage: Storage) -> None:
    site, width = kernel.site, WORD_BYTES // storage.type.bytes
    words = padded_bytes(storage) // WORD_BYTES
    table = replace(storage, name=f"{storage.name}_table", image=None, size=words * width)
    kernel.local[table] = site
    rounds = -(-words // kernel.work_items)
    var = Variable("part", 0, rounds - 1)
    word = build.add(build.mul(build.index(var), kernel.work_items), kernel.thread_number())
    places = [(build.add(build.mul(word, width), lane),) for lane in range(width)]
    copy = Store(tuple(Write(table, at, build.load(storage, at)) for at in places), site)
    some = guarded(build.lt(word, words), copy, site)
    loop = For(var, build.ZERO, const(I32, rounds), LoopKind.UNROLLED, some, site)
    body = redirected(kernel.body, {storage: (table, build.ZERO)})
    kernel.body = block([loop, Invoke(LOCAL_BARRIER, (), site), body])
    message = f"{kernel.name} keeps a copy of {storage.name} in local memory"
    kernel.remarks.append(Remark("gpu-staged", message, site))
