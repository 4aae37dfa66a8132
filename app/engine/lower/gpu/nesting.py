"""Checks a kernel's loops, and brings them into the form that the later passes expect."""

from __future__ import annotations

from dataclasses import replace

from ....base.errors import HalideError
from ...ir import build
from ...ir.expr import Expr
from ...ir.pipeline import LoopKind
from ...ir.program import Remark
from ...ir.specialize import most_iterations, specialize
from ...ir.stmt import (
    NOTHING,
    Allocate,
    Block,
    Fetch,
    For,
    If,
    Invoke,
    Produce,
    Stmt,
    Storage,
    Variable,
    block,
    children,
    expressions,
    map_children,
    walk,
    written_in,
)
from .kernel import MESSAGE, THREAD_KINDS

_VALUE = "ls_value"


def check_nesting(stmt: Stmt, blocks: int = 0, threads: int = 0) -> None:
    if isinstance(stmt, For) and stmt.kind is LoopKind.GPU_BLOCK:
        if threads:
            remedy = "Reorder the loops, or compute this Func outside the thread loops."
            raise _misplaced(stmt, "is a GPU block loop inside a GPU thread loop", remedy)
        blocks += 1
    elif isinstance(stmt, For) and stmt.kind in THREAD_KINDS:
        if not blocks:
            remedy = "Mark an outer loop with gpu_blocks, or use gpu_tile."
            raise _misplaced(stmt, "is a GPU thread loop outside any GPU block loop", remedy)
        threads += 1
    if isinstance(stmt, For) and max(blocks, threads) > 3:
        level = "block" if blocks > 3 else "thread"
        raise _misplaced(stmt, f"is a fourth nested GPU {level} loop", "Fuse two of the loops.")
    for child in children(stmt):
        check_nesting(child, blocks, threads)


def _misplaced(loop: For, what: str, remedy: str) -> HalideError:
    return HalideError(f"{loop.var.name} of {loop.site.func} {what}", loop.site.span, remedy)


def keep_independent_blocks(nest: For, remarks: list[Remark]) -> Stmt:
    """Makes serial each inner block loop whose work-groups would have to wait for one another.

    What stands between two block loops is repeated by every work-group, so an inner loop joins the
    grid only if it holds all the kernel's lasting writes, and no others that outlive it.
    """
    internal = {stmt.storage for stmt in walk(nest) if isinstance(stmt, Allocate)}
    lasting = _lasting_writes(nest, internal)

    def visit(stmt: Stmt, serial: frozenset[Variable]) -> Stmt:
        if isinstance(stmt, For) and stmt.kind is LoopKind.GPU_BLOCK and stmt is not nest:
            own = {inner.storage for inner in walk(stmt) if isinstance(inner, Allocate)}
            if (
                written_in(stmt) & internal - own
                or _lasting_writes(stmt, internal) != lasting
                or stmt.min.free & serial
            ):
                message = (
                    f"{stmt.var.name} of {stmt.site.func} runs serially in each work-group:"
                    " the blocks of one kernel cannot wait for one another"
                )
                remarks.append(Remark("gpu-serial-blocks", message, stmt.site))
                stmt = replace(stmt, kind=LoopKind.SERIAL)
        if isinstance(stmt, For) and stmt.kind is not LoopKind.GPU_BLOCK:
            serial |= {stmt.var}
        return map_children(stmt, lambda child: visit(child, serial))

    return visit(nest, frozenset())


def _lasting_writes(stmt: Stmt, internal: set[Storage]) -> int:
    writes = [write for inner in walk(stmt) for write in getattr(inner, "writes", ())]
    return sum(write.storage not in internal for write in writes)


def join_messages(stmt: Stmt) -> Stmt:
    """Gives each message its values as arguments, so that no later pass can come between them."""
    if not isinstance(stmt, Block):
        return map_children(stmt, join_messages)
    joined: list[Stmt] = []
    values: list[Expr] = []
    for part in stmt.stmts:
        if isinstance(part, Invoke) and part.function == _VALUE:
            values += part.args
        elif isinstance(part, Invoke) and part.function == MESSAGE:
            joined.append(replace(part, args=(*part.args, *values)))
            values = []
        else:
            joined.append(join_messages(part))
    return block(joined)


def count_from_zero(stmt: Stmt) -> Stmt:
    """Starts every loop at 0, so that all that is known of a position is in the block's index."""
    if isinstance(stmt, Fetch):
        return NOTHING
    if isinstance(stmt, For):
        count = most_iterations(stmt)
        if count == 0:
            return NOTHING
        var = Variable(stmt.var.name, 0, count - 1)
        body = specialize(stmt.body, {stmt.var: build.add(stmt.min, build.index(var))})
        kind = LoopKind.SERIAL if stmt.kind is LoopKind.PARALLEL else stmt.kind
        stmt = replace(stmt, var=var, min=build.ZERO, kind=kind, body=body)
    return map_children(stmt, count_from_zero)


def sink_vector_loops(stmt: Stmt) -> Stmt:
    """Turns vector loops into unrolled loops, as far inside as they can go.

    A GPU's arithmetic is scalar, so vectors matter only for memory: with the lanes side by side,
    `widen` finds the accesses that are neighbours.
    """
    stmt = map_children(stmt, sink_vector_loops)
    if isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED:
        return _sunk(replace(stmt, kind=LoopKind.UNROLLED), stmt.body)
    return stmt


def _sunk(lanes: For, body: Stmt) -> Stmt:
    """It stops at an allocation, which belongs to one lane."""
    has_one_body = isinstance(body, Produce | For) or (
        isinstance(body, If) and body.otherwise is NOTHING
    )
    if has_one_body and all(lanes.var not in e.free and not e.reads for e in expressions(body)):
        return map_children(body, lambda child: _sunk(lanes, child))
    return NOTHING if body is NOTHING else replace(lanes, body=body)
