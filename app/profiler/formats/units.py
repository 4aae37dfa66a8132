"""Figures as people read them. A figure that is not known is the empty string."""

from __future__ import annotations

import math
from collections.abc import Iterable


def format_seconds(seconds: float | None) -> str:
    if seconds is None or not math.isfinite(seconds):
        return ""
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if abs(seconds) >= size * 0.9995:
            return f"{_three_digits(seconds / size)} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def format_bytes(size: float | None) -> str:
    if size is None or not math.isfinite(size):
        return ""
    for unit, step in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if abs(size) >= step:
            whole, rest = divmod(size, step)
            return f"{_three_digits(size / step) if rest else int(whole)} {unit}"
    return f"{size:.0f} B"


def format_count(count: float | None) -> str:
    if count is None or not math.isfinite(count):
        return ""
    if count == int(count):
        return f"{int(count):,}"
    return f"{count:,.0f}" if abs(count) >= 1000 else f"{count:.3g}"


def format_share(share: float | None) -> str:
    return "" if share is None or not math.isfinite(share) else f"{share:.1%}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _three_digits(value: float) -> str:
    decimals = 0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return f"{value:.{decimals}f}"


def in_words(items: Iterable[str], most: int | None = None) -> str:
    """Such as "a, b and c", or with more than `most`, "a, b and 4 more"."""
    words = list(items)
    if most is not None and len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
