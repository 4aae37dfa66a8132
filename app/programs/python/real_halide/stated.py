"""What Halide's own Parameters say of a typical call, for a pipeline that has no twin."""

from __future__ import annotations

import contextlib
import functools
from types import ModuleType

from ....engine.ir.expr import Expr as Node
from ....engine.ir.expr import const
from ....engine.ir.pipeline import Constraint
from ....engine.ir.types import I32, Type
from ....halide.buffers.slots import BufferSlot, Field, ScalarSlot
from ....libhalide.recipes import HalideObject
from .arrays import element_type

_FIELDS: tuple[Field, ...] = ("min", "extent", "stride")


def stated_slot(
    hl: ModuleType, parameter: HalideObject, is_output: bool = False
) -> BufferSlot | ScalarSlot:
    """With those of its estimates and constraints that are numbers."""
    type, number = element_type(parameter), functools.partial(_number, hl)
    if not parameter.is_buffer():
        scalar = ScalarSlot(type, parameter.name())
        scalar.estimate = number(parameter.estimate(), type)
        scalar.default = number(parameter.default_value(), type)
        scalar.low = number(parameter.min_value(), type)
        return scalar
    slot = BufferSlot(type, parameter.dimensions(), parameter.name())
    slot.is_output, slot.constraints = is_output, []
    for d in range(slot.dimensions):
        for field in _FIELDS:
            if fixed := number(getattr(parameter, f"{field}_constraint")(d), I32):
                slot.constraints.append(Constraint(d, field, fixed, slot.span))
        for field in _FIELDS[:2]:
            if typical := number(getattr(parameter, f"{field}_constraint_estimate")(d), I32):
                slot.estimates[d, field] = typical
    return slot


def _number(hl: ModuleType, value: HalideObject, type: Type) -> Node | None:
    """Halide's Python shows an Expr only as text, and evaluating one compiles it."""
    if not value.defined():
        return None
    text = repr(value).partition(": ")[2].removesuffix(">")
    if text.removeprefix("-").isdigit():
        return const(type, int(text))
    with contextlib.suppress(hl.HalideError):  # it depends on a buffer that is not there yet
        return const(type, hl.evaluate(value))
    return None
