"""Reads the values of `--set`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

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


class CounterSettings(NamedTuple):
    """For a GPU's counters. Every target takes them, as each captures plain OpenCL programs."""

    counters: bool | None = None  # None: for pipelines, and not for a program that runs once
    interval: int | None = None  # nanoseconds

    @classmethod
    def of(cls, given: Mapping[str, str]) -> CounterSettings:
        choices = {None: None, "on": True, "off": False}
        if (word := given.get("counters")) not in choices:
            raise LanescopeError(f"the setting counters must be on or off, not {word!r}")
        microseconds = whole_number(given, "interval", 2, 100_000)
        return cls(choices[word], microseconds and microseconds * 1000)
