"""What a run of the tuner found, and the words for it."""

from __future__ import annotations

import textwrap
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..profiler.formats.units import format_seconds, plural
from ..profiler.recording.compare import Estimate
from ..profiler.target_table import traits_of
from ..schedule.file_text import with_heading
from .lab.finals import Verdict
from .trials import Trial

_STATUS_WORDS = {
    "slow": "cut short",
    "unfinished": "over a limit",
    "refused": "refused",
    "inexact": "rounded differently",
    "fault": "compiler faults",
}

_SETTLED = (
    "Where the script's schedule specialises or depends on a Param, the file has only what this"
    " call takes."
)


@dataclass(frozen=True)
class Result:
    pipeline: str
    target: str
    hardware: str
    is_simulated: bool
    text: str | None  # None if the starting schedule stands, and no schedule file can say it
    verdict: Verdict
    under_halide: Verdict | None
    trials: list[Trial]
    resumed: int  # how many of them come from earlier runs
    pinned: tuple[str, ...]
    reproducers: tuple[Path, ...]
    uncopyable: str
    is_settled: bool  # the text fixes what the script's schedule leaves to run time
    dropped: tuple[str, ...]  # for each schedule that would have won, where it is wrong
    failure: str  # how the program ended, if badly
    starts_simple: bool = False  # from a simple GPU schedule, as the script has none

    @property
    def is_measured(self) -> bool:
        return self.verdict.seconds is not None

    def commonest_failure(self) -> str:
        details = Counter(_first_line(trial.outcome.detail) for trial in self.trials)
        return f": {details.most_common(1)[0][0]}" if details else " within the budget"

    def file_text(self) -> str | None:
        if self.text is None:
            return None
        sentences = [self.headline(), f"On {self.hardware}.", *[_SETTLED] * self.is_settled]
        about = textwrap.fill(" ".join(sentences), 96)
        title = f"A schedule for {self.pipeline}, tuned for the {self.target} target."
        return with_heading(self.text, f"{title}\n\n{about}")

    def headline(self) -> str:
        basis = "Simulated" if self.is_simulated else "Measured"
        is_halides = traits_of(self.target).compiler == "halide"
        return describe(self.verdict, basis + " on Halide's code" * is_halides)

    def notes(self) -> list[str]:
        notes = []
        if self.under_halide is not None:
            notes.append(describe(self.under_halide, "Under Halide", is_final=False))
            if self.under_halide.seconds is None:
                notes.append("`lanescope run --target halide --schedule FILE` times it there.")
        if self.starts_simple:
            notes.append("The script has no GPU schedule, so the start has one thread a point.")
        statuses: Counter[str] = Counter(trial.outcome.status for trial in self.trials)
        parts = [f"{statuses[s]} {word}" for s, word in _STATUS_WORDS.items() if statuses[s]]
        parts += [f"{self.resumed} from earlier runs"] * bool(self.resumed)
        counts = f" ({', '.join(parts)})" if parts else ""
        notes.append(f"{len(self.trials)} trials{counts} on {self.hardware}.")
        if self.dropped:
            faster = plural(len(self.dropped), "faster schedule")
            notes.append(f"Passed over {faster}: {_first_line(self.dropped[0])}.")
        if self.failure:
            notes.append(f"The program failed after it had made these calls: {self.failure}")
        if self.pinned:
            notes.append(f"Kept as they were: {', '.join(self.pinned)}.")
        if statuses["inexact"] > len(self.trials) / 5:
            notes.append("Many schedules round differently; --tolerance can admit them.")
        if self.text is None:
            notes.append(f"No schedule file can repeat the script's own: {self.uncopyable}.")
        if self.is_settled:
            notes.append(_SETTLED)
        notes += [f"Compiler fault: {path} reproduces it." for path in self.reproducers]
        return notes


def describe(verdict: Verdict, basis: str, is_final: bool = True) -> str:
    if verdict.seconds is None:
        return f"{basis}: no time, as {_first_line(verdict.problem) or 'no trial finished'}."
    time = format_seconds(verdict.seconds)
    if verdict.winner is None:
        if is_final or verdict.gain is None:
            return f"{basis}: nothing was surely faster than the starting schedule, at {time}."
        return f"{basis}: {_ratio(verdict.gain)} the speed of the starting schedule, at {time}."
    if verdict.start_seconds is None:
        why = _first_line(verdict.problem)
        return f"{basis}: {time}. The starting schedule has no time: {why}."
    start = format_seconds(verdict.start_seconds)
    caveat = f" But {_first_line(verdict.problem)}." if verdict.problem else ""
    if verdict.is_start_bound:
        return f"{basis}: {time}. The starting schedule takes over {start}.{caveat}"
    if verdict.gain is None:
        return f"{basis}: {time}, against {start} for the starting schedule.{caveat}"
    return f"{basis}: {time}, {_ratio(verdict.gain)} as fast as the starting schedule's {start}."


def _ratio(gain: Estimate) -> str:
    median, low, high = gain
    digits = 2 if median < 10 else 1 if median < 100 else 0
    spread = f" ({low:.{digits}f} to {high:.{digits}f})" if low < high else ""
    return f"{median:.{digits}f}x{spread}"


def _first_line(text: str) -> str:
    return text.partition("\n")[0].rstrip(".")
