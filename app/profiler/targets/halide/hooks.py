"""Patches the installed Halide's classes, to see where Funcs are defined and when they run."""

from __future__ import annotations

import contextlib
import itertools
import linecache
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any
from unittest import mock

import numpy as np

from ....base.source import Span
from .generators import registry

SCHEDULING = re.compile(
    r"align_.*|allow_race_conditions|(always_|never_)?partition.*|async_|atomic|bound_storage"
    r"|clone_in|compute_.*|copy_to_.*|fold_storage|fuse|gpu.*|hexagon|hoist_storage.*|in_|memoize|parallel"
    r"|prefetch|rename|reorder.*|rfactor|ring_buffer|serial|specialize.*|split|store_.*|tile"
    r"|unroll|unscheduled|vectorize"
)


@dataclass
class Invocation:
    """One `realize`, or one call of a Callable."""

    key: Hashable  # calls with equal keys add up to one recording
    pipeline: Any
    target: Any
    run: Callable[[], Any]  # as the script asked
    outputs: list[Any] | None  # None where Halide allocates them
    compile: Callable[[], float]  # gives the seconds that compiling took
    # Gives a function that runs the pipeline for a target, into given buffers or at given sizes.
    bind: Callable[[Any, list[Any]], Callable[[], Any]]


class _Ignored:
    """What an ignored `rfactor` returns: it ignores every directive in turn."""

    def __getattr__(self, name: str) -> Callable[..., _Ignored]:
        return lambda *args, **kwargs: self


def listed_funcs(hl: Any, pipeline: Any) -> list[Any]:
    funcs: list[Any] = []
    with contextlib.suppress(hl.HalideError):  # the only way to learn how many there are
        while True:
            funcs.append(pipeline.get_func(len(funcs)))
    return funcs


def as_list(buffers: Any) -> list[Any]:
    return list(buffers) if isinstance(buffers, list | tuple) else [buffers]


