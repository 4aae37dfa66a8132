"""Makes, from a captured call, calls at other sizes that its own schedule accepts.

Outputs shrink towards their first corner. Inputs shrink to just what is then needed, so that a
schedule which reads further is refused, as it would be in a program that had those sizes.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

from ..base.errors import LanescopeError
from ..engine.ir.pipeline import Dim
from ..engine.lower import Region, build_program, infer_regions
from ..engine.runtime.arrays import HostArray
from ..profiler.calls import Call
from ..profiler.memory import blocks_of, piece

_SMALL_PRIMES = (37, 13, 7, 5, 3)  # by dimension


def separated(call: Call) -> Call:
    """The same call on buffers that share no memory."""
    arrays = []
    for array in call.arrays:
        arrays.append(blocks_of([array])[0].allocate()[0])
        arrays[-1].data[...] = array.data
    return call.with_arrays(arrays)


class Resizer:
    """Each size costs a few lowerings to loop nests, and no machine code."""

    def __init__(self, call: Call) -> None:
        self._call, self._pipeline = call, call.pipeline
        self._shapes = dict(zip(call.pipeline.images, call.shapes, strict=True))
        self._whole = [self._shapes[func.outputs[0]] for func in call.pipeline.outputs]

    def smallest(self) -> Call | None:
        return self._at([[1] * len(shape) for shape in self._whole])

    def small(self) -> Call | None:
        """Odd and prime in each dimension, and large enough for whole vectors and tiles."""
        primes = (*_SMALL_PRIMES, *[3] * max(map(len, self._whole)))
        return self._at(
            [
                [
                    _prime_below(min(dim.extent, prime + 1))
                    for dim, prime in zip(s, primes, strict=False)
                ]
                for s in self._whole
            ]
        )

    def nearly_whole(self) -> Call | None:
        """Prime in each dimension, so that even the largest tiles have a tail."""
        return self._at([[_prime_below(dim.extent) for dim in shape] for shape in self._whole])

    def _at(self, sizes: list[list[int]]) -> Call | None:
        """Where its schedule or constraints fix some dimensions, the others shrink."""
        if found := self._accepted(sizes):
            return found
        taken = [[dim.extent for dim in shape] for shape in self._whole]
        for d in range(max(map(len, sizes))):
            tried = [
                [*t[:d], *s[d : d + 1], *t[d + 1 :]] for t, s in zip(taken, sizes, strict=True)
            ]
            if tried not in (taken, sizes) and (call := self._accepted(tried)):
                found, taken = call, tried
        return found

    def _accepted(self, sizes: list[list[int]]) -> Call | None:
        with contextlib.suppress(LanescopeError):
            for call in self._candidates(sizes):
                with contextlib.suppress(LanescopeError):
                    build_program(call.pipeline, call.shapes, call.values)
                    return call
        return None

    def _candidates(self, sizes: list[list[int]]) -> Iterator[Call]:
        """Views of the call's own buffers, which keep their overlaps, or else dense copies."""
        pipeline, call = self._pipeline, self._call
        needed = self._regions(sizes)
        # A tail or a bound of the call's own schedule may ask for more.
        grown = [
            [min(extent, dim.extent) for (_, extent), dim in zip(region, shape, strict=True)]
            for region, shape in zip(self._of_outputs(needed), self._whole, strict=True)
        ]
        if grown == [[dim.extent for dim in shape] for shape in self._whole]:
            return
        needed = needed if grown == sizes else self._regions(grown)
        inputs = [
            [
                dim.extent if is_clamped else min(dim.extent, max(1, low + extent - dim.min))
                for dim, (low, extent), is_clamped in zip(shape, region, clamped, strict=True)
            ]
            for shape, region, clamped in zip(call.shapes, needed, self._clamped, strict=False)
        ]
        pairs = zip(pipeline.outputs, grown, strict=True)
        outputs = [extents for func, extents in pairs for _ in func.outputs]
        # Constraints may tie an input's extents to the output's.
        ties = {(d, dim.extent): grown[0][d] for d, dim in enumerate(self._whole[0])}
        tied = [
            [ties.get((d, dim.extent), extents[d]) for d, dim in enumerate(shape)]
            for shape, extents in zip(call.shapes, inputs, strict=False)
        ]
        for each in [inputs, tied] if tied != inputs else [inputs]:
            views = [_cropped(*pair) for pair in zip(call.arrays, each + outputs, strict=True)]
            yield call.with_arrays(views)
            if not call.is_in_place:
                yield call.with_arrays([_dense(view) for view in views])

    def _regions(self, sizes: Sequence[Sequence[int]]) -> list[Region]:
        """What each buffer must cover, in the order of the call's arrays."""
        requested = [
            tuple((dim.min, size) for dim, size in zip(shape, each, strict=True))
            for shape, each in zip(self._whole, sizes, strict=True)
        ]
        regions = infer_regions(self._pipeline, requested, self._shapes, self._call.values)
        return [regions[image] for image in self._pipeline.images]

    def _of_outputs(self, regions: list[Region]) -> list[Region]:
        images = self._pipeline.images
        return [regions[images.index(func.outputs[0])] for func in self._pipeline.outputs]

    @cached_property
    def _clamped(self) -> list[list[bool]]:
        """The inputs' dimensions of which no larger output needs more.

        They stay whole, since a clamp to a constant would differ in a program of another size.
        """
        shapes = self._call.shapes[: len(self._pipeline.inputs)]
        try:
            regions = self._regions([[2 * dim.extent + 64 for dim in s] for s in self._whole])
        except LanescopeError:
            return [[False] * len(shape) for shape in shapes]
        return [
            [low + n <= dim.min + dim.extent for dim, (low, n) in zip(shape, region, strict=True)]
            for shape, region in zip(shapes, regions, strict=False)
        ]


def _prime_below(limit: int) -> int:
    """The limit itself, where no odd prime is below it."""
    odd = range(limit - 1 - limit % 2, 2, -2)
    return next((n for n in odd if all(n % k for k in range(3, math.isqrt(n) + 1))), limit)


def _cropped(array: HostArray, extents: Sequence[int]) -> HostArray:
    shape = tuple(dim._replace(extent=n) for dim, n in zip(array.shape, extents, strict=True))
    data = piece(array, tuple(slice(0, extent) for extent in reversed(extents)))
    return HostArray(array.type, shape, array.address, data)


def _dense(array: HostArray) -> HostArray:
    data = array.data.copy(order="K")
    strides = [stride // data.itemsize for stride in reversed(data.strides)]
    shape = tuple(Dim(d.min, d.extent, s) for d, s in zip(array.shape, strides, strict=True))
    return HostArray(array.type, shape, data.ctypes.data, data)
