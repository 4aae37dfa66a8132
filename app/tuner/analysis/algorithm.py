"""Outlines an unscheduled pipeline: its Funcs, their sizes, and how they read each other."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping, Sequence
from math import lcm, prod

from ...base.errors import HalideError
from ...engine.ir.expr import Expr, Op, postorder
from ...engine.ir.pipeline import Definition, FuncDef, Image, Level, PipelineDef, Scalar, Shape
from ...engine.lower import build_program
from ...engine.lower.model.evaluate import evaluate_constant
from ...halide.buffers.slots import slot_of
from ...halide.funcs.associativity import find_monoids
from ...halide.funcs.function import Function
from ...halide.pipelines.snapshot import Snapshot
from ...schedule.in_place import computed_first
from ...schedule.stages import expressions_of
from ...schedule.tails import Tails
from ..outline import Box, Coordinate, FuncOutline, Outline, Read, StageOutline
from .identifiers import Identifiers
from .indices import LinearForm, LinearForms

_FREE = {
    Op.CONST,
    Op.PARAM,
    Op.SHAPE,
    Op.VAR,
    Op.CALL,
    Op.IMAGE,
    Op.LIKELY,
    Op.INTRINSIC,
    Op.PROMISE,
    Op.STRICT,
}
_COSTS = {Op.DIV: 4, Op.MOD: 4, Op.LERP: 3, Op.MATH: 10, Op.CAST: 0.5}
_LONGEST_PERIOD = 8
_MOST_POINTS = 1 << 31  # that one allocation can index


class Analysis:
    def __init__(
        self,
        snapshot: Snapshot,
        shapes: Sequence[Shape],
        values: Sequence[Scalar],
        identifiers: Identifiers,
    ) -> None:
        """Takes the snapshot for its own."""
        self._pipeline = pipeline = snapshot.definition
        self._snapshot, self._identifiers = snapshot, identifiers
        self._shapes = dict(zip(pipeline.images, shapes, strict=True))
        self._values = dict(zip(pipeline.params, values, strict=True))
        self._forms = LinearForms(self._value_of)
        self._regions = _regions(pipeline, shapes, values)
        self._names: dict[FuncDef | Image, str] = {
            func: identifiers.funcs[function] for function, func in snapshot.funcs.items()
        }
        self._funcs: dict[str, FuncOutline] = {}
        self._tails = Tails(pipeline)

    def outline(self, overwritten: Collection[str]) -> Outline:
        """`overwritten` names the inputs that share memory with an output."""
        inputs = [image for image in self._pipeline.inputs if image.name in overwritten]
        first = computed_first(self._pipeline, inputs)
        for image in self._pipeline.inputs:
            self._add_input(image)
        for function, func in self._snapshot.funcs.items():
            may_recompute = not inputs and self._tails.may_recompute(func)
            self._add_func(function, func, func in first, may_recompute)
        return Outline(
            self._pipeline.name,
            dict(reversed(self._funcs.items())),
            self._identifiers.signatures,
            self._digest(),
        )

    def _value_of(self, e: Expr) -> float:
        return evaluate_constant(e, self._shapes, self._values) or 0

    def _add_input(self, image: Image) -> None:
        readers = (
            function
            for function in self._identifiers.funcs
            if function.passes_image
            and (read := function.stages[0].values[0]).op is Op.IMAGE
            and self._snapshot.images.get(slot_of(read)) is image
        )
        found = list(readers)
        reader = found[0] if len(found) == 1 else None
        name = (
            self._identifiers.funcs[reader] if reader else self._identifiers.names.fresh(image.name)
        )
        shape = self._shapes[image]
        self._names[image] = name
        key = self._identifiers.keys[reader] if reader else ""
        self._funcs[name] = FuncOutline(
            name,
            key,
            self._identifiers.signatures[key].args if key else ("",) * len(shape),
            tuple(dim.extent for dim in shape),
            (image.type.bytes,),
            (),
            is_float=image.type.is_float,
            strides=tuple(dim.stride for dim in shape),
        )

    def _add_func(
        self, function: Function, func: FuncDef, is_computed_first: bool, may_recompute: bool
    ) -> None:
        name, extents = self._names[func], self._regions.get(func.name)
        stages = tuple(self._stage(function, func, index) for index in range(len(func.stages)))
        self._funcs[name] = FuncOutline(
            name,
            func.key,
            tuple(map(self._identifiers.variable, func.args)),
            tuple(max(1, extent) for extent in extents or (1,) * len(func.args)),
            tuple(type.bytes for type in func.types),
            stages,
            is_output=bool(func.outputs),
            is_storable=extents is not None and prod(extents) < _MOST_POINTS,
            is_computed_first=is_computed_first,
            may_recompute=may_recompute,
            is_float=any(type.is_float for type in func.types),
            bounded=frozenset(
                self._identifiers.variable(bound.var)
                for bound in func.bounds
                if bound.extent is not None and bound.extent.op is Op.CONST
            ),
            strides=tuple(d.stride for d in self._shapes[func.outputs[0]]) if func.outputs else (),
            mins=tuple(d.min for d in self._shapes[func.outputs[0]]) if func.outputs else (),
        )

    def _stage(self, function: Function, func: FuncDef, index: int) -> StageOutline:
        state, stage = function.stages[index], func.stages[index]
        variable = self._identifiers.variable
        roots = _expressions(stage)
        values = postorder(roots, enter=lambda e: e.op not in (Op.CALL, Op.IMAGE))
        monoids = find_monoids(function, state) if stage.rvars else None
        rvars = {variable(r.name): max(1, int(self._value_of(r.extent))) for r in stage.rvars}
        reads = self._reads(func, roots)
        pure = [
            a for a, e in zip(func.args, stage.args, strict=True) if e.op is Op.VAR and e.name == a
        ]
        return StageOutline(
            tuple(map(variable, pure)),
            reads,
            sum(_COSTS.get(e.op, 1) for e in values if e.op not in _FREE),
            rvars,
            frozenset(map(variable, state.ordered)),
            is_associative=monoids is not None and not _has_follower(func, stage),
            clamps=frozenset(
                variable(var)
                for e in postorder(roots)
                if e.op in (Op.CALL, Op.IMAGE)
                for arg in e.args
                if self._forms[arg].is_confined
                for var in self._forms[arg].terms
            ),
            scatters=any(
                e.op is Op.VAR and variable(e.name) in rvars for e in postorder(stage.args)
            ),
            has_literal_domain=all(r.extent.op is Op.CONST for r in stage.rvars),
            may_overrun=frozenset(map(variable, self._tails.may_overrun(func, index))),
            periods=self._periods(roots, reads),
        )

    def _reads(self, func: FuncDef, roots: list[Expr]) -> tuple[Read, ...]:
        groups: dict[
            tuple[str, tuple[Coordinate, ...]], dict[tuple[Expr, ...], list[LinearForm]]
        ] = {}
        for e in postorder(roots):
            if e.op is Op.IMAGE or (e.op is Op.CALL and e.callee.func is not func):
                producer = self._names[e.image if e.op is Op.IMAGE else e.callee.func]
                forms = [self._forms[arg] for arg in e.args]
                key = producer, tuple(map(self._index, forms))
                groups.setdefault(key, {})[e.args] = forms
        reads = []
        for (producer, indices), calls in groups.items():
            spreads = [
                max(form.high for form in along) - min(form.low for form in along)
                for along in zip(*calls.values(), strict=True)
            ]
            spread = (i._replace(spread=s) for i, s in zip(indices, spreads, strict=True))
            reads.append(Read(producer, tuple(spread), len(calls)))
        return tuple(reads)

    def _index(self, form: LinearForm) -> Coordinate:
        terms = sorted((self._identifiers.variable(var), abs(c)) for var, c in form.terms.items())
        is_finite = all(abs(number) < _MOST_POINTS for number in (form.low, form.high))
        return Coordinate(tuple(terms), is_opaque=form.is_opaque or not is_finite)

    def _periods(self, roots: list[Expr], reads: tuple[Read, ...]) -> dict[str, int]:
        found: list[tuple[str, int]] = []
        for e in postorder(roots):
            if e.op in (Op.DIV, Op.MOD, Op.AND, Op.SHR) and not e.type.is_float:
                form, by = self._forms[e.args[0]], self._forms[e.args[1]]
                if by.is_constant and 0 < by.low <= _LONGEST_PERIOD and not form.is_opaque:
                    period = {Op.AND: by.low + 1, Op.SHR: 2**by.low}.get(e.op, by.low)
                    found += [(self._identifiers.variable(var), int(period)) for var in form.terms]
        for read in reads:
            producer = self._funcs[read.producer]
            if len(producer.stages) == 1:
                for arg, index in zip(producer.args, read.indices, strict=True):
                    period = producer.stages[0].periods.get(arg, 1)
                    found += [(var, period) for var in index.followed]
        periods: dict[str, int] = {}
        for var, period in found:
            if 1 < (joint := lcm(periods.get(var, 1), period)) <= _LONGEST_PERIOD:
                periods[var] = joint
        return periods

    def _digest(self) -> str:
        digest = hashlib.sha256(repr([*self._shapes.values(), *self._values.values()]).encode())
        for func in self._pipeline.funcs:
            numbers: dict[Expr, int] = {}
            domains = [e for s in func.stages for r in s.rvars for e in (r.min, r.extent)]
            for e in postorder([*_expressions(*func.stages), *(e.plain for e in domains)]):
                numbers[e] = len(numbers)
                held = e.message.parts if e.op in (Op.PRINT, Op.REQUIRE) else e.payload
                parts = held if isinstance(held, tuple) else (held,)
                names = [str(getattr(part, "name", part)) for part in parts]
                digest.update(f"{e.op.name}{e.type}{names}{[numbers[a] for a in e.args]}".encode())
            digest.update(f"{self._names[func]}{func.args}".encode())
        return digest.hexdigest()[:32]


def _expressions(*stages: Definition) -> list[Expr]:
    return [e for stage in stages for e in expressions_of(stage)]


def _has_follower(func: FuncDef, stage: Definition) -> bool:
    """As argmin's index follows its value. Halide calls that commutative, but order breaks ties."""
    return any(
        e.op is Op.CALL and e.callee.func is func and e.callee.element != index
        for index, value in enumerate(stage.values)
        for e in postorder([value.plain])
    )


def _regions(
    pipeline: PipelineDef, shapes: Sequence[Shape], values: Sequence[Scalar]
) -> Mapping[str, Box]:
    """Storing everything is the quickest to lower, but a Func with no bounds must be inlined."""
    inner = [func for func in pipeline.funcs if not func.outputs]
    for stored in (inner, [func for func in inner if len(func.stages) > 1], []):
        for func in inner:
            func.compute_at = Level() if func in stored else None
        try:
            summaries = build_program(pipeline, shapes, values).funcs
            break
        except HalideError:
            if not stored:
                raise
    return {
        each.name: tuple(extent for _, extent in each.region)
        for each in summaries
        if each.region is not None
    }
