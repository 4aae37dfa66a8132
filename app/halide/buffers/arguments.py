"""Descriptions of a pipeline's arguments."""

from __future__ import annotations

from ..expressions.datatypes import Type, public_type
from ..expressions.enums import ArgumentKind
from ..expressions.expr import Expr, wrap
from ..expressions.variables import Range
from .slots import BufferSlot, ScalarSlot


class ArgumentEstimates:
    def __init__(self) -> None:
        self.scalar_def, self.scalar_estimate = Expr(), Expr()
        self.scalar_min, self.scalar_max = Expr(), Expr()
        self.buffer_estimates: list[Range] = []


def estimates_of(slot: ScalarSlot | BufferSlot) -> ArgumentEstimates:
    made = ArgumentEstimates()
    if isinstance(slot, ScalarSlot):
        made.scalar_def, made.scalar_estimate = wrap(slot.default), wrap(slot.estimate)
        made.scalar_min, made.scalar_max = wrap(slot.low), wrap(slot.high)
    else:
        made.buffer_estimates = [
            Range(wrap(slot.estimates.get((d, "min"))), wrap(slot.estimates.get((d, "extent"))))
            for d in range(slot.dimensions)
        ]
    return made


class Argument:
    """A Param, an ImageParam or a Buffer does wherever one is expected."""

    def __init__(
        self,
        source: object = None,
        *,
        im: object = None,
        param: object = None,
        buffer: object = None,
    ) -> None:
        source = im or param or buffer or source
        self.name, self.kind, self.dimensions = "", ArgumentKind.InputScalar, 0
        self.type, self.argument_estimates = Type(), ArgumentEstimates()
        self._slot: ScalarSlot | BufferSlot | None = None
        if source is None:
            return
        slot = source if isinstance(source, ScalarSlot | BufferSlot) else None
        slot = slot or getattr(source, "_slot", None)
        if slot is None:
            raise TypeError(f"expected a Param, an ImageParam or a Buffer, not {source!r}")
        self._slot, self.name, self.type = slot, slot.name, public_type(slot.type)
        self.argument_estimates = estimates_of(slot)
        if isinstance(slot, BufferSlot):
            self.dimensions = slot.dimensions
            self.kind = ArgumentKind.OutputBuffer if slot.is_output else ArgumentKind.InputBuffer
