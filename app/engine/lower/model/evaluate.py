"""Evaluates expressions that depend only on shapes and Params."""

from __future__ import annotations

from collections.abc import Mapping

from ....base.errors import HalideError
from ...ir.expr import Expr
from ...ir.pipeline import Image, Parameter, Scalar, Shape
from .arguments import BoundArguments


def evaluate_constant(
    e: Expr, shapes: Mapping[Image, Shape], values: Mapping[Parameter, Scalar]
) -> Scalar | None:
    """None where the expression needs anything else."""
    if not e.free <= values.keys():
        return None
    try:
        return BoundArguments(shapes, values).number(e)
    except HalideError:
        return None
