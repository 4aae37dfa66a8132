"""What the user asks of a profile."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from .target_table import DEFAULT_TARGET

# Takes what is being done, and how much of it is done (0 to 1) where that is known.
Progress = Callable[[str, float | None], None]
NO_HALIDE = "LANESCOPE_NO_HALIDE"  # a variable that leaves Halide's time out of runs of our code
RUNNING = "Running the script"  # the activity during which the script may print


def no_progress(activity: str, done: float | None) -> None:
    """Reports to nobody."""


def _unheeded(is_worth_it: bool) -> None:
    """Tells nobody."""


@dataclass(frozen=True)
class Options:
    target: str = DEFAULT_TARGET  # NAME or NAME:VARIANT
    runs: int | None = None  # None: until the figure is steady
    pipeline: str | None = None  # the only one to record; the others run plainly
    images: bool = True  # keep inputs and outputs for viewing
    settings: Mapping[str, str] = field(default_factory=dict)  # for one target, such as "caches"
    progress: Progress = no_progress
    is_quick: bool = False  # someone is watching: settle for a rougher figure, sooner
    # Told whether interrupting the program now would leave something to show.
    can_stop: Callable[[bool], None] = _unheeded

    def quiet(self) -> Options:
        """Without its callbacks, so that it pickles."""
        return replace(self, progress=no_progress, can_stop=_unheeded)
