"""Params, and the common form of all of a pipeline's arguments."""

from __future__ import annotations

from typing import overload

from ...engine.ir import pipeline as ir
from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, const, node
from ...engine.ir.types import HANDLE
from ..expressions.datatypes import Type, engine_type, public_type
from ..expressions.diagnostics import mistake, warn
from ..expressions.enums import MemoryType
from ..expressions.expr import Expr, ExprLike, Operand, wrap
from .arguments import ArgumentEstimates, estimates_of
from .buffer import Buffer
from .slots import BufferSlot, ScalarSlot, ordinary_for


class Parameter:
    """The common form of a Param, an ImageParam and an output buffer."""

    def __init__(
        self,
        p: Parameter | Type | None = None,
        is_buffer: bool = False,
        dimensions: int = 0,
        name: str = "",
    ) -> None:
        self._held: ScalarSlot | BufferSlot | None = None
        if isinstance(p, Parameter):
            self._held = p._held
        elif p is not None:
            type = engine_type(p)
            self._held = BufferSlot(type, dimensions, name) if is_buffer else ScalarSlot(type, name)

    @classmethod
    def _of(cls, slot: ScalarSlot | BufferSlot | None) -> Parameter:
        made = cls()
        made._held = slot
        return made

    @property
    def _slot(self) -> ScalarSlot | BufferSlot:
        if self._held is None:
            raise mistake("this Parameter is undefined")
        return self._held

    @property
    def _scalar(self) -> ScalarSlot:
        if not isinstance(self._slot, ScalarSlot):
            raise mistake(f"{self._slot.label} is a buffer, not a scalar")
        return self._slot

    @property
    def _image(self) -> BufferSlot:
        if not isinstance(self._slot, BufferSlot):
            raise mistake(f"{self._slot.label} is a scalar, not a buffer")
        return self._slot

    def defined(self) -> bool:
        return self._held is not None

    def same_as(self, other: Parameter) -> bool:
        return self._held is other._held

    def name(self) -> str:
        return self._slot.name

    def type(self) -> Type:
        return public_type(self._slot.type)

    def is_buffer(self) -> bool:
        return isinstance(self._slot, BufferSlot)

    def dimensions(self) -> int:
        return self._image.dimensions if self.is_buffer() else 0

    def scalar(self) -> ir.Scalar:
        return self._scalar.value

    def scalar_expr(self) -> Expr:
        return wrap(const(self._scalar.type, self._scalar.value))

    def set_scalar(self, value: ir.Scalar) -> None:
        self._scalar.value = self._scalar.checked(value)

    def buffer(self) -> Buffer:
        return self._image.buffer or Buffer()

    def set_buffer(self, buffer: Buffer) -> None:
        self._image.bind(buffer)

    def set_min_constraint(self, dim: int, expr: ExprLike | None) -> None:
        self._image.constrain(dim, "min", expr)

    def set_extent_constraint(self, dim: int, expr: ExprLike | None) -> None:
        self._image.constrain(dim, "extent", expr)

    def set_stride_constraint(self, dim: int, expr: ExprLike | None) -> None:
        self._image.constrain(dim, "stride", expr)

    def set_min_constraint_estimate(self, dim: int, expr: ExprLike) -> None:
        self._image.set_estimate(dim, "min", expr)

    def set_extent_constraint_estimate(self, dim: int, expr: ExprLike) -> None:
        self._image.set_estimate(dim, "extent", expr)

    def min_constraint(self, dim: int) -> Expr:
        return wrap(self._image.constraint(dim, "min"))

    def extent_constraint(self, dim: int) -> Expr:
        return wrap(self._image.constraint(dim, "extent"))

    def stride_constraint(self, dim: int) -> Expr:
        return wrap(self._image.constraint(dim, "stride"))

    def min_constraint_estimate(self, dim: int) -> Expr:
        return wrap(self._image.estimates.get((dim, "min")))

    def extent_constraint_estimate(self, dim: int) -> Expr:
        return wrap(self._image.estimates.get((dim, "extent")))

    def buffer_constraints(self) -> list[tuple[Expr, Expr, Expr]]:
        """The minimum, extent and stride that each dimension must have."""
        return [
            (self.min_constraint(d), self.extent_constraint(d), self.stride_constraint(d))
            for d in range(self._image.dimensions)
        ]

    def set_host_alignment(self, bytes: int) -> None:
        if bytes < 1 or bytes & (bytes - 1):
            raise mistake(f"an alignment of {bytes} bytes is not a power of two")
        self._image.host_alignment = bytes
        self._image.touch()

    def host_alignment(self) -> int:
        return self._image.host_alignment

    def store_in(self, memory_type: MemoryType) -> None:
        if ordinary_for(memory_type) not in (MemoryType.Auto, MemoryType.Heap):
            warn(f"{self._image.label} stays in its caller's memory, not in {memory_type}")
        self._image.memory = memory_type

    def memory_type(self) -> MemoryType:
        return self._image.memory

    def set_min_value(self, expr: ExprLike | None) -> None:
        self._scalar.low = self._scalar.limit(expr)
        self._scalar.touch()

    def set_max_value(self, expr: ExprLike | None) -> None:
        self._scalar.high = self._scalar.limit(expr)
        self._scalar.touch()

    def min_value(self) -> Expr:
        return wrap(self._scalar.low)

    def max_value(self) -> Expr:
        return wrap(self._scalar.high)

    def set_estimate(self, expr: ExprLike) -> None:
        self._scalar.estimate = self._scalar.limit(expr)

    def estimate(self) -> Expr:
        return wrap(self._scalar.estimate)

    def set_default_value(self, expr: ExprLike) -> None:
        self._scalar.default = self._scalar.limit(expr)

    def default_value(self) -> Expr:
        return wrap(self._scalar.default)

    def get_argument_estimates(self) -> ArgumentEstimates:
        return estimates_of(self._slot)

    def __repr__(self) -> str:
        if self._held is None:
            return "<halide.Parameter (undefined)>"
        return f"<halide.Parameter '{self.name()}' type {self.type()}>"


