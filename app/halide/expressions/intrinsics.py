"""Marks the functions that we spell out with other operations, so that Halide gets them by name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec

from ...engine.ir.expr import Op
from . import nodes
from .expr import Expr, ExprLike, to_node, wrap

P = ParamSpec("P")


def marked(name: str, value: Expr, *operands: ExprLike) -> Expr:
    """`value`, which is what Halide's function `name` gives for these operands."""
    result = to_node(value)
    return wrap(
        nodes.make(Op.INTRINSIC, result.type, result, *map(to_node, operands), payload=name)
    )


def intrinsic(function: Callable[P, Expr]) -> Callable[P, Expr]:
    """For a function that has the name of Halide's, and treats a Python number as `Expr` does."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]

    @functools.wraps(function)
    def call(*args: P.args, **named: P.kwargs) -> Expr:
        value = function(*args, **named)
        operands: list[ExprLike] = [*args, *(named[name] for name in names[len(args) :])]  # type: ignore[list-item]
        return marked(function.__name__, value, *operands)

    return call
