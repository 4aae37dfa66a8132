"""Run & Profile: from the editor's text and the script's settings to recordings on show."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..base.errors import LanescopeError
from ..base.generator_settings import SettingsByGenerator
from ..profiler.recording import Recording
from ..programs import Program
from ..worker.client import Stopped
from ..worker.requests import AskProfile, FurtherErrors, GeneratorsSeen, ProfileScript
from .events import Event
from .history import Run
from .schedules import schedule_path
from .syntax import CPP, language_of
from .tasks import Task

if TYPE_CHECKING:
    from .workspace import Workspace

_REQUESTS_REMEMBERED = 50


class Runner:
    def __init__(self, workspace: Workspace) -> None:
        self.started: Event[[Path]] = Event()
        self.finished: Event[[list[Run]]] = Event()
        self.failed: Event[[LanescopeError, ProfileScript | None]] = Event()
        self.texts_of_last_run: Mapping[str, str] = {}
        self.further_errors: tuple[LanescopeError, ...] = ()  # of the last run's compiler
        self._workspace = workspace
        self._task: Task | None = None
        self._made_by: dict[Run, tuple[ProfileScript, int]] = {}
        self._files_used: dict[Path, set[str]] = {}  # for each script that has been run
        self._captured: ProfileScript | None = None
        self._environment = ""

    def describe(self, script: Path) -> Program:
        """The script as it would run now."""
        workspace = self._workspace
        settings = workspace.settings_of(script)
        code = (each for each in workspace.documents if _is_code(each.path, script))
        texts = {each.path: each.text for each in code}
        schedule = schedule_path(script, settings.schedule) if settings.schedule else None
        if schedule and schedule not in texts and not schedule.exists():
            raise LanescopeError(
                f"{schedule}: the schedule {settings.schedule!r} is gone",
                remedy="Pick another in the toolbar.",
            )
        for path in filter(None, (script, schedule)):  # directives and fixes are written into these
            if (text := workspace.documents.text_of(path)) is not None:
                texts[path] = text
        return Program(
            path=script,
            texts={str(path): text for path, text in texts.items()},
            arguments=settings.argument_list(),
            generator_arguments=settings.generator_argument_list(),
            schedule=schedule,
            threads=max(settings.threads, 0) or None,
            environment=settings.environment,
            more_paths=settings.source_paths(script),
            flags=settings.flag_list(),
            host=settings.host,
            also_sent=settings.sent_paths(script),
        )

    def request_for(self, script: Path) -> ProfileScript:
        settings = self._workspace.settings_of(script)
        return ProfileScript(
            self.describe(script),
            target=settings.target,
            runs=max(settings.runs, 0) or None,
            pipeline=settings.pipeline or None,
            settings=settings.target_settings(),
        )

    def request_to_inspect(self, script: Path) -> ProfileScript:
        """For the pipeline on show, where the script has several."""
        request, run = self.request_for(script), self._workspace.shown_run
        shown = run.name if run and run.script == str(script) else None
        return dataclasses.replace(request, pipeline=request.pipeline or shown)

    def run(self, script: Path) -> None:
        """Profiles the text in the editor, in place of any run in progress."""
        workspace = self._workspace
        if self._task:
            workspace.tasks.stop(self._task)
        self.further_errors = ()
        try:
            request = self.request_for(script)
            self._save_data_files(script)
        except LanescopeError as error:
            self._fail(error, None)
            return
        if request.script.environment != self._environment:
            self._environment = request.script.environment
            workspace.worker.replace()  # the other environment's modules cannot be unloaded
        self._files_used.setdefault(script, set()).update(map(str, request.script.more_paths))
        self._captured = None
        self.texts_of_last_run = request.script.texts
        for task in [each for each in reversed(workspace.tasks.active) if each.yields_to_run]:
            workspace.tasks.stop(task)
        workspace.selection.set_awaited(script.name)
        self.started.emit(script)
        workspace.log.note(
            f"Profiling {script.name} on {_place(request.target, request.script.host)}"
        )
        late_errors: list[LanescopeError] = []  # which came after calls that were profiled
        generators: SettingsByGenerator = {}

        def take(partial: LanescopeError | GeneratorsSeen | FurtherErrors) -> None:
            if isinstance(partial, GeneratorsSeen):
                generators.update(partial.generators)
                self._note_generators(script, generators)
            elif isinstance(partial, FurtherErrors):
                self.further_errors = partial.errors
            else:
                late_errors.append(partial)

        def finish(recordings: list[Recording]) -> None:
            self._note_generators(script, generators)
            self._finish(request, recordings)
            for error in late_errors:
                self._fail(error, request)

        is_busy = not (request.script.host or workspace.worker.is_idle)
        task = self._task = workspace.tasks.start(
            f"Profiling {script.name}",
            request,
            finish,
            lambda error: self._fail(error, request),
            take,
        )
        if is_busy:  # with its warming up, or with the end of what was stopped
            task.activity = "Waiting for the worker"
        workspace.tasks.changed.emit()

    @property
    def waits_for(self) -> list[Task]:
        """What must end before the run that was asked for can start."""
        return self._workspace.tasks.ahead_of(self._task) if self._task else []

    def note_captured(self, request: ProfileScript | None) -> None:
        """The worker has, or is about to have, the calls of this run."""
        self._captured = request

    def is_captured(self, script: Path) -> bool:
        """Whether work on its calls needs no new run, as far as the editor can tell."""
        try:
            then, now = self._captured, self.request_for(script)
        except LanescopeError:
            return False
        if then is None or (then.target, then.pipeline) != (now.target, now.pipeline):
            return False
        texts = then.script.texts
        is_edited = any(texts.get(path, text) != text for path, text in now.script.texts.items())
        return not is_edited and dataclasses.replace(now.script, texts=texts) == then.script

    def imports(self, script: Path, module: Path) -> bool:
        """As far as its runs have shown, and unless the module has been run by itself."""
        return str(module) in self._files_used.get(script, ()) and module not in self._files_used

    def record(self, request: ProfileScript, recordings: list[Recording]) -> list[Run]:
        """Puts a request's recordings in the history."""
        script = request.script
        runs: list[Run] = []
        for index, recording in enumerate(recordings):
            schedule = script.schedule.stem if script.schedule else ""
            first = runs[0] if runs else None
            runs.append(self._workspace.history.add(recording, script.path, schedule, first))
            self._made_by[runs[-1]] = request, index
        for old in list(self._made_by)[: -max(_REQUESTS_REMEMBERED, len(runs))]:
            del self._made_by[old]
        return runs

    def record_beside(self, run: Run, recording: Recording) -> Run:
        """Adds the same call on another target, of which more can be had as of the first."""
        (request, index), history = self._made_by[run], self._workspace.history
        added = history.add(recording, Path(run.script), run.schedule, run)
        self._made_by[added] = dataclasses.replace(request, target=recording.target), index
        return added

    def made_by(self, run: Run) -> tuple[ProfileScript, int] | None:
        """The request, and the run's place among its recordings."""
        return self._made_by.get(run)

    def can_ask(self) -> bool:
        """Whether the run on show was made here, so that more of it can be had."""
        return self._workspace.shown_run in self._made_by

    def request_of_shown_run(self) -> ProfileScript | None:
        """None unless it was made here."""
        run = self._workspace.shown_run
        return self._made_by[run][0] if run is not None and run in self._made_by else None

    def ask(
        self,
        title: str,
        what: str,
        then: Callable[[Any], object],
        on_error: Callable[[LanescopeError], object] | None = None,
        **arguments: Any,
    ) -> None:
        """Gets more of the run on show. `then` is dropped if another is on show by that time."""
        workspace, run = self._workspace, self._workspace.shown_run
        if run is None or run not in self._made_by:
            remedy = "Press F5 to run the program again."
            error = LanescopeError("A saved profile does not hold that.", remedy=remedy)
            (on_error or workspace.log.warning)(error)
            return

        def answered(answer: Any) -> None:
            if workspace.shown_run is run:
                then(answer)

        workspace.tasks.start(
            title, AskProfile(*self._made_by[run], what, arguments), answered, on_error
        )

    def show_detail(self, start: int, end: int) -> None:
        """Simulates another stretch of the run on show, block by block."""
        selection = self._workspace.selection

        def show(detailed: Recording) -> None:
            whole = selection.recording
            assert whole
            selection.show(
                dataclasses.replace(
                    whole,
                    kinds=detailed.kinds,
                    sites=detailed.sites,
                    site_shares=detailed.site_shares,
                    lanes=detailed.lanes,
                    links=detailed.links,
                    counters=detailed.counters,
                    detail=detailed.detail,
                    iterations=detailed.iterations,
                )
            )

        self.ask("Simulating the range", "detail", show, start=start, end=end)

    def _note_generators(self, script: Path, generators: SettingsByGenerator) -> None:
        if generators != self._workspace.settings_of(script).known_generators():
            self._workspace.change_settings(script, generators=dict(generators))

    def _save_data_files(self, script: Path) -> None:
        """A script reads its kernels and tables from the disk, not from the editor."""
        documents = self._workspace.documents
        text = (documents.text_of(script) or "") + self._workspace.settings_of(script).target
        for document in documents:
            path = document.path
            is_kernel = path.suffix in (".c", ".h") and "opencl" in text
            is_data = not _is_code(path, script) and (language_of(path) is not CPP or is_kernel)
            if is_data and document.is_modified and path.is_relative_to(script.parent):
                document.save()
                self._workspace.log.note(f"Saved {document.path.name}")

    def _finish(self, request: ProfileScript, recordings: list[Recording]) -> None:
        self._task = None
        workspace = self._workspace
        workspace.selection.set_awaited("")
        if not recordings:
            remedy = (
                "Call realize() on a Func or a Pipeline, or check the pipeline in Run Settings."
            )
            cause = f"{request.script.path.name} ran, but realised no pipeline"
            self._fail(LanescopeError(cause, remedy=remedy), request)
            return
        self.note_captured(request)
        before = workspace.shown_run
        runs = workspace.batch = self.record(request, recordings)
        same = [
            run for run in runs if before and (run.script, run.name) == (before.script, before.name)
        ]
        shown = max(same or runs, key=lambda run: run.seconds)
        # The one on show comes last, so that the status bar speaks of it.
        for _, recording in sorted(zip(runs, recordings, strict=True), key=lambda p: p[0] is shown):
            workspace.log.note(headline(recording))
            self._files_used[request.script.path].update(recording.sources)
        workspace.show_run(shown)
        self.finished.emit(runs)

    def _fail(self, error: LanescopeError, request: ProfileScript | None) -> None:
        self._task = None
        self._workspace.selection.set_awaited("")
        if isinstance(error, Stopped):
            self._workspace.log.note("Stopped")
            return
        if request and error.span:
            self._files_used[request.script.path].add(error.span.file)
        self._workspace.log.error(error)
        self.failed.emit(error, request)


