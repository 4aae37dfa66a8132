"""A snapshot with its launcher: what a repeated `realize` finds ready."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ...base import phases
from ...engine import interception
from ...engine.ir.expr import Expr as Node
from ...engine.ir.pipeline import Scalar
from ...engine.launcher import Launcher
from ...engine.runtime import residency
from ...engine.runtime.arrays import HostArray
from ..buffers.slots import BufferSlot
from ..expressions import edits
from ..expressions.diagnostics import mistake, not_implemented, warn
from ..expressions.enums import TargetArch, TargetFeature, TargetOS
from ..expressions.target import Target, get_host_target
from ..funcs.function import Function
from . import shapes
from .dumps import Dumps
from .origin import PipelineOrigin
from .snapshot import Snapshot

if TYPE_CHECKING:
    from ..buffers.buffer import Buffer

F = TargetFeature
_UNSUPPORTED_FEATURES = (F.MSAN, F.TSAN, F.ASAN, F.SanitizerCoverage, F.FuzzFloatStores)
_TARGET_KEY = getattr(os.environ, "encodekey", str)("HL_JIT_TARGET")


def environment() -> tuple[Any, ...]:
    """All that `get_jit_target_from_environment` depends on, cheaply."""
    try:  # `os.environ.get` takes a quarter of a repeated `realize`, as it raises within
        return os.environ._data.get(_TARGET_KEY), interception.active  # type: ignore[attr-defined]
    except AttributeError:
        return os.environ.get("HL_JIT_TARGET"), interception.active


def _check_features(target: Target) -> None:
    for feature in _UNSUPPORTED_FEATURES:
        if target.has_feature(feature):
            raise not_implemented(f"the target feature {feature.name}")
    if target.has_feature(F.Debug):
        warn("the Debug feature prints nothing in Lanescope; profile the run to see what it does")


def runs_here(target: Target) -> bool:
    host = get_host_target()
    is_host = (target.arch, target.bits) == (host.arch, host.bits)
    is_host = is_host and target.os in (host.os, TargetOS.OSUnknown)
    has_dsp = target.features_any_of((F.HVX, F.HexagonDma))
    return target.arch is TargetArch.ArchUnknown or (is_host and not has_dsp)


class CompiledPipeline:
    def __init__(
        self, outputs: Sequence[Function], requirements: Sequence[Node], target: Target, name: str
    ) -> None:
        _check_features(target)
        phases.defining()
        with phases.during(phases.DEFINING):
            self.snapshot = snapshot = Snapshot(outputs, requirements, target, name)
            origin = PipelineOrigin(snapshot, requirements)
        if interception.active is not None:  # a script may edit Funcs before it calls a Callable
            with phases.during(phases.PROFILING):
                origin.freeze()
        self.launcher = Launcher(snapshot.definition, target._tokens(), origin)
        self.scalars = list(snapshot.scalars)
        self.slots = snapshot.inputs + snapshot.results
        self.last_shapes: list[Any] | None = None
        self._alignments = [slot.host_alignment for slot in self.slots]
        self._dumps = Dumps(snapshot) or None
        self._checked: list[HostArray | None] | None = None
        self._plans: dict[object, shapes.Plan] = {}
        self._made_at = self.current_at = edits.latest

    def is_current(self) -> bool:
        if self.current_at != edits.latest:
            if any(source.revision > self._made_at for source in self.snapshot.sources):
                return False
            self.current_at = edits.latest
        return True

    def bound_inputs(self) -> list[Buffer | None]:
        return [slot.buffer for slot in self.snapshot.inputs]

    def input_arrays(self) -> list[HostArray]:
        return [
            self.check_one(slot, slot.buffer._array if slot.buffer else None, "input")
            for slot in self.snapshot.inputs
        ]

    def values(self) -> list[Scalar]:
        """Of the definition's Params, with the inputs that are bound now."""
        return self.completed([slot.value for slot in self.scalars], self.bound_inputs)

    def completed(
        self, values: list[Scalar], inputs: Callable[[], Sequence[Buffer | None]]
    ) -> list[Scalar]:
        """The values of the script's Params, then those of the elements that are read first."""
        if not self.snapshot.elements:
            return values
        pipeline = self.snapshot.definition
        pairs = zip(pipeline.images, inputs(), strict=False)
        arrays = {image: buffer._array for image, buffer in pairs if buffer and buffer._array}
        known = dict(zip(pipeline.params, values, strict=False))
        for element in self.snapshot.elements.values():
            known[element.param] = element.read(arrays, known)
        return list(known.values())

    def run(self, buffers: Sequence[Buffer | None], values: Sequence[Scalar]) -> None:
        """The buffers are the inputs, then the outputs."""
        arrays: Any = [buffer and buffer._array for buffer in buffers]
        if arrays != self._checked:
            self.check(arrays)
            if not all(array.address for array in arrays):
                shapes.answer_query(self.snapshot, buffers, values)
                return
            self._checked, self.last_shapes = arrays, [array.shape for array in arrays]
        if self._dumps:
            self._dumps.write_producers(arrays, values)
        self.launcher.run(arrays, values)
        if self._dumps:
            self._dumps.write_outputs(arrays)
        if self.launcher.uses_gpu or interception.active:
            for buffer in buffers[len(self.snapshot.inputs) :]:
                if buffer and buffer._is_shared:  # the script can look without telling us
                    residency.before_host_read(buffer._held.data)

    def check(self, arrays: Sequence[HostArray | None]) -> None:
        self.check_outputs(arrays[len(self.snapshot.inputs) :])
        for slot, array in zip(self.snapshot.inputs, arrays, strict=False):
            self.check_one(slot, array, "input")
        for slot, array, alignment in zip(self.slots, arrays, self._alignments, strict=True):
            if array and array.address % alignment:
                raise mistake(
                    f"the memory of {slot.label} is not aligned to {alignment} bytes",
                    "Copy it into a new Buffer, or ask for less with set_host_alignment.",
                )

    def check_outputs(self, arrays: Sequence[HostArray | None]) -> None:
        results = self.snapshot.results
        if len(arrays) != len(results):
            raise mistake(
                f"the pipeline has {len(results)} outputs, but was given {len(arrays)} buffers",
                "Pass a list with one Buffer for each value of each output Func.",
            )
        for slot, array in zip(results, arrays, strict=True):
            self.check_one(slot, array, "output")

    def check_one(self, slot: BufferSlot, array: HostArray | None, role: str) -> HostArray:
        name = f"the {role} {self.snapshot.images[slot].name}"
        if array is None:
            remedy = f"Call {slot.label}.set(buffer) first."
            raise mistake(f"{name} has no Buffer", "Pass one." if slot.is_output else remedy)
        if array.type is not slot.type:
            raise mistake(
                f"{name} has type {slot.type}, but its Buffer holds {array.type}",
                f"Pass a Buffer of {slot.type}, or cast in the pipeline.",
            )
        if len(array.shape) != slot.dimensions:
            raise mistake(
                f"{name} has {slot.dimensions} dimensions, but its Buffer has {len(array.shape)}",
                f"Pass a Buffer of {slot.dimensions} dimensions.",
            )
        if role == "output" and array.address and not array.data.flags.writeable:
            raise mistake(f"the Buffer for {name} is read-only", "Pass array.copy() instead.")
        return array

    def plan(self, sizes: tuple[int, ...]) -> shapes.Plan:
        """The outputs to allocate for `realize(sizes)`, with the inputs that are bound now."""
        values = self.values()
        key = sizes, tuple(array.shape for array in self.input_arrays()), tuple(values)
        if key not in self._plans:
            if len(self._plans) >= shapes.MOST_PLANS:
                self._plans.clear()
            definition = self.snapshot.definition
            with phases.compiling(definition, definition.name, makes_code=False):
                self._plans[key] = shapes.plan_outputs(self.snapshot, sizes, values)
        return self._plans[key]
