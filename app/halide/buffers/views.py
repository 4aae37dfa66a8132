"""Crops, slices and other views of a Buffer, which share its memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...engine.ir.pipeline import PlacedDim
from ..expressions.diagnostics import mistake
from . import host_memory
from .memory import BufferMemory


class BufferViews(BufferMemory):
    def dimensions(self) -> int:
        return len(self._held.shape)

    def _axis(self, dimension: int, extra: int = 0) -> int:
        """NumPy's number for a dimension."""
        count = self.dimensions() + extra
        if not 0 <= dimension < count:
            raise IndexError(f"the Buffer has {self.dimensions()} dimensions, so no {dimension}")
        return count - 1 - dimension

    def _check_at_most(self, values: Sequence[Any]) -> None:
        if len(values) > self.dimensions():
            raise ValueError(f"Too many arguments: the Buffer has {self.dimensions()} dimensions")

    def _mins(self) -> list[int]:
        return [dim.min for dim in self._held.shape]

    def _view(self, data: np.ndarray, mins: Sequence[int], is_placed: bool = False) -> Self:
        array = host_memory.describe(self._held.type, data, mins, self._held.address != 0)
        if is_placed or any(isinstance(dim, PlacedDim) for dim in self._held.shape):
            array.shape = tuple(PlacedDim(*dim) for dim in array.shape)
        made = self._of(array)
        made._is_shared, made._host_dirty = self._is_shared, self._host_dirty
        return made

    def _window(self, rect: Sequence[tuple[int, int]]) -> tuple[Any, ...]:
        slices = []
        for dimension, (low, extent) in enumerate(rect):
            dim = self._held.shape[dimension]
            if extent < 0 or low < dim.min or low + extent > dim.min + dim.extent:
                raise mistake(
                    f"[{low}, {low + extent - 1}] is outside dimension {dimension} of the Buffer,"
                    f" which covers [{dim.min}, {dim.min + dim.extent - 1}]",
                    "A crop or a slice must lie inside the Buffer.",
                )
            slices.append(slice(low - dim.min, low - dim.min + extent))
        return (..., *reversed(slices))

    def cropped(
        self,
        dimension: int | Sequence[tuple[int, int]] = (),
        min: int = 0,
        extent: int = 0,
        *,
        rect: Sequence[tuple[int, int]] = (),
    ) -> Self:
        """A view of one range of a dimension, or of a (min, extent) for each. Coordinates stay."""
        box = [(dim.min, dim.extent) for dim in self._held.shape]
        if isinstance(dimension, Iterable):
            rect = [*dimension, *rect]
            self._check_at_most(rect)
            box[: len(rect)] = rect
        else:
            self._axis(dimension)
            box[dimension] = min, extent
        data = self._held.data[self._window(box)]
        is_tile = 2 * data.size <= self._held.data.size  # a larger part is only trimmed
        return self._view(data, [low for low, _ in box], is_placed=is_tile)

    def sliced(self, dimension: int, pos: int | None = None) -> Self:
        """A view with one dimension fewer, fixed at `pos`."""
        mins = self._mins()
        first = mins[dimension]
        layer = self.cropped(dimension, first if pos is None else pos, 1)
        del mins[dimension]
        return self._view(layer._held.data.squeeze(self._axis(dimension)), mins)

    def embedded(self, dimension: int, pos: int = 0) -> Self:
        """A view with one dimension more, which has the single coordinate `pos`."""
        data, mins, axis = self._held.data, self._mins(), self._axis(dimension, extra=1)
        extents, strides = list(data.shape), list(data.strides)
        strides.insert(axis, strides[0] * extents[0] if extents else data.itemsize)
        extents.insert(axis, 1)
        mins.insert(dimension, pos)
        return self._view(as_strided(data, extents, strides), mins)

    def translated(
        self, dimension: int | Sequence[int] = (), dx: int = 0, *, delta: Sequence[int] = ()
    ) -> Self:
        """A view whose coordinates are shifted, in one dimension or by a list."""
        if isinstance(dimension, Iterable):
            delta = [*dimension, *delta]
            self._check_at_most(delta)
            shifts = dict(enumerate(delta))
        else:
            self._axis(dimension)
            shifts = {dimension: dx}
        mins = [low + shifts.get(d, 0) for d, low in enumerate(self._mins())]
        return self._view(self._held.data, mins, is_placed=True)

    def transposed(
        self, d1: int | Sequence[int] = (), d2: int = 0, *, order: Sequence[int] = ()
    ) -> Self:
        """A view with two dimensions swapped, or in which dimension i has moved to `order[i]`."""
        sources = list(range(self.dimensions()))
        if not isinstance(d1, Iterable):
            sources[d1], sources[d2] = d2, d1
        elif order := [*d1, *order]:
            if sorted(order) != sources:
                raise mistake(f"the order {order} must list each dimension once")
            sources.sort(key=order.__getitem__)
        data = self._held.data.transpose([self._axis(source) for source in reversed(sources)])
        return self._view(data, [self._held.shape[source].min for source in sources])

    def reverse_axes(self) -> Self:
        return self._view(self._held.data.T, self._mins()[::-1])

    def crop(self, *args: Any, **named: Any) -> None:
        """As `cropped`, in place."""
        self._array = self.cropped(*args, **named)._array

    def slice(self, dimension: int, pos: int | None = None) -> None:
        self._array = self.sliced(dimension, pos)._array

    def embed(self, dimension: int, pos: int = 0) -> None:
        self._array = self.embedded(dimension, pos)._array

    def add_dimension(self) -> None:
        self.embed(self.dimensions())

    def translate(self, *args: Any, **named: Any) -> None:
        """As `translated`, in place."""
        self._array = self.translated(*args, **named)._array

    def transpose(self, *args: Any, **named: Any) -> None:
        """As `transposed`, in place."""
        self._array = self.transposed(*args, **named)._array

    def set_min(self, mins: Sequence[int]) -> None:
        """Gives the first element these coordinates."""
        self._check_at_most(mins)
        self.translate([new - old for new, old in zip(mins, self._mins(), strict=False)])
