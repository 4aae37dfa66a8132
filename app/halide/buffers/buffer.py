"""Arrays in memory, which share it with NumPy in both directions."""

from __future__ import annotations

import itertools
import numbers
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from ...base import phases
from ...engine.ir.expr import bfloat_bits, round_to
from ...engine.ir.pipeline import Dim, Scalar
from ...engine.ir.types import BF16
from ..expressions import nodes
from ..expressions.datatypes import Type, engine_type, public_type
from ..expressions.diagnostics import expect, mistake
from ..expressions.expr import Expr, ExprLike, Operand, is_sequence, wrap
from ..expressions.names import fresh_name
from ..expressions.variables import expand_placeholder, to_coordinates
from . import host_memory
from .slots import BufferSlot
from .views import BufferViews


class BufferDimension:
    def __init__(self, dim: Dim) -> None:
        self._dim = dim

    def min(self) -> int:
        return self._dim.min

    def extent(self) -> int:
        return self._dim.extent

    def stride(self) -> int:
        return self._dim.stride

    def max(self) -> int:
        return self._dim.min + self._dim.extent - 1


def _shape_of(sizes: Sequence[int], order: Sequence[int] | None = None) -> list[Dim]:
    extents = [operator.index(size) for size in sizes]
    order = range(len(extents)) if order is None else order
    if sorted(order) != list(range(len(extents))):
        raise mistake(f"the storage order {list(order)} must list each dimension once")
    return list(map(Dim, itertools.repeat(0), extents, host_memory.dense_strides(extents, order)))


def _as_list(key: Any) -> Sequence[Any]:
    return key if type(key) is tuple or is_sequence(key) else (key,)


