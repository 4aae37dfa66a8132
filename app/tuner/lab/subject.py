"""The call that is being tuned, caught as the script makes it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

from ...base.errors import LanescopeError
from ...engine import interception
from ...engine.ir.pipeline import Scalar
from ...engine.launcher import Launcher
from ...engine.runtime.arrays import HostArray
from ...engine.runtime.opencl import GPU_FEATURES
from ...halide.api.pipeline import Pipeline
from ...halide.internal import before_compiling, clear_schedule, funcs_by_key
from ...halide.pipelines.compiled import CompiledPipeline
from ...halide.pipelines.snapshot import Snapshot
from ...halide.schedule_file import applying
from ...profiler.calls import Call
from ...programs.python import run_script
from ..analysis import outline_of
from ..outline import Outline
from ..trials import Job


def apply_text(text: str, funcs: dict[str, Any]) -> None:
    namespace: dict[str, Any] = {}
    exec(compile(text, "<candidate>", "exec"), namespace)
    namespace["schedule"](funcs)


class Subject:
    def __init__(self, pipeline: Pipeline, compiled: CompiledPipeline, call: Call) -> None:
        self.call = call
        self._pipeline, self._written = pipeline, compiled.snapshot

    def outline(self) -> Outline:
        return outline_of(self.call)

    def scheduled(self, text: str | None, call: Call) -> Call:
        """`call`, which is the script's or a copy of it, under another schedule."""
        if text is None:
            return call
        clear_schedule(self._pipeline)
        apply_text(text, funcs_by_key(self._pipeline))
        snapshot = self._snapshot()
        launcher = Launcher(snapshot.definition, call.launcher.features)
        return Call(launcher, *self._arguments(snapshot, call))

    def _snapshot(self) -> Snapshot:
        pipeline, target = self._pipeline, self._written.target
        return Snapshot(pipeline._functions, pipeline._requirements, target, pipeline._name)

    def _arguments(self, snapshot: Snapshot, call: Call) -> tuple[list[HostArray], list[Scalar]]:
        """A schedule may change the order in which the pipeline takes them."""
        written = self._written
        arrays = dict(zip(written.inputs + written.results, call.arrays, strict=True))
        values: dict[object, Scalar] = {slot: slot.value for slot in snapshot.scalars}
        values |= zip(written.value_keys, call.values, strict=True)
        return (
            [arrays[slot] for slot in snapshot.inputs + snapshot.results],
            [values[key] for key in snapshot.value_keys],
        )


class _Catcher:
    def __init__(
        self, job: Job, features: frozenset[str], serve: Callable[[Subject], NoReturn]
    ) -> None:
        self.features, self._job, self._serve = features, job, serve
        self.pipelines: list[Pipeline] = []
        self.names: dict[str, None] = {}
        self.listening = contextlib.ExitStack()

    def take(
        self, launcher: Launcher, arrays: Sequence[HostArray], values: Sequence[Scalar]
    ) -> None:
        self.names[launcher.pipeline.name] = None
        if self._job.pipeline not in (None, launcher.pipeline.name):
            launcher.run_plainly(arrays, values)
            return
        pipeline, compiled = next(
            (pipeline, compiled)
            for pipeline in reversed(self.pipelines)
            for key, compiled in pipeline._functions[0].compiled.items()
            if compiled.launcher is launcher and key[0] == pipeline._functions
        )
        self.listening.close()
        features = launcher.features - GPU_FEATURES | self.features
        call = Call(launcher, list(arrays), list(values)).with_features(features)
        self._serve(Subject(pipeline, compiled, call))


def catch_call(
    job: Job, features: frozenset[str], serve: Callable[[Subject], NoReturn]
) -> NoReturn:
    """Runs the script as far as the chosen pipeline's first call, which never runs as written."""
    catcher = _Catcher(job, features, serve)

    def run_any_generators(namespace: dict[str, Any]) -> None:
        if not catcher.names:
            from ...halide.generators.run import run_generators

            run_generators(namespace, job.args, job.pipeline)

    @contextlib.contextmanager
    def listening() -> Iterator[None]:
        with catcher.listening as stack:
            if job.start is not None:
                stack.enter_context(applying(Path(job.start), job.pipeline))
            stack.enter_context(before_compiling(catcher.pipelines.append))
            yield

    with interception.intercepting(catcher):
        run_script(job.script, job.args, job.unsaved, around=listening(), then=run_any_generators)
    raise not_realised(job, list(catcher.names))


def not_realised(job: Job, names: list[str]) -> LanescopeError:
    if names:
        remedy = f"Choose from {', '.join(names)} with --pipeline."
        return LanescopeError(f"no pipeline called {job.pipeline!r} was realised", remedy=remedy)
    return LanescopeError(
        f"{job.script} realised no pipeline, so there is nothing to tune",
        remedy="Call realize() on a Func or a Pipeline in it.",
    )
