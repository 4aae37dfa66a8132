"""What changed between two recordings, and how much of that could be noise."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from . import FuncStats, KernelStats, Recording, Timing
from .circumstances import changed_settings, is_same_work
from .hot_code import shares_within

Verdict = Literal["slower", "faster", "same", "unsure", "unknown"]

_STRETCHES = 5  # the range of five independent medians holds the true one 15 times in 16
_LEAST_NOISE = 0.01  # clocks and memory layout differ this much between two processes
_UNKNOWN_NOISE = 0.25
DRIFT = 0.2  # by which a machine's speed often changes between two recordings
_NOISE_IN_TURN = 0.03  # where two copies of one code lie in memory can matter this much
_Z_95 = 1.96


class Estimate(NamedTuple):
    """A figure, and the bounds between which its true value very likely lies."""

    value: float
    low: float
    high: float


class InTurn(NamedTuple):
    """Two recordings' calls, timed again in alternating rounds."""

    old: float  # seconds
    gain: Estimate  # old over new, round by round
    is_noisy: bool = False  # threads had to wait for cores
    rounding: str = ""  # how the outputs differ, where it is only by rounding


@dataclass(frozen=True)
class Difference:
    name: str
    old: Estimate | None
    new: Estimate | None
    drift: float = 0.0  # a change within it may be the machine's own; infinite for the same code

    @property
    def relative(self) -> Estimate | None:
        """0.1 means that the new one takes 10% longer."""
        old, new = self.old, self.new
        if old is None or new is None or old.value <= 0:
            return None
        most = new.high / old.low - 1 if old.low > 0 else math.inf
        return Estimate(new.value / old.value - 1, new.low / old.high - 1, most)

    @property
    def verdict(self) -> Verdict:
        if self.old is None or self.new is None:
            return "unknown"
        if self.drift == math.inf or not (
            self.new.low > self.old.high or self.new.high < self.old.low
        ):
            return "same"
        less, more = sorted((self.old.value, self.new.value))
        if more <= less * (1 + self.drift):
            return "unsure"
        return "slower" if self.new.value == more else "faster"

    def slower_by_more_than(self, share: float) -> bool:
        """True only where noise cannot account for the excess."""
        is_same_code = self.drift == math.inf
        return not is_same_code and self.relative is not None and self.relative.low > share


@dataclass(frozen=True)
class Comparison:
    old: Recording
    new: Recording
    unit: Literal["seconds", "cycles"]  # of `total`; Funcs and kernels are in seconds
    total: Difference
    funcs: list[Difference]
    kernels: list[Difference]  # the time of one launch
    outputs_match: bool | None  # None where a recording does not say
    caveats: list[str]
    settings: list[str]  # the Params, GeneratorParams and arguments that differ
    is_same_work: bool


def is_timed_apart(old: Recording, new: Recording) -> bool:
    """Whether a change between the two may be one in the machine's speed."""
    is_measured = any(side.cycles is None for side in (old, new))
    return is_measured and not all(s.seconds and s.seconds.basis == "simulated" for s in (old, new))


def compare_recordings(old: Recording, new: Recording, again: InTurn | None = None) -> Comparison:
    in_cycles = _cycles(old) is not None and _cycles(new) is not None
    # Cycles of two machines are of different lengths, so predictions compare better.
    if old.target != new.target and old.seconds and new.seconds:
        in_cycles = False
    measure = _cycles if in_cycles else _seconds
    folds = folds_inlined(old, new)
    digests = (old.output_digest, new.output_digest)
    totals, seconds = (measure(old), measure(new)), (_seconds(old), _seconds(new))
    drift = apart = DRIFT * is_timed_apart(old, new)
    if again:
        totals = seconds = _estimates(again)
        drift = DRIFT * again.is_noisy
    if is_same := bool(apart) and is_same_work(old, new):
        drift = math.inf
    total = Difference(new.name, *totals, drift)
    funcs = _func_times(old, folds, seconds[0]), _func_times(new, folds, seconds[1])
    return Comparison(
        old,
        new,
        "cycles" if in_cycles else "seconds",
        total,
        _changes(*funcs, drift),
        _changes(_kernel_times(old), _kernel_times(new), apart),
        None if None in digests else digests[0] == digests[1],
        _caveats(old, new) + ([] if again or is_same else _noise_caveats(old, new, total)),
        changed_settings(old, new),
        is_same,
    )