class Buffer(BufferViews):
    """`Buffer(array)` shares the array's memory, and `buffer[x, y]` is `array[y, x]`.

    As in Halide, iterating one of a single dimension gives its elements from coordinate 0 upwards.
    """

    _embedded: BufferSlot | None = None

    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(self, buffer: Any, name: str = "", reverse_axes: bool = True) -> None: ...
    @overload
    def __init__(self, type: Type, sizes: Sequence[int], name: str = "") -> None: ...
    @overload
    def __init__(
        self, type: Type, sizes: Sequence[int], storage_order: Sequence[int], name: str = ""
    ) -> None: ...
    def __init__(self, *args: Any, **named: Any) -> None:
        self._start(None, "")
        if "type" in named or (args and isinstance(args[0], Type)):
            self._allocate(*args, **named)
        elif args or named:
            self._share(*args, **named)

    def _allocate(
        self, type: Type, sizes: Sequence[int], storage_order: Any = None, name: str = ""
    ) -> None:
        if isinstance(storage_order, str):
            storage_order, name = None, storage_order
        self._array = host_memory.allocate(engine_type(type), _shape_of(sizes, storage_order))
        if name:
            self.set_name(name)

    def _share(self, buffer: Any, name: str = "", reverse_axes: bool = True) -> None:
        self._array = host_memory.share(buffer, reverse_axes)
        self._is_shared = self._host_dirty = True
        if name:
            self.set_name(name)

    @staticmethod
    def _sharing(array: Any) -> Buffer:
        """For the length of one call, so it takes no name and looks up no location."""
        made = object.__new__(Buffer)
        made._array, made._is_shared = host_memory.share(array), True
        return made

    @staticmethod
    def make_scalar(type: Type, name: str = "") -> Buffer:
        return Buffer(type, [], name)

    @staticmethod
    def make_interleaved(
        type: Type, width: int, height: int, channels: int, name: str = ""
    ) -> Buffer:
        """Indexed as [x, y, c], with the channels of a pixel next to each other."""
        return Buffer(type, [width, height, channels], [2, 0, 1], name)

    @staticmethod
    def make_with_shape_of(src: Buffer, name: str = "") -> Buffer:
        shape = host_memory.dense_shape(expect(src, Buffer)._held.shape)
        return Buffer._of(host_memory.allocate(src._held.type, shape), name)

    @staticmethod
    def make_bounds_query(type: Type, sizes: Sequence[int], name: str = "") -> Buffer:
        """A Buffer with no memory. A call with one fills in the shape that it needs."""
        return Buffer._of(host_memory.without_memory(engine_type(type), _shape_of(sizes)), name)

    @property
    def _slot(self) -> BufferSlot:
        """How definitions refer to this Buffer."""
        slot, array = self._embedded, self._held
        if slot is None or slot.dimensions != len(array.shape):
            slot = self._embedded = BufferSlot(array.type, len(array.shape), self._name)
            slot.shown_as, slot.span, slot.constraints = self._given_name, self._span, []
            slot.buffer, slot.is_embedded = self, True
        return slot

    def name(self) -> str:
        return self._name

    def set_name(self, name: str) -> None:
        self._given_name, self._name = expect(name, str), name or fresh_name("b")

    def defined(self) -> bool:
        return self._array is not None

    def same_as(self, other: Buffer) -> bool:
        return self is other

    def type(self) -> Type:
        return public_type(self._held.type)

    def dim(self, dimension: int) -> BufferDimension:
        self._axis(dimension)
        return BufferDimension(self._held.shape[dimension])

    def _dim_or_unit(self, dimension: int) -> BufferDimension:
        return (
            self.dim(dimension) if dimension < self.dimensions() else BufferDimension(Dim(0, 1, 0))
        )

    def width(self) -> int:
        return self._dim_or_unit(0).extent()

    def height(self) -> int:
        return self._dim_or_unit(1).extent()

    def channels(self) -> int:
        return self._dim_or_unit(2).extent()

    def left(self) -> int:
        return self._dim_or_unit(0).min()

    def right(self) -> int:
        return self._dim_or_unit(0).max()

    def top(self) -> int:
        return self._dim_or_unit(1).min()

    def bottom(self) -> int:
        return self._dim_or_unit(1).max()

    def number_of_elements(self) -> int:
        return self._held.data.size

    def size_in_bytes(self) -> int:
        """From the first byte to the last, gaps included."""
        return host_memory.span_in_elements(self._held.shape) * self._held.type.bytes

    def contains(self, coords: Sequence[int]) -> bool:
        self._check_at_most(coords)
        pairs = zip(coords, self._held.shape, strict=False)
        return all(0 <= coordinate - dim.min < dim.extent for coordinate, dim in pairs)

    def _position(self, coordinates: Sequence[Any]) -> tuple[int, ...]:
        shape = self._held.shape
        if len(coordinates) != len(shape):
            raise ValueError(f"Incorrect number of dimensions: the Buffer has {len(shape)}")
        position: tuple[int, ...] = ()
        for axis, (low, extent, _) in enumerate(shape):
            offset = operator.index(coordinates[axis]) - low
            if not 0 <= offset < extent:
                raise IndexError(
                    f"index {coordinates[axis]} is out of bounds for axis {axis} with min={low},"
                    f" extent={extent}"
                )
            position = (offset, *position)
        return position

    @overload
    def __getitem__(self, key: int | Sequence[int]) -> Any: ...
    @overload
    def __getitem__(self, key: Operand | Sequence[ExprLike]) -> Expr: ...
    def __getitem__(self, key: Any) -> Any:
        """An element for plain integers; an Expr as soon as one coordinate is an Expr."""
        args = _as_list(key)
        for arg in args:
            if isinstance(arg, Operand):
                return self._access(args)
        value = self._data().item(self._position(args))
        return float(np.uint32(value << 16).view(np.float32)) if self._held.type is BF16 else value

    def _access(self, args: Sequence[ExprLike]) -> Expr:
        slot = self._slot
        coordinates = expand_placeholder(to_coordinates(args, slot), slot.dimensions)
        if len(coordinates) != slot.dimensions:
            raise mistake(
                f"{slot.label} has {slot.dimensions} dimensions, but is read with"
                f" {len(coordinates)} coordinates",
                "Give one coordinate for each dimension, x first.",
            )
        return wrap(slot.access(coordinates))

    def __setitem__(self, key: int | Sequence[int], value: Scalar) -> None:
        position = self._position(_as_list(key))
        self._data(writing=True)[position] = self._element(value)

    def _element(self, value: Any) -> Any:
        type = self._held.type
        if type.is_bool and not isinstance(value, str):
            return bool(value)
        if type.is_float and isinstance(value, numbers.Real):
            return bfloat_bits(float(value)) if type is BF16 else round_to(type, float(value))
        if isinstance(value, numbers.Integral | np.bool_ | np.float32) and nodes.holds(
            type, int(value)
        ):
            return int(value)
        raise RuntimeError(f"{value!r} is not a value of {type}, which the Buffer holds")

    def fill(self, value: Scalar) -> None:
        self._data(writing=True).fill(self._element(value))

    def all_equal(self, value: Scalar) -> bool:
        return bool((self._data() == self._element(value)).all())

    def for_each_element(self, f: Callable[[list[int]], object]) -> None:
        """Calls `f` with the coordinates of each element, x fastest."""
        ranges = [range(dim.min, dim.min + dim.extent) for dim in reversed(self._held.shape)]
        for coordinates in itertools.product(*ranges):
            f(list(coordinates[::-1]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        data = self._data(writing=not copy).view()
        return np.array(data, dtype, copy=copy)

    def __buffer__(self, flags: int) -> memoryview:
        return self.__array__().data

    def __bytes__(self) -> bytes:
        return self._data().tobytes()

    if sys.version_info < (3, 12):  # which ignores __buffer__

        def __index__(self) -> int:
            """`bytearray` asks this first, and would otherwise take each element for a byte."""
            raise ValueError("a Buffer is not a number. For its bytes, use bytes(buffer)")

    def copy(self) -> Buffer:
        """New memory with the same elements, coordinates and order of dimensions."""
        made = Buffer.make_with_shape_of(self)
        with phases.during(phases.COPYING):
            made._data(writing=True)[...] = self._data()
        return made

    def copy_from(self, src: Buffer) -> None:
        """Copies the elements whose coordinates both Buffers have."""
        expect(src, Buffer)
        if src._held.type is not self._held.type or src.dimensions() != self.dimensions():
            raise mistake(
                f"a {self.dimensions()}-dimensional Buffer of {self.type()} cannot be copied from"
                f" a {src.dimensions()}-dimensional one of {src.type()}"
            )
        common = []
        for a, b in zip(self._held.shape, src._held.shape, strict=True):
            low = max(a.min, b.min)
            common.append((low, min(a.min + a.extent, b.min + b.extent) - low))
        if all(extent > 0 for _, extent in common):
            with phases.during(phases.COPYING):
                self._data(writing=True)[self._window(common)] = src._data()[src._window(common)]

    def allocate(self) -> None:
        self._array = host_memory.allocate(self._held.type, self._held.shape)
        self._is_shared = False

    def deallocate(self) -> None:
        self._array = host_memory.without_memory(self._held.type, self._held.shape)

    def __repr__(self) -> str:
        if self._array is None:
            return "<undefined halide.Buffer>"
        dims = ",".join(f"[{dim.min},{dim.extent},{dim.stride}]" for dim in self._array.shape)
        return f"<halide.Buffer of type {self.type()} shape:[{dims}]>"
