"""The starting schedule inside the space: kept for pinned Funcs, and imitated for the others."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import prod
from typing import NamedTuple

from ...base.errors import LanescopeError
from ...engine.ir.pipeline import LoopKind
from ...schedule.directive import FuncArg, LoopArg
from ...schedule.names import Named, Naming
from ...schedule.printer import call_text
from ...schedule.syntax import PYTHON
from ..outline import FuncOutline, Outline, WrittenFunc, WrittenLoop
from .choices import ALL, Gene, Genes
from .cpu import roles_of
from .nests import PlannedLoop, PlannedNest

_OUTER = (LoopKind.PARALLEL, LoopKind.GPU_BLOCK)
_BLOCK = (LoopKind.VECTORIZED, LoopKind.UNROLLED)


def pinned_funcs(outline: Outline, asked: Iterable[str]) -> frozenset[str]:
    """Those asked for, and those whose loops their schedules rely on."""
    names = {key: name for name, key in outline.keys.items() if name in outline.written}
    pending = []
    for key in asked:
        if key not in names and key not in outline.written:
            raise LanescopeError(
                f"the pipeline {outline.name} has no Func called {key!r} to pin",
                remedy=f"Its Funcs are: {', '.join(names)}.",
            )
        pending.append(names.get(key, key))
    if pending and outline.uncopyable:
        raise LanescopeError(
            f"no Func can be pinned, as a schedule file cannot say that {outline.uncopyable}",
            remedy="Tune without pins, or take that directive out of the script.",
        )
    pinned: set[str] = set()
    while pending:
        name = pending.pop()
        if name not in pinned and name in outline.written:
            pinned.add(name)
            written = outline.written[name]
            pending += written.mentions
            if isinstance(written.place, tuple):
                pending += _between(outline, name, written.place[0])
    return frozenset(pinned)


class Statement(NamedTuple):
    """The trials file finds a study by a hash of the `repr` of these, so it must not change."""

    subject: str
    calls: tuple[str, ...]
    result: str


def pin_identity(outline: Outline, pinned: Iterable[str]) -> list[tuple[Statement, ...]]:
    """What the pinned Funcs keep."""
    values = (value for each in outline.written_directives for value in each.values())
    known: dict[Named, str] = {each: each.name for each in values if isinstance(each, LoopArg)}
    known |= {FuncArg(key): name for name, key in outline.keys.items()}
    naming, owners = Naming(PYTHON, known), {key: name for name, key in outline.keys.items()}
    chains: list[tuple[str, Statement]] = []
    for each in outline.written_directives:
        subject, call = call_text(each, naming)
        calls: tuple[str, ...] = (call.removeprefix("."),)
        if chains and chains[-1][1].subject == subject and not chains[-1][1].result:
            calls = chains.pop()[1].calls + calls
        owners[each.makes] = owner = owners[each.func]
        chains.append((owner, Statement(subject, calls, each.makes and naming.made(each.makes))))
    return [tuple(chain for owner, chain in chains if owner == name) for name in sorted(pinned)]


def _between(outline: Outline, producer: str, host: str) -> set[str]:
    reads = {
        func.name: {read.producer for stage in func.stages for read in stage.reads}
        for func in outline.funcs.values()
    }
    after, before = {producer}, {host}
    for name in reversed(reads):
        if reads[name] & after:
            after.add(name)
    for name in reads:
        if name in before:
            before |= reads[name]
    return after & before if host in reads else after


def pinned_nest(
    func: FuncOutline, index: int, written: WrittenFunc, box: Mapping[str, int]
) -> PlannedNest:
    nest = _nest_of(written.loops[index], func.stages[index].ordered)
    for var, extent in box.items():
        loops = [loop for loop in nest.loops if loop.var == var]
        if loops:
            loops[-1].extent = -(-extent // prod(loop.extent for loop in loops[:-1]))
    is_obscure = any(not loop.var and loop.level != "outer" for loop in nest.loops)
    if is_obscure or any(each.makes for each in written.directives):
        nest.roles = {}  # rfactor or in_ has moved its reads, or its loops cannot be followed
    return nest


def _nest_of(written: tuple[WrittenLoop, ...], ordered: frozenset[str]) -> PlannedNest:
    loops = [
        PlannedLoop(name, var, "outer" if kind in _OUTER else "inner", extent, kind, is_reduction)
        for name, var, extent, kind, is_reduction in written
    ]
    vectors = [n for n, loop in enumerate(loops) if loop.kind is LoopKind.VECTORIZED]
    outside = loops[vectors[-1] + 1 :] if vectors else loops
    named = [loop for loop in outside if loop.name and loop.kind not in _BLOCK]
    roles = roles_of(named, list(ordered))
    if any(loop.kind is LoopKind.GPU_BLOCK for loop in loops):
        kinds = {"block": LoopKind.GPU_THREAD, "task": LoopKind.GPU_BLOCK}
        firsts = {r: next((e for e in loops if e.kind is kind), None) for r, kind in kinds.items()}
        roles = {role: loop for role, loop in firsts.items() if loop and loop.name}
    return PlannedNest(loops, [], roles)


def imitation(outline: Outline) -> Genes:
    """The genes that come nearest to the starting schedule, for the search to vary."""
    genes: dict[str, Gene] = {}
    for name, written in outline.written.items():
        genes[f"{name}/place"] = _place(outline, written)
        genes[f"{name}/slide"] = "yes" if written.slides else "no"
        where = "root" if written.place == "root" else "in"
        for index, loops in enumerate(written.loops):
            genes |= {f"{name}/{index} {where} {k}": v for k, v in _knobs(loops).items()}
    return genes


def _place(outline: Outline, written: WrittenFunc) -> str:
    if isinstance(written.place, str):
        return written.place
    name, var = written.place
    if name not in outline.written:
        return "root"
    host = outline.written[name]
    for loops, stage in zip(host.loops[::-1], outline.funcs[name].stages[::-1], strict=True):
        for role, loop in _nest_of(loops, stage.ordered).roles.items():
            if loop.name == var:
                return role if host.place == "root" else f"near {role}"
    return "task"


def _knobs(loops: tuple[WrittenLoop, ...]) -> dict[str, Gene]:
    knobs: dict[str, Gene] = {}
    is_gpu = any(loop.kind is LoopKind.GPU_THREAD for loop in loops)
    for var in {loop.var for loop in loops if loop.var}:
        own = [loop for loop in loops if loop.var == var]
        unrolled = _BLOCK if is_gpu else (LoopKind.UNROLLED,)
        knobs[f"unroll {var}"] = prod(loop.extent for loop in own if loop.kind in unrolled)
        knobs[f"threads {var}"] = prod(e.extent for e in own if e.kind is LoopKind.GPU_THREAD)
        is_shared = own[-1].kind in _OUTER
        knobs[f"tile {var}"] = prod(loop.extent for loop in own[:-1]) if is_shared else ALL
    for loop in loops:
        if loop.kind is LoopKind.VECTORIZED:
            knobs |= {"vector": loop.var, "lanes": loop.extent}
    return knobs
