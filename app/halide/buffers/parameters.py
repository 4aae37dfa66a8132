"""A pipeline's arguments: where their values, limits and estimates are kept."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any, Literal, cast, overload

import numpy as np

from ...engine.ir import pipeline as ir
from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, ShapeField, const, node, round_to
from ...engine.ir.types import HANDLE, I32
from ...engine.ir.types import Type as NodeType
from ..expressions import nodes
from ..expressions.datatypes import Type, engine_type, public_type
from ..expressions.diagnostics import expect, mistake, warn
from ..expressions.edits import Editable
from ..expressions.enums import MemoryType
from ..expressions.expr import Expr, ExprLike, Operand, to_index, to_node, wrap
from ..expressions.locations import assigned_name, calling_span, directive_span
from ..expressions.names import fresh_name

if TYPE_CHECKING:
    from ..funcs.function import Function
    from .arguments import ArgumentEstimates
    from .buffer import Buffer

Field = Literal["min", "extent", "stride"]


def optional_node(value: ExprLike | None) -> Node | None:
    """None for None and for an undefined Expr, which both clear a setting."""
    if value is None or (isinstance(value, Expr) and not value.defined()):
        return None
    return to_node(value)


def ordinary_for(memory_type: MemoryType) -> MemoryType:
    """Textures and Hexagon's locked cache are plain memory here, as on Halide's CPU targets."""
    if expect(memory_type, MemoryType) not in (MemoryType.GPUTexture, MemoryType.LockedCache):
        return memory_type
    warn(f"Lanescope has no {memory_type}, and uses ordinary memory", directive_span())
    return MemoryType.Auto


class ScalarSlot(ir.Parameter, Editable):
    def __init__(self, type: NodeType, name: str = "") -> None:
        super().__init__(name or fresh_name("p"), type, span=calling_span())
        self.is_named = bool(name)
        self.value: ir.Scalar = self.checked(0)
        self.estimate: Node | None = None
        self.default: Node | None = None

    @property
    def label(self) -> str:
        return (None if self.is_named else assigned_name(self.span)) or self.name

    def checked(self, value: Any, wraps: bool = False) -> ir.Scalar:
        """The value in its type. A float may be rounded. `wraps` lets the same bits change sign."""
        type = self.type
        if value is None and type is HANDLE:
            return 0
        if not isinstance(value, numbers.Real | np.bool_):
            raise TypeError(f"{self.label} takes a number, not {value.__class__.__name__}")
        if type.is_float:
            return round_to(type, float(value))
        if wraps and isinstance(value, int) and -(1 << type.bits - 1) <= value < 1 << type.bits:
            value = type.wrap(value)
        if not nodes.holds(type, value):  # type: ignore[arg-type]
            raise mistake(
                f"{value} does not fit {self.label}, which is {type}",
                f"Pass a whole number from {type.lowest} to {type.highest}.",
            )
        return bool(value) if type.is_bool else int(value)  # type: ignore[arg-type]

    def limit(self, value: ExprLike | None) -> Node | None:
        limit = optional_node(value)
        return None if limit is None else nodes.cast(self.type, limit)


class BufferSlot(ir.Image, Editable):
    """An ImageParam, a Buffer that a definition reads, or one value of an output."""

    def __init__(self, type: NodeType, dimensions: int, name: str = "") -> None:
        if dimensions < 0:
            raise mistake(f"a buffer cannot have {dimensions} dimensions", "Give it 0 or more.")
        super().__init__(name or fresh_name("p"), type, dimensions, span=calling_span())
        self.shown_as = name
        self.buffer: Buffer | None = None
        self.is_embedded = self.is_output = False
        self.estimates: dict[tuple[int, Field], Node] = {}
        self.host_alignment = type.bytes
        self.memory = MemoryType.Auto
        if dimensions:
            self.constraints.append(ir.Constraint(0, "stride", const(I32, 1), self.span))

    @property
    def label(self) -> str:
        return self.shown_as or assigned_name(self.span) or self.name

    def check_dimension(self, dimension: int) -> None:
        if not 0 <= dimension < self.dimensions:
            raise mistake(
                f"{self.label} has {self.dimensions} dimensions, so no dimension {dimension}",
                "Dimensions count from 0.",
            )

    def shape_field(self, dimension: int, field: Field) -> Node:
        self.check_dimension(dimension)
        return node(Op.SHAPE, I32, (), ShapeField(self, field, dimension))

    def constraint(self, dimension: int, field: Field) -> Node | None:
        self.check_dimension(dimension)
        found = (c.value for c in self.constraints if (c.dimension, c.field) == (dimension, field))
        return next(found, None)

    def constrain(self, dimension: int, field: Field, value: ExprLike | None) -> None:
        self.check_dimension(dimension)
        self.constraints = [
            each for each in self.constraints if (each.dimension, each.field) != (dimension, field)
        ]
        if (wanted := optional_node(value)) is not None:
            wanted = nodes.as_index(wanted, f"the {field} of {self.label}")
            self.constraints.append(ir.Constraint(dimension, field, wanted, directive_span()))
        self.touch()

    def set_estimate(self, dimension: int, field: Field, value: ExprLike) -> None:
        self.check_dimension(dimension)
        self.estimates[dimension, field] = to_index(value, f"the estimate of {self.label}")

    def bind(self, buffer: Buffer | None) -> None:
        array = None if buffer is None else buffer._array
        if array is not None and array.type is not self.type:
            raise mistake(
                f"{self.label} holds {self.type}, but the Buffer holds {array.type}",
                f"Convert the data, as in array.astype(np.{self.type}).",
            )
        self.buffer = None if array is None else buffer

    def access(self, coordinates: tuple[Node, ...]) -> Node:
        return nodes.make(Op.IMAGE, self.type, *coordinates, payload=self)


def output_slots(function: Function) -> tuple[BufferSlot, ...]:
    """The buffers that a Func is realised into, one for each value."""
    if not function.output_slots:
        types = function.types or function.required_types or ()
        dimensions = len(function.args) if function.stages else function.required_dimensions or 0
        for index, type in enumerate(types):
            suffix = f".{index}" if len(types) > 1 else ""
            slot = BufferSlot(type, dimensions, function.name + suffix)
            slot.shown_as, slot.is_output = function.label + suffix, True
            slot.span = function.stages[0].span if function.stages else function.created_at
            for constraint in slot.constraints:
                constraint.span = slot.span
            function.output_slots += (slot,)
    return function.output_slots


def slot_of(read: Node) -> BufferSlot:
    """The buffer that an IMAGE or SHAPE node of the language names."""
    return cast(BufferSlot, read.image if read.op is Op.IMAGE else read.shape.image)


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
        from .buffer import Buffer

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
        from .arguments import estimates_of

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
    def __init__(self, type: Type, name: Any = "", value: Any = 0) -> None:  # type: ignore[misc]
        if not isinstance(name, str):
            name, value = "", name
        self._slot = ScalarSlot(engine_type(type), name)
        self.set(value)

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
