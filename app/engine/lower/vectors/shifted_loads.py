"""Takes a stencil's overlapping vectors out of aligned ones, where a register fills a cache line.

    f[x + 1] + f[x + 2]    =>    a = f[x], b = f[x + 16]; (a, b)[1:17] + (a, b)[2:18]

There every unaligned load touches two lines, and costs as much as two loads. Only an internal
buffer is known to start on a line, and only it may be read past its end: see OVERREAD.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from ...ir.build import Args, add
from ...ir.expr import Expr, postorder, rewrite, with_args
from ...ir.linear import from_terms, lowest, terms_of
from ...ir.program import LoweredProgram
from ...ir.stmt import (
    Stmt,
    Storage,
    Store,
    block,
    expressions,
    map_children,
    map_expressions,
    sequence,
    written_in,
)
from ...ir.typical import typical
from ...ir.vectors import dense_load, is_dense_load, is_vector_of_data, shuffle
from ...machines.cpu import CACHE_LINE, CpuFeatures

_LEAST_SAVING = 2  # touches of a line


def align_shifted_loads(program: LoweredProgram, machine: CpuFeatures) -> LoweredProgram:
    def visit(stmt: Stmt) -> Stmt:
        parts: list[Stmt] = []
        for is_store, group in groupby(sequence(stmt), lambda each: isinstance(each, Store)):
            run = list(group)
            parts += _aligned(run, machine) if is_store else [map_children(s, visit) for s in run]
        return block(parts)

    if machine.vector_bytes < CACHE_LINE:
        return program
    return replace(program, body=visit(program.body))


def _aligned(stores: list[Stmt], machine: CpuFeatures) -> list[Stmt]:
    written = written_in(block(stores))
    roots = [e.plain for store in stores for e in expressions(store)]
    rows: dict[tuple[Storage, Expr], dict[Expr, int]] = {}
    for e in postorder(roots, enter=lambda e: _may_hold_one(e, written)):
        if is_dense_load(e) and _fills_lines(e, machine) and not e.args[0].reads:
            offset, terms = terms_of(e.args[0].args[0])
            rows.setdefault((e.storage, from_terms(0, terms)), {})[e] = offset
    skips = {e: n for (_, base), loads in rows.items() for e, n in _skips(base, loads)}

    def visit(e: Expr, args: Args) -> Expr:
        if e.plain not in skips:
            return with_args(e, args)
        first, skipped, lanes = e.args[0].args[0], skips[e.plain], CACHE_LINE // e.type.bytes
        starts = range(-skipped, e.type.lanes, lanes)
        lines = [dense_load(e.storage, add(first, start), lanes, e.site) for start in starts]
        return shuffle(lines, range(skipped, skipped + e.type.lanes), e.site)

    done: dict[Expr, Expr] = {}
    return [
        map_expressions(store, lambda e: rewrite(e, visit, done, is_vector_of_data))
        if skips
        else store
        for store in stores
    ]


def _may_hold_one(e: Expr, written: set[Storage]) -> bool:
    return e.type.lanes > 1 and any(not s.image and s not in written for s in e.reads)


def _fills_lines(e: Expr, machine: CpuFeatures) -> bool:
    is_whole = e.type.bytes * e.type.lanes % CACHE_LINE == 0
    return is_whole and not e.type.is_bool and not machine.shuffles_in_blocks(e.type)


def _skips(base: Expr, loads: Mapping[Expr, int]) -> Iterator[tuple[Expr, int]]:
    """How far into its line each load starts, in a typical iteration. None unless that repays."""
    if len(loads) < 2 or not base.free:  # at constant addresses, LLVM keeps them in registers
        return
    lanes, phase = CACHE_LINE // next(iter(loads)).type.bytes, typical(base)
    touches, lines = 0, set()
    for e, offset in loads.items():
        for first in range(phase + offset, phase + offset + e.type.lanes, lanes):
            touched = {first // lanes, (first + lanes - 1) // lanes}
            touches += len(touched)
            lines |= touched
    if touches - len(lines) >= _LEAST_SAVING:
        least = lowest(base)
        for e, offset in loads.items():
            if 0 < (skipped := (phase + offset) % lanes) <= least + offset:
                yield e, skipped
