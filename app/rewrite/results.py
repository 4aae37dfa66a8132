"""What the window is told. This module is light: the rest of the folder runs in the worker."""

from __future__ import annotations

import difflib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from ..profiler.formats.explanations import format_ratio
from ..profiler.formats.units import format_seconds
from ..profiler.recording.compare import Estimate

Outputs = Literal["same", "rounding", "different", "unchecked"]
LEAST_GAIN = 1.03  # below this, a change is not worth its lines
_DOUBTFUL_TIE = 1.1


class FileEdit(NamedTuple):
    path: Path
    before: str
    after: str


class SourceEdit(NamedTuple):
    files: tuple[FileEdit, ...]  # the one that gets the new lines comes first
    lines: tuple[str, ...] = ()  # the new directives
    line_number: int = 0  # of the last of those

    def diff(self, context: int = 2) -> list[str]:
        return [
            line
            for path, before, after in self.files
            for line in difflib.unified_diff(
                before.split("\n"), after.split("\n"), path.name, path.name, n=context, lineterm=""
            )
        ]


@dataclass
class Measurement:
    where: str  # such as "cpu" or "Halide"
    outputs: Outputs = "unchecked"
    detail: str = ""  # of the outputs, or why there is no figure
    seconds: tuple[float, float] | None = None  # before and after
    ratio: Estimate | None = None
    noisy: bool = False

    @property
    def is_right(self) -> bool:
        return self.outputs in ("same", "rounding")

    @property
    def gain(self) -> float:
        return self.ratio.value if self.ratio else 0.0

    @property
    def helps(self) -> bool:
        return self.is_right and self.gain >= LEAST_GAIN and bool(self.ratio and self.ratio.low > 1)

    def ties_with(self, fastest: Measurement) -> bool:
        """It is hardly slower, or a little slower but within the noise."""
        if not (self.helps and self.ratio and fastest.ratio):
            return False
        is_in_doubt = self.ratio.high >= fastest.ratio.low
        return fastest.gain <= self.gain * (_DOUBTFUL_TIE if is_in_doubt else LEAST_GAIN)

    @property
    def verdict(self) -> str:
        if self.outputs == "different":
            return "Wrong: it changes the output"
        if self.ratio is None:
            return "Not measured"
        if self.gain >= LEAST_GAIN:
            if self.ratio.low > 1:
                return f"{format_ratio(self.gain)} faster"
            return f"Not certain: {format_ratio(self.gain)}, which is within the noise"
        if self.ratio.high < 1 and self.gain <= 1 / LEAST_GAIN:
            return f"It did not help: {format_ratio(1 / self.gain)} slower"
        return f"It did not help: {format_ratio(self.gain)}, too near to tell from no change"

    @property
    def figures(self) -> str:
        """What the verdict rests on."""
        times = " to ".join(map(format_seconds, self.seconds or ()))
        same = "the output is identical" * (self.outputs == "same")
        return "; ".join(
            filter(None, [times, same, self.detail, "the machine was busy" * self.noisy])
        )


@dataclass
class Attempt:
    title: str
    here: Measurement
    edit: SourceEdit | None = None  # None where the fix could not be written
    size: int = 0  # directives that it adds or takes out

    @property
    def text(self) -> str | None:
        """Of the file that gets the new lines."""
        return self.edit.files[0].after if self.edit and self.edit.files else None


@dataclass
class FixTrial:
    attempts: list[Attempt] = field(default_factory=list)  # the best first: see `rank`
    halide: Measurement | None = None  # of the best, where another target judged it
    is_complete: bool = False
    waiting: list[str] = field(default_factory=list)  # the titles of those not yet measured

    @property
    def best(self) -> Attempt:
        return self.attempts[0]

    @property
    def can_apply(self) -> bool:
        return self.may_apply(self.best)

    def may_apply(self, attempt: Attempt) -> bool:
        is_wrong_there = self.halide is not None and self.halide.outputs == "different"
        is_right = attempt.here.is_right and not (is_wrong_there and attempt is self.best)
        return self.is_complete and is_right and attempt.edit is not None

    def rank(self) -> None:
        """By gain, but the simplest of those that tie with the fastest goes first."""
        self.attempts.sort(key=lambda a: (a.here.helps, a.here.is_right, a.here.gain), reverse=True)
        if ties := [each for each in self.attempts if each.here.ties_with(self.best.here)]:
            simplest = min(ties, key=lambda each: each.size)
            self.attempts.sort(key=lambda each: each is not simplest)

    def diff(self, context: int = 2) -> list[str]:
        return self.best.edit.diff(context) if self.best.edit else []


class MenuEntry(NamedTuple):
    group: str  # its submenu; "" for the menu itself
    title: str
    edit: SourceEdit


class NewSchedule(NamedTuple):
    text: str
    caveats: list[str]  # where it is not an exact copy


class WrittenSchedule(NamedTuple):
    edit: SourceEdit
    notes: list[str]  # on how it was checked, and what else it changes
