"""From a good schedule to the user's code: Write to Source, Export Pipeline, Build Library."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFileDialog, QLabel, QVBoxLayout, QWidget

from ...base.errors import LanescopeError
from ...base.files import write_atomically
from ...library.results import BuiltLibrary, LibraryOrder, files_of
from ...rewrite.results import WrittenSchedule
from ...worker.library import BuildLibrary
from ...worker.rewriting import ExportPipeline, WriteSchedule
from ...workspace.edits import changed_file
from ..controls import RichTextPane
from ..editor.source_edits import make_edit
from ..views.text import diff_html

if TYPE_CHECKING:
    from ..window import MainWindow

# By the file dialog's filter: the language, and whether it is a generator.
FORMS = {
    "Python program (*.py)": ("halide-python", False),
    "Python generator (*.py)": ("halide-python", True),
    "C++ program (*.cpp)": ("halide-cpp", False),
    "C++ Generator (*.cpp)": ("halide-cpp", True),
}


class Shipping:
    def __init__(self, window: MainWindow) -> None:
        self._window, self._workspace = window, window.workspace
        self.dialog: DiffDialog | None = None
        self._write = window.add_action("Run", "&Write to Source…", "Ctrl+Shift+W", self._prepare)
        self._export = window.add_action("File", "Export Pipe&line…", "Ctrl+Alt+P", self._choose)
        self._build = window.add_action("File", "&Build Library…", "Ctrl+Alt+L", self._name_library)
        for action in (self._export, self._build):
            window.menus["File"].insertAction(window.commands["Export Trace"], action)
        self._workspace.settings_changed.connect(self._follow)
        self._follow()

    def _follow(self) -> None:
        script = self._workspace.script
        self._export.setEnabled(script is not None)
        self._build.setEnabled(script is not None)
        self._write.setEnabled(bool(script and self._workspace.settings_of(script).schedule))

    def _prepare(self) -> None:
        workspace, script = self._workspace, self._workspace.script
        assert script
        try:
            request = WriteSchedule(workspace.runner.request_to_inspect(script))
        except LanescopeError as error:
            workspace.log.error(error)
            return
        name = workspace.settings_of(script).schedule
        self._window.banner.hide()
        workspace.log.note(
            f"Writing {name} into a copy of {script.name}, and running that to check it"
        )
        workspace.tasks.start("Writing the schedule", request, partial(self._offer, script, name))

    def _offer(self, script: Path, name: str, written: WrittenSchedule) -> None:
        if not written.edit.files:
            self._workspace.log.note(" ".join(written.notes))
            return
        self.dialog = DiffDialog(f"Write {name} to Source", written, self._window)
        self.dialog.accepted.connect(partial(self._accept, script, written))
        self.dialog.open()

    def _accept(self, script: Path, written: WrittenSchedule) -> None:
        if name := changed_file(self._workspace.documents, written.edit):
            self._workspace.log.warning(f"{name} changed meanwhile. Choose Write to Source again.")
            return
        make_edit(self._window.editors, written.edit)
        self._workspace.change_settings(script, schedule="")
        text = "Written in the editor, and not yet saved. F5 profiles it, and Undo takes it back."
        self._workspace.log.note(text)
        self._window.banner.show_message(text, "note", {"Build Library…": self._name_library})

    def _choose(self) -> None:
        workspace, script = self._workspace, self._workspace.script
        assert script
        suggested = str(script.with_name(f"{script.stem}_export"))
        name, form = QFileDialog.getSaveFileName(
            self._window, "Export", suggested, ";;".join(FORMS)
        )
        if not name:
            return
        path = Path(name if Path(name).suffix else name + form.partition("*")[2].rstrip(")"))
        try:
            run = workspace.runner.request_to_inspect(script)
            if path.exists() and (path != Path(name) or str(path) in run.script.texts):
                raise LanescopeError(f"{path}: not exported, as that would overwrite it")
        except LanescopeError as error:
            workspace.log.error(error)
            return
        request = ExportPipeline(run, *FORMS[form])
        workspace.tasks.start("Exporting", request, partial(self._save, path))

    def _save(self, path: Path, text: str) -> None:
        try:
            write_atomically(path, text)
        except LanescopeError as error:
            self._workspace.log.error(error)
        else:
            self._workspace.log.note(f"Exported to {path}")

    def _name_library(self) -> None:
        workspace, script = self._workspace, self._workspace.script
        assert script
        chosen, _ = QFileDialog.getSaveFileName(
            self._window, "Build Library", str(script.with_suffix(".a")), "Static library (*.a)"
        )
        if not chosen:
            return
        folder, name = Path(chosen).parent, Path(chosen).name.removesuffix(".a")
        try:
            files_of(folder, name)
            run = workspace.runner.request_to_inspect(script)
        except LanescopeError as error:
            workspace.log.error(error)
            return
        self._window.banner.hide()
        workspace.log.note(f"Running {script.name} once, to build {name}.a for its calls")
        request = BuildLibrary(run.script, LibraryOrder(name, run.pipeline))
        workspace.tasks.start("Building", request, partial(self._save_library, folder, name))

    def _save_library(self, folder: Path, name: str, library: BuiltLibrary) -> None:
        try:
            library.save(folder, name)
        except LanescopeError as error:
            self._workspace.log.error(error)
        else:
            wrote = f"Wrote {name}.a and {name}.h to {folder}"
            self._workspace.log.note("\n".join([wrote, *library.lines()]))
            self._window.show_pane("Console")


class DiffDialog(QDialog):
    def __init__(self, title: str, written: WrittenSchedule, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.diff = RichTextPane()
        self.diff.setHtml(diff_html(written.edit.diff()))
        notes = QLabel("\n".join(written.notes), wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel, self)
        buttons.addButton("Write", QDialogButtonBox.ButtonRole.AcceptRole).setDefault(True)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        layout = QVBoxLayout(self)
        for widget in (self.diff, notes, buttons):
            layout.addWidget(widget)
        self.resize(900, 560)