def _estimates(again: InTurn) -> tuple[Estimate, Estimate]:
    """All the uncertainty is in the ratio, so the old time carries none."""
    old, (gain, least, most) = again.old, again.gain
    least, most = min(least, gain / (1 + _NOISE_IN_TURN)), max(most, gain * (1 + _NOISE_IN_TURN))
    return Estimate(old, old, old), Estimate(old / gain, old / most, old / least)


def pair_recordings(
    old: Sequence[Recording], new: Sequence[Recording]
) -> list[tuple[Recording | None, Recording | None]]:
    """Matches pipelines by name and shapes, then by name alone. One and one always match."""
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    keys: tuple[Callable[[Recording], object], ...] = (
        lambda recording: (recording.name, recording.target, _shapes(recording)),
        lambda recording: recording.name,
    )
    unmatched = list(range(len(old)))
    partners: dict[int, Recording] = {}
    for key in keys:
        for index, recording in enumerate(new):
            alike = [number for number in unmatched if key(old[number]) == key(recording)]
            if alike and index not in partners:
                unmatched.remove(alike[0])
                partners[index] = old[alike[0]]
    return [
        *((partners.get(index), recording) for index, recording in enumerate(new)),
        *((old[number], None) for number in unmatched),
    ]


def estimate_median(timing: Timing) -> Estimate:
    """The widest of the stated interval, the drift in the course of the runs, and a floor."""
    median = timing.median
    if timing.basis == "simulated":
        return Estimate(median, median, median)
    noise = _LEAST_NOISE if _noise_is_known(timing) else _UNKNOWN_NOISE
    bounds = [median * (1 - noise), median * (1 + noise), *(timing.interval or ())]
    if timing.noisy:
        bounds.append(timing.min)  # a busy machine only ever adds time
    if timing.samples is not None and len(timing.samples):
        # Neighbouring runs share the machine's mood, so they tell less than their number says.
        stretches = np.array_split(timing.samples, min(_STRETCHES, len(timing.samples)))
        bounds += [float(np.median(stretch)) for stretch in stretches]
    return Estimate(median, min(bounds), max(bounds))


def _shapes(recording: Recording) -> str:
    """The buffers' types and extents, without their names."""
    return re.sub(r"(^|\], )[^\[]* (?=\w+\[)", r"\1", recording.facts.get("shapes", ""))


def _noise_is_known(timing: Timing | None) -> bool:
    if timing is None:
        return False
    enough = timing.samples is not None and len(timing.samples) >= 3
    stated = timing.interval is not None and timing.interval[0] < timing.interval[1]
    return timing.basis == "simulated" or enough or stated


def _cycles(recording: Recording) -> Estimate | None:
    cycles = recording.cycles
    return None if cycles is None else Estimate(cycles, cycles, cycles)


def _seconds(recording: Recording) -> Estimate | None:
    if recording.seconds is not None:
        median = recording.seconds.median
        return estimate_median(recording.seconds) if math.isfinite(median) else None
    if recording.unit == "ns" and recording.length:
        return estimate_median(Timing(recording.length / 1e9, recording.length / 1e9))
    return None


def folds_inlined(old: Recording, new: Recording) -> bool:
    """Halide leaves no mark of an inlined Func, so beside its code ours must not count one."""
    return {old.compiler, new.compiler} == {"lanescope", "halide"}


def _func_times(
    recording: Recording, folds: bool, total: Estimate | None
) -> dict[str, Estimate | None]:
    recorded, funcs = _seconds(recording), recording.funcs
    if folds and (shares := shares_within(recording)):
        stored = (func for func in funcs if not func.inlined)
        funcs = [replace(func, share=shares.get(func.name, 0.0), seconds=None) for func in stored]
    return {func.name: _func_time(func, recorded, total) for func in funcs}


