"""The shapes and Param values that a pipeline is compiled for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ....base.errors import HalideError
from ....base.source import Span
from ...ir.expr import Expr, Op, Symbol, const, postorder
from ...ir.intervals import Interval
from ...ir.pipeline import Image, Parameter, PipelineDef, Scalar, Shape
from ...ir.stmt import Shift, Storage, params_in, usual_values
from ...ir.types import I32
from .translate import Translator

LARGEST_BUFFER = 2**31 - 1  # elements, so that an index fits in 32 bits


class NeedsValues(Exception):
    """Lowering must start again with these Params settled, since bounds depend on them."""

    def __init__(self, params: Iterable[Symbol]) -> None:
        self.params = {param for param in params if isinstance(param, Parameter)}


class BoundArguments:
    """Each shape is a constant, and so is each Param that bounds depend on."""

    def __init__(self, shapes: Mapping[Image, Shape], values: Mapping[Parameter, Scalar]) -> None:
        self.shapes, self.values = shapes, values
        self.baked: dict[Parameter, Scalar] = {}
        self.has_params_in_indices = False  # some of `baked` might be Shifts instead

    @property
    def shifts(self) -> list[Shift]:
        return []

    @property
    def conditions(self) -> list[Expr]:
        return []

    @classmethod
    def of_call(
        cls, pipeline: PipelineDef, shapes: Sequence[Shape], values: Sequence[Scalar]
    ) -> BoundArguments:
        return cls(
            dict(zip(pipeline.images, shapes, strict=True)),
            dict(zip(pipeline.params, values, strict=True)),
        )

    def leaf(self, e: Expr) -> Expr:
        """What a PARAM or SHAPE node stands for."""
        if e.op is Op.PARAM:
            return const(e.type, self.baked[e.param]) if e.param in self.baked else e.plain
        if e.op is not Op.SHAPE:
            raise HalideError(
                "this value must be known before the pipeline runs, yet it uses a Var or a Func",
                e.site.span if e.site else None,
                "Build it from constants, Params and buffer sizes.",
            )
        image, field, dimension = e.shape
        if image not in self.shapes:
            raise HalideError(
                f"the size of `{image.name}` is used, but no buffer is bound to it",
                e.site.span if e.site else image.span,
                f"Call `{image.name}.set(buffer)` first.",
            )
        return self.field(image, field, dimension)

    def field(self, image: Image, field: str, dimension: int) -> Expr:
        if field == "min":
            return self.first(image, dimension)
        return const(I32, getattr(self.shapes[image][dimension], field))

    def first(self, image: Image, dimension: int) -> Expr:
        return const(I32, self.shapes[image][dimension].min)

    def position(self, e: Expr, span: Span | None) -> Expr:
        """Where a reduction starts."""
        self.has_params_in_indices |= bool(e.free)
        return const(I32, self.number(e, span))

    def shifted(self, coordinate: Expr) -> Expr:
        """With a Shift in place of each part that only Params decide."""
        return coordinate

    def limited(self, interval: Interval) -> Interval:
        """The same interval, in a form whose extent has a close bound."""
        return interval

    def require(self, conditions: Iterable[Expr]) -> bool:
        """Whether they hold for this call, and will be checked for each later one."""
        return False

    def require_or_fix(self, conditions: Sequence[Expr]) -> None:
        shifts = [shift for each in conditions for shift in usual_values(each)]
        if shifts and not self.require(conditions):
            raise NeedsValues(shifts)

    def settle(self, params: Iterable[Parameter]) -> None:
        """Answers `NeedsValues`."""
        self.has_params_in_indices = True
        self.bake(params)

    def bake(self, params: Iterable[Parameter]) -> None:
        self.baked.update({param: self.values[param] for param in params})

    def bake_the_rest(self) -> bool:
        """The last resort of a call that would be refused. False if nothing changes."""
        rest = self.values.keys() - self.baked.keys()
        self.bake(rest)
        return bool(rest)

    def translate(self, e: Expr) -> Expr:
        return Translator(lambda leaf, _: self.leaf(leaf)).translate(e)

    def number(self, e: Expr, span: Span | None = None) -> Any:
        """The value of an expression over shapes and Params; it bakes those Params in."""
        if e.op is not Op.CONST:
            self.bake(params_in(e))
            e = self.translate(e)
        if shifts := usual_values(e):
            raise NeedsValues(shifts)
        if e.op is not Op.CONST:
            raise HalideError(f"`{e}` must be known before the pipeline runs", span)
        return e.value

    def holds(self, condition: Expr, span: Span | None) -> bool:
        return bool(self.number(condition, span))

    def optional(self, e: Expr | None, span: Span | None) -> Any:
        return None if e is None else self.number(e, span)

    def check_constraints(self) -> None:
        for image, shape in self.shapes.items():
            for rule in image.constraints:
                if any(
                    e.op is Op.SHAPE and e.shape.image not in self.shapes
                    for e in postorder((rule.value,))
                ):
                    continue
                actual = getattr(shape[rule.dimension], rule.field)
                expected = self.number(rule.value, rule.span)
                if actual == expected:
                    continue
                remedy = "Pass a buffer of that shape, or change the constraint."
                if rule.field == "stride" and rule.dimension == 0:
                    remedy = (
                        "Pass a dense copy, or allow any stride with `.dim(0).set_stride(None)`."
                    )
                raise HalideError(
                    f"Constraint violated: {image.name}.{rule.field}.{rule.dimension} is {actual},"
                    f" and must be {expected}",
                    rule.span or image.span,
                    remedy,
                )

    def check_values(self, pipeline: PipelineDef) -> None:
        """Param ranges and requirements. Call it with every Param baked."""
        for param, value in self.values.items():
            low, high = (self.optional(e, param.span) for e in (param.low, param.high))
            if (low is not None and value < low) or (high is not None and value > high):
                limit = f"least {low}" if low is not None and value < low else f"most {high}"
                cause = f"Parameter {param.name} is {value} but must be at {limit}"
                raise HalideError(cause, param.span)
        for e in postorder(map(self.translate, pipeline.requirements)):
            if e.op is Op.REQUIRE:  # one that holds has been simplified away
                parts, span = e.message
                values = iter(str(self.number(arg, span)) for arg in e.args[2:])
                raise HalideError("".join(next(values) if p is None else p for p in parts), span)

    def storage(self, image: Image, func: str | None) -> Storage:
        storage = Storage(image.name, image.type, func, image)
        shape = self.shapes.get(image)
        if shape is not None:
            storage.mins = tuple(self.first(image, d) for d in range(len(shape)))
            storage.extents = tuple(dim.extent for dim in shape)
            storage.strides = tuple(dim.stride for dim in shape)
            reaches = [(dim.extent - 1) * dim.stride for dim in shape]
            if 0 not in storage.extents:
                storage.size = 1 + sum(max(reach, 0) for reach in reaches)
            if sum(map(abs, reaches)) >= LARGEST_BUFFER:
                raise HalideError(
                    f"`{image.name}` spans more than {LARGEST_BUFFER:,} elements",
                    image.span,
                    "Process it in parts.",
                )
        return storage
