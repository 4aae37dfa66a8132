"""A change of schedule, and what it does to each call of the program."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar, cast

import numpy as np

from ..base.errors import LanescopeError
from ..base.source import Span
from ..measure.correctness import ScheduleCheck
from ..measure.outputs import compare_outputs, computes_with_floats
from ..measure.timing import Contender
from ..profiler.calls import Call
from ..profiler.targets.base import Target
from ..programs.capture import Capture
from ..schedule.directive import (
    Argument,
    BufferArg,
    Directive,
    ExprArg,
    FuncArg,
    LevelArg,
    LoopArg,
    ShapeArg,
)
from ..schedule.names import NameTable
from .captured import CapturedPipeline, is_unnamed, making_order, stem

_Part = TypeVar("_Part", bound=Argument | tuple[Argument, ...] | None)


@dataclass(frozen=True)
class ScheduleChange:
    added: tuple[Directive, ...] = ()
    dropped: frozenset[Span] = frozenset()  # all the directives that were called from these

    def kept_of(self, schedule: tuple[Directive, ...]) -> list[Directive]:
        return [directive for directive in schedule if directive.span not in self.dropped]

    def made_to(self, pipeline: CapturedPipeline) -> Call:
        return pipeline.call.rescheduled(
            [*self.kept_of(pipeline.schedule), *self.added], self.dropped
        )

    def seen_by(
        self, other: CapturedPipeline, own: CapturedPipeline, is_shared: bool
    ) -> ScheduleChange:
        """For another pipeline, which may have some of the same Funcs.

        With `is_shared`, the new lines also run when that one is built, on its like Funcs.
        """
        funcs = _like_funcs(own, other) if is_shared else _same_funcs(own, other)
        loops = _like_loops(own, other, funcs)
        added = []
        for directive in self.added:
            buffers = (v for v in directive.args[:1] if isinstance(v, BufferArg))
            inputs = other.call.signature.inputs
            if directive.func in funcs or any(each.name in inputs for each in buffers):
                funcs |= {directive.makes: directive.makes} if directive.makes else {}
                added.append(_Translation(funcs, loops, own).of(directive))
        return replace(self, added=tuple(added))


class ProgramCheck:
    """Whether a change keeps every captured call right, at other sizes too."""

    def __init__(self, capture: Capture, own: CapturedPipeline, target: Target) -> None:
        self._capture, self._own, self._target = capture, own, target
        self._checks: dict[tuple[Call, ...], ScheduleCheck] = {}
        self._pipelines = {own.call: own} | {
            call: CapturedPipeline(call)
            for call in capture.calls
            if call is not own.call and call.refusal is None
        }

    def expected_outputs(self) -> list[np.ndarray]:
        """Of its own call."""
        return self._check((self._own.call,)).expected_outputs(self._own.call)

    def problem_with(self, change: ScheduleChange, is_shared: bool) -> str | None:
        """The caller compares the outputs of its own call."""
        try:
            for calls, directives in self._reached(change, is_shared):
                reschedule = partial(Call.rescheduled, schedule=directives, without=change.dropped)
                if problem := self._check(calls).problem_with(reschedule):
                    return self._about(calls[0], problem)
        except LanescopeError as error:
            return error.cause
        return None

    def problem_in_calls(self, change: ScheduleChange, is_shared: bool) -> str | None:
        """Only in the calls that the program made, each of which is run."""
        try:
            for calls, directives in self._reached(change, is_shared):
                for call in calls:
                    expected = self._check(calls).expected_outputs(call)
                    changed = call.rescheduled(directives, change.dropped)
                    found = Contender(self._target, changed).outputs()
                    check = compare_outputs(expected, found, computes_with_floats(call.pipeline))
                    if not check.is_right:
                        return self._about(call, check.detail)
        except LanescopeError as error:
            return error.cause
        return None

    def names_reached(self, change: ScheduleChange, is_shared: bool) -> set[str]:
        return {calls[0].name for calls, _ in self._reached(change, is_shared)}

    def _about(self, call: Call, problem: str) -> str:
        return f"for the pipeline {call.name}, " * (call.name != self._own.call.name) + problem

    def _reached(
        self, change: ScheduleChange, is_shared: bool
    ) -> list[tuple[tuple[Call, ...], list[Directive]]]:
        """The calls that it changes, each group with its new schedule."""
        alike: dict[tuple[object, ScheduleChange, tuple[Directive, ...]], list[Call]] = defaultdict(
            list
        )
        for call, pipeline in self._pipelines.items():
            try:
                is_own = pipeline is self._own
                seen = change if is_own else change.seen_by(pipeline, self._own, is_shared)
            except LanescopeError as error:
                raise LanescopeError(f"it breaks the pipeline {call.name}: {error.cause}") from None
            if seen.added or len(seen.kept_of(pipeline.schedule)) < len(pipeline.schedule):
                names = tuple(function.name for function in pipeline.keys)
                alike[names, seen, pipeline.schedule].append(call)
        return [
            (tuple(calls), [*seen.kept_of(schedule), *seen.added])
            for (_, seen, schedule), calls in alike.items()
        ]

    def _check(self, calls: tuple[Call, ...]) -> ScheduleCheck:
        if calls not in self._checks:
            is_own = calls[0] is self._own.call
            self._checks[calls] = ScheduleCheck(calls, self._target, skips_first=is_own)
        return self._checks[calls]


def _same_funcs(own: CapturedPipeline, other: CapturedPipeline) -> dict[str, str]:
    theirs = {(function.name, function.created_at): key for function, key in other.keys.items()}
    ours = {key: (function.name, function.created_at) for function, key in own.keys.items()}
    return {key: theirs[identity] for key, identity in ours.items() if identity in theirs}


def _like_funcs(own: CapturedPipeline, other: CapturedPipeline) -> dict[str, str]:
    """Those that the same lines made, in the same order."""

    def by_origin(pipeline: CapturedPipeline) -> dict[object, list[str]]:
        found: dict[object, list[str]] = defaultdict(list)
        for function in sorted(pipeline.keys, key=making_order):
            name = "" if is_unnamed(function) else stem(function.name)
            found[name, function.created_at, function.span].append(pipeline.keys[function])
        return found

    theirs = by_origin(other)
    pairs = (zip(keys, theirs[origin], strict=False) for origin, keys in by_origin(own).items())
    return {key: like for each in pairs for key, like in each} | _same_funcs(own, other)


def _like_loops(
    own: CapturedPipeline, other: CapturedPipeline, funcs: Mapping[str, str]
) -> dict[str, str]:
    """Unnamed variables have other numbers each time that the same lines run."""

    def loops(pipeline: CapturedPipeline, key: str) -> Iterator[str]:
        for stage in pipeline.functions[key].written:
            yield from (loop.name for loop in stage.loops)
        for directive in (each for each in pipeline.schedule if each.func == key):
            yield from (v.name for v in directive.values() if isinstance(v, LoopArg))

    pairs = (zip(loops(own, a), loops(other, b), strict=False) for a, b in funcs.items())
    return dict(reversed([pair for each in pairs for pair in each]))


@dataclass
class _Translation:
    funcs: Mapping[str, str]
    loops: Mapping[str, str]
    source: CapturedPipeline

    def of(self, directive: Directive) -> Directive:
        func = directive.func and self._key(directive.func)
        args, branch = self._value(directive.args), self._value(directive.branch)
        return replace(directive, func=func, args=args, branch=branch)

    def _key(self, key: str) -> str:
        if key not in self.funcs:
            label = self.source.functions[key].label if key in self.source.functions else key
            raise LanescopeError(f"it shares a Func that would depend on {label}, which it lacks")
        return self.funcs[key]

    def _value(self, value: _Part) -> _Part:
        result: object = value
        match value:
            case tuple():
                result = tuple(map(self._value, value))
            case LoopArg(name, is_reduction):
                result = LoopArg(self.loops.get(name, name), is_reduction)
            case FuncArg(key, stage):
                result = FuncArg(self._key(key), stage)
            case LevelArg(func, loop, stage, is_inlined):
                result = LevelArg(self._value(func), self._value(loop), stage, is_inlined)
            case BufferArg(key, int(index)):
                result = BufferArg(self._key(key), index)
            case ShapeArg(buffer, dimension, field):
                result = ShapeArg(self._value(buffer), dimension, field)
            case ExprArg(operation, operands):
                result = ExprArg(operation, self._value(operands))
        return cast(_Part, result)


def with_plain_loop_names(
    directives: Sequence[Directive], pipeline: CapturedPipeline, wanted: Mapping[str, str]
) -> list[Directive]:
    """Renames each loop that a directive made of an unnamed Var, whose number would not last."""
    loops = {v.name for each in directives for v in each.values() if isinstance(v, LoopArg)}
    own = {
        name for s in pipeline.signatures.values() for names in (s.args, *s.rvars) for name in names
    }
    names = NameTable(loops | own)
    unnamed = sorted(name for name in loops - own if re.fullmatch(r"[vr]\d+", name))
    renamed = {name: names.fresh(wanted.get(name, "part")) for name in unnamed}
    keys = {key: key for each in directives for key in (*pipeline.functions, each.makes)}
    return [_Translation(keys, renamed, pipeline).of(directive) for directive in directives]
