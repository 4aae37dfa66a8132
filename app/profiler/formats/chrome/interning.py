"""Small numbers in place of values that repeat."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np


class Codes(dict[Any, int]):
    """Numbers its keys from 0, in the order in which they are first looked up."""

    def __missing__(self, key: Hashable) -> int:
        code = self[key] = len(self)
        return code

    def of(self, keys: Iterable[Hashable]) -> np.ndarray:
        return np.fromiter(map(self.__getitem__, keys), np.int32)


def stable_order(codes: np.ndarray) -> np.ndarray:
    """NumPy sorts 16-bit numbers by radix, which is several times as fast."""
    if len(codes) and int(codes.max()) - int(codes.min()) < 2**16:
        codes = (codes - codes.min()).astype(np.uint16)
    return np.argsort(codes, kind="stable")


def runs(ascending: np.ndarray) -> Iterator[tuple[int, slice]]:
    """Each distinct value of a sorted array, with the stretch that holds it."""
    if len(ascending):
        starts = [0, *(np.flatnonzero(ascending[1:] != ascending[:-1]) + 1).tolist()]
        for start, end in zip(starts, [*starts[1:], len(ascending)], strict=True):
            yield int(ascending[start]), slice(start, end)
