"""What a schedule must keep to where an output is written over an input."""

from __future__ import annotations

from collections.abc import Collection

from ..engine.ir.expr import Expr, Op, postorder
from ..engine.ir.pipeline import FuncDef, Image, PipelineDef
from .stages import expressions_of


def computed_first(pipeline: PipelineDef, overwritten: Collection[Image]) -> set[FuncDef]:
    """The Funcs that must be complete before any of the output is written.

    Beside the output, a Func may read such an input only at the point that is being written.
    """
    tainted = _with_readers(pipeline, overwritten)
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


def may_run_in_place(pipeline: PipelineDef, output: FuncDef) -> bool:
    """Whether some input is like the output, and no point of it is read for its neighbours."""
    sizes = {type.bytes for type in output.types}
    alike = (
        i for i in pipeline.inputs if i.type.bytes in sizes and i.dimensions == len(output.args)
    )
    return any(
        not any(_mixes(func, tainted) for func in pipeline.funcs if func in tainted)
        for tainted in (_with_readers(pipeline, [image]) for image in alike)
    )


def _mixes(func: FuncDef, tainted: Collection[FuncDef | Image]) -> bool:
    """As a stencil or a reduction does. Reading several channels of one pixel is not mixing."""
    coordinates: dict[tuple[FuncDef | Image, int], Expr] = {}
    for read in (read for read in _reads(func) if _source(read) in tainted):
        for d, coordinate in enumerate(read.args):
            variables = {e.name for e in postorder([coordinate]) if e.op is Op.VAR}
            if variables and (
                coordinates.setdefault((_source(read), d), coordinate) is not coordinate
                or not variables.issubset(func.args)
            ):
                return True
    return False


def _with_readers(pipeline: PipelineDef, images: Collection[Image]) -> set[FuncDef | Image]:
    found: set[FuncDef | Image] = set(images)
    for func in pipeline.funcs:
        if any(_source(read) in found for read in _reads(func)):
            found.add(func)
    return found


def _reads(func: FuncDef) -> list[Expr]:
    nodes = postorder(e for stage in func.stages for e in expressions_of(stage))
    return [e for e in nodes if e.op in (Op.IMAGE, Op.CALL) and _source(e) is not func]


def _source(read: Expr) -> FuncDef | Image:
    return read.image if read.op is Op.IMAGE else read.callee.func


def _is_at_own_point(read: Expr, func: FuncDef) -> bool:
    return tuple(arg.name if arg.op is Op.VAR else None for arg in read.args) == func.args
