"""A pipeline's schedule, as the directives that make it. Funcs go by their names."""

from __future__ import annotations

from collections.abc import Iterator

from ..base.errors import LanescopeError
from ..engine.ir.expr import Expr, Op, postorder
from ..engine.ir.pipeline import (
    OUTERMOST,
    Bound,
    Definition,
    FuncDef,
    Fuse,
    Image,
    Level,
    LoopKind,
    PipelineDef,
    Split,
    Tail,
)
from ..schedule.directive import (
    Argument,
    BufferArg,
    Directive,
    EnumArg,
    ExprArg,
    FuncArg,
    LevelArg,
    LoopArg,
    ParamArg,
    ShapeArg,
    Value,
)
from ..schedule.expressions import argument_of
from ..schedule.registry import MARKS

_Call = tuple[str, tuple[Argument, ...]]  # a directive's name and arguments


def directives_of(pipeline: PipelineDef) -> Iterator[Directive]:
    """For the Funcs as they are, with `rfactor` and `in_` already done. Consumers come first."""
    for func in reversed(pipeline.funcs):
        yield from (Directive(name, func.name, 0, args) for name, args in _whole_func(func))
        stages = [list(_stage(func, n, stage, ())) for n, stage in enumerate(func.stages)]
        for index, directives in enumerate(stages):
            # Halide warns of an update that is left alone while another stage is scheduled.
            is_left_out = index and not directives and any(stages)
            yield from [Directive("unscheduled", func.name, index)] if is_left_out else directives


def _stage(
    func: FuncDef, index: int, stage: Definition, branch: tuple[Value, ...]
) -> Iterator[Directive]:
    # A specialisation starts from its stage's schedule so far, so it comes first.
    conditions = []
    for each in stage.specializations:
        if each.definition is None:
            yield Directive("specialize_fail", func.name, index, (each.message,), branch=branch)
            continue
        if [v.plain for v in each.definition.values] != [v.plain for v in stage.values]:
            raise LanescopeError(
                f"a specialisation of {func.name} with its own rfactor cannot be exported",
                each.span,
                "Call rfactor before specialize.",
            )
        if (condition := _value(each.condition)) not in conditions:  # or it is never reached
            conditions.append(condition)
            yield Directive("specialize", func.name, index, (condition,), branch=branch)
            yield from _stage(func, index, each.definition, (*branch, condition))
    for name, args in _loops(func, index, stage):
        if name != "compute_with" or not branch:
            yield Directive(name, func.name, index, args, branch=branch)


def _loops(func: FuncDef, index: int, stage: Definition) -> Iterator[_Call]:
    """Replays the splits on the default nest, then orders and marks the loops."""
    reduces = {rvar.name for rvar in stage.rvars}
    pure = [name for name, arg in zip(func.args, stage.args, strict=True) if arg.payload == name]
    order = [*(rvar.name for rvar in stage.rvars), *pure, OUTERMOST]

    def loop(name: str) -> LoopArg:
        return LoopArg(name, name in reduces)

    if stage.allow_races:
        yield "allow_race_conditions", ()
    if stage.atomic:
        yield "atomic", (True,)  # the order has been checked already
    for step in stage.splits:
        if isinstance(step, Fuse):
            old, new = [step.inner, step.outer], [step.fused]
        else:
            old = [step.old]
            new = [step.inner, step.outer] if isinstance(step, Split) else [step.new]
        before = [loop(name) for name in old]
        (reduces.update if old[0] in reduces else reduces.difference_update)(new)
        order = [name for name in order if name not in old[1:]]
        at = order.index(old[0])
        order[at : at + 1] = new
        loops = (*before, *map(loop, reversed(new)))
        if not isinstance(step, Split):
            yield "fuse" if isinstance(step, Fuse) else "rename", loops
        elif index == 0 and step is stage.splits[0] and step.tail is Tail.SHIFT_INWARDS:
            yield "split", (*loops, _value(step.factor))
        else:
            yield "split", (*loops, _value(step.factor), EnumArg("TailStrategy", step.tail.value))
    wanted = [each.name for each in stage.loops]
    if moved := [a for a, b in zip(wanted, order, strict=True) if a != b]:
        yield "reorder", tuple(map(loop, wanted[: wanted.index(moved[-1]) + 1]))
    for each in stage.loops:
        if each.kind is not LoopKind.SERIAL:
            yield MARKS[each.kind], (loop(each.name),)
        if each.partition != "auto":
            yield "partition", (loop(each.name), EnumArg("Partition", each.partition.capitalize()))
    for fetch in stage.prefetches:
        target = fetch.target
        source = BufferArg(target.name) if isinstance(target, Image) else FuncArg(target.name)
        yield "prefetch", (source, loop(fetch.at), loop(fetch.along), _value(fetch.offset))
    if stage.compute_with:
        pairs = tuple(
            (loop(each.name), EnumArg("LoopAlignStrategy", how))
            for each in stage.loops
            if (how := stage.alignments.get(each.name))
        )
        yield "compute_with", (_level(stage.compute_with), *[pairs] * bool(pairs))


