"""A schedule is a series of choices. What each may be depends on those before it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar, cast

Gene = int | float | str
Genes = Mapping[str, Gene]  # by "func/knob"; a knob that is left out takes its default
Picker = Callable[[str, tuple[Gene, ...]], Gene]
V = TypeVar("V", bound=Gene)

STYLE = "*"  # in place of a Func: a knob that sets the defaults of all of them
ALL = 1 << 30  # a size that stands for the whole extent


class Choice(NamedTuple):
    options: tuple[Gene, ...]
    value: Gene


class Chooser:
    """Any genes give a legal answer: a size moves to the nearest option, a word to the default."""

    def __init__(self, genes: Genes, pick: Picker | None = None) -> None:
        """`pick` answers where the genes are silent."""
        self.genes, self._pick = dict(genes), pick
        self.made: dict[str, Choice] = {}

    def __call__(self, key: str, options: Iterable[V], default: V) -> V:
        offered = tuple(dict.fromkeys(options))
        if len(offered) == 1:
            return offered[0]
        if self._pick and key not in self.genes:
            self.genes[key] = self._pick(key, offered)
        value = _settle(self.genes.get(key, default), offered)
        if value is None:
            value = _settle(default, offered) or offered[0]
        self.made[key] = Choice(offered, value)
        return cast(V, value)


def _settle(wanted: Gene, options: tuple[Gene, ...]) -> Gene | None:
    if wanted in options:
        return wanted
    sizes = [option for option in options if not isinstance(option, str)]
    if isinstance(wanted, str) or not sizes:
        return None
    return min(sizes, key=lambda size: abs(math.log((size + 0.01) / (wanted + 0.01))))


def owner_of(key: str) -> str:
    return key.partition("/")[0]
