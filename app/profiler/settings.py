"""Reads the values of `--set`."""

from __future__ import annotations

from collections.abc import Mapping

from ..base.errors import LanescopeError

LATEST_CYCLE = 10**13
MOST_BLOCKS = 5_000_000  # that a simulated timeline holds at once


def whole_number(given: Mapping[str, str], key: str, low: int, high: int) -> int | None:
    """None where the setting is not given."""
    if key not in given:
        return None
    text = str(given[key]).replace("_", "").replace(",", "")
    if not (text.isdecimal() and len(text) < 20 and low <= int(text) <= high):
        wanted = f"a whole number from {low:,} to {high:,}"
        raise LanescopeError(f"the setting {key} must be {wanted}, not {given[key]!r}")
    return int(text)
