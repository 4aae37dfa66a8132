"""The run settings of one script."""

from __future__ import annotations

import dataclasses
import os
import shlex
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QFormLayout,
    QLineEdit,
    QSpinBox,
    QWidget,
)

from ..base.errors import LanescopeError
from ..profiler.target_table import TARGETS
from ..worker.client import Job
from ..worker.requests import DescribeTarget, TargetChoices
from ..workspace.run_settings import RunSettings
from ..workspace.syntax import CPP, language_of
from ..workspace.workspace import Workspace
from .generator_form import GeneratorForm
from .icons import icon
from .widgets import Banner, label


def _counter(value: int, most: int, at_zero: str) -> QSpinBox:
    box = QSpinBox(maximum=most, value=min(max(value, 0), most))
    box.setSpecialValueText(at_zero)
    return box


def _add_browse(field: QLineEdit, choose: Callable[[], None]) -> None:
    action = field.addAction(icon("folder"), QLineEdit.ActionPosition.TrailingPosition)
    action.triggered.connect(choose)


class SettingsDialog(QDialog):
    def __init__(self, workspace: Workspace, script: Path, parent: QWidget) -> None:
        super().__init__(parent)
        self._workspace, self._script = workspace, script
        self._before = settings = workspace.settings_of(script)
        self._options = dict(settings.target_options)
        self._has_generators = bool(settings.known_generators())
        self._is_open = True
        self.setWindowTitle(f"Run Settings for {script.name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(640)

        self.target = QComboBox()
        for name, traits in TARGETS.items():
            self.target.addItem(f"{name}: {traits.summary}", name)
        self.target.setCurrentIndex(max(self.target.findData(settings.target_name), 0))
        self.variant = QComboBox(editable=True)
        self.options = QLineEdit()
        self.threads = _counter(settings.threads, 256, "One for each core")
        self.runs = _counter(settings.runs, 1_000_000, "Until the time is steady")
        self.under_halide = QCheckBox("Also profile Halide's code, after a run of Lanescope's")
        self.under_halide.setChecked(settings.under_halide)
        self.arguments = QLineEdit(settings.arguments, placeholderText="As on a command line")
        self.pipeline = QLineEdit(settings.pipeline, placeholderText="Every one that it realises")
        self.generator_form = GeneratorForm(
            settings.known_generators(), settings.pipeline, settings.generator_arguments
        )
        self.generator = self.generator_form.lines
        self.sources = QLineEdit(settings.sources, placeholderText="Such as util.cpp io/png.cpp")
        _add_browse(self.sources, self._choose_sources)
        self.flags = QLineEdit(settings.flags, placeholderText="Such as -I include -DSIZE=8 -lpng")
        self.environment = QLineEdit(settings.environment, placeholderText="Lanescope's own")
        _add_browse(self.environment, self._choose_environment)
        self.also_sent = QLineEdit(settings.also_sent)
        self.also_sent.setPlaceholderText("Files and folders that the program does not name")
        self.problem = Banner()
        self._lay_out()

        self._follow_target()
        self.variant.setCurrentText(settings.target[len(settings.target_name) + 1 :])
        self.target.currentIndexChanged.connect(self._follow_target)
        self.options.textChanged.connect(self._keep_options)

    def accept(self) -> None:
        settings = self._entered()
        try:
            settings.argument_list()
            settings.generator_argument_list()
            settings.target_settings()
            settings.sent_paths(self._script)
            self._check_build(settings)
            if settings.environment and not Path(settings.environment).expanduser().exists():
                raise LanescopeError(f"there is no environment at {settings.environment}")
        except (LanescopeError, OSError, RuntimeError) as error:
            self.problem.show_message(str(error), "error")
            return
        changes = {
            k: value for k, value in vars(settings).items() if value != vars(self._before)[k]
        }
        self._workspace.change_settings(self._script, **changes)
        super().accept()

    def done(self, result: int) -> None:
        self._is_open = False
        super().done(result)

    def _lay_out(self) -> None:
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel, self
        )
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self._form = form = QFormLayout(self)
        form.setContentsMargins(16, 14, 16, 12)
        form.setHorizontalSpacing(14)
        form.addRow(label("Measuring", bold=True))
        form.addRow("&Target", self.target)
        form.addRow("&Machine or device", self.variant)
        form.addRow("Target o&ptions", self.options)
        form.addRow("T&hreads", self.threads)
        form.addRow("&Runs", self.runs)
        form.addRow("", self.under_halide)
        is_compiled, generators = language_of(self._script) is CPP, self.generator_form
        host = self._before.host
        rows: list[tuple[str, QWidget, bool]] = [
            ("", label("The program", bold=True), True),
            ("&Arguments", self.arguments, True),
            ("Further &sources", self.sources, is_compiled),
            ("Compiler &flags", self.flags, is_compiled),
            ("Python &environment", self.environment, not (is_compiled or host)),
            ("Also sen&d to the host", self.also_sent, bool(host)),
            ("Pipe&line", self.pipeline, not self._has_generators),
            ("Ge&nerator", generators.picker, self._has_generators),
            ("", generators.table, self._has_generators),
            (
                "&Other values" if self._has_generators else "&Generator's inputs\nand parameters",
                self.generator,
                self._script.suffix != ".c",
            ),
        ]
        for title, widget, is_shown in rows:
            if title:
                form.addRow(title, widget)
            else:
                form.addRow(widget)
            form.setRowVisible(widget, is_shown)
        form.addRow(self.problem)
        form.addRow(buttons)

    def _entered(self) -> RunSettings:
        variant = self.variant.currentText().strip()
        generator = self.generator_form.picker.currentData()
        return dataclasses.replace(
            self._before,
            target=self.target.currentData() + (f":{variant}" if variant else ""),
            target_options={name: text for name, text in self._options.items() if text},
            threads=self.threads.value(),
            runs=self.runs.value(),
            under_halide=self.under_halide.isChecked(),
            arguments=self.arguments.text(),
            pipeline=generator if self._has_generators else self.pipeline.text().strip(),
            generator_arguments=self.generator_form.text(),
            sources=self.sources.text().strip(),
            also_sent=self.also_sent.text().strip(),
            flags=self.flags.text().strip(),
            environment=self.environment.text().strip(),
        )

    def _check_build(self, settings: RunSettings) -> None:
        from ..programs.cpp.project import parse_flags  # the window starts without its msgspec

        for path in settings.source_paths(self._script):
            if not path.is_file() and not self._workspace.documents.find(path):
                raise LanescopeError(f"there is no source at {path}")
        words, folder = settings.flag_list(), self._script.parent
        for index, word in enumerate(words):
            before, after = (parse_flags(words[:end], folder) for end in (index, index + 1))
            if not word.startswith("-") and before == after:
                remedy = "Write -I before a folder. A source goes under Further sources."
                raise LanescopeError(f"{word} is not a flag or a library", remedy=remedy)

    def _keep_options(self, text: str) -> None:
        self._options[self.target.currentData()] = text

    def _follow_target(self) -> None:
        name = self.target.currentData()
        self.variant.clear()
        self.variant.setEnabled(bool(TARGETS[name].variant))
        self.options.setText(str(self._options.get(name, "")))
        self.options.setPlaceholderText("NAME=VALUE …")
        if edit := self.variant.lineEdit():
            edit.setPlaceholderText("The default")

        def offer(choices: TargetChoices) -> None:
            if self._is_open and self.target.currentData() == name:
                entered = self.variant.currentText()
                self.variant.clear()
                self.variant.addItems(choices.variants)
                self.variant.setCurrentText(entered)
                known = " ".join(f"{option}=…" for option in choices.options)
                self.options.setPlaceholderText(known or "This target has none")

        self._workspace.workers.on(self._before.host).submit(Job(DescribeTarget(name), offer))

    def _choose_sources(self) -> None:
        folder, kinds = self._script.parent, "C and C++ (*.c *.cpp *.cc *.cxx *.c++)"
        paths, _ = QFileDialog.getOpenFileNames(self, "Further Sources", str(folder), kinds)
        added = shlex.join(os.path.relpath(path, folder) for path in paths)
        self.sources.setText(f"{self.sources.text()} {added}".strip())

    def _choose_environment(self) -> None:
        start = self.environment.text() or str(self._script.parent)
        if folder := QFileDialog.getExistingDirectory(self, "Python Environment", start):
            self.environment.setText(folder)
