"""Computes one Func of a pipeline on its own, with no schedule."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...base.errors import LanescopeError
from ...engine.ir.expr import Callee, Expr, Op, node, postorder, rewrite
from ...engine.ir.pipeline import (
    OUTERMOST,
    Definition,
    Dim,
    FuncDef,
    Image,
    Level,
    Loop,
    PipelineDef,
    Scalar,
    StorageDim,
)
from ...engine.ir.types import I32
from ...engine.launcher import Launcher
from ...engine.runtime.arrays import HostArray

MAX_POINTS = 1 << 27
Region = tuple[tuple[int, int], ...]  # the minimum and extent of each dimension


def compute_alone(
    pipeline: PipelineDef,
    func: FuncDef,
    region: Region | None,
    arrays: Sequence[HostArray],
    values: Sequence[Scalar],
) -> list[HostArray]:
    """An array for each of the Func's values. `arrays` and `values` are a call's."""
    parts = _buffers(func, region)
    Launcher(_alone(pipeline, func)).run_plainly([*arrays, *parts], values)
    return parts


def _buffers(func: FuncDef, region: Region | None) -> list[HostArray]:
    if region is None:
        raise LanescopeError(f"the pipeline needs no bounded region of {func.name}", func.span)
    extents = [extent for _, extent in region]
    if math.prod(extents) > MAX_POINTS:
        size = " x ".join(map(str, extents))
        raise LanescopeError(f"{func.name} is too large to show: {size} points", func.span)
    shape = tuple(Dim(*range_, math.prod(extents[:d])) for d, range_ in enumerate(region))
    arrays = [(type, np.zeros(extents[::-1], str(type))) for type in func.types]
    return [HostArray(type, shape, data.ctypes.data, data) for type, data in arrays]


def _alone(pipeline: PipelineDef, wanted: FuncDef) -> PipelineDef:
    """The Func and its producers with no schedule. All of the pipeline's buffers are inputs."""
    copies: dict[FuncDef, FuncDef] = {}
    done: dict[Expr, Expr] = {}

    def visit(old: Expr, args: tuple[Expr, ...]) -> Expr:
        payload = (
            Callee(copy(old.callee.func), old.callee.element) if old.op is Op.CALL else old.payload
        )
        return node(old.op, old.type, args, payload, old.site)

    def copy(func: FuncDef) -> FuncDef:
        if func not in copies:
            made = copies[func] = _blank(func.name, func)
            if func.compute_at is not None or len(func.stages) > 1:
                made.compute_at = Level()
            made.stages = [plain(func, stage) for stage in func.stages]
        return copies[func]

    def copied(roots: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(rewrite(e, visit, done) for e in roots)

    def plain(func: FuncDef, stage: Definition) -> Definition:
        args = copied(stage.args)
        pure = [v for v, e in zip(func.args, args, strict=True) if e.op is Op.VAR and e.name == v]
        loops = [Loop(rvar.name, is_reduction=True) for rvar in stage.rvars]
        return Definition(
            args,
            copied(stage.values),
            [*loops, *map(Loop, [*pure, OUTERMOST])],
            stage.span,
            stage.rvars,
            stage.predicate and rewrite(stage.predicate, visit, done),
            scattered=tuple((copied(at), copied(values)) for at, values in stage.scattered),
        )

    for func in pipeline.funcs[: pipeline.funcs.index(wanted) + 1]:  # in order: no deep recursion
        copy(func)
    view = _blank(f"{wanted.name} shown", wanted)
    view.compute_at = Level()
    view.outputs = tuple(Image(view.name, type, len(view.args)) for type in view.types)
    point = tuple(node(Op.VAR, I32, (), var) for var in view.args)
    values = tuple(
        node(Op.CALL, t, point, Callee(copies[wanted], i)) for i, t in enumerate(view.types)
    )
    view.stages = [Definition(point, values, [*map(Loop, [*view.args, OUTERMOST])], wanted.span)]
    return replace(
        pipeline,
        funcs=(*_reached(copies[wanted], list(copies.values())), view),
        outputs=(view,),
        inputs=pipeline.images,
    )


def _blank(name: str, like: FuncDef) -> FuncDef:
    return FuncDef(name, like.args, like.types, [], [StorageDim(var) for var in like.args])


def _reached(root: FuncDef, ordered: list[FuncDef]) -> list[FuncDef]:
    """Those of `ordered`, producers first, that `root` depends on."""
    found = {root}
    for func in reversed(ordered):
        for stage in func.stages if func in found else ():
            roots = [*stage.args, *stage.values, *filter(None, [stage.predicate])]
            roots += [e for at, values in stage.scattered for e in (*at, *values)]
            found.update(e.callee.func for e in postorder(roots) if e.op is Op.CALL)
    return [func for func in ordered if func in found]
