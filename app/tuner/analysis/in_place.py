"""What a schedule must keep to where an output is written over an input."""

from __future__ import annotations

from collections.abc import Collection

from ...engine.ir.expr import Expr, Op, postorder
from ...engine.ir.pipeline import FuncDef, Image, PipelineDef
from ...schedule.tails import expressions_of


def computed_first(pipeline: PipelineDef, overwritten: Collection[Image]) -> set[FuncDef]:
    """The Funcs that must be complete before any of the output is written.

    Beside the output, a Func may read such an input only at the point that is being written.
    """
    tainted: set[FuncDef | Image] = set(overwritten)
    for func in pipeline.funcs:
        if any(_source(read) in tainted for read in _reads(func)):
            tainted.add(func)
    is_one_pass = len(pipeline.outputs) == len(pipeline.outputs[0].stages) == 1
    first: set[FuncDef] = set()
    beside = set(pipeline.outputs)
    for func in reversed(pipeline.funcs):
        if func not in beside or func in first:
            continue
        reads = [read for read in _reads(func) if _source(read) in tainted]
        strays = [r for r in reads if not is_one_pass or not _is_at_own_point(r, func)]
        if strays and not func.outputs:
            first.add(func)
            continue
        first |= {read.callee.func for read in strays if read.op is Op.CALL}
        beside |= {read.callee.func for read in reads if read.op is Op.CALL}
    return first


def _reads(func: FuncDef) -> list[Expr]:
    nodes = postorder(e for stage in func.stages for e in expressions_of(stage))
    return [e for e in nodes if e.op in (Op.IMAGE, Op.CALL) and _source(e) is not func]


def _source(read: Expr) -> FuncDef | Image:
    return read.image if read.op is Op.IMAGE else read.callee.func


def _is_at_own_point(read: Expr, func: FuncDef) -> bool:
    return tuple(arg.name if arg.op is Op.VAR else None for arg in read.args) == func.args
