"""The Funcs that a pipeline's outputs depend on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from ..expressions.names import DistinctNames, without_suffix
from .function import Function


def producers_first(
    outputs: Sequence[Function],
    callees: Callable[[Function], Iterable[Function]] = Function.callees,
) -> list[Function]:
    """In the order of Halide's `Pipeline.get_func`: depth first, with callees taken by name."""
    order: list[Function] = []
    seen: set[Function] = set()
    pending = [(function, False) for function in reversed(outputs)]
    while pending:
        function, expanded = pending.pop()
        if expanded:
            order.append(function)
        elif function not in seen:
            seen.add(function)
            pending.append((function, True))
            by_name = sorted(callees(function), key=lambda callee: callee.name, reverse=True)
            pending.extend((callee, False) for callee in by_name)
    return order


def algorithm_of(outputs: Sequence[Function]) -> list[Function]:
    """The Funcs that are there before any scheduling, producers first."""
    return producers_first(outputs, lambda function: function.callees(as_written=True))


def schedule_keys(outputs: Sequence[Function]) -> dict[Function, str]:
    """The names under which a schedule finds the algorithm's Funcs, then those that it makes."""
    names, functions = DistinctNames(), algorithm_of(outputs)
    keys = {each: names.take(without_suffix(each.name)) for each in functions}
    for function in functions:  # which grows, as a wrapper may be wrapped
        for call in function.directives:
            if call.made and call.made not in keys:
                keys[call.made] = names.take(call.made.label)
                functions.append(call.made)
    return keys
