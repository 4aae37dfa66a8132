"""All of the IDE's state, wired together."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from ..base.errors import LanescopeError
from ..base.files import FileError
from ..base.source import SOURCE_SUFFIXES
from ..profiler.recording import Recording
from ..worker.client import Job, Post, Worker
from ..worker.requests import LoadFile
from ..worker.warm_up import USUAL_SIZES, MeasureBandwidth, WarmUp
from . import examples, schedules
from .document import Document
from .documents import Documents
from .events import Event
from .halide_runs import HalideRuns
from .history import History, Run
from .log import ConsoleLog
from .preferences import Preferences
from .recovery import Recovery
from .run_settings import RunSettings, load_settings, save_settings
from .runner import Runner
from .selection import Selection
from .tasks import Tasks
from .workers import Workers

_PROFILE_SUFFIXES = (".lanes", ".json", ".gz", ".trace")

_RUNNABLE = (".py", ".c", *SOURCE_SUFFIXES)


class Workspace:
    def __init__(self, post: Post) -> None:
        self.log = ConsoleLog()
        self.preferences = Preferences(self.log.warning)
        self.documents = Documents()
        self.selection = Selection()
        self.history = History(post, self.log.warning)
        self.worker = Worker(post, self.log.output, WarmUp())
        self.workers = Workers(self.worker, post, self.log)
        self.tasks = Tasks(self.workers, self.log)
        self.runner = Runner(self)
        self.halide_runs = HalideRuns(self)

        self.folder: Path | None = None  # the root of the project tree
        self.script: Path | None = None  # what F5 runs
        self.shown_run: Run | None = None
        self.baseline_run: Run | None = None
        self.batch: list[Run] = []  # those that the last script or file gave, one for each pipeline
        self.folder_changed: Event[[]] = Event()
        self.settings_changed: Event[[]] = Event()  # `script`, its settings or its schedules
        self.file_opened: Event[[Path]] = Event()  # by `open`, even where it already was
        self.profile_opened: Event[[]] = Event()  # after `file_opened`, with its run on show

        self._recovery = Recovery()
        self._recovery_works = True
        self._settings: dict[Path, RunSettings] = {}
        self._wanted: Run | None = None
        self.documents.current_changed.connect(self._follow_document)
        self.history.found.connect(self._show_stored_run)
        self.documents.saved.connect(self._after_save)

    def open(self, path: Path) -> bool:
        """Opens a folder, a text file or a profile, and runs nothing. Errors go to the log."""
        try:
            path = path.resolve()
            if path.is_relative_to(examples.EXAMPLES):
                path = examples.own_copy(path)
            if path.is_dir():
                self.set_folder(path)
            elif path.suffix in _PROFILE_SUFFIXES:
                self._open_profile(path)
            else:
                self._open_text(path)
        except FileError as error:
            self.log.error(error)
        except (OSError, RuntimeError) as error:  # a name too long, a loop of links, no permission
            self.log.error(FileError(f"{path}: cannot open: {getattr(error, 'strerror', error)}"))
        else:
            self.preferences.add_recent(path)
            return True
        return False

    def start_worker(self) -> None:
        """Ahead of need. Until the user has work for it, it measures the machine."""
        sizes = list(USUAL_SIZES)

        def measure_next(_: None = None) -> None:
            if sizes and not self.tasks.active:
                self.worker.submit(Job(MeasureBandwidth(sizes.pop()), measure_next))

        self.worker.start()
        measure_next()

    def users_folder(self) -> Path:
        """Where new files go unless the user says otherwise."""
        is_own = self.folder != examples.copies_folder()
        return self.folder if self.folder and is_own else Path.home()

    def save_as(self, document: Document, path: Path) -> None:
        """A script takes its settings along. Raises `FileError`."""
        settings = self.settings_of(document.path)
        if path.suffix in _RUNNABLE and path.resolve() != document.path:
            self.change_settings(path.resolve(), **{**vars(settings), "schedule": ""})
        self.documents.save_as(document, path)
        self.open(path)

    def new_document(self, template: Path) -> Document:
        """An unsaved script that starts as the template."""
        folder = self.users_folder()
        path, number = folder / f"pipeline{template.suffix}", 1
        while path.exists() or self.documents.find(path):
            number += 1
            path = folder / f"pipeline_{number}{template.suffix}"
        document = Document(path, None)
        document.edit(template.read_text(encoding="utf-8"))
        self.documents.bring_forward(self.documents.add(document))
        return document

    def set_folder(self, folder: Path) -> None:
        self.folder = folder
        self.folder_changed.emit()

    def settings_of(self, script: Path) -> RunSettings:
        if script not in self._settings:
            target = examples.likely_target(script, self.documents.text_of(script) or "")
            self._settings[script] = load_settings(script, RunSettings(target=target))
        return self._settings[script]

    def change_settings(self, script: Path, **changes: Any) -> None:
        self._settings[script] = dataclasses.replace(self.settings_of(script), **changes)
        try:
            save_settings(script, changes)
        except FileError as error:
            self.log.warning(error)
        self.settings_changed.emit()

    def add_schedule(self, script: Path, name: str, text: str) -> None:
        """Saves a named schedule, picks it and opens it. Raises `LanescopeError`."""
        path = schedules.create_schedule(script, name, text)
        self.change_settings(script, schedule=name)
        self.documents.open(path)

    def show_run(self, run: Run) -> None:
        def show(recording: Recording) -> None:
            if self._wanted is run:
                self.shown_run = run
                self.selection.show(recording)

        self._wanted = run
        self.history.fetch(run, show)

    def compare_with(self, run: Run | None) -> None:
        def show(recording: Recording) -> None:
            if self.baseline_run is run:
                self.selection.compare_with(recording)

        self.baseline_run = run
        self.selection.baseline = None  # or the former would pass for this run's, until it is read
        if run:
            self.history.fetch(run, show)
        else:
            self.selection.compare_with(None)

    def recover(self) -> None:
        """Opens the text that an IDE left unsaved when it died. Call it before opening files."""
        for document in self._recovery.adopt_orphans():
            if document.is_modified:
                self.documents.bring_forward(self.documents.add(document))
                self._show_folder_of(self.script or document.path)
                self.log.warning(f"Recovered unsaved text of {document.path.name}")

    def keep_unsaved_text(self) -> None:
        try:
            self._recovery.keep(self.documents)
        except FileError as error:
            if self._recovery_works:
                self.log.warning(f"Unsaved text would not survive a crash: {error}")
            self._recovery_works = False
        else:
            self._recovery_works = True

    def close(self) -> None:
        """Text that is still unsaved is offered again at the next start."""
        self.workers.close()
        self.keep_unsaved_text()
        self._recovery.close()
        self.history.close()

    def _open_text(self, path: Path) -> None:
        self.documents.open(path)
        self._show_folder_of(schedules.script_of(path) or path)
        self.file_opened.emit(path)

    def _show_folder_of(self, path: Path) -> None:
        if self.folder is None or not path.is_relative_to(self.folder):
            is_example = examples.original_of(path) is not None
            self.set_folder(examples.copies_folder() if is_example else path.parent)

    def _open_profile(self, path: Path) -> None:
        def loaded(recordings: list[Recording]) -> None:
            if not recordings:
                self.log.error(LanescopeError(f"{path}: it holds no recording"))
                return
            runs = self.batch = self.history.add_opened(recordings, path)
            if self.folder is None:
                self.set_folder(path.parent)
            self.log.note(f"Opened {path.name}")
            self.show_run(runs[0])
            self.file_opened.emit(path)
            self.profile_opened.emit()

        self.tasks.start(f"Opening {path.name}", LoadFile(path), loaded)

    def _follow_document(self) -> None:
        document, script = self.documents.current, self.script
        if document is None:
            script = script if any(self.documents) else None
        elif schedules.script_of(document.path) or self._is_script(document.path):
            script = schedules.script_of(document.path) or document.path
        if script != self.script:
            self.script = script
            self.settings_changed.emit()
            self._show_latest_run()

    def _is_script(self, path: Path) -> bool:
        """A module that the script imports is none: F5 in it runs that script again."""
        is_imported = self.script and self.runner.imports(self.script, path)
        return path.suffix in _RUNNABLE and not is_imported

    def _show_latest_run(self) -> None:
        """Turning to another script brings its last profile back."""
        if (
            self.script
            and not self._is_shown(self.script)
            and (run := self.history.latest(self.script))
        ):
            self.show_run(run)

    def _is_shown(self, script: Path) -> bool:
        """An opened profile stays on show when it leads to the script that it was recorded from."""
        wanted, recording = self._wanted, self.selection.recording
        if wanted is None or wanted.script == str(script):
            return wanted is not None
        is_opened = wanted is self.shown_run and wanted.script.endswith(_PROFILE_SUFFIXES)
        return is_opened and recording is not None and str(script) in recording.sources

    def _show_stored_run(self) -> None:
        if self._wanted is None and not self.tasks.active:
            self._show_latest_run()

    def _after_save(self, document: Document) -> None:
        self.keep_unsaved_text()
        if self.script and self.settings_of(self.script).live:
            self.runner.run(self.script)
