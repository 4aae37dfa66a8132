"""Calls the pipelines that a script defines but never realises."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Protocol

from ...base.errors import LanescopeError
from ...base.generator_settings import SettingsByGenerator
from ...halide.api import ahead_of_time
from ...halide.expressions.target import Target
from ...halide.generators import command_line
from ...halide.generators.arguments import GeneratorArguments
from ...halide.generators.generator import registry
from ...halide.generators.run import run_generators
from ...halide.generators.settings import declared_settings, settings_in
from ...halide.pipelines.compiled import CompiledPipeline
from ...profiler.session import Session
from ..program import Program


class ScriptLanguage(Protocol):
    """Our language, or the installed Halide."""

    def run(
        self,
        namespace: dict[str, object],
        args: Sequence[str],
        name: str | None,
        target: Target | None,
    ) -> object:
        """Calls the named generator, or each one in the namespace."""

    def settings(self, namespace: dict[str, object]) -> SettingsByGenerator:
        """What each generator in the namespace takes."""

    def compiled(self) -> Iterator[tuple[str, Callable[[], object]]]:
        """The name of each pipeline that was compiled to files, and what calls it."""


class OurLanguage:
    run = staticmethod(run_generators)

    def settings(self, namespace: dict[str, object]) -> SettingsByGenerator:
        return settings_in(registry, namespace, declared_settings)

    def compiled(self) -> Iterator[tuple[str, Callable[[], object]]]:
        for compiled in list(ahead_of_time.compiled_pipelines):
            yield compiled.snapshot.definition.name, partial(_run_at_estimates, compiled)


def call_built(
    language: ScriptLanguage, namespace: dict[str, object], program: Program, session: Session
) -> None:
    """What the script had compiled to files, at its estimates, unless it also ran it."""
    if built := {line.generator for line in command_line.given}:
        offered = language.settings(namespace)
        session.generators = {name: each for name, each in offered.items() if name in built}
    for line in command_line.given:
        if session.options.pipeline in (None, line.generator):
            params = line.params | _params_in(program.for_generators)
            args = [f"{key}={value}" for key, value in params.items()]
            target = ahead_of_time.target_to_profile(line.targets)
            language.run(namespace, args, line.generator, target)
    ran = set(session.names)
    for name, call in language.compiled():
        if name not in ran:
            try:
                call()
            except LanescopeError as error:  # the inputs are made up, so the script is not at fault
                session.notes.append(f"{name} could not run at its estimates: {error}")


def _params_in(words: Sequence[str]) -> dict[str, str]:
    line = command_line.parse(["-g", "", *words])
    return line.params if line else {}


def _run_at_estimates(compiled: CompiledPipeline) -> None:
    arguments = GeneratorArguments(compiled.snapshot.definition.name, None)
    arguments.bind({slot.label: slot for slot in compiled.scalars})
    buffers = arguments.buffers_for(compiled)
    values = [slot.value for slot in compiled.scalars]
    compiled.run(buffers, compiled.completed(values, lambda: buffers))
