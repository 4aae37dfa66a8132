"""The words for findings and floors that the terminal and the window share."""

from __future__ import annotations

from collections.abc import Iterable

from ..recording import KernelStats, Recording, Roofline, Work
from .units import format_seconds

_CAUSES = {
    "schedule": "The cause is in the schedule, so it carries over to Halide.",
    "compiler": "The cause is in Lanescope's compiler, so Halide may not share it.",
    "halide": "The cause is in the code that Halide's compiler makes.",
}


_NOTABLE_STALL, _MOST_STALLS = 0.05, 3
_WHY_BEATEN = "its data may lie in a nearer cache, or its work overlap with other work"


def format_rate(per_second: float, unit: str) -> str:
    for prefix, size in (("T", 1e12), ("G", 1e9), ("M", 1e6)):
        if per_second >= size * 0.9995:
            return f"{per_second / size:.3g} {prefix}{unit}/s"
    return f"{per_second:,.0f} {unit}/s"


def format_ratio(ratio: float) -> str:
    digits = 0 if ratio >= 99.5 else 1 if ratio >= 9.95 else 2
    return f"{ratio:,.{digits}f}\N{MULTIPLICATION SIGN}"


def distance(work: Work) -> float | None:
    """How many times its floor it takes."""
    return work.seconds / work.floor if work.floor > 0 else None


def describe_floor(roofline: Roofline) -> str:
    whole, times = roofline.whole, distance(roofline.whole)
    if whole.bound == "memory":
        rate = format_rate(roofline.bytes_per_second, "B")
    else:
        rate = format_rate(roofline.operations_per_second, "op")
    basis = roofline.basis + " on a busy machine" * roofline.rough
    limit = f"{whole.bound} at {rate} ({basis})"
    if whole.beaten:
        return f"less than the {format_seconds(whole.beaten)} that {limit} allows: {_WHY_BEATEN}"
    far = f"{format_ratio(times)} its" if times else "it has a"
    text = f"{far} floor of {format_seconds(whole.floor)}, set by {limit}"
    if names := ", ".join(part.name for part in roofline.parts if part.beaten):
        text += f". The floor of {names} is lowered to its time: {_WHY_BEATEN}"
    return text


def describe_cause(cause: str, compiler: str | None) -> str:
    """`compiler` made the code that the finding is about."""
    if cause == "program":
        return "The cause is in the program, not in a schedule."
    if compiler is None:  # there is no schedule, and no Halide
        return ""
    if compiler == "halide":
        where = "the schedule" if cause == "schedule" else "the code that Halide's compiler makes"
        return f"The cause is in {where}."
    return _CAUSES[cause]


def describe_program(profiling: float, threads: int) -> str:
    """How to read the parts of a program's time."""
    overlap = " Threads that work at once share each moment." * (threads > 1)
    return f"Lanescope's profiling took {format_seconds(profiling)} more.{overlap}"


def describe_halide(recording: Recording) -> str:
    """The time of Halide's code beside a run of ours, or nothing."""
    timing = recording.under_halide and recording.under_halide.seconds
    return f"{format_seconds(timing.median)} under Halide ({timing.basis})" if timing else ""


def describe_what_if(gains: Iterable[tuple[str, float]]) -> str:
    """Of each change and the share of a loop's cycles that it saves."""
    saved = [f"{gain:.0%} with {change}" for change, gain in gains if gain >= 0.01]
    return f"What if: the model saves {', '.join(saved)}." if saved else "No what-if saves 1%."


def describe_resources(kernel: KernelStats) -> str:
    """Such as "64 registers, no spills, occupancy 50% (limited by registers)", or nothing."""
    if kernel.registers is None:
        return ""
    spills = f"{kernel.spill_bytes:,} bytes spilled" if kernel.spill_bytes else "no spills"
    text = f"{kernel.registers} registers, {spills}"
    if kernel.occupancy is not None:
        text += f", occupancy {kernel.occupancy:.0%}"
    return text + f" (limited by {kernel.occupancy_limit})" * bool(kernel.occupancy_limit)


def describe_stalls(kernel: KernelStats) -> str:
    """What its warps mostly wait for, or nothing."""
    main = [(name, share) for name, share in kernel.stalls.items() if share >= _NOTABLE_STALL]
    return ", ".join(f"{name} {share:.0%}" for name, share in main[:_MOST_STALLS])
