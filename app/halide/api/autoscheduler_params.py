"""What `apply_autoscheduler` takes and gives."""

from __future__ import annotations

from collections.abc import Mapping

from ..expressions.target import Target


class AutoschedulerParams:
    """Names an autoscheduler and its settings. No name means none."""

    def __init__(
        self,
        name: str = "",
        extra: Mapping[str, object] | None = None,
        *,
        target: str = "",
        autoscheduler_params: Mapping[str, object] | None = None,
    ) -> None:
        """`target` and `autoscheduler_params` are Halide's keywords for the first two."""
        self.name = name or target
        self.extra = {str(k): str(v) for k, v in (extra or autoscheduler_params or {}).items()}

    def __repr__(self) -> str:
        return "<halide.AutoschedulerParams>"


class AutoSchedulerResults:
    """`schedule_source` is the schedule that was applied, in C++."""

    def __init__(self) -> None:
        self.target, self.autoscheduler_params = Target(), AutoschedulerParams()
        self.schedule_source = ""
        self.featurization: list[int] = []

    def __repr__(self) -> str:
        return "<halide.AutoSchedulerResults>"
