"""Progress on standard error, for work that may take a while."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

from ..profiler.options import RUNNING, Progress, no_progress


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share done, from 0 to 1. Only a terminal shows the bar."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=1)
        yield lambda done: bar.update(task, completed=done)


@contextlib.contextmanager
def status_line() -> Iterator[Progress]:
    """Shows progress on a terminal. It has no thread of its own to disturb the timing."""
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn
    from rich.progress import Progress as Bar

    bar = Bar(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        console=Console(file=sys.stderr),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )

    def show(activity: str, done: float | None) -> None:
        for task in bar.task_ids:
            bar.remove_task(task)
        if activity == RUNNING:
            bar.live.stop()
            return
        task = bar.add_task(activity, total=None if done is None else 1)
        bar.update(task, completed=done)
        bar.live.start()
        bar.refresh()

    try:
        yield show
    finally:
        bar.live.stop()
