"""Shows a run of the tuner in the terminal, and lets Ctrl+C end its search."""

from __future__ import annotations

import contextlib
import dataclasses
import signal
import sys
import threading
import time
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from ..profiler.formats.units import format_seconds
from ..programs import Program, run_program
from ..programs.capture import Capture
from ..tuner.settings import Listener, TuningSettings
from ..tuner.trials import Trial
from ._interrupts import interruptible
from ._outputs import prints_to_standard_error

_REDRAW_SECONDS = 0.2


def capture_whole(program: Program, settings: TuningSettings, started: float) -> Capture:
    """The program runs to its end. If that takes the whole budget, the user hears why."""

    def at_end_of_budget() -> None:
        what = "Tuning starts when it ends. Ctrl+C ends it, and keeps any calls that it has made."
        print(f"lanescope: {program.name} is still running. {what}", file=sys.stderr)

    timer = threading.Timer(started + settings.budget - time.monotonic(), at_end_of_budget)
    try:
        with interruptible() as can_stop, prints_to_standard_error():
            timer.start()
            options = dataclasses.replace(settings.capture_options, can_stop=can_stop)
            return run_program(program, options, timed=False)
    finally:
        timer.cancel()


class _Watcher(Listener):
    """Draws only when the tuner calls, so that no thread of ours runs beside a timed trial."""

    def __init__(self, started: float, budget: float, bar: Progress) -> None:
        self._started, self._budget, self._bar = started, budget, bar
        self._task = bar.add_task("", total=budget, note="")
        self._best: Trial | None = None
        self._drawn_at = 0.0
        self.is_stopping = False

    def activity(self, text: str) -> None:
        self._bar.update(self._task, description=text)
        self._draw()

    def trial(self, trial: Trial) -> None:
        if trial.score < (self._best.score if self._best else float("inf")):
            self._best = trial
        best = f", best {format_seconds(self._best.score)}" if self._best else ""
        self._bar.update(self._task, note=f"{trial.number} trials{best}")
        if time.monotonic() > self._drawn_at + _REDRAW_SECONDS:
            self._draw()

    def _draw(self) -> None:
        self._drawn_at = time.monotonic()
        spent = min(self._drawn_at - self._started, self._budget)
        self._bar.update(self._task, completed=spent, refresh=True)

    def should_stop(self) -> bool:
        return self.is_stopping

    def interrupt(self, *_: object) -> None:
        if self.is_stopping:
            raise KeyboardInterrupt
        self.is_stopping = True


@contextlib.contextmanager
def watching(started: float, budget: float) -> Iterator[Listener]:
    bar = Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TextColumn("{task.completed:.0f} of {task.total:.0f} s  {task.fields[note]}"),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
    with contextlib.ExitStack() as stack:
        watcher = _Watcher(started, budget, bar if bar.disable else stack.enter_context(bar))
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, watcher.interrupt))
        yield watcher
