"""One of Halide's pipelines as it stood when it was compiled, from which its Calls are made."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from types import ModuleType

from .... import halide as ours
from ....base import phases
from ....base.errors import LanescopeError
from ....engine.ir.pipeline import Scalar
from ....engine.runtime.arrays import HostArray
from ....halide.buffers.slots import BufferSlot, ScalarSlot
from ....halide.generators.arguments import GeneratorArguments
from ....halide.pipelines.compiled import CompiledPipeline
from ....libhalide.recipes import HalideObject
from ....libhalide.serializing import listed_funcs, serialized
from ....profiler.calls import Call, Signature
from .arrays import host_array
from .mirror import Lost, Mirror
from .stated import stated_slot


def compile_twin(mirror: Mirror, subject: HalideObject, target: str) -> CompiledPipeline | Lost:
    """The same object for as long as the pipeline is unchanged."""
    twin = mirror.pipeline_of(subject)
    try:
        with phases.during(phases.ASIDE):
            return twin if isinstance(twin, Lost) else twin._compile(ours.Target(target))
    except (LanescopeError, ValueError) as error:
        return Lost.through(error)


class Version:
    def __init__(
        self,
        hl: ModuleType,
        mirror: Mirror,
        pipeline: HalideObject,
        target: HalideObject,
        twin: CompiledPipeline | Lost,
        is_jit: bool,
    ) -> None:
        self._hl, self.target, self.twin, self.edits = hl, target, twin, mirror.edits
        self.outputs = [each for func in pipeline.outputs() for each in func.output_buffers()]
        self._target_string = target.to_string() + "-jit" * is_jit
        self._embedded: dict[str, HalideObject] = {}
        self._evaluate = functools.lru_cache(256)(self._evaluated)
        if not isinstance(twin, Lost):
            try:
                self._serialize_with(twin, mirror, pipeline)
                return
            except KeyError as error:
                self.twin = Lost(f"our language and Halide differ on whether it uses {error}")
        self._embedded = {}
        recipe, self._parameters = serialized(hl, pipeline, self._target_string, None, {})
        names = (func.name() for func in listed_funcs(hl, pipeline))
        spans = tuple((name, (*mirror.definitions.get(name, ()),)) for name in names)
        self._recipe = dataclasses.replace(recipe, spans=spans)

    def _serialize_with(self, twin: CompiledPipeline, mirror: Mirror, pipeline: object) -> None:
        order = []
        for slot in (*twin.snapshot.inputs, *twin.scalars):
            if isinstance(slot, BufferSlot) and slot.is_embedded:
                buffer = mirror.originals[slot.buffer]
                self._embedded[buffer.name()] = buffer
                order.append(buffer.name())
            else:
                order.append(mirror.originals[slot])
        target = self._target_string
        recipe, self._parameters = serialized(self._hl, pipeline, target, order, self._embedded)
        names = mirror.halide_names(pipeline, twin.snapshot.funcs)
        funcs = tuple(
            (name, twin.snapshot.funcs[function].name) for function, name in names.items()
        )
        loops = mirror.loops_of(twin.snapshot.definition)
        self._recipe = dataclasses.replace(recipe, funcs=funcs, loops=loops)

    @property
    def name(self) -> str:
        if isinstance(self.twin, Lost):
            return self.outputs[0].name().partition(".")[0].partition("$")[0]
        return self.twin.snapshot.definition.name

    def is_current(self, mirror: Mirror, subject: HalideObject) -> bool:
        """Without a twin, any edit of any pipeline may have been of this one."""
        if self.edits != mirror.edits:
            if compile_twin(mirror, subject, self.target.to_string()) is not self.twin:
                return False
            self.edits = mirror.edits
        return True

    @functools.cached_property
    def _stated(self) -> dict[str, BufferSlot | ScalarSlot]:
        """Without a twin, by Halide's names and in a Call's order."""
        inputs = [self._parameters[each.name] for each in self._recipe.inputs]
        slots = {each.name(): stated_slot(self._hl, each) for each in inputs}
        return slots | {e.name(): stated_slot(self._hl, e.parameter(), True) for e in self.outputs}

    @property
    def scalars(self) -> list[ScalarSlot]:
        if isinstance(self.twin, Lost):
            return [each for each in self._stated.values() if isinstance(each, ScalarSlot)]
        return self.twin.scalars

    def slot_of(self, mirror: Mirror, argument: HalideObject) -> BufferSlot | ScalarSlot | None:
        """Through which `call_with` is told of one of Halide's Params or images."""
        if isinstance(self.twin, Lost):
            return self._stated.get(argument.name())
        return mirror.twin(argument)._slot

    def call_with(self, arguments: GeneratorArguments) -> Call:
        twin = self.twin
        if isinstance(twin, Lost):
            slots = [each for each in self._stated.values() if isinstance(each, BufferSlot)]
            arrays = [buffer._held for buffer in arguments.guessed_buffers(slots)]
            return self._refused(twin, arrays, [each.value for each in self.scalars])
        buffers = arguments.buffers_for(twin)
        values = twin.completed([slot.value for slot in twin.scalars], lambda: buffers)
        arrays = [buffer._held for buffer in buffers]
        return Call(twin.launcher, arrays, values).with_recipe(self._recipe)

    def call(self, outputs: Sequence[HostArray], given: Mapping[str, HalideObject]) -> Call | None:
        """`given` are a Callable's arguments; the rest are as the script has set them.
        None where nothing will be computed: for a bounds query, or with an input unbound.
        """
        inputs = self._recipe.inputs
        buffers = [self._buffer(each.name, given) for each in inputs if each.dimensions is not None]
        if not all(buffer.defined() for buffer in buffers):
            return None
        for buffer in buffers:
            buffer.copy_to_host()
        arrays = [*map(host_array, buffers), *outputs]
        if not all(array.address for array in arrays) or len(outputs) != len(self.outputs):
            return None
        scalars = [each.name for each in inputs if each.dimensions is None]
        twin = self.twin
        if isinstance(twin, Lost):
            values = [given[name] if name in given else self._value(name) for name in scalars]
            return self._refused(twin, arrays, values)
        slots = zip(scalars, twin.scalars, strict=True)
        values = [
            slot.checked(given[name]) if name in given else slot.value for name, slot in slots
        ]
        twin.check(arrays)
        values = twin.completed(values, lambda: [*map(ours.Buffer._of, arrays)])
        return Call(twin.launcher, arrays, values).with_recipe(self._recipe)

    def _refused(self, twin: Lost, arrays: list[HostArray], values: list[Scalar]) -> Call:
        inputs = self._recipe.inputs
        signature = Signature(
            self.name,
            tuple(each.name for each in inputs if each.dimensions is not None),
            tuple(each.name().partition("$")[0] for each in self.outputs),
            tuple(each.name for each in inputs if each.dimensions is None),
        )
        return Call.refused(twin.reason, signature, self._recipe, arrays, values)

    def _buffer(self, name: str, given: Mapping[str, HalideObject]) -> HalideObject:
        if name in given:
            return as_buffer(self._hl, given[name])
        return self._embedded.get(name) or self._parameters[name].buffer()

    def _value(self, name: str) -> Scalar:
        return self._evaluate(name, repr(self._parameters[name].scalar_expr()))

    def _evaluated(self, name: str, _printed: str) -> Scalar:
        """`Parameter.scalar()` works only for bools, and evaluating compiles."""
        parameter = self._parameters[name]
        return 0 if parameter.type().is_handle() else self._hl.evaluate(parameter.scalar_expr())


def as_buffer(hl: ModuleType, value: HalideObject) -> HalideObject:
    return value if isinstance(value, hl.Buffer) else hl.Buffer(value)
