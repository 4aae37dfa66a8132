"""Halide's numbering of names, which scripts see and schedule files rely on."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

_fresh: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
_taken: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
_reached: dict[str, int] = {}
_LOOKS_GENERATED = re.compile(r".\d+|[^$]*\$\d+")


def restart() -> None:
    _fresh.clear()
    _reached.clear()
    _taken.clear()


def fresh_name(letter: str) -> str:
    """`f0`, `f1` and so on."""
    number = next(_fresh[letter])
    _reached[letter] = number + 1
    return f"{letter}{number}"


def taken() -> dict[str, int]:
    """How many fresh names of each letter have been given."""
    return dict(_reached)


def skip_past(given: Mapping[str, int]) -> None:
    """For a pipeline from another process: a new Var must not take the name of one of its own."""
    for letter, count in given.items():
        if _reached.get(letter, 0) < count:
            _fresh[letter], _reached[letter] = itertools.count(count), count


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
