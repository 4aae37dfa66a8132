"""What the caller asks of a run of the tuner, and how it hears of the run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..measure.outputs import TOLERANCE
from ..profiler.options import Options
from ..profiler.target_table import (
    DEFAULT_TARGET,
    with_compiler,
)
from .search import Search, Strategy
from .space import Space
from .trials import Trial


@dataclass(frozen=True)
class TuningSettings:
    budget: float  # seconds of wall time, for everything
    trials: Path  # the database
    target: str | None = None  # None: the compiler that builds the program, on this CPU
    pipeline: str | None = None  # None: the first that the program realises
    pins: tuple[str, ...] = ()
    seed: int = 0
    fresh: bool = False  # ignore earlier trials
    cluster: str | None = None
    uses_halide: bool = True  # to judge by where no target is named, or else to measure the gain
    most_trials: int | None = None
    tolerance: float = TOLERANCE
    memory_bytes: int = 0  # that a trial may take beyond its buffers; 0 for the default
    strategy: Callable[[Space, int], Strategy] = Search
    sizes: tuple[str, ...] = ()  # such as "640x480", to tune for beside the program's own

    @property
    def capture_options(self) -> Options:
        """The space comes from our own reading of the program, whoever compiles the trials."""
        target = with_compiler(self.target or DEFAULT_TARGET, "lanescope") or DEFAULT_TARGET
        return Options(target, pipeline=self.pipeline)


class Listener:
    """Hears of a run as it goes, and can stop it."""

    def activity(self, text: str) -> None:
        """What the tuner turns to."""

    def trial(self, trial: Trial) -> None:
        """Those of an earlier run come first."""

    def should_stop(self) -> bool:
        return False