def headline(recording: Recording) -> str:
    """One line that gives the time and how it is known."""
    from ..profiler.formats.explanations import describe_halide  # the window opens without these
    from ..profiler.formats.units import format_seconds, plural

    timing, parts = recording.seconds, []
    if recording.cycles is not None:
        parts.append(plural(recording.cycles, "cycle"))
    if timing:
        under_halide = describe_halide(recording).partition(" (")[0]
        parts.append(format_seconds(timing.median) + f" ({under_halide})" * bool(under_halide))
        many = timing.basis == "measured" and recording.runs > 1
        parts.append(f"median of {recording.runs:,} runs" if many else timing.basis)
        parts += ["the machine was noisy"] * timing.noisy
    else:
        parts += [format_seconds(recording.length * 1e-9)] * (recording.unit == "ns")
        parts.append(plural(len(recording.lanes), "lane"))
    place = _place(recording.target, recording.facts.get("host", ""))
    where = ", imported" if recording.timeline_basis == "imported" else f" on {place}"
    text = f"{recording.name}{where}: {', '.join(parts)}"
    for top in recording.findings[:1]:  # which that time would hide
        if top.cause == "program" and (top.cost or 0) > 0.5:
            text = f"{top.cost:.0%} of the program: {top.message.replace('`', '')}. {text}"
    return text


def _place(target: str, host: str) -> str:
    return f"{target} at {host}" if host else target


def _is_code(path: Path, script: Path) -> bool:
    """Whether a run takes its text from the editor."""
    return path.suffix == ".py" or language_of(path) is language_of(script) is CPP
