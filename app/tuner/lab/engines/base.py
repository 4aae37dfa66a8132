"""What a target implements for the tuner."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar, NoReturn

import numpy as np

from ....profiler.executable import Hardware
from ...outline import Outline
from ...trials import Job


class Engine(ABC):
    """Made in the process that ran the script. Each trial process gets a forked copy."""

    is_reusable: ClassVar[bool] = True  # one process can take schedule after schedule

    @classmethod
    @abstractmethod
    def attach(cls, job: Job, as_written: bool, serve: Callable[[Engine], NoReturn]) -> NoReturn:
        """Runs the script up to the call, and hands over an engine for it."""

    @abstractmethod
    def outline(self) -> Outline | None: ...

    @abstractmethod
    def can_fork(self) -> bool:
        """False once the script has started threads that a copy would need."""

    @abstractmethod
    def hardware(self) -> Hardware: ...

    @abstractmethod
    def compile(self, text: str | None) -> float:
        """Returns the seconds that the first run may spend on other things than the pipeline."""

    @abstractmethod
    def run(self) -> float: ...

    def steadied(self) -> AbstractContextManager[object]:
        """Held during the timed runs, which follow a first one."""
        return nullcontext()

    @abstractmethod
    def outputs(self) -> list[np.ndarray]: ...

    @abstractmethod
    def reference(self, text: str) -> list[np.ndarray]:
        """The outputs under a schedule for the CPU."""


def spoil(output: np.ndarray) -> None:
    """So that a point that a candidate misses cannot keep the right value from the one before."""
    output.view(f"u{output.itemsize}").fill(0x5A5A5A5A5A5A5A5A >> (64 - 8 * output.itemsize))
