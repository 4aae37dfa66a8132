"""`in_` and `clone_in`: Funcs that stand in for another, for some of its consumers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ...engine.ir.expr import Op
from ..expressions.diagnostics import listed, mistake
from .definitions import define
from .function import Function, redirect_calls


def wrapper_of(function: Function, consumers: Sequence[Function | None], clone: bool) -> Function:
    """The same Func each time for the same consumers. None means every consumer."""
    if not consumers:
        raise mistake("the list of consumers is empty", "Name at least one Func.")
    if not function.stages:
        raise mistake(
            f"{function.label} cannot be wrapped before it is defined", "Define it first."
        )
    existing = {function.wrappers.get(consumer) for consumer in consumers}
    if existing != {None}:
        wrapper = existing.pop()
        served = {each for each, its in function.wrappers.items() if its is wrapper}
        if existing or wrapper is None or served != set(consumers):
            raise mistake(
                f"{function.label} is already wrapped for another group of Funcs that includes"
                f" some of {listed(each.label for each in consumers if each)}",
                "Name the same group each time.",
            )
        return wrapper

    first = consumers[0]
    joint = "_clone_in_" if clone else "_in_"
    made = Function(function.name + (joint + first.name if first else "_global_wrapper"))
    made.name = f"{made.name.partition('$')[0]}${len(function.wrappers)}"
    made.shown_as = function.label + (joint + first.label if first else "_global_wrapper")
    if clone:
        _copy(function, made)
    else:
        args = function.pure_args()
        define(made, args, [function.call(args, i) for i in range(len(function.types))])
    made.frozen = function.frozen = True
    function.wrappers.update(dict.fromkeys(consumers, made))
    return made


def is_plain_copy(function: Function) -> bool:
    """Whether it is one read of a Func or a buffer, at its own coordinates."""
    if len(function.stages) > 1 or len(function.types) > 1:
        return False
    value = function.stages[0].values[0].plain
    return value.op in (Op.CALL, Op.IMAGE) and value.args == function.pure_args()


def _copy(original: Function, clone: Function) -> None:
    clone.args, clone.types = original.args, original.types
    clone.stages = [stage.copy() for stage in original.stages]
    clone.written = [stage.copy() for stage in original.written]
    for stage in (*clone.stages, *clone.written):
        for variant in stage.variants():
            variant.map_computed(partial(redirect_calls, old=original, new=clone))
    clone.storage = [replace(dim) for dim in original.storage]
    clone.bounds, clone.levels = list(original.bounds), dict(original.levels)
    clone.memory, clone.is_async = original.memory, original.is_async
    clone.ring_buffer, clone.memoize = original.ring_buffer, original.memoize
    clone.trace, clone.directive_spans = original.trace, dict(original.directive_spans)


def stand_in(callee: Function, consumer: Function) -> Function:
    """The Func that `consumer` really reads where it calls `callee`."""
    while callee is not consumer:
        wrapper = callee.wrappers.get(consumer)
        if wrapper is None and not _wraps(consumer, callee):
            wrapper = callee.wrappers.get(None)
        if wrapper is None:
            break
        callee = wrapper
    return callee


def _wraps(outer: Function, inner: Function) -> bool:
    return any(each is outer or _wraps(outer, each) for each in inner.wrappers.values())
