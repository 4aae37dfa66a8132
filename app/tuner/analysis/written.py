"""Adds the starting schedule to an outline."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from ...engine.ir.expr import Expr
from ...engine.ir.pipeline import Definition, FuncDef, Fuse, Scalar, Split
from ...engine.lower.model.evaluate import evaluate_constant
from ...halide.pipelines.snapshot import Snapshot
from ...profiler.calls import Call
from ..outline import Outline, WrittenFunc, WrittenLoop
from .naming import Naming
from .transcript import Copy, Transcript, Uncopyable

_Evaluate = Callable[[Expr], Scalar | None]


def with_written(
    outline: Outline, scheduled: Snapshot, call: Call, transcript: Transcript, naming: Naming
) -> Outline:
    pipeline = scheduled.definition
    shapes = dict(zip(pipeline.images, call.shapes, strict=True))
    values = dict(zip(pipeline.params, call.values, strict=True))

    def evaluate(e: Expr) -> Scalar | None:
        return evaluate_constant(e, shapes, values)

    def evaluate_written(e: Expr) -> Scalar | None:
        return evaluate(scheduled._expr(e))

    try:
        copy = Copy(transcript, naming, evaluate_written)
    except Uncopyable as reason:
        copy = Copy(Transcript(), naming, evaluate_written)
        outline = replace(outline, uncopyable=str(reason))
    names = {func: naming.funcs.get(function, "") for function, func in scheduled.funcs.items()}
    written = {}
    for func, name in names.items():
        if name not in outline.funcs or not outline.funcs[name].stages:
            continue
        known = outline.funcs[name]
        extents = dict(zip(known.args, known.extents, strict=True))
        written[name] = WrittenFunc(
            _place(func, names, naming),
            func.store_at not in (None, func.compute_at),
            tuple(
                _loops(_taken(definition, evaluate), extents | stage.rvars, naming, evaluate)
                for definition, stage in zip(func.stages, known.stages, strict=True)
            ),
            tuple(statement for owner, statement in copy.statements if owner == name),
            frozenset(copy.mentions[name] - {name}),
        )
    return replace(
        outline,
        written=written,
        written_statements=tuple(statement for _, statement in copy.statements),
        written_variables=copy.variables,
        is_written_settled=copy.is_settled,
    )


def _taken(stage: Definition, evaluate: _Evaluate) -> Definition:
    for each in stage.specializations:
        if each.definition is not None and evaluate(each.condition):
            return _taken(each.definition, evaluate)
    return stage


def _place(
    func: FuncDef, names: dict[FuncDef, str], naming: Naming
) -> tuple[str, str] | Literal["inline", "root"]:
    level = func.compute_at
    if level is None:
        return "inline"
    if level.func is None:
        return "root"
    return names.get(level.func, ""), naming.variable(level.var)


def _loops(
    stage: Definition, extents: dict[str, int], naming: Naming, evaluate: _Evaluate
) -> tuple[WrittenLoop, ...]:
    def origin(name: str) -> tuple[str, int]:
        var = naming.variable(name) if naming.knows(name) else ""
        return (var, extents[var]) if var in extents else ("", 1)

    made: dict[str, tuple[str, int]] = {}
    for step in stage.splits:
        if isinstance(step, Split):
            var, extent = made.get(step.old) or origin(step.old)
            factor = int(evaluate(step.factor) or 1)
            made[step.inner], made[step.outer] = (var, factor), (var, -(-extent // factor))
        elif isinstance(step, Fuse):
            inner, outer = (made.get(name) or origin(name) for name in (step.inner, step.outer))
            made[step.fused] = "", inner[1] * outer[1]
        else:
            made[step.new] = made.get(step.old) or origin(step.old)
    return tuple(
        WrittenLoop(
            naming.variable(loop.name) if naming.knows(loop.name) else "",
            *(made.get(loop.name) or origin(loop.name)),
            loop.kind,
        )
        for loop in stage.loops[:-1]
    )
