"""The numbers that Halide learns only as a call starts, and the fix that tells it sooner."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from ....engine.ir.expr import Expr, Op, ShapeField, postorder
from ....engine.ir.pipeline import Parameter
from ....engine.lower.model.evaluate import evaluate_constant
from ....libhalide.compiler import CompiledRecipe
from ....schedule.directive import ONLY, BufferArg, ExprArg, ParamArg, ShapeArg, Value, parts_of
from ...calls import Call
from ...formats.units import in_words
from ...recording import Fix
from ..fixes import Steps, fix
from ..nests import Nest


class RuntimeValue(NamedTuple):
    label: str  # for a message
    subject: ParamArg | ShapeArg
    number: int  # in this call


class Unknowns:
    """A call's integer Params, and the shapes of the buffers that are not compiled in."""

    def __init__(self, call: Call, compiled: CompiledRecipe) -> None:
        self._call, pipeline = call, call.pipeline
        self.by_name: dict[str, RuntimeValue] = {}  # as Halide's statement has them
        self._ours: dict[Parameter | ShapeField, RuntimeValue] = {}
        theirs = [*compiled.inputs, *compiled.outputs]
        scalars = (each.name for each in theirs if each.dimensions is None)
        for name, param, number in zip(scalars, pipeline.params, call.values, strict=False):
            if not (param.type.is_float or param.type.is_bool):
                value = RuntimeValue(f"`{param.name}`", ParamArg(param.name), int(number))
                self.by_name[name] = self._ours[param] = value
        subjects = [BufferArg(image.name) for image in pipeline.inputs]
        for func in pipeline.outputs:
            indices = range(len(func.outputs)) if func.outputs[1:] else [ONLY]
            subjects += [BufferArg(func.key, index) for index in indices]
        buffers = (each.name for each in theirs if each.dimensions is not None)
        for name, image, buffer, shape in zip(
            buffers, pipeline.images, subjects, call.shapes, strict=True
        ):
            for d, dim in enumerate(() if image.is_embedded else shape):
                for field in ("min", "extent", "stride"):
                    label = f"`{image.name}.dim({d}).{field}()`"
                    value = RuntimeValue(label, ShapeArg(buffer, d, field), getattr(dim, field))
                    self.by_name[f"{name}.{field}.{d}"] = value
                    self._ours[ShapeField(image, field, d)] = value

    def within(self, roots: Iterable[Expr]) -> list[RuntimeValue]:
        """Those that expressions of a definition mention."""
        leaves = (e for e in postorder(roots) if e.op in (Op.PARAM, Op.SHAPE))
        keys = dict.fromkeys(e.param if e.op is Op.PARAM else e.shape for e in leaves)
        return [self._ours[key] for key in keys if key in self._ours]

    def specialized(self, nest: Nest, nests: Sequence[Nest], values: Sequence[RuntimeValue]) -> Fix:
        """A branch for this call's values around all the nest's loops. Other values still run."""
        host = next((each for each in nests if nest.loops[0] in each.own_loops), nest)
        tests = (ExprArg("eq", (value.subject, value.number)) for value in values)
        condition = reduce(lambda a, b: ExprArg("and_", (a, b)), tests)
        title = f"Specialize for this call's {listed(values)}"
        return fix(title, self._branch_taken(host).specialize(condition))

    def _branch_taken(self, nest: Nest) -> Steps:
        """The first specialization that holds is run, so a new one must go inside that."""
        call, stage = self._call, nest.func.stages[nest.store.stage]
        shapes = dict(zip(call.pipeline.images, call.shapes, strict=True))
        values = dict(zip(call.pipeline.params, call.values, strict=True))
        branch: tuple[Value, ...] = ()
        while True:
            wanted = "specialize", nest.func.key, nest.store.stage, branch
            made = (d for d in call.schedule if (d.name, d.func, d.stage, d.branch) == wanted)
            conditions = dict.fromkeys(next(parts_of(directive.args)) for directive in made)
            for each, condition in zip(stage.specializations, conditions, strict=False):
                if each.definition and evaluate_constant(each.condition, shapes, values):
                    stage, branch = each.definition, (*branch, condition)
                    break
            else:
                return Steps(nest.func.key, nest.store.stage, branch=branch)


def listed(values: Iterable[RuntimeValue]) -> str:
    return in_words(value.label for value in values)
