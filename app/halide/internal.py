"""What the rest of Lanescope needs from the language. Scripts cannot rely on any of this."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ..engine.ir.pipeline import PipelineDef, Scalar
from ..engine.runtime.arrays import HostArray
from .api import ahead_of_time, plugins
from .api import pipeline as pipeline_module
from .api.func import Func
from .api.pipeline import Pipeline
from .api.runnable import Runnable
from .buffers.buffer import Buffer
from .expressions import names
from .expressions.target import Target
from .funcs import randomness
from .funcs.graph import producers_first, schedule_keys
from .generators import command_line
from .generators.generator import registry


class LaunchArguments(NamedTuple):
    """The arguments of `Launcher(pipeline).run(arrays, values)`."""

    pipeline: PipelineDef
    arrays: list[HostArray]  # the inputs, then any outputs that were given
    values: list[Scalar]


def definition_of(source: Runnable, target: Target | None = None) -> PipelineDef:
    """A copy of a Func's or a Pipeline's present state, which later edits leave alone."""
    return source._pipeline()._compiled(target, remember=False).snapshot.definition


def call_of(
    source: Runnable, outputs: Sequence[Buffer] = (), target: Target | None = None
) -> LaunchArguments:
    """What `source.realize(outputs)` would run."""
    compiled = source._pipeline()._compiled(target, remember=False)
    arrays = [*compiled.input_arrays(), *(buffer._held for buffer in outputs)]
    return LaunchArguments(compiled.snapshot.definition, arrays, compiled.values())


def funcs_by_key(source: Runnable) -> dict[str, Func]:
    """The `funcs` that a schedule file receives, producers first."""
    keys = schedule_keys(source._pipeline()._functions)
    return {key: Func._of(function) for function, key in keys.items()}


def shown_name(source: Runnable) -> str:
    """The name that the pipeline's recordings have, without compiling it."""
    return source._pipeline()._name or source._pipeline()._functions[0].label


def clear_schedule(source: Runnable) -> None:
    """Undoes all scheduling, `rfactor` and `in_` too. Bounds and constraints on shapes stay."""
    outputs = source._pipeline()._functions
    for function in producers_first(outputs):
        function.clear_schedule()


def forget_scripts() -> None:
    """Makes the next script's generated names and random numbers those of a new process."""
    names.restart()
    randomness.restart()
    registry.clear()
    command_line.given.clear()
    ahead_of_time.compiled_pipelines.clear()
    plugins.loaded.clear()


@contextmanager
def before_compiling(prepare: Callable[[Pipeline], None]) -> Iterator[None]:
    """Calls `prepare` whenever a pipeline is new or has changed, before it is compiled."""
    pipeline_module.preparers.append(prepare)
    try:
        yield
    finally:
        pipeline_module.preparers.remove(prepare)
