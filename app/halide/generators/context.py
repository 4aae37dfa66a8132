"""The target for which generators are run."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Self

from ..api.autoscheduler_params import AutoschedulerParams
from ..expressions.diagnostics import expect, mistake
from ..expressions.target import Target

_active: ContextVar[tuple[GeneratorContext, ...]] = ContextVar("generator_contexts", default=())


class GeneratorContext:
    """`with hl.GeneratorContext(target):` must surround each use of a generator."""

    def __init__(
        self, target: Target, autoscheduler_params: AutoschedulerParams | None = None
    ) -> None:
        self._target = expect(target, Target)._copy()
        self._autoscheduler = autoscheduler_params or AutoschedulerParams()

    def target(self) -> Target:
        return self._target._copy()

    def autoscheduler_params(self) -> AutoschedulerParams:
        return self._autoscheduler

    def __enter__(self) -> Self:
        _active.set((*_active.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _active.set(_active.get()[:-1])

    def __repr__(self) -> str:
        return f"<halide.GeneratorContext target({self._target})>"


def active_generator_context() -> GeneratorContext:
    if not _active.get():
        raise mistake(
            "There is no active GeneratorContext",
            "Use the generator inside `with hl.GeneratorContext(hl.get_host_target()):`.",
        )
    return _active.get()[-1]
