"""Try Fix: writes a finding's fixes into the script, and checks and measures each.

This module is light enough for the window. The others run in the worker.
"""

from __future__ import annotations

import difflib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ...profiler.formats.explanations import format_ratio
from ...profiler.formats.units import format_seconds
from ...profiler.recording import Fix
from ...profiler.recording.compare import Change
from ..messages import Context, Request
from ..requests import ProfileScript

Outputs = Literal["same", "rounding", "different", "unchecked"]
LEAST_GAIN = 1.03  # below this, a change is not worth its lines


@dataclass
class Measurement:
    where: str  # such as "cpu" or "Halide"
    change: Change | None = None  # in seconds
    outputs: Outputs = "unchecked"
    detail: str = ""  # of the outputs, or why there is no figure
    noisy: bool = False

    @property
    def gain(self) -> float:
        if self.change is None or self.change.old is None or self.change.new is None:
            return 0.0
        return self.change.old.value / max(self.change.new.value, 1e-12)

    @property
    def helps(self) -> bool:
        is_sound = self.outputs in ("same", "rounding") and self.change is not None
        return is_sound and self.gain >= LEAST_GAIN and self._verdict == "faster"

    @property
    def verdict(self) -> str:
        if self.outputs == "different":
            return "Wrong: it changes the output"
        if self.change is None:
            return "Not measured"
        if self._verdict == "faster" and self.gain >= LEAST_GAIN:
            return f"{format_ratio(self.gain)} faster"
        if self._verdict == "slower" and self.gain <= 1 / LEAST_GAIN:
            return f"It did not help: {format_ratio(1 / self.gain)} slower"
        if self._verdict == "same" and self.gain >= LEAST_GAIN:
            return f"Not certain: {format_ratio(self.gain)}, which is within the noise"
        return f"It did not help: {format_ratio(self.gain)}, too near to tell from no change"

    @property
    def figures(self) -> str:
        """What the verdict rests on."""
        parts = []
        if self.change and self.change.old and self.change.new:
            times = (format_seconds(each.value) for each in (self.change.old, self.change.new))
            parts.append(" to ".join(times))
        if self.outputs == "same":
            parts.append("the output is identical")
        return "; ".join(filter(None, [*parts, self.detail, "the machine was busy" * self.noisy]))

    @property
    def _verdict(self) -> str:
        return self.change.verdict if self.change else "unknown"


@dataclass
class Attempt:
    title: str
    here: Measurement
    text: str | None = None  # of the whole file; None where the fix could not be written


@dataclass
class Trial:
    path: Path  # the script, or its schedule file
    before: str
    attempts: list[Attempt] = field(default_factory=list)  # the best first
    halide: Measurement | None = None  # of the best; None where Halide is not installed
    is_complete: bool = False

    @property
    def best(self) -> Attempt:
        return self.attempts[0]

    @property
    def can_apply(self) -> bool:
        return self.best.text is not None and self.best.here.outputs in ("same", "rounding")

    def diff(self, context: int = 2) -> list[str]:
        texts = self.before.splitlines(), (self.best.text or self.before).splitlines()
        name = self.path.name
        return list(difflib.unified_diff(*texts, name, name, n=context, lineterm=""))


@dataclass(frozen=True)
class TryFixes(Request[Trial]):
    """The fixes are run as code, so they must come from `run`, never from a saved profile."""

    run: ProfileScript
    pipeline: str
    shapes: str | None
    fixes: list[Fix]
    under_halide: bool = True

    def perform(self, context: Context) -> Trial:
        from .trial import try_fixes

        return try_fixes(self, context)
