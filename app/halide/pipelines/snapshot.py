"""Copies a pipeline into the compiler's own objects, which later edits cannot reach."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar, cast

from ...base.source import Span
from ...engine.ir import pipeline as ir
from ...engine.ir.expr import Callee, Format, Op, const, node, rewrite
from ...engine.ir.expr import Expr as Node
from ...engine.ir.types import BF16, BOOL, F32
from ..buffers.slots import BufferSlot, ScalarSlot, slot_of
from ..expressions import bfloat, nodes
from ..expressions.diagnostics import mistake, warn
from ..expressions.edits import Editable
from ..expressions.enums import TargetFeature
from ..expressions.names import DistinctNames
from ..expressions.target import Target
from ..expressions.target_queries import TargetQuery
from ..funcs.function import Function, StageState, called, output_slots
from ..funcs.graph import producers_first, schedule_keys
from ..funcs.loop_level import LoopLevel
from ..funcs.wrappers import stand_in
from ..scheduling.loops import loop_for
from ..scheduling.schedule_checks import check_schedule, check_wrappers
from .elements import Element, image_read, reads_in_indices

T = TypeVar("T")
_TRACE_FEATURES = {
    "loads": TargetFeature.TraceLoads,
    "stores": TargetFeature.TraceStores,
    "realizations": TargetFeature.TraceRealizations,
    "pipeline": TargetFeature.TracePipeline,
}


class Snapshot:
    """`definition`, and which of the script's objects each part of it came from."""

    def __init__(
        self, outputs: Sequence[Function], requirements: Sequence[Node], target: Target, name: str
    ) -> None:
        self.outputs, self.target = outputs, target
        self._traced = frozenset(
            what for what, feature in _TRACE_FEATURES.items() if target.has_feature(feature)
        )
        self._argument_names = DistinctNames()
        self._consumer: Function | None = None
        self._done: dict[Node, Node] = {}
        self.images: dict[BufferSlot, ir.Image] = {}
        self.scalars: dict[ScalarSlot, ir.Parameter] = {}
        self.elements: dict[Node, Element] = {}  # their Params follow the script's own
        self.funcs: dict[Function, ir.FuncDef] = {}
        self.measured: set[ir.Image] = set()  # whose shapes some expression uses
        self.sources: list[Editable] = []  # an edit to any of these makes the snapshot stale

        used = self._declare_funcs()
        self._in_indices = reads_in_indices(used)
        results = [slot for function in outputs for slot in output_slots(function)]
        for function in outputs:
            self._declare_outputs(function)
        for function, copy in self.funcs.items():
            self._fill(function, copy)
        self._consumer = None
        inherited = [check for function in used for check in function.requirements]
        checks = tuple(map(self._fixed, (*requirements, *inherited)))
        self._fill_arguments()
        self.sources += [*used, *self.images, *self.scalars]

        self.inputs = [slot for slot in self.images if slot not in results]
        self.results = results
        # Stands for each of the definition's Params, also in a later snapshot of the same Funcs.
        self.value_keys: list[ScalarSlot | Node] = [*self.scalars, *self.elements]
        self.definition = ir.PipelineDef(
            name=name or self.funcs[outputs[0]].name,
            funcs=tuple(self.funcs.values()),
            outputs=tuple(self.funcs[function] for function in outputs),
            inputs=tuple(self.images[slot] for slot in self.inputs),
            params=(*self.scalars.values(), *(each.param for each in self.elements.values())),
            requirements=checks,
            strict_float=target.has_feature(TargetFeature.StrictFloat),
        )

    def _declare_funcs(self) -> list[Function]:
        callees: dict[Function, list[Function]] = {}

        def called_by(function: Function) -> list[Function]:
            if function not in callees:
                callees[function] = function.callees()
            return callees[function]

        written = producers_first(self.outputs, called_by)
        used = producers_first(
            self.outputs, lambda each: [stand_in(callee, each) for callee in called_by(each)]
        )
        check_wrappers(used, callees)
        names, keys = DistinctNames(), schedule_keys(self.outputs)
        shown = {each: names.take(each.label) for each in dict.fromkeys(written + used)}
        for function in used:
            check_schedule(function, function in self.outputs, self.target)
            if not self._is_transparent(function):
                self.funcs[function] = ir.FuncDef(
                    shown[function],
                    function.args,
                    tuple(map(bfloat.stored, function.types)),
                    [],
                    [],
                    key=keys.get(function, ""),
                )
        return list(shown)

    def _is_transparent(self, function: Function) -> bool:
        """An unscheduled reader of a buffer is left out, and its consumers read the buffer."""
        return (
            function.passes_image
            and len(function.stages) == 1
            and function.is_inline
            and not (function.trace or "loads" in self._traced or function in self.outputs)
        )

    def _declare_outputs(self, function: Function) -> None:
        copy, slots = self.funcs[function], output_slots(function)
        for index, slot in enumerate(slots):
            name = f"{copy.name}.{index}" if len(slots) > 1 else copy.name
            copy.outputs += (self._image(slot, name),)

    def _image(self, slot: BufferSlot, name: str = "") -> ir.Image:
        if slot not in self.images:
            name = self._argument_names.take(name or slot.label)
            type = bfloat.stored(slot.type)
            self.images[slot] = ir.Image(
                name, type, slot.dimensions, [], slot.span, slot.host_alignment, slot.is_embedded
            )
        return self.images[slot]

    def _scalar(self, slot: ScalarSlot) -> ir.Parameter:
        if slot not in self.scalars:
            name = self._argument_names.take(slot.label)
            self.scalars[slot] = ir.Parameter(
                name, F32 if slot.type is BF16 else slot.type, span=slot.span
            )
        return self.scalars[slot]

    def _fill_arguments(self) -> None:
        """A constraint or a limit may mention arguments that nothing else does."""
        filled: set[object] = set()
        while len(filled) < len(self.images) + len(self.scalars):
            for slot, image in list(self.images.items()):
                if slot not in filled:
                    filled.add(slot)
                    image.constraints = [self._copied(each) for each in slot.constraints]
            for scalar, param in list(self.scalars.items()):
                if scalar not in filled:
                    filled.add(scalar)
                    limits = (
                        end and nodes.cast(param.type, end) for end in (scalar.low, scalar.high)
                    )
                    param.low, param.high = map(self._optional, limits)

    def _expr(self, root: Node) -> Node:
        return rewrite(root, self._visit, self._done)

    def _optional(self, root: Node | None) -> Node | None:
        return None if root is None else self._fixed(root)

    def _fixed(self, root: Node) -> Node:
        """An expression whose value must be known before the run."""
        return rewrite(root, self._visit_fixed)

    def _visit_fixed(self, current: Node, args: tuple[Node, ...]) -> Node:
        if image_read(current).op is not Op.IMAGE:
            return self._visit(current, args)
        value = self._visit_element(current, args)
        value.param.is_index = False
        return value

    def _visit_element(self, current: Node, args: tuple[Node, ...]) -> Node:
        if (read := image_read(current)).op is not Op.IMAGE:
            return self._visit(current, args)
        image = self._image(slot_of(read))
        key = current.plain
        if key not in self.elements:
            name = self._argument_names.take(f"{image.name} element")
            param = ir.Parameter(name, image.type, span=current.site and current.site.span)
            param.element, param.is_index = node(Op.IMAGE, image.type, args, image), True
            self.elements[key] = Element(param)
        return node(Op.PARAM, image.type, (), self.elements[key].param)

    def _visit(self, current: Node, args: tuple[Node, ...]) -> Node:
        op, payload = current.op, current.payload
        if (same := self._in_indices.get(current.plain)) is current.plain:
            return rewrite(current, self._visit_element)
        if same is not None:
            return self._expr(same)
        if op is Op.CALL:
            callee = self._read_instead_of(called(current), self._consumer)
            if isinstance(callee, ir.Image):
                op, payload = Op.IMAGE, callee
            else:
                payload = Callee(callee, current.callee.element)
        elif op is Op.IMAGE:
            payload = self._image(slot_of(current))
        elif op is Op.SHAPE:
            payload = current.shape._replace(image=self._image(slot_of(current)))
            self.measured.add(payload.image)
        elif op is Op.PARAM and isinstance(payload, TargetQuery):
            return const(current.type, payload.answer(self.target))
        elif op is Op.PARAM:
            param = self._scalar(cast(ScalarSlot, current.param))
            value = node(op, param.type, args, param, current.site)
            return bfloat.narrowed(value, current.site) if current.type is BF16 else value
        elif op is Op.PROMISE and self.target.has_feature(TargetFeature.CheckUnsafePromises):
            return _checked_promise(nodes.with_args(current, args))
        elif bfloat.is_involved(current):
            return bfloat.lowered(current, args)
        else:
            return nodes.with_args(current, args)
        return node(op, bfloat.stored(current.type), args, payload, current.site)

    def _read_instead_of(
        self, callee: Function, consumer: Function | None
    ) -> ir.FuncDef | ir.Image:
        if consumer is not None:
            callee = stand_in(callee, consumer)
        if callee in self.funcs:
            return self.funcs[callee]
        if callee.passes_image:
            read = callee.stages[0].values[0]
            if read.op is Op.IMAGE:
                return self._image(slot_of(read))
            return self._read_instead_of(called(read), callee)
        raise mistake(
            f"a schedule, a constraint or a requirement depends on the Func {callee.label}",
            "These may use only Params and the shapes of buffers.",
            callee.span,
        )

    def _copied(self, original: T) -> T:
        """A small record of the compiler's, with its expressions copied."""
        record: Any = original
        changes = {k: self._fixed(v) for k, v in vars(record).items() if isinstance(v, Node)}
        return replace(record, **changes)

    def _fill(self, function: Function, copy: ir.FuncDef) -> None:
        self._consumer, self._done = function, {}
        copy.stages = [self._stage(stage) for stage in function.stages]
        copy.storage = [self._copied(dim) for dim in function.storage]
        copy.bounds = [self._copied(bound) for bound in function.bounds]
        for field, (level, span) in function.levels.items():
            setattr(copy, field, self._level(level, span))
        if function in self.outputs and copy.compute_at is None:
            copy.compute_at = ir.Level()
        copy.memory, copy.is_async = function.memory, function.is_async
        copy.ring_buffer, copy.memoize = self._optional(function.ring_buffer), function.memoize
        copy.trace, copy.trace_tags = function.trace | self._traced, function.trace_tags
        copy.directive_spans = dict(function.directive_spans)

    def _stage(self, stage: StageState) -> ir.Definition:
        copy = ir.Definition(
            **{each.name: getattr(stage, each.name) for each in fields(ir.Definition)}
        )
        StageState.map_computed(copy, self._expr)
        copy.loops = [replace(loop) for loop in stage.loops]
        copy.rvars = tuple(map(self._copied, stage.rvars))
        copy.splits = [self._copied(step) for step in stage.splits]
        copy.specializations = [self._specialization(each) for each in stage.specializations]
        copy.prefetches = [self._prefetch(each) for each in stage.prefetches]
        if stage.fuse_level is not None:
            copy.compute_with = self._level(stage.fuse_level, stage.fuse_span)
            if copy.compute_with is not None and copy.compute_with.stage is None:
                copy.compute_with = replace(copy.compute_with, stage=0)
        return copy

    def _specialization(self, original: ir.Specialization) -> ir.Specialization:
        variant = original.definition
        definition = self._stage(variant) if isinstance(variant, StageState) else None
        return replace(self._copied(original), definition=definition)

    def _prefetch(self, original: ir.Prefetch) -> ir.Prefetch:
        source: Any = original.target
        if isinstance(source, Function) and not (source in self.funcs or source.passes_image):
            raise mistake(
                f"{source.label} is prefetched, but this pipeline does not use it",
                "Name a Func that this stage reads.",
                original.span,
            )
        is_func = isinstance(source, Function)
        if is_func and source.is_inline and not source.passes_image:
            warn(f"{source.label} is inlined, so there is nothing to prefetch", original.span)
        target = self._read_instead_of(source, self._consumer) if is_func else self._image(source)
        return replace(self._copied(original), target=target)

    def _level(self, level: LoopLevel, span: Span | None) -> ir.Level | None:
        place = level._place
        self.sources.append(place)
        if place.kind == "undefined":
            raise mistake(
                "this LoopLevel was never given a place", "Call its set() before compiling.", span
            )
        if place.function is None:
            return ir.Level(span=span) if place.kind == "root" else None
        owner = self.funcs.get(place.function)
        if owner is None:  # the compiler answers with the places that are legal
            stage = ir.Definition((), (), [], place.function.created_at)
            owner = ir.FuncDef(place.function.label, (), (), [stage], [])
        var = place.var
        for stage in place.function.stages:
            var = loop_for(stage, var)
        return ir.Level(owner, var, None if place.stage < 0 else place.stage, span)


def _checked_promise(promise: Node) -> Node:
    """Fails the run where the value is outside its limits. It is clamped, so nothing faults."""
    (value, low, high), type, site = promise.args, promise.type, promise.site
    clamped = node(Op.MAX, type, (node(Op.MIN, type, (value, high), None, site), low), None, site)
    holds = node(Op.EQ, BOOL, (value, clamped), None, site)
    message = ("unsafe_promise_clamped is broken: ", None, " is not in [", None, ", ", None, "]")
    checked = node(Op.REQUIRE, type, (holds, clamped, value, low, high), Format(message), site)
    return node(Op.PROMISE, type, (checked, low, high), None, site)
