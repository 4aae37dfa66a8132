"""The part of Run Settings that picks a Generator, and sets its parameters and inputs."""

from __future__ import annotations

from PySide6.QtWidgets import (
    QComboBox,
    QFrame,
    QGridLayout,
    QLineEdit,
    QPlainTextEdit,
    QScrollArea,
    QWidget,
)

from ..base.generator_settings import GeneratorSetting, SettingsByGenerator
from .widgets import label

_MOST_ROWS = 6  # in view; with more, the dialog would not fit a laptop's screen


class GeneratorForm:
    """A field for each setting that a run has shown, and NAME=VALUE lines for any other."""

    def __init__(self, generators: SettingsByGenerator, chosen: str, lines: str) -> None:
        self._generators = generators
        self.picker = QComboBox()
        self.picker.addItem("Each of them" if len(generators) > 1 else "".join(generators), "")
        for name in dict.fromkeys([*(generators if len(generators) > 1 else ()), chosen]):
            if name:
                self.picker.addItem(name, name)
        self.picker.setCurrentIndex(self.picker.findData(chosen))
        self.table = QScrollArea(widgetResizable=True)
        self.table.setFrameShape(QFrame.Shape.NoFrame)
        self.fields: dict[str, QLineEdit] = {}

        known = {each.name for settings in generators.values() for each in settings}
        self._values: dict[str, str] = {}
        others = []
        for line in lines.split("\n"):
            name, _, value = (part.strip() for part in line.partition("="))
            if name in known and value:
                self._values[name] = value
            else:
                others.append(line)
        self.lines = QPlainTextEdit("\n".join(others), tabChangesFocus=True)
        self.lines.setPlaceholderText(
            "NAME=VALUE, one a line, such as autoscheduler=Adams2019"
            if generators
            else "NAME=VALUE, one a line, such as input=photo.png\n"
            "After a run, a Generator's parameters are listed here."
        )
        self.lines.setFixedHeight(self.lines.fontMetrics().lineSpacing() * (3 if generators else 5))
        self._fill()
        self.picker.currentIndexChanged.connect(lambda _: self._fill())

    def text(self) -> str:
        """Without the values for Generators that are not chosen, which would be errors."""
        values = {name: field.text().strip() for name, field in self.fields.items()}
        given = [f"{name}={value}" for name, value in values.items() if value]
        return "\n".join(filter(None, [*given, self.lines.toPlainText()]))

    def _fill(self) -> None:
        self._values |= {name: field.text() for name, field in self.fields.items()}
        chosen = self.picker.currentData()
        rows: dict[str, list[GeneratorSetting]] = {}
        for name, settings in self._generators.items():
            for setting in settings if chosen in ("", name) else ():
                rows.setdefault(setting.name, []).append(setting)
        grid = QGridLayout(page := QWidget())
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(14)
        grid.setVerticalSpacing(4)
        grid.setColumnStretch(2, 1)
        self.fields = {}
        for row, (name, alike) in enumerate(rows.items()):
            editor, self.fields[name] = _editor_for(alike)
            self.fields[name].setText(self._values.get(name, ""))
            kinds = (f"{each.kind.capitalize()}: {each.type or 'any type'}" for each in alike)
            grid.addWidget(label(name), row, 0)
            grid.addWidget(label(" or ".join(dict.fromkeys(kinds)), muted=True), row, 1)
            grid.addWidget(editor, row, 2)
        grid.setRowStretch(len(rows), 1)
        self.table.setWidget(page)
        shown = min(_MOST_ROWS / max(len(rows), 1), 1)
        self.table.setFixedHeight(round(page.sizeHint().height() * shown))


def _editor_for(alike: list[GeneratorSetting]) -> tuple[QWidget, QLineEdit]:
    """For a name that several Generators may share. Left empty, it shows what is used instead."""
    first, field = alike[0], QLineEdit()
    if first.kind == "parameter":
        defaults = dict.fromkeys(each.default or '""' for each in alike)
        field.setPlaceholderText(f"Default: {' or '.join(defaults)}")
    elif "buffer" not in first.type:
        field.setPlaceholderText("Its estimate" if first.kind == "input" else "")
    else:
        file = "a file, " * (first.kind == "input")
        field.setPlaceholderText(f"Its estimates, {file}or a size: 640x480")
    if choices := ("true", "false") if first.type == "bool" else first.choices:
        box = QComboBox(editable=True)
        box.setLineEdit(field)
        box.addItems(["", *choices])
        return box, field
    return field, field
