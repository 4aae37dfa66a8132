"""Halide's numbering of names, which scripts see and schedule files rely on."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

_fresh: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
_taken: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
_LOOKS_GENERATED = re.compile(r".\d+|[^$]*\$\d+")


def restart() -> None:
    _fresh.clear()
    _taken.clear()


def fresh_name(letter: str) -> str:
    """`f0`, `f1` and so on."""
    return f"{letter}{next(_fresh[letter])}"


def unique_name(wanted: str) -> str:
    """The name itself the first time, then `name$1`, `name$2` and so on."""
    stem = wanted.replace("$", "_")
    count = next(_taken[stem])
    if count == 0 and not _LOOKS_GENERATED.fullmatch(wanted):
        return wanted
    return f"{stem}${count}"


def without_suffix(name: str) -> str:
    return name.partition("$")[0]


class DistinctNames:
    """Hands out `sum`, `sum#2`, `sum#3`."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def take(self, name: str) -> str:
        self._counts[name] += 1
        count = self._counts[name]
        return name if count == 1 else self.take(f"{name}#{count}")
