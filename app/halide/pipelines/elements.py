"""Elements of an input that decide the loops or the regions, as in `RDom([(0, counts[0])])`,
`specialize` or `f[x + offsets[0]]`.

The engine needs such a value before the run, so it gets a Param, which is read at each call.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple, cast

from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, postorder
from ...engine.ir.pipeline import Image, Parameter, Scalar, Shape
from ...engine.lower.model.evaluate import evaluate_constant
from ...engine.runtime import residency
from ...engine.runtime.arrays import HostArray
from ..buffers.slots import slot_of
from ..expressions.diagnostics import mistake
from ..funcs.function import Function, called

_READS = (Op.CALL, Op.IMAGE)
_VARYING = (Op.VAR, Op.RANDOM, Op.UNDEF, Op.PRINT, Op.REQUIRE)
_ARITHMETIC = frozenset(
    {Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.SHL, Op.SHR, Op.MIN, Op.MAX, Op.ABS, Op.ABSD}
    | {Op.CAST, Op.SATURATE, Op.MATH, Op.SELECT, Op.MUX, Op.LIKELY, Op.STRICT}
)


class Element(NamedTuple):
    param: Parameter

    @property
    def image(self) -> Image:
        return cast(Node, self.param.element).image

    @property
    def coordinates(self) -> tuple[Node, ...]:
        return cast(Node, self.param.element).args

    def place(
        self, shapes: Mapping[Image, Shape], values: Mapping[Parameter, Scalar]
    ) -> tuple[int, ...]:
        """Its index in the input's NumPy array."""
        point = [evaluate_constant(each, shapes, values) for each in self.coordinates]
        shape, offsets = shapes[self.image], []
        for at, dim in zip(point, shape, strict=True):
            if at is None or not 0 <= at - dim.min < dim.extent:
                raise mistake(
                    f"{self.image.name} is read at {point}, but covers"
                    f" {[[d.min, d.min + d.extent - 1] for d in shape]}",
                    "Read a point inside it, at coordinates that are known before the run.",
                    self.param.span,
                )
            offsets.append(int(at) - dim.min)
        return tuple(reversed(offsets))

    def read(self, arrays: Mapping[Image, HostArray], values: Mapping[Parameter, Scalar]) -> Scalar:
        """Zero while the input has no memory."""
        array = arrays.get(self.image)
        if array is None or not array.address:
            return 0
        place = self.place({image: each.shape for image, each in arrays.items()}, values)
        residency.before_host_read(array.data)
        return array.data.item(place)


def image_read(read: Node) -> Node:
    """The read of a buffer that a call only passes on. Any other node is itself."""
    while read.op is Op.CALL and called(read).passes_image:
        read = called(read).stages[0].values[0]
    return read


def reads_in_indices(functions: Iterable[Function]) -> set[Node]:
    """The plain reads at one fixed point that reach an index with no clamp on the way.

    Only its type would bound such an index. The schedule has no say here, as a rescheduled
    pipeline takes the same values.
    """
    stages = [stage for function in functions for stage in function.stages]
    pending = [arg.plain for stage in stages for arg in stage.args]
    for each in postorder(root.plain for stage in stages for root in stage.computed()):
        if each.op in _READS:
            pending += each.args
    seen, found = set[Node](), set[Node]()
    while pending:
        if (each := pending.pop()) in seen:
            continue
        seen.add(each)
        if each.op in _READS and image_read(each).op is Op.IMAGE:
            if all(map(_is_fixed, postorder([each]))):
                found.add(each)
        elif each.op is Op.CALL and len(called(each).stages) == 1:
            pending.append(called(each).stages[0].values[each.callee.element].plain)
        elif each.op in _ARITHMETIC and not _is_clamp(each):
            pending += each.args[each.op in (Op.SELECT, Op.MUX) :]
    return found


def _is_fixed(part: Node) -> bool:
    if part.op is Op.SHAPE:
        return not slot_of(part).is_output
    return part.op not in _VARYING and image_read(part).op is not Op.CALL


def _is_clamp(part: Node) -> bool:
    inner = {Op.MAX: Op.MIN, Op.MIN: Op.MAX}.get(part.op)
    return any(arg.op is inner for arg in part.args)
