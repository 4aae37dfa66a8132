"""Elements of an input that decide the loops, as in `RDom([(0, counts[0])])` or `specialize`.

The engine needs such a value before the run, so it gets a Param, which is read at each call.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ...engine.ir.expr import Expr as Node
from ...engine.ir.pipeline import Image, Parameter, Scalar
from ...engine.lower.model.evaluate import evaluate_constant
from ...engine.runtime import residency
from ...engine.runtime.arrays import HostArray
from ..expressions.diagnostics import mistake


class Element(NamedTuple):
    param: Parameter
    image: Image
    coordinates: tuple[Node, ...]

    def read(self, arrays: Mapping[Image, HostArray], values: Mapping[Parameter, Scalar]) -> Scalar:
        """Zero while the input has no memory."""
        shapes = {image: array.shape for image, array in arrays.items()}
        point = [evaluate_constant(each, shapes, values) for each in self.coordinates]
        array = arrays.get(self.image)
        if array is None or not array.address:
            return 0
        offsets = []
        for at, dim in zip(point, array.shape, strict=True):
            if at is None or not 0 <= at - dim.min < dim.extent:
                raise mistake(
                    f"{self.image.name} is read at {point}, but covers"
                    f" {[[d.min, d.min + d.extent - 1] for d in array.shape]}",
                    "Read a point inside it, at coordinates that are known before the run.",
                    self.param.span,
                )
            offsets.append(int(at) - dim.min)
        residency.before_host_read(array.data)
        return array.data.item(tuple(reversed(offsets)))
