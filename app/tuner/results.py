"""What a run of the tuner found, and the words for it."""

from __future__ import annotations

import textwrap
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..profiler.formats.units import format_seconds, plural
from ..profiler.recording.compare import Estimate
from ..profiler.target_table import counterpart_of, traits_of
from ..schedule.file_text import with_heading
from .lab.finals import Verdict
from .sizes import SizeGain
from .trials import START, Trial

_STATUS_WORDS = {
    "slow": "cut short",
    "unfinished": "over a limit",
    "refused": "refused",
    "inexact": "rounded differently",
    "fault": "compiler faults",
}

_NOISY = 1.2  # a schedule's slow turns over its quick ones
_MOST_LISTED = 12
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
    at_sizes: tuple[SizeGain, ...] = ()  # how the winner does at each, where there are several
    searched: tuple[str, ...] = ()  # the sizes of which a time is the geometric mean
    untimed_sizes: int = 0
    uses_host: bool = False  # on a GPU: the starting schedule leaves some Funcs to the host

    @property
    def is_measured(self) -> bool:
        return self.verdict.seconds is not None

    def commonest_failure(self) -> str:
        if any(trial.outcome.status == "ok" for trial in self.trials):
            return f": {_first_line(self.verdict.problem)}"
        details = Counter(_first_line(trial.outcome.detail) for trial in self.trials)
        return f": {details.most_common(1)[0][0]}" if details else " within the budget"

    def file_text(self) -> str | None:
        if self.text is None:
            return None
        sentences = [self.headline(), f"On {self.hardware}.", *[_SETTLED] * self.is_settled]
        about = textwrap.fill(" ".join(sentences), 96, break_on_hyphens=False)
        title = f"A schedule for {self.pipeline}, tuned for the {self.target} target."
        return with_heading(self.text, f"{title}\n\n{about}")

    def headline(self) -> str:
        basis = "Simulated" if self.is_simulated else "Measured"
        is_halides = traits_of(self.target).compiler == "halide"
        basis += " on Halide's code" * is_halides
        if len(self.searched) > 1:
            basis += f", as a geometric mean over {len(self.searched)} sizes"
        return describe(self.verdict, basis)

    @property
    def timed_out(self) -> list[Trial]:
        """Those of this run that were stopped, as they compiled or as they ran."""
        return [trial for trial in self.trials[self.resumed :] if trial.outcome.is_timed_out]

    @property
    def noise(self) -> str:
        """What disturbed the finals, if anything did."""
        verdict = self.verdict
        causes = ["other work kept its threads off the cores"] * verdict.is_crowded
        if verdict.unsteadiness > _NOISY:
            causes.append(f"one schedule's time varied by {verdict.unsteadiness - 1:.0%}")
        return ", and ".join(causes)

    def remarks(self) -> list[str]:
        """What the headline must be read with."""
        notes = [describe_size(each) for each in self.at_sizes]
        if self.untimed_sizes:
            notes.append(f"At {plural(self.untimed_sizes, 'more size')}, it was only checked.")
        if self.noise:
            notes.append(
                f"The machine was noisy: {self.noise}. The gain was measured in turn, but a quiet"
                " machine may find a better schedule."
            )
        return notes

    def notes(self) -> list[str]:
        notes = self.remarks()
        if self.verdict.winner is not None and traits_of(self.target).compiler == "halide":
            notes += _compile_notes(self.verdict.compile_seconds)
        if self.under_halide is not None:
            basis = "Under Halide"
            if traits_of(self.target).runs_on == "gpu":
                basis += f", {'in kernel time ' * (not self.uses_host)}on the same device"
            notes.append(describe(self.under_halide, basis, is_final=False))
            if self.under_halide.seconds is None:
                target = counterpart_of(self.target)
                notes.append(
                    f"`lanescope run --target {target} --schedule FILE` times it there. If Halide"
                    f" refuses it, tune with `--target {target}`."
                )
        if self.uses_host:
            notes.append("A schedule that leaves a Func to the host is timed as a whole call.")
        if self.starts_simple:
            notes.append("The script has no GPU schedule, so the start has one thread a point.")
        statuses: Counter[str] = Counter(trial.outcome.status for trial in self.trials)
        parts = [f"{statuses[s]} {word}" for s, word in _STATUS_WORDS.items() if statuses[s]]
        parts += [f"{self.resumed} from earlier runs"] * bool(self.resumed)
        counts = f" ({', '.join(parts)})" if parts else ""
        notes.append(f"{plural(len(self.trials), 'trial')}{counts} on {self.hardware}.")
        notes += _time_out_notes(self.timed_out)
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
        of_start = f"the starting schedule's {format_seconds(verdict.start_seconds or 0)}"
        return f"{basis}: {time}, {_ratio(verdict.gain)} the speed of {of_start}."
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


def describe_size(size: SizeGain) -> str:
    if size.seconds is None:
        return f"At {size.label}: not timed, as the budget ran out."
    head = f"At {size.label}: {format_seconds(size.seconds)}"
    if size.start_seconds is None:
        return f"{head}."
    start = format_seconds(size.start_seconds)
    if size.gain is None:
        return f"{head}, against {'over ' * size.is_start_bound}{start}."
    if size.gain.low <= 1 <= size.gain.high:
        return f"{head}, with no sure change from {start}."
    return f"{head}, {_ratio(size.gain)} the speed of {start}."


def _compile_notes(seconds: tuple[float, ...]) -> list[str]:
    start = f", and the starting schedule in {seconds[1]:.2g} s" if seconds[1:] else ""
    return [f"Halide compiles it in {each:.2g} s{start}." for each in seconds[:1]]


def _time_out_notes(trials: list[Trial]) -> list[str]:
    notes = []
    for status, what in (("unfinished", "compiling"), ("slow", "running")):
        found = [trial for trial in trials if trial.outcome.status == status]
        names = [f"{t.number}{' (the start)' * (t.candidate.technique == START)}" for t in found]
        more = f" and {len(names) - _MOST_LISTED} more" if names[_MOST_LISTED:] else ""
        if names:
            listed = ", ".join(names[:_MOST_LISTED])
            notes.append(f"Timed out while {what}: trial{'s' * (len(names) > 1)} {listed}{more}.")
    return notes


def _ratio(gain: Estimate) -> str:
    median, low, high = gain
    digits = 2 if median < 10 else 1 if median < 100 else 0
    spread = f" ({low:.{digits}f} to {high:.{digits}f})" if low < high else ""
    return f"{median:.{digits}f}x{spread}"


def _first_line(text: str) -> str:
    return text.partition("\n")[0].rstrip(".")
