"""Replaces the schedule of a script's pipelines with that of a schedule file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..profiler.schedule_files import ScheduleFile
from .func import Func
from .function import Function
from .graph import producers_first, schedule_keys
from .names import DistinctNames
from .pipeline import Pipeline, preparers


def clear_schedule(outputs: Sequence[Function]) -> None:
    """Leaves the algorithm as written, with its bounds and its constraints."""
    cleared: set[Function] = set()
    # Undoing an rfactor changes what a Func calls.
    while fresh := [each for each in producers_first(outputs) if each not in cleared]:
        for function in fresh:
            function.clear_schedule()
        cleared.update(fresh)


def funcs_by_name(outputs: Sequence[Function]) -> dict[str, Func]:
    """An unnamed Func also answers to its variable, under which a profile shows it."""
    keys, labels = schedule_keys(outputs), DistinctNames()
    by_label = {labels.take(function.label): function for function in keys}
    by_name = {name: function for function, name in keys.items()}
    return {name: Func._of(function) for name, function in (by_label | by_name).items()}


@contextmanager
def applying(path: Path, pipeline_name: str | None = None) -> Iterator[None]:
    """Meanwhile each pipeline, or the named one, takes the file's schedule as it is compiled."""
    file = ScheduleFile(path)
    applied: dict[tuple[Function, ...], int] = {}

    def latest_edit(outputs: Sequence[Function]) -> int:
        return max(function.revision for function in producers_first(outputs))

    def prepare(pipeline: Pipeline) -> None:
        outputs = pipeline._functions
        name = outputs[0].label
        if pipeline_name in (None, name) and applied.get(outputs) != latest_edit(outputs):
            clear_schedule(outputs)
            file.apply(name, funcs_by_name(outputs))
            applied[outputs] = latest_edit(outputs)

    preparers.append(prepare)
    try:
        yield
    finally:
        preparers.remove(prepare)