def _func_time(
    func: FuncStats, recorded: Estimate | None, total: Estimate | None
) -> Estimate | None:
    """Its share of the `recorded` time, taken of the `total`."""
    if recorded is None or total is None or recorded.value <= 0:
        return None
    share = func.share if func.seconds is None else func.seconds / recorded.value
    if share is None or not math.isfinite(share):
        return None
    low, high = _share_bounds(func, share)
    return Estimate(share * total.value, low * total.low, high * total.high)


def _share_bounds(func: FuncStats, share: float) -> tuple[float, float]:
    if func.basis in ("measured", "simulated"):
        return share, share
    if not func.samples or func.samples < 0:
        return share * (1 - _UNKNOWN_NOISE), share * (1 + _UNKNOWN_NOISE)
    # Wilson's interval, which stays sound for a Func that few samples hit.
    seen, weight = min(max(share, 0), 1), _Z_95**2 / func.samples
    middle = (seen + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * seen * (1 - seen) + weight**2 / 4) / (1 + weight)
    return min(max(middle - reach, 0), share), max(middle + reach, share)


def _kernel_times(recording: Recording) -> dict[str, Estimate | None]:
    return {kernel.name: _launch_time(kernel) for kernel in recording.kernels}


def _launch_time(kernel: KernelStats) -> Estimate | None:
    if kernel.launches <= 0:
        return None
    mean = kernel.seconds / kernel.launches
    # The Bhatia-Davis inequality: no spread with this mean and these extremes is wider.
    variance = max((kernel.max - mean) * (mean - kernel.min), 0)
    floor = _LEAST_NOISE if kernel.launches >= 3 else _UNKNOWN_NOISE
    reach = max(_Z_95 * math.sqrt(variance / kernel.launches), mean * floor)
    return Estimate(mean, max(mean - reach, 0), mean + reach)


def _changes(
    old: dict[str, Estimate | None], new: dict[str, Estimate | None], drift: float
) -> list[Difference]:
    return [Difference(name, old.get(name), new.get(name), drift) for name in new | old]


def _caveats(old: Recording, new: Recording) -> list[str]:
    caveats = []
    if old.target != new.target:
        caveats.append(f"The targets differ: {old.target}, then {new.target}.")
    hosts = [each.facts.get("host", "this machine") for each in (old, new)]
    if hosts[0] != hosts[1]:
        caveats.append(f"The hosts differ: {hosts[0]}, then {hosts[1]}.")
    if folds_inlined(old, new):
        caveats.append("Each Func's time includes the Funcs that are inlined in it.")
    for fact in ("cpu", "device", "machine", "threads", "shapes"):
        before, after = old.facts.get(fact), new.facts.get(fact)
        same = _shapes(old) == _shapes(new) if fact == "shapes" else before == after
        if before and after and not same:
            caveats.append(f"Not the same {fact}: {before}, then {after}.")
    return caveats


def _noise_caveats(old: Recording, new: Recording, total: Difference) -> list[str]:
    caveats, unknown, noisy = [], [], []
    if total.verdict == "unsure":
        caveats.append(
            "The two were measured at different times, and a machine's speed can drift by"
            f" {DRIFT:.0%}."
        )
    for side, recording in (("the old one", old), ("the new one", new)):
        if recording.cycles is None and not _noise_is_known(recording.seconds):
            unknown.append(side)
        elif recording.seconds is not None and recording.seconds.noisy:
            noisy.append(side)
    if unknown:
        which = "either" if len(unknown) > 1 else unknown[0]
        caveats.append(
            f"There are too few runs to show the noise of {which}, so it is taken to be "
            f"{_UNKNOWN_NOISE:.0%}."
        )
    if noisy:
        which = "each" if len(noisy) > 1 else noisy[0]
        caveats.append(f"The machine was noisy while {which} was recorded.")
    return caveats
