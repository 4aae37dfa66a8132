"""Elements of an input that decide the loops or the regions, as in `RDom([(0, counts[0])])`,
`specialize` or `f[x + offsets[0]]`.

The engine needs such a value before the run, so it gets a Param, which is read at each call.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from ...engine.ir.build import as_int, index
from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, postorder, with_args
from ...engine.ir.pipeline import Definition, Image, Parameter, Scalar, Shape
from ...engine.ir.stmt import Variable
from ...engine.ir.types import I32
from ...engine.lower.model.evaluate import evaluate_constant
from ...engine.lower.model.translate import Translator
from ...engine.runtime import residency
from ...engine.runtime.arrays import HostArray
from ..buffers.slots import slot_of
from ..expressions.diagnostics import mistake
from ..expressions.nodes import substitute, variables_in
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


def reads_in_indices(functions: Sequence[Function]) -> dict[Node, Node]:
    """The plain reads at one fixed point that reach an index with no clamp on the way.

    Each is given as itself, or as an equal value in which that point is plain to see.
    Only its type would bound such an index. The schedule has no say here, as a rescheduled
    pipeline takes the same values.
    """
    stages = [stage for function in functions for stage in function.stages]
    rvars = _constant_rvars(stages, {arg for function in functions for arg in function.args})
    pending = [arg.plain for stage in stages for arg in stage.args]
    for each in postorder(root.plain for stage in stages for root in stage.computed()):
        if each.op in _READS:
            pending += each.args
    seen, found = set[Node](), dict[Node, Node]()
    while pending:
        if (each := pending.pop()) in seen:
            continue
        seen.add(each)
        if each.op in _READS and image_read(each).op is Op.IMAGE:
            if fixed := _at_fixed_point(each, rvars):
                found |= {each: fixed, fixed: fixed}
        elif each.op is Op.CALL and len(called(each).stages) == 1:
            if _views_fixed_point(each, rvars):
                found[each] = _inlined(each)
            pending.append(found.get(each) or _definition(each))
        elif each.op in _ARITHMETIC and not _is_clamp(each):
            pending += each.args[each.op in (Op.SELECT, Op.MUX) :]
    return found


def _constant_rvars(stages: Iterable[Definition], pure: set[str]) -> dict[str, Variable]:
    """By name, those that have one constant range wherever the name is used."""
    ranges: dict[str, set[tuple[int | None, int | None]]] = {}
    for rvar in (rvar for stage in _with_branches(stages) for rvar in stage.rvars):
        ranges.setdefault(rvar.name, set()).add((as_int(rvar.min), as_int(rvar.extent)))
    return {
        name: Variable(name, first, first + extent - 1)
        for name, ((first, extent), *others) in ranges.items()
        if first is not None and extent and extent > 1 and not others and name not in pure
    }


def _with_branches(stages: Iterable[Definition]) -> Iterator[Definition]:
    for stage in stages:
        yield stage
        yield from _with_branches(filter(None, (s.definition for s in stage.specializations)))


def _definition(call: Node) -> Node:
    return called(call).stages[0].values[call.callee.element].plain


def _inlined(call: Node) -> Node:
    return substitute(_definition(call), dict(zip(called(call).args, call.args, strict=True)))


def _views_fixed_point(call: Node, rvars: Mapping[str, Variable]) -> bool:
    """Whether its Func holds one read, as a boundary condition does, and that one is fixed here."""
    while image_read(call).op is Op.CALL:
        if len(called(call).stages) > 1 or len(_reads(_definition(call))) != 1:
            return False
        if not (reads := _reads(_inlined(call))):
            return False
        call = reads[-1]  # any before it are in its coordinates
    return _at_fixed_point(call, rvars) is not None


def _reads(value: Node) -> list[Node]:
    return [each for each in postorder([value]) if each.op in _READS]


def _at_fixed_point(read: Node, rvars: Mapping[str, Variable]) -> Node | None:
    """With no Vars, if none of them moves it: a clamp to one element leaves nothing of `x`."""
    if not all(part.op is Op.VAR or _is_fixed(part) for part in postorder([read])):
        return None

    def resolve(leaf: Node, args: tuple[Node, ...]) -> Node:
        if leaf.op is not Op.VAR:
            return with_args(leaf, args)
        return index(rvars.get(leaf.name) or Variable(leaf.name, I32.lowest, I32.highest))

    simplify = Translator(resolve).translate
    point = tuple(simplify(each) if variables_in([each]) else each for each in read.args)
    moved = (new for new, old in zip(point, read.args, strict=True) if new is not old)
    return with_args(read, point) if all(each.op is Op.CONST for each in moved) else None


def _is_fixed(part: Node) -> bool:
    if part.op is Op.SHAPE:
        return not slot_of(part).is_output
    return part.op not in _VARYING and image_read(part).op is not Op.CALL


def _is_clamp(part: Node) -> bool:
    inner = {Op.MAX: Op.MIN, Op.MIN: Op.MAX}.get(part.op)
    return any(arg.op is inner for arg in part.args)
