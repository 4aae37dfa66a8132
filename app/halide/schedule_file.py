"""Replaces the schedule of a script's pipelines with that of a schedule file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..schedule.files import ScheduleFile
from .api.pipeline import Pipeline
from .expressions.names import DistinctNames
from .funcs.function import Function
from .funcs.graph import producers_first
from .internal import before_compiling, clear_schedule, funcs_by_key, shown_name


def replace_schedule(pipeline: Pipeline, file: ScheduleFile) -> None:
    """An unnamed Func also answers to its variable, under which a profile shows it."""
    clear_schedule(pipeline)
    by_key, labels = funcs_by_key(pipeline), DistinctNames()
    by_label = {labels.take(func._function.label): func for func in by_key.values()}
    file.apply(shown_name(pipeline), by_label | by_key)


@contextmanager
def applying(path: Path, pipeline_name: str | None = None) -> Iterator[None]:
    """Meanwhile each pipeline, or the named one, takes the file's schedule as it is compiled."""
    file = ScheduleFile(path)
    applied: dict[tuple[Function, ...], int] = {}

    def latest_edit(pipeline: Pipeline) -> int:
        return max(function.revision for function in producers_first(pipeline._functions))

    def prepare(pipeline: Pipeline) -> None:
        is_chosen = pipeline_name in (None, shown_name(pipeline))
        if is_chosen and applied.get(pipeline._functions) != latest_edit(pipeline):
            replace_schedule(pipeline, file)
            applied[pipeline._functions] = latest_edit(pipeline)

    with before_compiling(prepare):
        yield
