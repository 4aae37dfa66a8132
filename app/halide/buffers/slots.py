"""Where the values, limits and estimates of a pipeline's arguments are kept."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Literal, cast

import numpy as np

from ...engine.ir import pipeline as ir
from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, ShapeField, const, node, round_to
from ...engine.ir.types import HANDLE, I32
from ...engine.ir.types import Type as NodeType
from ..expressions import nodes
from ..expressions.diagnostics import expect, mistake, warn
from ..expressions.edits import Editable
from ..expressions.enums import MemoryType
from ..expressions.expr import Expr, ExprLike, to_index, to_node
from ..expressions.locations import assigned_name, calling_span, directive_span
from ..expressions.names import fresh_name

if TYPE_CHECKING:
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
        self.halide_name = self.name  # by which Halide matches it to a function's argument
        self.value: ir.Scalar = self.checked(0)
        self.estimate: Node | None = None
        self.default: Node | None = None

    @property
    def label(self) -> str:
        return (None if self.is_named else assigned_name(self.span)) or self.name

    def checked(self, value: object, wraps: bool = False) -> ir.Scalar:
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
        self.shown_as, self.halide_name = name, self.name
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


def slot_of(read: Node) -> BufferSlot:
    """The buffer that an IMAGE or SHAPE node of the language names."""
    return cast(BufferSlot, read.image if read.op is Op.IMAGE else read.shape.image)
