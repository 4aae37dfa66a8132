"""Work over many blocks comes in short steps, so that a window can run it between frames."""

from __future__ import annotations

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

Steps = Generator[int, None, T]  # yields the number of blocks that each step finished
CHUNK = 1 << 16  # blocks in a step: few enough to stay in the cache


def finish(steps: Steps[T]) -> T:
    """Runs all the steps at once."""
    while True:
        try:
            next(steps)
        except StopIteration as done:
            return done.value
