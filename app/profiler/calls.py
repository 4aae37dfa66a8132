"""One run of a pipeline, which can be rescheduled and run again with no program alive."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Callable, Container, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import halide
from ..base.errors import LanescopeError
from ..base.source import Span
from ..engine.ir import pickling
from ..engine.ir.expr import Op, postorder
from ..engine.ir.pipeline import PipelineDef, Scalar, Shape
from ..engine.ir.types import Type
from ..engine.launcher import Launcher
from ..engine.lower.shifting import regions_of_call
from ..engine.runtime.arrays import HostArray
from ..engine.runtime.messages import muted
from ..halide.api.draft import Draft
from ..halide.api.pipeline import Pipeline
from ..halide.internal import clear_schedule
from ..halide.pipelines.declarations import are_declarations_noted
from ..halide.pipelines.origin import PipelineOrigin
from ..halide.recorded import replay, schedule_of, signatures_of
from ..halide.schedule_file import replace_schedule
from ..schedule.directive import Directive, FuncSignature
from ..schedule.files import ScheduleFile
from .memory import KeptBuffers, Part

if TYPE_CHECKING:
    from ..libhalide.recipes import Recipe


class Signature(NamedTuple):
    """The names of a pipeline and of its arguments."""

    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    params: tuple[str, ...]


class Call:
    """`arrays` are the inputs, then the outputs. Each method that changes it gives a new Call.

    While the program makes it, the arrays are the program's own. `kept()` gives one that outlives
    them, which is run through a `Replay`.
    """

    recipe: Recipe | None = None  # how Halide itself had the pipeline, if the program used Halide
    refusal: str | None = None  # why our compiler cannot take it; then it has no `pipeline`
    _signature: Signature  # only under a refusal
    generator_params: dict[str, str] | None = None  # where its origin does not know them
    buffers: KeptBuffers | None = None  # None while the arrays are someone else's

    def __init__(
        self, launcher: Launcher, arrays: Sequence[HostArray], values: Sequence[Scalar]
    ) -> None:
        self._launcher: Launcher | None = launcher
        self._arrays, self.values, self.features = arrays, values, launcher.features
        self.shapes: tuple[Shape, ...] = tuple([array.shape for array in arrays])
        self._order: Sequence[int] = ()  # each array's place in `buffers`

    @classmethod
    def refused(
        cls,
        refusal: str,
        signature: Signature,
        recipe: Recipe,
        arrays: Sequence[HostArray],
        values: Sequence[Scalar],
    ) -> Call:
        """A call that only Halide's own compiler can run."""
        call = object.__new__(cls)
        call._launcher, call._signature, call._order = None, signature, ()
        call.refusal, call.recipe, call.features = refusal, recipe, _tokens(recipe.target)
        call._arrays, call.values, call.shapes = arrays, values, tuple(a.shape for a in arrays)
        return call

    @property
    def launcher(self) -> Launcher:
        if self._launcher is None:
            raise LanescopeError(
                f"Lanescope's compiler cannot take {self.name}: {self.refusal}",
                remedy="It still runs under Halide's own compiler.",
            )
        return self._launcher

    @property
    def pipeline(self) -> PipelineDef:
        return self.launcher.pipeline

    @property
    def origin(self) -> PipelineOrigin | None:
        """None unless it was built in the language."""
        origin = self._launcher and self._launcher.origin
        return origin if isinstance(origin, PipelineOrigin) else None

    @property
    def name(self) -> str:
        return self._launcher.pipeline.name if self._launcher else self._signature.name

    @property
    def signature(self) -> Signature:
        if self._launcher is None:
            return self._signature
        pipeline = self.pipeline
        images, inputs = tuple(image.name for image in pipeline.images), len(pipeline.inputs)
        params = tuple(param.name for param in pipeline.params)
        return Signature(pipeline.name, images[:inputs], images[inputs:], params)

    @property
    def arrays(self) -> Sequence[HostArray]:
        if self.buffers is None:
            return self._arrays
        kept = self.buffers.arrays
        return [kept[index] for index in self._order]

    @property
    def outputs(self) -> Sequence[HostArray]:
        return self.arrays[len(self.signature.inputs) :]

    @property
    def types(self) -> list[Type]:
        if self.buffers is None:
            return [array.type for array in self._arrays]
        return [self.buffers.types[index] for index in self._order]

    @property
    def layout(self) -> tuple[tuple[tuple[int, int], ...], ...]:
        """The extents and strides of its buffers: the shapes, wherever they lie."""
        return tuple([tuple([dim[1:] for dim in shape]) for shape in self.shapes])

    @property
    def size(self) -> int:
        """The bytes of all its buffers."""
        extents = (math.prod(dim.extent for dim in shape) for shape in self.shapes)
        return sum(type.bytes * count for type, count in zip(self.types, extents, strict=True))

    @property
    def is_in_place(self) -> bool:
        """Whether an output may share memory with another buffer."""
        inputs = len(self.pipeline.inputs if self._launcher else self._signature.inputs)
        if self.buffers is not None:
            places = (sorted(map(self._order.index, each.views)) for each in self.buffers.blocks)
            return any(len(each) > 1 and each[-1] >= inputs for each in places)
        arrays = self._arrays
        return any(
            np.may_share_memory(arrays[output].data, other.data)
            for output in range(inputs, len(arrays))
            for other in arrays[:output]
        )

    def facts(self) -> dict[str, str]:
        """Its shapes, Params and GeneratorParams, for `Recording.facts`."""
        names = self.signature
        buffers = zip(names.inputs + names.outputs, self.types, self.shapes, strict=True)
        shapes = (
            f"{name} {type}[{', '.join(str(dim.extent) for dim in shape)}]"
            for name, type, shape in buffers
        )
        facts = {"shapes": ", ".join(shapes)}
        generator_params = self.generator_params or (self.origin and self.origin.generator_params)
        for fact, values in (
            ("params", dict(zip(names.params, self.values, strict=False))),
            ("generator params", generator_params),
        ):
            if values:
                facts[fact] = ", ".join(f"{name} = {value}" for name, value in values.items())
        return facts

    def run_plainly(self) -> None:
        """Runs it on its arrays, as if no profile were active."""
        self.launcher.run_plainly(self.arrays, self.values)

    def kept(self) -> Call:
        """With private copies of what it reads. Call this before it runs."""
        if self.buffers is not None:
            return self
        if self.origin:
            self.origin.freeze()
        call = copy.copy(self)
        call.buffers = KeptBuffers(self._arrays, self._parts_read())
        call._arrays, call._order, call.values = (), range(len(self.shapes)), list(self.values)
        return call

    def with_arrays(
        self, arrays: Sequence[HostArray], values: Sequence[Scalar] | None = None
    ) -> Call:
        """The same pipeline on other buffers, of any shapes."""
        call = copy.copy(self)
        call.buffers, call._arrays, call._order = None, arrays, ()
        call.shapes = tuple([array.shape for array in arrays])
        call.values = list(self.values if values is None else values)
        return call

    def with_features(self, features: frozenset[str]) -> Call:
        """For other tokens of a Halide target, such as "opencl"."""
        call = copy.copy(self)
        call.features = features
        if self._launcher is not None:
            call._launcher = Launcher(self.pipeline, features, self._launcher.origin)
        return call

    def with_recipe(self, recipe: Recipe) -> Call:
        call = copy.copy(self)
        call.recipe = recipe
        return call

    def draft(self) -> Draft:
        """A private copy of the pipeline in the language's own objects, to read or to edit."""
        origin = self.launcher.origin
        if not isinstance(origin, PipelineOrigin):
            raise LanescopeError(f"{self.name} was not built in the language, so has no schedule")
        return Draft(origin)

    @property
    def schedule(self) -> tuple[Directive, ...]:
        """What the program called, in its order."""
        with muted():  # its warnings have been given
            return schedule_of(self.draft().rebuilt(self.values).snapshot)

    @property
    def funcs(self) -> dict[str, FuncSignature]:
        """The algorithm's Funcs, by the keys that a schedule knows them by."""
        return signatures_of(self.draft().pipeline._functions)

    def rescheduled(
        self,
        schedule: Sequence[Directive] | Path | str | ScheduleFile | None,
        without: Container[Span | None] = (),
    ) -> Call:
        """Under that schedule in place of its own. A str is a file's text, and None no schedule.

        With directives, the `bound`s that were called from `without` go too.
        """
        if schedule is None:
            return self.edited(clear_schedule)
        if isinstance(schedule, Path | str | ScheduleFile):
            file = ScheduleFile(schedule, halide) if isinstance(schedule, Path | str) else schedule
            return self.edited(lambda pipeline: replace_schedule(pipeline, file))
        draft = self.draft()
        with muted():
            former = draft.rebuilt(self.values).snapshot
        replay(schedule, former, without)
        return self._from(draft)

    def edited(self, edit: Callable[[Pipeline], object]) -> Call:
        """After `edit` has changed the schedule of a copy of the pipeline."""
        draft = self.draft()
        edit(draft.pipeline)
        return self._from(draft)

    def _from(self, draft: Draft) -> Call:
        rebuilt = draft.rebuilt(self.values)
        call = copy.copy(self)
        call._launcher = Launcher(rebuilt.definition, self.features, rebuilt.origin)
        call.recipe, call.values = None, rebuilt.values
        call.shapes = tuple(self.shapes[index] for index in rebuilt.buffers)
        if self.buffers is None:
            call._arrays = [self._arrays[index] for index in rebuilt.buffers]
        else:
            call._order = [self._order[index] for index in rebuilt.buffers]
        return call

    def parts(self) -> list[Part]:
        """For each array, the part of its data that a run reads."""
        if self.buffers is None:
            return self._parts_read()
        return [self.buffers.parts[index] for index in self._order]

    def _parts_read(self) -> list[Part]:
        whole: list[Part] = [tuple(slice(0, d.extent) for d in s[::-1]) for s in self.shapes]
        if self._launcher is None:
            return whole
        pipeline, inputs = self.pipeline, len(self.pipeline.inputs)
        if not keeps_old_output(pipeline):
            whole[inputs:] = [None] * (len(whole) - inputs)
        if not inputs:
            return whole
        with contextlib.suppress(LanescopeError):  # the run itself will say what is wrong
            regions = regions_of_call(pipeline, self.shapes, self.values)
            for n, image in enumerate(pipeline.inputs):
                if not (image.is_embedded and are_declarations_noted()):  # a library holds it all
                    whole[n] = _part(self.shapes[n], regions[image])
        return whole

    def __copy__(self) -> Call:
        call = object.__new__(Call)
        vars(call).update(vars(self))
        return call

    def __getstate__(self) -> dict[str, object]:
        state, launcher = dict(vars(self.kept())), self._launcher
        state["_launcher"] = launcher and (pickling.dumps(launcher.pipeline), launcher.origin)
        return state

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        if isinstance(packed := state["_launcher"], tuple):
            self._launcher = Launcher(pickling.loads(packed[0]), self.features, packed[1])


def keeps_old_output(pipeline: PipelineDef) -> bool:
    """An `undef` leaves what the output held before, for updates to read."""
    values = [value for func in pipeline.funcs for value in func.stages[0].values]
    return any(node.op is Op.UNDEF for node in postorder(values))


def _part(shape: Shape, region: Sequence[tuple[int, int]]) -> Part:
    part = [
        slice(max(low - dim.min, 0), min(low + extent - dim.min, dim.extent))
        for dim, (low, extent) in zip(shape, region, strict=True)
    ]
    return tuple(reversed(part)) if all(each.start < each.stop for each in part) else None


def _tokens(target: str) -> frozenset[str]:
    return frozenset(target.split("-"))
