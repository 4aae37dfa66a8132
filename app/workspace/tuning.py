"""The state of the latest tuning run, and what can be done with its schedules."""

from __future__ import annotations

import dataclasses
import difflib
import itertools
import uuid
from pathlib import Path

from ..base.errors import LanescopeError
from ..profiler.recording import Recording
from ..worker.client import Stopped
from ..worker.requests import ProfileScript
from ..worker.tuning import CheckSchedule, TrialRow, Tune, Tuned
from . import schedules
from .events import Event
from .store import key_for, make_folder, state_folder
from .workspace import Workspace


class Tuner:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.changed: Event[[]] = Event()
        self.applied: Event[[str]] = Event()  # with the new schedule's name
        self.request: ProfileScript | None = None
        self.rows: list[TrialRow] = []
        self.result: Tuned | None = None
        self.status = ""
        self.is_running = False

    def start(
        self,
        script: Path,
        budget: float,
        pins: tuple[str, ...] = (),
        most: int | None = None,
        uses_halide: bool = True,
        sizes: tuple[str, ...] = (),
    ) -> None:
        """Earlier trials of the same pipeline are resumed."""
        workspace = self._workspace
        trials = state_folder() / "tuning" / f"{key_for(script)}.trials.sqlite"
        try:
            self.request = request = workspace.runner.request_for(script)
            make_folder(trials.parent)
        except LanescopeError as error:
            workspace.log.error(error)
            return
        self.rows, self.result, self.is_running = [], None, True
        self.status = f"Tuning {script.name}…"
        self.changed.emit()
        tune = Tune(request, budget, trials, pins, most, uses_halide, sizes)
        workspace.tasks.start(f"Tuning {script.name}", tune, self._finish, self._fail, self._add)

    def leaders(self) -> list[TrialRow]:
        """Each schedule that worked, once, with its latest time. The fastest comes first."""
        latest = {row.text: row for row in self.rows if row.status == "ok"}
        return sorted(latest.values(), key=lambda row: row.score)

    def starting_row(self) -> TrialRow | None:
        return next((row for row in reversed(self.rows) if row.technique == "start"), None)

    def winning_row(self) -> TrialRow | None:
        won = _code(self.result.text or "") if self.result else ""
        return next((row for row in self.leaders() if row.text and _code(row.text) == won), None)

    def difference(self, text: str, old: str | None = None) -> str:
        """Against the starting schedule, unless `old` is another."""
        start = self.starting_row()
        name = "starting schedule" if old is None else "other schedule"
        before = old if old is not None else (start and start.text) or ""
        was, now = (_code(each).splitlines() for each in (before, text))
        lines = difflib.unified_diff(was, now, name, "this schedule", n=1000, lineterm="")
        return (
            "\n".join(line for line in lines if not line.startswith("@@")) or "They are the same."
        )

    def profile(self, text: str, name: str) -> None:
        """Runs the script as it was tuned, under a schedule that need not be saved."""
        assert self.request is not None
        workspace, script = self._workspace, self.request.script
        path = schedules.schedule_path(script.path, name)
        script = dataclasses.replace(script, schedule=path, texts={**script.texts, str(path): text})
        request = dataclasses.replace(self.request, script=script, token=uuid.uuid4().hex)

        def show(recordings: list[Recording]) -> None:
            for run in workspace.runner.record(request, recordings)[:1]:
                workspace.show_run(run)

        workspace.tasks.start(f"Profiling {name}", request, show)

    def apply(self, text: str) -> None:
        """Saves it as a new named schedule, and picks that. Nothing is overwritten."""
        assert self.request is not None
        script = self.request.script.path
        if self.result and text == self.result.text:
            self._save(script, text)
        else:  # only the winner has been checked on the other calls, and at other sizes
            check = CheckSchedule(self.request, text)
            self._workspace.tasks.start(
                "Checking the schedule", check, lambda _: self._save(script, text)
            )

    def _save(self, script: Path, text: str) -> None:
        names = (f"tuned {n}" if n > 1 else "tuned" for n in itertools.count(1))
        name = next(each for each in names if not schedules.schedule_path(script, each).exists())
        try:
            self._workspace.add_schedule(script, name, text)
        except LanescopeError as error:
            self._workspace.log.error(error)
        else:
            self.applied.emit(name)

    def _add(self, rows: list[TrialRow]) -> None:
        self.rows += rows
        self.changed.emit()

    def _finish(self, result: Tuned) -> None:
        self.result = result
        for line in (result.headline, *result.notes):
            self._workspace.log.note(line)
        self._end(result.headline)

    def _fail(self, error: LanescopeError) -> None:
        if isinstance(error, Stopped):
            self._end("Stopped. The trials are kept, and Tune goes on from them.")
        else:
            self._workspace.log.error(error)
            self._end(error.cause)

    def _end(self, status: str) -> None:
        self.status, self.is_running = status, False
        self.changed.emit()


def _code(schedule_file: str) -> str:
    """Without its docstring, which says how it was measured."""
    return schedule_file[schedule_file.find("import halide") :]
