"""Writes vector widths with `natural_vector_size`, so that a schedule suits other machines too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple, TypeGuard, cast

from ..engine.ir.types import Type
from ..halide.expressions.datatypes import public_type
from ..halide.funcs.graph import producers_first
from ..schedule.directive import Argument, Directive, ExprArg, LoopArg, ParamArg, ShapeArg, Value
from ..schedule.tails import GUARD, Tails
from .captured import CapturedPipeline

_MARKS = ("vectorize", "unroll")
_NARROWEST, _WIDEST = 16, 64  # bytes in a vector, on the machines that a schedule may meet


class _Split(NamedTuple):
    number: int  # of its directive
    position: int  # of the factor among the arguments
    var: str  # that the loop stems from
    extent: int | None  # of the loop, where an earlier split has fixed that
    inner: Argument | None


class NaturalWidths:
    """Writes a vector's width as a multiple of the target's, where any other width is as right.

    `types` has the type whose natural size each new argument stands for.
    """

    def __init__(self, directives: Sequence[Directive], pipeline: CapturedPipeline) -> None:
        self.directives, self._plain, self._pipeline = list(directives), directives, pipeline
        self._tails = Tails(pipeline.snapshot.definition)
        splits = list(self._splits())
        vectors = [each for each in splits if self._is_scalable(each)]
        # A test of the output's width is what makes these right, so it must scale with them.
        tested = [each for each in splits if self._needs_test(each)]
        along = [
            s for s in tested if s.var == pipeline.functions[directives[s.number].func].args[0]
        ]
        is_width = [
            directives[each.number].func == pipeline.keys[pipeline.outputs[0]] for each in along
        ]
        type = self._type_of(along[0]) if along else pipeline.outputs[0].types[0]
        limits = {v.operands[1] for each in directives for v in each.values() if _is_width_test(v)}
        scales_tests = bool(along and limits) and all(is_width) and all(s in vectors for s in along)
        scales_tests &= all(self._type_of(each) is type for each in along)
        scales_tests &= all(
            isinstance(n, int) and not n % (self._natural(type) or n + 1) for n in limits
        )
        chosen = [s for s in vectors if s not in tested or (scales_tests and s in along)]
        used = dict.fromkeys(self._type_of(each) for each in chosen)
        self.types = {ParamArg(_name_for(type, len(used))): type for type in used}
        for each in chosen:
            args = list(self.directives[each.number].args)
            args[each.position] = self._multiple(args[each.position], self._type_of(each))
            self.directives[each.number] = replace(self.directives[each.number], args=tuple(args))
        if scales_tests:
            self.directives = [self._with_scaled_tests(each, type) for each in self.directives]

    def _splits(self) -> Iterator[_Split]:
        loops: dict[object, dict[Argument, tuple[str, int | None]]] = {}
        for index, each in enumerate(self._plain):
            if each.func not in self._pipeline.signatures:
                continue
            key = each.func, each.stage
            made = loops.setdefault((*key, each.branch), {})
            args = [arg for arg in each.args if isinstance(arg, LoopArg)]
            factors = [n for n, arg in enumerate(each.args) if type(arg) is int]
            if each.name == "specialize":
                loops.setdefault((*key, (*each.branch, *each.args)), dict(made))
            elif each.name in ("fuse", "rename"):
                made[args[-1]] = "", 0
            elif each.name in ("split", "tile", "parallel", *_MARKS) and factors:
                count = len(factors)
                inners = args[-count:] if len(args) > count else [None] * count
                outers = args[count:-count] or args[:count]
                for old, outer, inner, position in zip(args, outers, inners, factors, strict=False):
                    var, extent = made.get(old, (old.name, None))
                    yield _Split(index, position, var, extent, inner)
                    made[outer] = var, None if extent is None else 0
                    made |= {inner: (var, cast(int, each.args[position]))} if inner else {}

    def _is_scalable(self, split: _Split) -> bool:
        directive, type = self._plain[split.number], self._type_of(split)
        factor, natural = cast(int, directive.args[split.position]), self._natural(type)
        function = self._pipeline.functions[directive.func]
        stage = [d for d in self._plain if (d.func, d.stage) == (directive.func, directive.stage)]
        marks = [d for d in stage if d.name == "vectorize" and d.args == (split.inner,)]
        if not natural or factor % natural or not (directive.name == "vectorize" or marks):
            return False
        if function.bounds or any(dim.fold or dim.bound for dim in function.storage):
            return False
        narrowest, widest = (factor * n // (natural * type.bytes) for n in (_NARROWEST, _WIDEST))
        further = (d.args for d in stage if split.inner in d.args[:1] and d is not directive)
        sizes = [n for args in further for n in args if isinstance(n, int)]
        fits = split.extent is None or (split.extent > 0 and split.extent % widest == 0)
        return fits and narrowest % prod(set(sizes)) == 0

    def _needs_test(self, split: _Split) -> bool:
        directive = self._plain[split.number]
        func = self._pipeline.snapshot.funcs.get(self._pipeline.functions[directive.func])
        if func is None or not directive.branch or GUARD in directive.args or split.extent:
            return False
        return split.var in func.args and split.var not in self._tails.may_overrun(
            func, directive.stage
        )

    def _type_of(self, split: _Split) -> Type:
        """The Func's own, unless its vector is narrower: then one that it is computed from."""
        directive = self._plain[split.number]
        function = self._pipeline.functions[directive.func]
        factor = cast(int, directive.args[split.position])
        types = (each.types[0] for each in reversed(producers_first([function])) if each.types)
        fitting = (type for type in types if not factor % (self._natural(type) or factor + 1))
        return next(fitting, function.types[0])

    def _natural(self, type: Type) -> int:
        if (
            type.kind not in ("int", "uint", "float")
            or type.is_bool
            or type.bits == 16 * type.is_float
        ):
            return 0
        return self._pipeline.snapshot.target.natural_vector_size(public_type(type))

    def _multiple(self, number: Argument, type: Type) -> Value:
        width = next(name for name, each in self.types.items() if each is type)
        times = cast(int, number) // self._natural(type)
        return width if times == 1 else ExprArg("mul", (times, width))

    def _with_scaled_tests(self, directive: Directive, type: Type) -> Directive:
        def scaled(value: Value) -> Value:
            if not isinstance(value, ExprArg):
                return value
            if _is_width_test(value):
                return ExprArg("ge", (value.operands[0], self._multiple(value.operands[1], type)))
            return ExprArg(value.operation, tuple(map(scaled, value.operands)))

        args = tuple(scaled(arg) if isinstance(arg, ExprArg) else arg for arg in directive.args)
        return replace(directive, args=args, branch=tuple(map(scaled, directive.branch)))


def _is_width_test(value: Value) -> TypeGuard[ExprArg]:
    if not isinstance(value, ExprArg) or value.operation != "ge":
        return False
    shape = value.operands[0]
    is_width = isinstance(shape, ShapeArg) and (shape.dimension, shape.field) == (0, "extent")
    return is_width and isinstance(shape, ShapeArg) and shape.buffer.output is not None


def _name_for(type: Type, count: int) -> str:
    return "vec" if count == 1 else f"vec_{type.kind[0]}{type.bits}"
