"""Takes out of a schedule what a schedule file cannot reach: Params, and the inputs' shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ... import halide as hl
from ...engine.lower.model.evaluate import evaluate_constant
from ...halide.expressions.expr import to_node
from ...profiler.calls import Call
from ...schedule.apply import Objects
from ...schedule.directive import (
    BufferArg,
    Directive,
    ExprArg,
    FuncArg,
    ParamArg,
    ShapeArg,
    Value,
    parts_of,
)
from ...schedule.expressions import constant
from ...schedule.registry import DIRECTIVES
from ...schedule.tails import guarded

# With the value of one call these would refuse others, and without them nothing is wrong.
_LIMITING = ("bound", "bound_extent", "bound_storage", "fold_storage")
_Branch = tuple[str, int, tuple[Value, ...]]


class Uncopyable(Exception):
    """Says what a schedule file cannot express."""


def needs_settling(directive: Directive) -> bool:
    return any(map(_is_out_of_reach, directive.values()))


def settled(directives: Sequence[Directive], call: Call) -> list[Directive]:
    """With the values and the branches that the call takes.

    The conditions may have kept small sizes away from a tail, so every tail becomes a guard.
    """
    branches: dict[_Branch, tuple[Value, ...] | None] = {}  # None: the call does not take it
    gone: set[str] = set()
    result = []
    for each in directives:
        place: _Branch = each.func, each.stage, each.branch
        is_on_stage = DIRECTIVES[each.name].subject == "stage"
        branch = branches.get(place, ()) if is_on_stage else ()
        if not gone.isdisjoint([each.func, *(v.key for v in each.values() if type(v) is FuncArg)]):
            branch = None
        if each.name == "specialize":
            condition = next(parts_of(each.args))
            inner: _Branch = each.func, each.stage, (*each.branch, condition)
            branches[inner] = None if branch is None else (*branch, condition)
            if branch is not None and any(map(_is_out_of_reach, parts_of([condition]))):
                # The first branch that holds keeps the calls so far, and replaces the rest.
                is_taken = _number(condition, call)
                branches[inner], branches[place] = (branch, None) if is_taken else (None, branch)
                continue
        is_limit = each.name in _LIMITING and needs_settling(replace(each, branch=()))
        if branch is None or is_limit or each.name == "specialize_fail":
            gone.update(filter(None, [each.makes]))
        else:
            made = replace(each, branch=branch).mapped(lambda value: _settled(value, call))
            result.append(guarded(made))
    return result


def _is_out_of_reach(value: Value) -> bool:
    return isinstance(value, ParamArg) or (isinstance(value, BufferArg) and value.output is None)


def _settled(value: Value, call: Call) -> Value:
    return _number(value, call) if any(map(_is_out_of_reach, parts_of([value]))) else value


def _number(value: Value, call: Call) -> int:
    expr = Objects(hl, {}, {}).of(_with_numbers(value, call))
    return int(evaluate_constant(to_node(expr), {}, {}) or 0)


def _with_numbers(value: Value, call: Call) -> Value:
    pipeline = call.pipeline
    match value:
        case ParamArg(name):
            index = call.signature.params.index(name)
            number = constant(pipeline.params[index].type, call.values[index])
            return ExprArg("Expr", (number,))
        case ShapeArg(BufferArg(name, output), dimension, field):
            if output is None:
                image = next(each for each in pipeline.inputs if each.name == name)
            else:
                image = next(each for each in pipeline.outputs if each.key == name).outputs[output]
            size = getattr(call.shapes[pipeline.images.index(image)][dimension], field)
            return ExprArg("Expr", (size,))
        case BufferArg():
            raise Uncopyable("a directive takes one of the inputs")
        case ExprArg("read"):
            raise Uncopyable("a directive depends on the contents of a buffer")
        case ExprArg(operation, operands):
            return ExprArg(operation, tuple(_with_numbers(each, call) for each in operands))
    return value
