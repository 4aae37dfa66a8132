"""The File menu, and the care of open files: saving, closing, and watching the disk."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QFileDialog

from ...base.files import FileError
from ...worker.requests import ExportRecording
from ...workspace import examples
from ...workspace.document import Document
from ..editor.page import DocumentPage, EditorPage
from ..widgets import ask, one_shot, plain_title

if TYPE_CHECKING:
    from ..window import MainWindow

_OPENABLE = (
    "Programs, profiles and traces (*.py *.c *.cpp *.cc *.cxx *.h *.hpp *.cl *.lanes *.json *.gz)"
    ";;All files (*)"
)
_EXPORTS = (
    ("Save &Profile As…", "Ctrl+Alt+S", ".lanes", "save"),
    ("Export &Trace…", "Ctrl+Alt+E", ".trace.json", "write_trace"),
    ("Export &JSON Report…", "Ctrl+Alt+J", ".json", "write_json_report"),
)


class Files(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._documents = documents = window.workspace.documents
        self._stamps: dict[Path, object] = {}
        self._add_actions()
        window.editors.close_requested.connect(self.close_page)
        window.close_guards.append(self._confirm_quitting)
        window.setAcceptDrops(True)
        window.installEventFilter(self)

        self._recovery_timer = one_shot(self, 400, self._workspace.keep_unsaved_text)
        for event in (documents.opened, documents.edited, documents.closed):
            event.connect(self._keep_soon)
        # Polling also works on network disks, and where a program saves by renaming.
        watch = QTimer(self, interval=1000)
        watch.timeout.connect(self.check_disk)
        watch.start()
        window.activated.connect(self.check_disk)

        documents.current_changed.connect(self._update_actions)
        self._workspace.selection.recording_changed.connect(self._follow_recording)
        self._follow_recording()

    def choose_file(self) -> None:
        names, _ = QFileDialog.getOpenFileNames(self._window, "Open", self._folder(), _OPENABLE)
        for name in names:
            self._workspace.open(Path(name))

    def choose_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self._window, "Open Folder", self._folder()):
            self._workspace.open(Path(name))

    def new_pipeline(self, template: Path | None = None) -> None:
        self._workspace.new_document(template or examples.templates()[0].path)

    def save(self, document: Document | None, *, choose_path: bool = False) -> bool:
        if document is None:
            return False
        try:
            if choose_path or (document.content_on_disk is None and document.disk == "same"):
                name, _ = QFileDialog.getSaveFileName(self._window, "Save As", str(document.path))
                if not name:
                    return False
                self._workspace.save_as(document, Path(name))
            else:
                self._documents.save(document)
        except FileError as error:
            self._workspace.log.error(error)
            return False
        return True

    def close_page(self, page: EditorPage | None) -> None:
        if isinstance(page, DocumentPage):
            if self._confirm_closing([page.document]):
                self._documents.close(page.document)
        elif page:
            self._window.editors.remove(page)

    def check_disk(self) -> None:
        stamps = {document.path: _stamp(document.path) for document in self._documents}
        for document in self._documents:
            if stamps[document.path] != self._stamps.get(document.path):
                document.check_disk()
        self._stamps = stamps

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QDropEvent):
            return False
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        event.setAccepted(bool(paths))
        if event.type() == QEvent.Type.Drop:
            for path in paths:
                self._workspace.open(path)
        return True

    def _add_actions(self) -> None:
        window, documents = self._window, self._documents
        add, menu = partial(window.add_action, "File"), window.menus["File"]
        add("&New Pipeline", "Ctrl+N", self.new_pipeline, icon_name="new")
        self._templates = menu.addMenu("New from Te&mplate")
        add("&Open…", "Ctrl+O", self.choose_file, icon_name="file")
        add("Open &Folder…", "Ctrl+Shift+O", self.choose_folder, icon_name="folder")
        self._recent = menu.addMenu("Open &Recent")
        self._examples = menu.addMenu("Open &Example")
        menu.aboutToShow.connect(self._fill_submenus)
        menu.addSeparator()
        self._need_document = [
            add("&Save", "Ctrl+S", lambda: self.save(documents.current), icon_name="save"),
            add(
                "Save &As…", "Ctrl+Shift+S", lambda: self.save(documents.current, choose_path=True)
            ),
            add("Save A&ll", "Ctrl+Alt+Shift+S", self._save_all),
        ]
        self._restore = add("Restore the Example's Text", "Ctrl+Alt+R", self._restore_example)
        menu.addSeparator()
        self._need_recording = [
            add(title, keys, partial(self._export, suffix, writer))
            for title, keys, suffix, writer in _EXPORTS
        ]
        self._with_images = add("Include &Images in the Saved Profile", "Ctrl+Alt+I", lambda: None)
        self._with_images.setCheckable(True)
        menu.insertAction(self._need_recording[1], self._with_images)
        menu.addSeparator()
        add("&Close Tab", "Ctrl+W", lambda: self.close_page(window.editors.page))
        add("&Quit", "Ctrl+Q", window.close)

    def _follow_recording(self) -> None:
        recording = self._workspace.selection.recording
        self._with_images.setChecked(False)  # consent is for one run's pixels
        self._with_images.setEnabled(bool(recording and recording.images))
        self._update_actions()

    def _update_actions(self) -> None:
        document = self._documents.current
        for action in self._need_document:
            action.setEnabled(document is not None)
        for action in self._need_recording:
            action.setEnabled(self._workspace.selection.recording is not None)
        self._restore.setEnabled(bool(document and examples.original_of(document.path)))

    def _fill_submenus(self) -> None:
        workspace = self._workspace
        recent = {str(path): path for path in workspace.preferences.paths("recent")}
        templates = {each.summary.rstrip("."): each.path for each in examples.templates()}
        samples = {each.name: each.path for each in examples.examples()}
        for menu, entries, action in (
            (self._recent, recent, workspace.open),
            (self._templates, templates, self.new_pipeline),
            (self._examples, samples, workspace.open),
        ):
            menu.clear()
            menu.setEnabled(bool(entries))
            for title, path in entries.items():
                menu.addAction(plain_title(title), partial(action, path))

    def _folder(self) -> str:
        return str(self._workspace.users_folder())

    def _keep_soon(self, _: Document) -> None:
        if not self._recovery_timer.isActive():  # not restarted, or steady typing would put it off
            self._recovery_timer.start()

    def _save_all(self) -> bool:
        return all(self.save(document) for document in self._documents if document.is_modified)

    def _restore_example(self) -> None:
        document = self._documents.current
        if document and (original := examples.original_of(document.path)):
            document.replace(Document.open(original).text)

    def _export(self, suffix: str, writer: str) -> None:
        workspace, recording = self._workspace, self._workspace.selection.recording
        assert recording
        suggestion = workspace.users_folder() / (recording.name.replace("/", "_") + suffix)
        name, _ = QFileDialog.getSaveFileName(self._window, "Save", str(suggestion))
        if not name:
            return
        note = f"Wrote {name}"
        if writer == "save" and recording.images:
            note += ", with its images" if self._with_images.isChecked() else ", without its images"
        if not (writer == "save" and self._with_images.isChecked()):
            recording = replace(recording, images={})
        request = ExportRecording(recording, Path(name), writer)
        title = f"Writing {request.path.name}"
        workspace.tasks.start(title, request, lambda _: workspace.log.note(note))

    def _confirm_closing(self, documents: list[Document]) -> bool:
        """Has the user save or give up their changes. False if they would rather not close."""
        if not (modified := [document for document in documents if document.is_modified]):
            return True
        question = f"Save the changes to {', '.join(each.path.name for each in modified)}?"
        choice = ask(self._window, question, "They are lost otherwise.", "Save", "Don't Save")
        return all(map(self.save, modified)) if choice == "Save" else choice is not None

    def _confirm_quitting(self) -> bool:
        if not self._confirm_closing(list(self._documents)):
            return False
        current = self._documents.current
        in_order = sorted(self._documents, key=lambda document: document is current)
        self._workspace.preferences.set(open=[str(document.path) for document in in_order])
        for document in self._documents:
            if document.is_modified:
                self._documents.close(document)
        return True


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
