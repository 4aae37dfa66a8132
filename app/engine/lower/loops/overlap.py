"""Runs `async_` producers beside other work, as the tasks of a parallel loop.

    for y in [0, n):                    for step in [0, n + 1):
      produce f, one ahead      =>        parallel: g at row step - 1 | f at row step
      g[...] = f[...]

Statements that do not depend on each other overlap in the same way. Every overlap ends in a join,
so nothing can deadlock, and one thread can do it all.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...ir.build import ZERO, add, div, eq, index, maximum, minimum, mod, mul, sub
from ...ir.expr import Expr, const
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram
from ...ir.specialize import counter, specialize
from ...ir.stmt import (
    NOTHING,
    Allocate,
    For,
    If,
    Produce,
    Stmt,
    Storage,
    Variable,
    block,
    map_children,
    read_in,
    sequence,
    written_in,
)
from ...ir.types import I32
from ...machines.cpu import CACHE_LINE
from ..nests.layout import LARGEST_ALLOCATION
from .flatten import relocate


def overlap_producers(program: LoweredProgram) -> LoweredProgram:
    """For flattened code. A traced pipeline stays in order, so that its trace can be read."""
    if any(message.kind == "trace" for message in program.messages):
        return program
    return replace(program, body=_visit(program.body))


def _visit(stmt: Stmt) -> Stmt:
    if isinstance(stmt, For):
        if stmt.kind is LoopKind.VECTORIZED:
            return stmt
        if pipelined := _pipelined(stmt):
            return pipelined
    parts = sequence(stmt)
    if len(parts) > 1 and any(map(_is_async, parts)):
        return _side_by_side([_visit(part) for part in parts])
    return map_children(stmt, _visit)


def _is_async(stmt: Stmt) -> bool:
    return isinstance(stmt, Produce) and stmt.is_async


def _lead(stmt: Stmt) -> int:
    return stmt.lead if isinstance(stmt, Produce) else 0


def _fork(tasks: Sequence[Stmt], cause: Stmt) -> Stmt:
    """`cause` is the async production that the fork is counted and blamed under."""
    tasks = [task for task in tasks if task is not NOTHING]
    if len(tasks) < 2:
        return block(tasks)
    assert isinstance(cause, Produce)
    var = Variable(f"{cause.func}.async", 0, len(tasks) - 1)
    body = tasks[-1]
    for number in reversed(range(len(tasks) - 1)):
        body = If(eq(index(var), number), tasks[number], body, cause.site)
    count = const(I32, len(tasks))
    return For(var, ZERO, count, LoopKind.PARALLEL, body, cause.site, "never", is_fork=True)


def _side_by_side(stmts: Sequence[Stmt]) -> Stmt:
    """Gathers tasks until a statement needs the results of two of them."""
    done: list[Stmt] = []
    tasks: list[list[Stmt]] = [[]]  # the first is the thread that would have run them all
    cause: Stmt = NOTHING
    for stmt in stmts:
        needed = [task for task in tasks if any(_conflict(each, stmt) for each in task)]
        if len(needed) > 1 or (needed and needed[0] is not tasks[0] and not _is_async(stmt)):
            done.append(_fork([block(task) for task in tasks], cause))
            tasks, needed = [[]], []
        elif needed and len(tasks) == 1 and _is_async(stmt):
            done.append(block(tasks[0]))
            tasks, needed = [[]], []
        if needed or not _is_async(stmt):
            (needed or tasks)[0].append(stmt)
        else:
            tasks.append([stmt])
            cause = stmt
    return block([*done, _fork([block(task) for task in tasks], cause)])


def _conflict(a: Stmt, b: Stmt) -> bool:
    first, second = written_in(a), written_in(b)
    return bool(first & (second | read_in(b)) or second & read_in(a))


def _pipelined(loop: For) -> Stmt | None:
    around: list[Allocate | If] = []
    body = loop.body
    while isinstance(body, Allocate) or (isinstance(body, If) and body.otherwise is NOTHING):
        around.append(body)
        body = body.body
    parts = sequence(body)
    leads = sorted({_lead(part) for part in parts})
    if len(leads) < 2 or loop.kind is not LoopKind.SERIAL:
        return None
    cause = next((part for part in parts if _is_async(part) and _lead(part)), None)
    if not isinstance(cause, Produce):  # it has gone, as a select never uses it
        return None
    groups = {lead: block(part for part in parts if _lead(part) == lead) for lead in leads}
    touched = {lead: read_in(group) | written_in(group) for lead, group in groups.items()}
    rings: dict[Storage, tuple[Storage, Expr]] = {}
    for storage in (each.storage for each in around if isinstance(each, Allocate)):
        users = [lead for lead in leads if storage in touched[lead]]
        if len(users) > 1:
            rings[storage] = _ring(storage, (users[-1] - users[0] + 1) * cause.batch, loop.var)
    if any(ring.bytes > LARGEST_ALLOCATION for ring, _ in rings.values()):
        return None

    steps = add(div(add(loop.extent, cause.batch - 1), cause.batch), leads[-1])
    step = counter(loop.var.name, ZERO, steps)
    tasks = []
    for lead, group in groups.items():
        group = _visit(_on_rings(group, rings))
        for wrapper in reversed(around):
            if isinstance(wrapper, If) or wrapper.storage in touched[lead] - rings.keys():
                group = replace(wrapper, body=group)
        start = add(loop.min, mul(add(index(step), lead - leads[-1]), cause.batch))
        tasks.append(_part(replace(loop, body=group), start, cause.batch))
    result: Stmt = replace(
        loop, var=step, min=ZERO, extent=steps, body=_fork(tasks, cause), partition="never"
    )
    for wrapper in around:
        if isinstance(wrapper, Allocate) and wrapper.storage in rings:
            result = Allocate(rings[wrapper.storage][0], result, wrapper.site)
    return result


def _ring(storage: Storage, slots: int, var: Variable) -> tuple[Storage, Expr]:
    """Storage for several iterations, and where each one's part starts."""
    slot = storage.size + -storage.size % (CACHE_LINE // storage.type.bytes)
    return replace(storage, size=slot * slots), mul(mod(index(var), slots), slot)


def _on_rings(stmt: Stmt, rings: Mapping[Storage, tuple[Storage, Expr]]) -> Stmt:
    return relocate(
        stmt,
        {storage: ring for storage, (ring, _) in rings.items()},
        lambda storage, at: add(at, rings[storage][1]),
    )


def _part(loop: For, start: Expr, count: int) -> Stmt:
    """Some of its iterations; none past either end."""
    first, end = maximum(start, loop.min), minimum(add(start, count), add(loop.min, loop.extent))
    return specialize(replace(loop, min=first, extent=sub(end, first)), {})
