"""Adds the starting schedule to an outline."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from ...engine.ir.expr import Expr
from ...engine.ir.pipeline import OUTERMOST, Definition, FuncDef, Fuse, Scalar, Split
from ...engine.lower.model.evaluate import evaluate_constant
from ...profiler.calls import Call
from ...schedule.directive import FuncArg, LevelArg, LoopArg, Value
from ...schedule.registry import REPLACED
from ..outline import Outline, WrittenFunc, WrittenLoop
from .identifiers import Identifiers
from .settling import Uncopyable, needs_settling, settled

_Evaluate = Callable[[Expr], Scalar | None]


def with_written(outline: Outline, call: Call, identifiers: Identifiers) -> Outline:
    pipeline = call.pipeline
    shapes = dict(zip(pipeline.images, call.shapes, strict=True))
    values = dict(zip(pipeline.params, call.values, strict=True))

    def evaluate(e: Expr) -> Scalar | None:
        return evaluate_constant(e, shapes, values)

    names = {key: signature.label for key, signature in outline.signatures.items()}
    directives = [each for each in call.schedule if each.name in REPLACED or each.func not in names]
    if any(map(needs_settling, directives)):
        try:
            directives = settled(directives, call)
            outline = replace(outline, is_written_settled=True)
        except Uncopyable as reason:
            directives, outline = [], replace(outline, uncopyable=str(reason))
    directives = [each.mapped(lambda value: _renamed(value, identifiers)) for each in directives]
    owners = dict(names)  # a wrapper or an intermediate goes with the Func that it was made from
    for each in directives:
        if each.makes:
            owners[each.makes] = owners[each.func]

    written = {}
    for func in pipeline.funcs:
        name = names.get(func.key, "")
        if name not in outline.funcs or not outline.funcs[name].stages:
            continue
        known = outline.funcs[name]
        extents = dict(zip(known.args, known.extents, strict=True))
        own = tuple(each for each in directives if owners[each.func] == name)
        mentions = {owners[v.key] for each in own for v in each.values() if type(v) is FuncArg}
        written[name] = WrittenFunc(
            _place(func, names, identifiers),
            func.store_at not in (None, func.compute_at),
            tuple(
                _loops(_taken(definition, evaluate), extents | stage.rvars, identifiers, evaluate)
                for definition, stage in zip(func.stages, known.stages, strict=True)
            ),
            own,
            frozenset(mentions - {name}),
        )
    return replace(outline, written=written, written_directives=tuple(directives))


def _renamed(value: Value, identifiers: Identifiers) -> Value:
    def loop(old: LoopArg) -> LoopArg:
        name = old.name if old.name == OUTERMOST else identifiers.variable(old.name)
        return LoopArg(name, old.is_reduction)

    if isinstance(value, LevelArg) and value.loop:
        return LevelArg(value.func, loop(value.loop), value.stage)
    return loop(value) if isinstance(value, LoopArg) else value


def _taken(stage: Definition, evaluate: _Evaluate) -> Definition:
    for each in stage.specializations:
        if each.definition is not None and evaluate(each.condition):
            return _taken(each.definition, evaluate)
    return stage


def _place(
    func: FuncDef, names: dict[str, str], identifiers: Identifiers
) -> tuple[str, str] | Literal["inline", "root"]:
    level = func.compute_at
    if level is None:
        return "inline"
    if level.func is None:
        return "root"
    return names.get(level.func.key, ""), identifiers.variable(level.var)


def _loops(
    stage: Definition, extents: dict[str, int], identifiers: Identifiers, evaluate: _Evaluate
) -> tuple[WrittenLoop, ...]:
    def origin(name: str) -> tuple[str, int]:
        var = identifiers.variable(name) if identifiers.knows(name) else ""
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
            identifiers.variable(loop.name) if identifiers.knows(loop.name) else "",
            *(made.get(loop.name) or origin(loop.name)),
            loop.kind,
            loop.is_reduction,
        )
        for loop in stage.loops[:-1]
    )
