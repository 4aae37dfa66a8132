"""The target for which generators are run."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Self

from .diagnostics import mistake
from .target import Target

_active: ContextVar[tuple[GeneratorContext, ...]] = ContextVar("generator_contexts", default=())


class AutoschedulerParams:
    """Which autoscheduler a generator should leave its schedule to. No name means none."""

    def __init__(self, name: str = "", extra: Mapping[str, object] | None = None) -> None:
        self.name = name
        self.extra = {str(key): str(value) for key, value in (extra or {}).items()}

    def __repr__(self) -> str:
        return "<halide.AutoschedulerParams>"


class GeneratorContext:
    """`with hl.GeneratorContext(target):` must surround each use of a generator."""

    def __init__(
        self, target: Target, autoscheduler_params: AutoschedulerParams | None = None
    ) -> None:
        self._target = target._copy()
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
