"""A cached property that is safe across a fork."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

Owner = TypeVar("Owner")
T = TypeVar("T")


class lazy(Generic[Owner, T]):
    """Python 3.11's `cached_property` takes a lock, which a forked child may find held for ever."""

    def __init__(self, compute: Callable[[Owner], T]) -> None:
        self._compute = compute

    def __get__(self, instance: Owner, owner: type | None = None) -> T:
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
