"""What changed between two recordings, and how much of that could be noise."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from . import FuncStats, KernelStats, Recording, Timing
from .hot_code import shares_within

Verdict = Literal["slower", "faster", "same", "unknown"]

_STRETCHES = 5  # the range of five independent medians holds the true one 15 times in 16
_LEAST_NOISE = 0.01  # clocks and memory layout differ this much between two processes
_UNKNOWN_NOISE = 0.25
_Z_95 = 1.96


class Estimate(NamedTuple):
    """A figure, and the bounds between which its true value very likely lies."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference:
    name: str
    old: Estimate | None
    new: Estimate | None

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
        if self.new.low > self.old.high:
            return "slower"
        return "faster" if self.new.high < self.old.low else "same"

    def slower_by_more_than(self, share: float) -> bool:
        """True only where noise cannot account for the excess."""
        return self.relative is not None and self.relative.low > share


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


def compare_recordings(old: Recording, new: Recording) -> Comparison:
    in_cycles = _cycles(old) is not None and _cycles(new) is not None
    # Cycles of two machines are of different lengths, so predictions compare better.
    if old.target != new.target and old.seconds and new.seconds:
        in_cycles = False
    measure = _cycles if in_cycles else _seconds
    folds = folds_inlined(old, new)
    digests = (old.output_digest, new.output_digest)
    return Comparison(
        old,
        new,
        "cycles" if in_cycles else "seconds",
        Difference(new.name, measure(old), measure(new)),
        _changes(_func_times(old, folds), _func_times(new, folds)),
        _changes(_kernel_times(old), _kernel_times(new)),
        None if None in digests else digests[0] == digests[1],
        _caveats(old, new),
    )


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


def _func_times(recording: Recording, folds: bool) -> dict[str, Estimate | None]:
    total, funcs = _seconds(recording), recording.funcs
    if folds and (shares := shares_within(recording)):
        stored = (func for func in funcs if not func.inlined)
        funcs = [replace(func, share=shares.get(func.name, 0.0), seconds=None) for func in stored]
    return {func.name: _func_time(func, total) for func in funcs}


def _func_time(func: FuncStats, total: Estimate | None) -> Estimate | None:
    if total is None or total.value <= 0:
        return None
    share = func.share if func.seconds is None else func.seconds / total.value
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


def _changes(old: dict[str, Estimate | None], new: dict[str, Estimate | None]) -> list[Difference]:
    return [Difference(name, old.get(name), new.get(name)) for name in new | old]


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
    unknown, noisy = [], []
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