class Hooks:
    def __init__(
        self, hl: Any, prepare: Callable[[Any], None], take: Callable[[Invocation], Any]
    ) -> None:
        self.hl, self._prepare, self._take = hl, prepare, take
        self.spans: dict[str, Span] = {}  # of each Func's first definition, by Halide's name
        self.generator = ""  # the one that is being called, which names its pipeline
        self._realize = hl.Pipeline.realize
        self._compile_to_callable = hl.Pipeline.compile_to_callable
        self._call = hl.Callable.__call__
        self._ignores_schedules = False
        self._edits: Counter[str] = Counter()  # by Func: a change starts a new recording
        self._members: dict[tuple[str, ...], list[str]] = {}  # a pipeline's Funcs and inputs
        self._bound: dict[str, Hashable] = {}  # the shape of each ImageParam's buffer
        self._compiled: dict[Hashable, tuple[Any, float]] = {}  # the latest target, and its seconds
        self._callables: dict[int, tuple[Any, Any, list[Any], Any, float]] = {}

    def label(self, name: str) -> str:
        """What we would call the Func: an unnamed one goes by its variable."""
        span = self.spans.get(name)
        if span and re.fullmatch(r"f\d+", name):
            text = linecache.getline(span.file, span.line)[span.column :]
            if variable := re.match(r"(?:self\.)?(\w+)\[[^\]]*\]\s*[-+*/]?=", text):
                return variable[1]
        return name.partition("$")[0]

    def pipeline_name(self, pipeline: Any) -> str:
        return self.generator or self.label(pipeline.outputs()[0].name())

    @contextlib.contextmanager
    def installed(self, ignore_schedules: bool) -> Iterator[None]:
        """Halide cannot clear a schedule, so to replace one, it is never told of it."""
        hl, self._ignores_schedules = self.hl, ignore_schedules
        wrappers: list[tuple[Any, str, Callable[..., Any]]] = [
            (hl.Func, "__setitem__", self._on_define),
            (hl.ImageParam, "set", self._on_set),
            (hl.Callable, "__call__", self._on_call),
        ]
        for kind in (hl.Func, hl.Pipeline):
            wrappers.append((kind, "realize", self._on_realize))
            wrappers.append((kind, "compile_to_callable", self._on_compile_to_callable))
            wrappers.append((kind, "compile_jit", self._on_compile_jit))
            for name in ("infer_input_bounds", "print_loop_nest"):
                wrappers.append((kind, name, self._on_lowering))
        wrappers.append((hl.Pipeline, "apply_autoscheduler", self._on_autoschedule))
        for kind in (hl.Func, hl.Stage):
            names = filter(SCHEDULING.fullmatch, vars(kind))
            wrappers += [(kind, name, self._on_directive) for name in names]
        with contextlib.ExitStack() as stack:
            for kind, name, hook in wrappers:
                stack.enter_context(mock.patch.object(kind, name, _method(hook, kind, name)))
            stack.enter_context(mock.patch.object(hl, "main", lambda *args, **kwargs: None))
            stack.enter_context(mock.patch.dict(registry(hl)))  # a second run defines them again
            yield

    @contextlib.contextmanager
    def obeying_schedules(self) -> Iterator[None]:
        before, self._ignores_schedules = self._ignores_schedules, False
        try:
            yield
        finally:
            self._ignores_schedules = before

    def _on_define(self, original: Any, func: Any, *args: Any) -> None:
        original(func, *args)
        name = func.name()
        self._edits[name] += 1
        self._members.clear()
        if name not in self.spans:
            self.spans[name] = _span_of(sys._getframe(2))

    def _on_set(self, original: Any, image: Any, *args: Any, **kwargs: Any) -> None:
        original(image, *args, **kwargs)
        self._bound[image.name()] = _shape_of(image.get())

    def _on_directive(self, original: Any, subject: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._ignores_schedules:
            return _Ignored() if original.__name__ == "rfactor" else subject
        self._edits[subject.name().partition(".")[0]] += 1
        return original(subject, *args, **kwargs)

    def _on_autoschedule(self, original: Any, pipeline: Any, *args: Any, **kwargs: Any) -> Any:
        if self._ignores_schedules:
            return self.hl.AutoSchedulerResults()
        self._edits.update(func.name() for func in pipeline.outputs())
        return original(pipeline, *args, **kwargs)

    def _pipeline(self, subject: Any) -> Any:
        pipeline = subject if isinstance(subject, self.hl.Pipeline) else self.hl.Pipeline(subject)
        self._prepare(pipeline)
        return pipeline

    def _on_lowering(self, original: Any, subject: Any, *args: Any, **kwargs: Any) -> Any:
        self._pipeline(subject)
        return original(subject, *args, **kwargs)

    def _on_compile_jit(self, original: Any, subject: Any, target: Any = None) -> None:
        self._pipeline(subject)
        target = self._target(target)
        started = time.perf_counter()
        original(subject, target)
        former, _ = self._compiled.get(self._cache_key(subject), (None, 0))
        if former is None or former != target:  # else Halide had the code already
            self._compiled[self._cache_key(subject)] = target, time.perf_counter() - started

    def _cache_key(self, subject: Any) -> Hashable:
        """A Func keeps its code until its own schedule changes, and a Pipeline for good."""
        if isinstance(subject, self.hl.Func):
            return subject.name(), self._edits[subject.name()]
        return subject

    def _target(self, given: Any, latest: Any = None) -> Any:
        if given is None or given.arch == self.hl.TargetArch.ArchUnknown:
            return latest or self.hl.get_jit_target_from_environment()
        return given

    def _state(self, pipeline: Any) -> Hashable:
        outputs = tuple(func.name() for func in pipeline.outputs())
        if outputs not in self._members:
            members = listed_funcs(self.hl, pipeline) + pipeline.infer_arguments()
            names = [m.name() if isinstance(m, self.hl.Func) else m.name for m in members]
            self._members[outputs] = names
        return outputs, tuple((self._edits[n], self._bound.get(n)) for n in self._members[outputs])

    def _on_realize(self, original: Any, subject: Any, *args: Any, **kwargs: Any) -> Any:
        if not subject.defined():
            return original(subject, *args, **kwargs)
        pipeline = self._pipeline(subject)
        latest, _ = self._compiled.get(self._cache_key(subject), (None, 0))
        target = self._target(args[1] if len(args) > 1 else kwargs.get("target"), latest)
        given = as_list(args[0] if args else kwargs.get("dst", kwargs.get("sizes", [])))
        outputs = given if given and not any(hasattr(g, "__int__") for g in given) else None
        if outputs:
            outputs = [self._buffer(output) for output in outputs]

        def compile() -> float:
            subject.compile_jit(target)
            return self._compiled[self._cache_key(subject)][1]

        def bind(other: Any, buffers: list[Any]) -> Callable[[], Any]:
            if other is target:
                return lambda: original(subject, buffers, target)
            twin = self.hl.Pipeline(pipeline.outputs())  # so the script's compiled code stays
            return lambda: self._realize(twin, buffers, other)

        shapes = tuple(map(_shape_of, outputs)) if outputs else repr(given)
        key = self._state(pipeline), shapes, target.to_string()

        def run() -> Any:
            return original(subject, *args, **kwargs)

        return self._take(Invocation(key, pipeline, target, run, outputs, compile, bind))

    def _on_compile_to_callable(
        self, original: Any, subject: Any, arguments: Any, target: Any = None
    ) -> Any:
        pipeline, target = self._pipeline(subject), self._target(target)
        started = time.perf_counter()
        made = original(subject, arguments, target)
        seconds = time.perf_counter() - started
        self._callables[id(made)] = made, pipeline, list(arguments), target, seconds
        return made

    def _on_call(self, original: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        def run() -> Any:
            return original(function, *args, **kwargs)

        if id(function) not in self._callables:
            return run()
        _, pipeline, arguments, target, seconds = self._callables[id(function)]
        inputs = {a.name() if callable(a.name) else a.name for a in arguments}
        named = [value for name, value in kwargs.items() if name not in inputs]
        outputs = [self._buffer(output) for output in (*args[len(arguments) :], *named)]

        def bind(other: Any, buffers: list[Any]) -> Callable[[], Any]:
            if other is target:
                return run
            twin = self._compile_to_callable(pipeline, arguments, other)
            return lambda: self._call(twin, *args, **kwargs)

        buffers = [a for a in (*args, *kwargs.values()) if not isinstance(a, int | float)]
        shapes = [_shape_of(b) if isinstance(b, self.hl.Buffer) else np.shape(b) for b in buffers]
        key = id(function), tuple(shapes)
        return self._take(Invocation(key, pipeline, target, run, outputs, lambda: seconds, bind))

    def _buffer(self, value: Any) -> Any:
        return value if isinstance(value, self.hl.Buffer) else self.hl.Buffer(value)


def _method(hook: Callable[..., Any], kind: Any, name: str) -> Callable[..., Any]:
    original = getattr(kind, name)
    return lambda *args, **kwargs: hook(original, *args, **kwargs)


def _shape_of(buffer: Any) -> Hashable:
    dims = map(buffer.dim, range(buffer.dimensions())) if buffer.defined() else ()
    return tuple((dim.min(), dim.extent(), dim.stride()) for dim in dims)


def _span_of(frame: FrameType) -> Span:
    positions = itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
    line, end_line, column, end_column = next(positions)
    line = line or frame.f_lineno
    return Span(frame.f_code.co_filename, line, column or 0, end_line or line, end_column or 0)
