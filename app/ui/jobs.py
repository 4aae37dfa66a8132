"""Long work in the window's own process."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import QObject, QTimer, Signal

from ..profiler.recording.timeline.steps import Steps

T = TypeVar("T")


class SteppedJob(QObject):
    """Runs steps between frames, so that the window stays alive with no second thread."""

    progressed = Signal(object)  # the blocks finished so far, which may not fit in 32 bits
    SLICE_SECONDS = 0.02

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._timer = QTimer(self, interval=0)
        self._timer.timeout.connect(self._advance)
        self._work: tuple[Steps[Any], Callable[[Any], object]] | None = None
        self._finished = 0

    @property
    def running(self) -> bool:
        return self._work is not None

    def start(self, steps: Steps[T], done: Callable[[T], object]) -> None:
        """Replaces any work in hand. Short work is done before this returns."""
        self._work, self._finished = (steps, done), 0
        self._timer.start()
        self._advance()

    def cancel(self) -> None:
        self._work = None
        self._timer.stop()

    def _advance(self) -> None:
        if self._work is None:
            return
        steps, done = self._work
        deadline = time.perf_counter() + self.SLICE_SECONDS
        try:
            self._finished += next(steps)
            while time.perf_counter() < deadline:
                self._finished += next(steps)
        except StopIteration as end:
            self.cancel()
            done(end.value)
        except BaseException:
            self.cancel()
            raise
        else:
            self.progressed.emit(self._finished)
