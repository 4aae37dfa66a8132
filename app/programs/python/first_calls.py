"""Runs a script to learn its pipelines, and the shapes and values that it calls them with."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...base.errors import LanescopeError
from ...engine.ir.pipeline import Scalar
from ...engine.runtime import interception, residency
from ...engine.runtime.arrays import HostArray
from ...export.measured import Measured
from .runner import run_script

if TYPE_CHECKING:
    from ...engine.runtime.launcher import Launcher


class FirstCalls:
    """An interceptor that notes each pipeline's first call, and lets every call run."""

    def __init__(self, features: frozenset[str] = frozenset(), keep_inputs: bool = False) -> None:
        self.features, self._keep_inputs = features, keep_inputs
        self.found: dict[str, Measured] = {}

    def take(
        self, launcher: Launcher, arrays: Sequence[HostArray], values: Sequence[Scalar]
    ) -> None:
        pipeline = launcher.pipeline
        if pipeline.name not in self.found:
            kept = arrays[: len(pipeline.inputs)] if self._keep_inputs else ()
            for array in kept:
                residency.before_host_read(array.data)
            self.found[pipeline.name] = Measured(
                pipeline,
                tuple(array.shape for array in arrays),
                tuple(values),
                launcher.features,
                tuple(array.data.tobytes() for array in kept),
            )
        launcher.run_plainly(arrays, values)

    def choose(self, script: Path, name: str | None) -> Measured:
        if not self.found:
            raise LanescopeError(
                f"{script} realised no pipeline, so there is nothing to export",
                remedy="Call realize() on a Func or a Pipeline in it.",
            )
        if name is None and len(self.found) == 1:
            return next(iter(self.found.values()))
        if name not in self.found:
            several = f"{script} realises several pipelines"
            raise LanescopeError(
                several if name is None else f"no pipeline called {name!r} was realised",
                remedy=f"Choose from {', '.join(self.found)} with --pipeline.",
            )
        return self.found[name]


def capture(
    script: Path,
    calls: FirstCalls,
    args: Sequence[str] = (),
    schedule: Path | None = None,
    pipeline: str | None = None,
) -> Measured:
    from ...halide.schedule_file import applying

    def run_any_generators(namespace: dict[str, object]) -> None:
        if not calls.found:
            from ...halide.generators.run import run_generators

            run_generators(namespace, args, pipeline)

    replaced = applying(schedule.absolute(), pipeline) if schedule else contextlib.nullcontext()
    with interception.intercepting(calls):
        run_script(script, args, around=replaced, then=run_any_generators)
    return calls.choose(script, pipeline)
