"""Buffers that are known only by type until a pipeline runs: its inputs and its outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from ..buffers.parameters import Parameter
from ..buffers.slots import BufferSlot
from ..expressions.datatypes import Type, engine_type, public_type
from ..expressions.diagnostics import mistake
from ..expressions.enums import MemoryType
from ..expressions.expr import Expr, ExprLike, wrap
from ..expressions.names import fresh_name
from ..expressions.variables import RangeLike, Var, to_ranges
from ..funcs.definitions import define
from ..funcs.function import Function

if TYPE_CHECKING:
    from ..buffers.buffer import Buffer
    from .func import Func


class Dimension:
    """One dimension of an input or an output. What is set here is checked at each run."""

    def __init__(self, slot: BufferSlot, dimension: int) -> None:
        slot.check_dimension(dimension)
        self._slot, self._dimension = slot, dimension

    def min(self) -> Expr:
        return wrap(self._slot.shape_field(self._dimension, "min"))

    def extent(self) -> Expr:
        return wrap(self._slot.shape_field(self._dimension, "extent"))

    def stride(self) -> Expr:
        return wrap(self._slot.shape_field(self._dimension, "stride"))

    def max(self) -> Expr:
        return self.min() + self.extent() - 1

    def set_min(self, min: ExprLike | None) -> Self:
        self._slot.constrain(self._dimension, "min", min)
        return self

    def set_extent(self, extent: ExprLike | None) -> Self:
        self._slot.constrain(self._dimension, "extent", extent)
        return self

    def set_stride(self, stride: ExprLike | None) -> Self:
        """`hl.Expr()` allows any stride, also in dimension 0."""
        self._slot.constrain(self._dimension, "stride", stride)
        return self

    def set_bounds(self, min: ExprLike | None, extent: ExprLike | None) -> Self:
        return self.set_min(min).set_extent(extent)

    def set_estimate(self, min: ExprLike, extent: ExprLike) -> Self:
        self._slot.set_estimate(self._dimension, "min", min)
        self._slot.set_estimate(self._dimension, "extent", extent)
        return self

    def dim(self, dimension: int) -> Dimension:
        return Dimension(self._slot, dimension)


class OutputImageParam:
    """The buffer that an output Func is realised into."""

    def __init__(self) -> None:
        self._held: BufferSlot | None = None

    @staticmethod
    def _of(slot: BufferSlot) -> OutputImageParam:
        made = OutputImageParam()
        made._held = slot
        return made

    @property
    def _slot(self) -> BufferSlot:
        if self._held is None:
            raise mistake("this ImageParam is undefined", "Give it a type and its dimensions.")
        return self._held

    def defined(self) -> bool:
        return self._held is not None

    def name(self) -> str:
        return self._slot.name

    def type(self) -> Type:
        return public_type(self._slot.type)

    def dimensions(self) -> int:
        return self._slot.dimensions

    def parameter(self) -> Parameter:
        return Parameter._of(self._held)

    def dim(self, dimension: int) -> Dimension:
        return Dimension(self._slot, dimension)

    def left(self) -> Expr:
        return self.dim(0).min()

    def right(self) -> Expr:
        return self.dim(0).max()

    def top(self) -> Expr:
        return self.dim(1).min()

    def bottom(self) -> Expr:
        return self.dim(1).max()

    def width(self) -> Expr:
        return self.dim(0).extent()

    def height(self) -> Expr:
        return self.dim(1).extent()

    def channels(self) -> Expr:
        return self.dim(2).extent()

    def host_alignment(self) -> int:
        return self._slot.host_alignment

    def set_host_alignment(self, bytes: int) -> Self:
        self.parameter().set_host_alignment(bytes)
        return self

    def store_in(self, memory_type: MemoryType) -> Self:
        self.parameter().store_in(memory_type)
        return self

    def set_estimates(self, estimates: Sequence[RangeLike]) -> Self:
        """A typical (min, extent) of each dimension, for runs whose arguments are made up."""
        ranges = to_ranges(estimates)
        if len(ranges) != self.dimensions():
            raise mistake(
                f"{self._slot.label} has {self.dimensions()} dimensions, but was given"
                f" {len(ranges)} estimates",
                "Give one (min, extent) pair for each dimension.",
            )
        for dimension, each in enumerate(ranges):
            self.dim(dimension).set_estimate(each.min, each.extent)
        return self

    def _described_as(self, kind: str) -> str:
        if not self.defined():
            return f"<halide.{kind} {kind}()>"
        return f"<halide.{kind} '{self.name()}', dims: {self.dimensions()}, type: {self.type()}>"

    def __repr__(self) -> str:
        return self._described_as("OutputImageParam")


class ImageParam(OutputImageParam):
    """An input that is given a Buffer before each run."""

    def __init__(self, type: Type | None = None, dimensions: int = 0, name: str = "") -> None:
        super().__init__()
        if type is not None:
            slot = self._held = BufferSlot(engine_type(type), dimensions, name)
            fresh_name("f")  # Halide spends one here, which shifts the names of unnamed Funcs
            self._reader = reader_of(slot, f"{slot.name.replace('.', '_')}_im")
            self._reader.shown_as = f"{slot.label}_im"

    def _as_func(self) -> Func:
        from .func import Func  # a Func has output buffers, so that module imports this one

        self.type()  # an undefined one is refused
        return Func._of(self._reader)

    def set(self, buffer: Buffer) -> None:
        if not hasattr(buffer, "_array"):
            raise TypeError(f"expected a halide.Buffer, not {type(buffer).__name__}")
        self._slot.bind(buffer)

    def get(self) -> Buffer:
        return self.parameter().buffer()

    def reset(self) -> None:
        self._slot.bind(None)

    def __getitem__(self, coordinates: ExprLike | Sequence[ExprLike]) -> Expr:
        return Expr(self._as_func()[coordinates])

    __iter__ = None

    def in_(self, consumers: Func | Sequence[Func] | None = None) -> Func:
        """A copy of the input that can be scheduled, as `Func.in_` gives."""
        return self._as_func().in_(consumers)

    def trace_loads(self) -> None:
        self._as_func().trace_loads()

    def __repr__(self) -> str:
        return self._described_as("ImageParam")


def reader_of(source: BufferSlot | Buffer | ImageParam, name: str | None) -> Function:
    """A Func of implicit variables that has the values of a buffer."""
    slot = source if isinstance(source, BufferSlot) else source._slot
    function = Function(name)
    args = tuple(Var.implicit(d)._as_node() for d in range(slot.dimensions))
    if isinstance(source, ImageParam):  # its own Func may be wrapped or traced
        define(function, args, [source._reader.call(args)])
    else:
        define(function, args, [slot.access(args)])
    function.passes_image = True
    return function
