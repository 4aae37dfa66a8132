"""Choosing between values, hints to the compiler, and messages from a running pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import overload

from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Format, Op, const
from ...engine.ir.types import BOOL, I32
from . import nodes
from .datatypes import Type, engine_type
from .diagnostics import listed, mistake
from .expr import (
    Expr,
    ExprLike,
    Tuple,
    TupleLike,
    is_sequence,
    to_node,
    to_node_or_text,
    to_nodes,
    wrap,
    wrap_all,
)
from .formatting import format_node
from .intrinsics import intrinsic


def _is_tuple(value: object) -> bool:
    return is_sequence(value) or (hasattr(value, "_as_nodes") and len(to_nodes(value)) > 1)


def _choose(condition: Node, if_true: Node, if_false: Node) -> Node:
    if nodes.is_int_literal(condition):
        condition = nodes.cast(BOOL, condition)
    nodes.require_bool("the condition of select", condition)
    if nodes.is_int_literal(if_true):
        if_true = nodes.cast(if_false.type, if_true)
    if nodes.is_int_literal(if_false):
        if_false = nodes.cast(if_true.type, if_false)
    if if_true.type is not if_false.type:
        raise mistake(
            f"the values of select have different types: {if_true.type} and {if_false.type}",
            f"Cast one of them, as with {nodes.cast_advice(if_true.type)}.",
        )
    return nodes.select(condition, if_true, if_false)


@overload
def select(*args: ExprLike) -> Expr: ...  # type: ignore[overload-overlap]
@overload
def select(*args: TupleLike) -> tuple[Expr, ...]: ...
def select(*args: TupleLike) -> Expr | tuple[Expr, ...]:
    """`select(c1, v1, c2, v2, ..., otherwise)`. Every value is evaluated, so it guards no read."""
    if len(args) < 3 or len(args) % 2 == 0:
        raise ValueError("select() must have an odd number of arguments, and at least 3")
    result = to_nodes(args[-1])
    for position in reversed(range(0, len(args) - 1, 2)):
        conditions, values = to_nodes(args[position]), to_nodes(args[position + 1])
        if len(values) != len(result) or len(conditions) not in (1, len(result)):
            raise mistake(
                "the Tuples of select differ in size", "Give them all the same number of values."
            )
        conditions *= len(result) // len(conditions)
        result = tuple(map(_choose, conditions, values, result))
    return wrap_all(result) if _is_tuple(args[-1]) else wrap(result[0])


def _mux(index: Node, choices: Sequence[Node]) -> Node:
    if any(choice.type is not choices[0].type for choice in choices):
        raise mistake(
            f"the values of mux have different types: {listed(each.type for each in choices)}",
            "Cast them all to one type, constants too.",
        )
    if len(choices) == 1:
        return choices[0]
    if index.type.is_float or (index.type.bits >= 32 and index.type is not I32):
        result = choices[-1]
        for number in reversed(range(len(choices) - 1)):
            matches = nodes.binary(Op.EQ, index, const(index.type, number))
            result = nodes.select(matches, choices[number], result)
        return result
    return nodes.make(Op.MUX, choices[0].type, nodes.cast(I32, index), *choices)


@overload
def mux(index: ExprLike, values: Sequence[ExprLike] | Tuple | ExprLike) -> Expr: ...
@overload
def mux(index: ExprLike, values: Sequence[Tuple | Sequence[ExprLike]]) -> Tuple: ...
def mux(index: ExprLike, values: object) -> Expr | Tuple:
    """`values[index]`, or the last value where the index is out of range."""
    if isinstance(values, list | tuple) and not values:
        raise mistake("mux was given no values", "Pass at least one.")
    if not (isinstance(values, list | tuple) and _is_tuple(values[0])):
        return wrap(_mux(to_node(index), to_nodes(values)))
    rows = [to_nodes(value) for value in values]
    if any(len(row) != len(rows[0]) for row in rows):
        raise mistake("the Tuples of mux differ in size", "Give them the same number of values.")
    return Tuple([wrap(_mux(to_node(index), column)) for column in zip(*rows, strict=True)])


def likely(value: ExprLike) -> Expr:
    """Marks the arm of a select, min or max that a loop's steady state takes."""
    marked = to_node(value)
    return wrap(nodes.make(Op.LIKELY, marked.type, marked))


@intrinsic
def likely_if_innermost(value: ExprLike) -> Expr:
    return likely(value)


def strict_float(value: ExprLike) -> Expr:
    """Keeps the float arithmetic of this expression exactly as it is written."""
    inner = to_node(value)
    return wrap(nodes.make(Op.STRICT, inner.type, inner))


def undef(type: Type) -> Expr:
    """Storing this leaves memory as it was, which lets a Func update its output in place."""
    return wrap(nodes.make(Op.UNDEF, engine_type(type)))


def unsafe_promise_clamped(value: ExprLike, min: ExprLike, max: ExprLike) -> Expr:
    """Bounds inference takes the limits on trust. A value outside them can crash the run."""
    promised = to_node(value)
    limits = [nodes.lossless_cast(promised.type, to_node(limit)) for limit in (min, max)]
    if limits[0] is None or limits[1] is None:
        raise mistake(
            f"a limit of unsafe_promise_clamped does not fit the value's type, {promised.type}",
            f"Cast the limits with {nodes.cast_advice(promised.type)}.",
        )
    return wrap(nodes.make(Op.PROMISE, promised.type, promised, limits[0], limits[1]))


def memoize_tag(result: ExprLike, *args: ExprLike) -> Expr:
    """Gives `result`. A memoized Func is keyed on all that it uses, so it needs no tag."""
    return wrap(to_node(result))


def _message(op: Op, condition: Node, result: Node, words: Sequence[Node], lead: str = "") -> Expr:
    parts: list[str | None] = [lead]
    for position, word in enumerate(words):
        text = (" " if position else "") + (word.text if nodes.is_text(word) else "")
        if parts[-1] is None:
            parts.append("")
        parts[-1] = f"{parts[-1]}{text}"
        if not nodes.is_text(word):
            parts.append(None)
    values = [word for word in words if not nodes.is_text(word)]
    message = Format(tuple(part for part in parts if part != ""))
    return wrap(nodes.make(op, result.type, condition, result, *values, payload=message))


def print_when(condition: ExprLike, *args: ExprLike | str) -> Expr:
    """Gives the first of `args`, and prints them all wherever the condition holds."""
    if not args:
        raise mistake("there is nothing to print", "Pass the value to print and return.")
    test = nodes.require_bool("the condition of print_when", to_node(condition))
    words = [to_node_or_text(arg) for arg in args]
    return _message(Op.PRINT, test, words[0], words)


def print(*args: ExprLike | str) -> Expr:
    """Gives its first argument, and prints all of them each time that it is evaluated."""
    return print_when(True, *args)


def require(condition: ExprLike, value: ExprLike, *args: ExprLike | str) -> Expr:
    """Gives `value`, and fails the run with `args` as its message unless the condition holds."""
    test = nodes.require_bool("the condition of a requirement", to_node(condition))
    lead = f"Requirement Failed: ({format_node(test)})" + (" " if args else "")
    return _message(Op.REQUIRE, test, to_node(value), [to_node_or_text(arg) for arg in args], lead)