class Param(Operand):
    """A scalar that is given a value before each run."""

    @overload
    def __init__(self, type: Type, value: ir.Scalar = 0) -> None: ...
    @overload
    def __init__(self, type: Type, name: str, value: ir.Scalar = 0) -> None: ...
    def __init__(self, type: Type, name: str | ir.Scalar = "", value: ir.Scalar = 0) -> None:  # type: ignore[misc]
        label, start = (name, value) if isinstance(name, str) else ("", name)
        self._slot = ScalarSlot(engine_type(type), label)
        self.set(start)

    def _as_node(self) -> Node:
        return node(Op.PARAM, self._slot.type, (), self._slot)

    def name(self) -> str:
        return self._slot.name

    def type(self) -> Type:
        return public_type(self._slot.type)

    def parameter(self) -> Parameter:
        return Parameter._of(self._slot)

    def set(self, value: ir.Scalar) -> None:
        self._slot.value = self._slot.checked(value, wraps=not self._slot.type.is_bool)

    def set_estimate(self, value: ir.Scalar) -> None:
        """A typical value, for runs whose arguments are made up."""
        self._slot.estimate = const(self._slot.type, self._slot.checked(value))

    def set_range(self, min: ExprLike | None, max: ExprLike | None) -> None:
        """Limits that each run checks, and that bounds inference relies on."""
        self.set_min_value(min)
        self.set_max_value(max)

    def set_min_value(self, min: ExprLike | None) -> None:
        self.parameter().set_min_value(min)

    def set_max_value(self, max: ExprLike | None) -> None:
        self.parameter().set_max_value(max)

    def min_value(self) -> Expr:
        return wrap(self._slot.low)

    def max_value(self) -> Expr:
        return wrap(self._slot.high)

    def __repr__(self) -> str:
        return f"<halide.Param '{self.name()}' type {self.type()}>"


def user_context_value() -> Expr:
    """The handle that C++ callers can pass to a pipeline. From Python it is always null."""
    return wrap(const(HANDLE, 0))