def _level(level: Level) -> LevelArg:
    assert level.func is not None
    stages = level.func.stages if level.stage is None else [level.func.stages[level.stage]]
    branches = [each.definition for stage in stages for each in stage.specializations]
    loops = (loop for stage in filter(None, (*stages, *branches)) for loop in stage.loops)
    reduces = any(loop.is_reduction for loop in loops if loop.name == level.var)
    stage = -1 if level.stage is None else level.stage
    return LevelArg(FuncArg(level.func.name), LoopArg(level.var, reduces), stage)


def _placed(at: str, root: str, level: Level) -> _Call:
    if level.func is None:
        return root, ()
    place = _level(level)
    if place.func and place.loop and place.stage < 0:
        return at, (place.func, place.loop)
    return at, (place,)


def _whole_func(func: FuncDef) -> Iterator[_Call]:
    if func.compute_at and not func.outputs:
        yield _placed("compute_at", "compute_root", func.compute_at)
    if func.store_at and func.store_at != func.compute_at:
        yield _placed("store_at", "store_root", func.store_at)
    if func.hoist_at:
        yield _placed("hoist_storage", "hoist_storage_root", func.hoist_at)
    yield from map(_bound, func.bounds)
    if tuple(dim.var for dim in func.storage) != func.args:
        yield "reorder_storage", tuple(LoopArg(dim.var) for dim in func.storage)
    for dim in func.storage:
        for name, size in (("align", dim.alignment), ("bound", dim.bound), ("fold", dim.fold)):
            if size is not None:
                yield f"{name}_storage", (LoopArg(dim.var), _value(size))
    if func.memory != "Auto":
        yield "store_in", (EnumArg("MemoryType", func.memory),)
    if func.ring_buffer is not None:
        yield "ring_buffer", (_value(func.ring_buffer),)
    if func.is_async:
        yield "async_", ()
    if func.memoize and not _reads_an_input(func):  # Halide cannot key its cache on a buffer
        yield "memoize", ()
    yield from (("add_trace_tag", (tag,)) for tag in func.trace_tags)
    yield from ((f"trace_{what}", ()) for what in sorted(func.trace - {"pipeline"}))


def _bound(bound: Bound) -> _Call:
    if bound.modulus is not None:
        name = "align_extent" if bound.remainder is None else "align_bounds"
        figures = [bound.modulus, bound.remainder]
    else:
        name = "bound_extent" if bound.min is None else "bound"
        figures = [bound.min, bound.extent]
    return name, (LoopArg(bound.var), *map(_value, filter(None, figures)))


def _value(expr: Expr) -> Value:
    return argument_of(expr, _leaf)


def _leaf(expr: Expr) -> Value:
    if expr.op is Op.PARAM:
        return ParamArg(expr.param.name)
    if expr.op is Op.SHAPE:
        return ShapeArg(BufferArg(expr.shape.image.name), expr.shape.dimension, expr.shape.field)
    return ExprArg("read", (BufferArg(expr.image.name), *map(_value, expr.args)))


def _reads_an_input(func: FuncDef) -> bool:
    seen, pending = {func}, [func]
    while pending:
        for stage in pending.pop().stages:
            for expr in postorder(filter(None, (*stage.args, *stage.values, stage.predicate))):
                if expr.op is Op.IMAGE:
                    return True
                if expr.op is Op.CALL and expr.callee.func not in seen:
                    seen.add(expr.callee.func)
                    pending.append(expr.callee.func)
    return False
