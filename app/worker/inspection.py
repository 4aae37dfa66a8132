"""Runs a script as far as a pipeline's first call, and keeps what is needed to reschedule it."""

from __future__ import annotations

import contextlib
import dataclasses
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .. import halide as hl
from ..base.errors import LanescopeError
from ..base.source import Span
from ..engine import interception
from ..engine.ir.expr import Expr
from ..engine.ir.pipeline import FuncDef, LoopKind, Scalar
from ..engine.ir.program import Program as Lowered
from ..engine.launcher import Launcher
from ..engine.lower import build_program
from ..engine.lower.loops.unroll import check_size
from ..engine.lower.model.evaluate import evaluate_constant
from ..engine.runtime.arrays import HostArray
from ..halide import internal
from ..halide.expressions import edits
from ..halide.funcs.function import Function
from ..halide.pipelines.snapshot import Snapshot
from ..profiler.calls import Call
from ..profiler.options import Options
from ..profiler.targets import open_target
from ..programs import Program
from ..programs.python import run_script
from .insertion import SpotFinder

_GPU_LOOPS = (LoopKind.GPU_BLOCK, LoopKind.GPU_THREAD, LoopKind.GPU_LANE)


class _Reached(BaseException):
    """Ends the script. It is no `Exception`, so that the script's handlers let it pass."""


class Inspection:
    """Only a pipeline that has the Func `func` counts. Raises `LanescopeError`."""

    def __init__(
        self,
        script: Program,
        target: str,
        pipeline: str | None,
        func: str | Span | None,
        shapes: str | None = None,
    ) -> None:
        """`func` is a name, or the line of a first definition. `shapes` picks one of several
        calls, by its fact of that name.
        """
        self.file = str(script.schedule or script.path)  # where directives belong
        self.text = script.texts.get(self.file, "")
        self._runs_on = open_target(Options(target))
        self.features = self._runs_on.features
        self.uses_npu = target.partition(":")[0] == "npu"
        self._wanted = pipeline, func, shapes
        self._finder = SpotFinder(self.file, self.text, lambda: edits.latest)
        self._prepared: list[hl.Pipeline] = []
        self._is_reached = False
        self._run(script, pipeline)
        if not self._is_reached:
            if isinstance(func, Span):
                raise LanescopeError(f"line {func.line} defines no Func of a pipeline that runs")
            raise LanescopeError(
                f"{script.path.name} does not realise {func or pipeline or 'a pipeline'}",
                remedy="Press F5 to bring the profile up to date.",
            )

    def take(
        self, launcher: Launcher, arrays: Sequence[HostArray], values: Sequence[Scalar]
    ) -> None:
        definition, (name, func, shapes) = launcher.pipeline, self._wanted
        self.call = Call(launcher, list(arrays), list(values))
        named = [each.name for each in definition.funcs if _is_meant(each, func)]
        if (
            name not in (None, definition.name)
            or not named
            or shapes not in (None, self.call.facts()["shapes"])
        ):
            launcher.run_plainly(arrays, values)
            return
        self.pipeline, self.snapshot = next(
            (pipeline, compiled.snapshot)
            for pipeline in reversed(self._prepared)
            for compiled in pipeline._functions[0].compiled.values()
            if compiled.launcher is launcher
            and tuple(compiled.snapshot.outputs) == pipeline._functions
        )
        slots = self.snapshot.inputs + self.snapshot.results
        self._shapes = {slot: array.shape for slot, array in zip(slots, arrays, strict=True)}
        self._values = dict(zip(self.snapshot.value_keys, values, strict=True))
        self.functions = {copy.name: function for function, copy in self.snapshot.funcs.items()}
        self.function = self.functions[named[0]]  # the one that `func` means
        self.target = self.snapshot.target
        self.uses_gpu = launcher.uses_gpu
        self.spots = self._finder.spots()
        self._is_reached = True
        raise _Reached

    def value_of(self, expression: Expr) -> Scalar | None:
        """In this call. None where it depends on more than Params and the shapes of buffers."""
        return evaluate_constant(expression, self._shapes, self._values)

    def accepts(self, line: str, names: dict[str, Any], changed: Function) -> bool:
        """Whether the language and the compiler take the pipeline with one more directive."""
        quiet = io.StringIO()
        with (
            _restored(changed),
            contextlib.redirect_stdout(quiet),
            contextlib.redirect_stderr(quiet),
        ):
            try:
                exec(compile(line, self.file, "exec"), dict(names))
                self.lower()
            except LanescopeError:
                return False
        return True

    def lower(self) -> Lowered:
        """The pipeline as it is now, as far as its target could refuse it."""
        pipeline, name = self.pipeline, self.snapshot.definition.name
        snapshot = Snapshot(pipeline._functions, pipeline._requirements, self.target, name)
        shapes = tuple(self._shapes[slot] for slot in snapshot.inputs + snapshot.results)
        values = tuple(self._values[key] for key in snapshot.value_keys)
        if self.uses_npu:
            from ..engine.codegen.npu import compile_kernel

            machine = self._runs_on.machine  # type: ignore[attr-defined]
            return compile_kernel(snapshot.definition, shapes, values, machine).scheduled
        program = build_program(snapshot.definition, shapes, values)
        check_size(program.body)  # the later passes for the CPU refuse nothing else
        stages = [stage for func in snapshot.definition.funcs for stage in func.stages]
        if any(loop.kind in _GPU_LOOPS for stage in stages for loop in stage.loops):
            from ..engine.lower.gpu import DeviceLimits, plan_for_device

            plan_for_device(program, DeviceLimits())
        return program

    def _run(self, script: Program, pipeline: str | None) -> None:
        def run_any_generators(namespace: dict[str, Any]) -> None:
            from ..halide.generators.run import run_generators

            run_generators(namespace, script.generator_arguments or script.arguments, pipeline)

        with (
            contextlib.suppress(_Reached),
            contextlib.redirect_stdout(io.StringIO()),
            interception.intercepting(self),
        ):
            around = self._watching(script.schedule, pipeline)
            run_script(
                script.path, script.arguments, script.texts, around=around, then=run_any_generators
            )

    @contextlib.contextmanager
    def _watching(self, schedule: Path | None, pipeline: str | None) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._finder.watching())
            stack.enter_context(internal.before_compiling(self._prepared.append))
            if schedule:
                from ..halide.schedule_file import applying

                stack.enter_context(applying(schedule, pipeline))
            yield


def _is_meant(func: FuncDef, wanted: str | Span | None) -> bool:
    if isinstance(wanted, Span):
        span = func.stages[0].span
        return span is not None and (span.file, span.line) == (wanted.file, wanted.line)
    return wanted in (None, func.name)


@contextlib.contextmanager
def _restored(function: Function) -> Iterator[None]:
    """Undoes the directives that the block gives a Func."""
    before = dict(vars(function))
    function.stages = [stage.copy() for stage in function.stages]
    function.levels, function.directives = dict(function.levels), list(function.directives)
    function.directive_spans = dict(function.directive_spans)
    function.storage = [dataclasses.replace(dim) for dim in function.storage]
    function.bounds, function.wrappers = list(function.bounds), dict(function.wrappers)
    try:
        yield
    finally:
        vars(function).update(before)
