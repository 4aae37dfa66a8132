"""Gives Halide the sizes that our compiler has anyway, in a branch for the call that is tuned.

    blur.specialize(is_large).specialize((width == 2560) & (height == 1920) & ...)

The branch has the schedule of the one around it. With constant bounds, Halide drops the guards of
tails, and finds where a boundary condition ends as it compiles. Other sizes still run.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import reduce

from ...engine.lower.model.evaluate import evaluate_constant
from ...profiler.calls import Call
from ...schedule.directive import (
    ONLY,
    BufferArg,
    Directive,
    ExprArg,
    FuncArg,
    ShapeArg,
    Value,
    parts_of,
)
from ..outline import FuncOutline, Outline
from .choices import STYLE

SIZES, ANY = f"{STYLE}/sizes", "any"  # the gene, and its value for no such branch


def exact_branches(
    outline: Outline, directives: Sequence[Directive], pinned: Collection[str]
) -> Iterator[Directive]:
    """They go after `directives`, whose own specializations all hold for the call."""
    fused = [each for each in directives if each.name == "compute_with"]
    shared = {each.func for each in fused}  # Halide lets no such Func specialize
    shared |= {arg.key for each in fused for arg in each.values() if isinstance(arg, FuncArg)}
    for func in outline.funcs.values():
        is_open = func.is_output and not func.bounded.issuperset(func.args)
        if is_open and func.name not in pinned and func.key not in shared:
            for stage in range(len(func.stages)):
                branch = tuple(map(_condition, _specializations(directives, func.key, stage, ())))
                yield Directive("specialize", func.key, stage, (_is_exact(func),), branch=branch)


def _is_exact(func: FuncOutline) -> Value:
    buffer = BufferArg(func.key, ONLY if len(func.sizes) == 1 else 0)
    free = [d for d, arg in enumerate(func.args) if arg not in func.bounded]
    tests = [ExprArg("eq", (ShapeArg(buffer, d, "extent"), func.extents[d])) for d in free]
    tests += [ExprArg("eq", (ShapeArg(buffer, d, "min"), func.mins[d])) for d in free]
    return reduce(lambda a, b: ExprArg("and_", (a, b)), tests)


def abridged(call: Call) -> Call:
    """Without the outputs' branches that this call does not take, which halves Halide's work."""
    pipeline, schedule, failures = call.pipeline, call.schedule, []
    shapes = dict(zip(pipeline.images, call.shapes, strict=True))
    values = dict(zip(pipeline.params, call.values, strict=True))
    for func in pipeline.outputs:
        for index, stage in enumerate(func.stages):
            branch: tuple[Value, ...] = ()
            while len(stage.specializations) == 1:
                (only,) = stage.specializations
                if only.definition is None or not evaluate_constant(only.condition, shapes, values):
                    break
                failures.append(
                    Directive("specialize_fail", func.key, index, ("another size",), branch=branch)
                )
                branch += (_condition(next(_specializations(schedule, func.key, index, branch))),)
                stage = only.definition
    return call.rescheduled([*schedule, *failures]) if failures else call


def _condition(specialization: Directive) -> Value:
    return next(parts_of(specialization.args))


def _specializations(
    directives: Sequence[Directive], key: str, stage: int, branch: tuple[Value, ...]
) -> Iterator[Directive]:
    wanted = "specialize", key, stage, branch
    return (
        each for each in directives if (each.name, each.func, each.stage, each.branch) == wanted
    )
