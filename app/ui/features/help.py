"""The Help menu: every command with its shortcut, searchable."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import (
    QApplication,
    QDialog,
    QHeaderView,
    QLineEdit,
    QMessageBox,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
)

from ... import __version__

if TYPE_CHECKING:
    from ..window import MainWindow


class Help:
    def __init__(self, window: MainWindow) -> None:
        self._window = window
        window.add_action(
            "Help", "&Commands and Shortcuts…", "F1; Ctrl+Shift+P", self._list_commands
        )
        window.add_action("Help", "&About Lanescope", "", self._about)

    def _list_commands(self) -> None:
        CommandList(self._window).open()

    def _about(self) -> None:
        text = (
            f"Lanescope {__version__}\n\nShows why a pipeline is slow, and makes it fast.\n\n"
            "Under the MIT licence. It uses Qt through PySide6, under the GNU LGPL version 3."
        )
        QMessageBox.about(self._window, "About Lanescope", text)


class CommandList(QDialog):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._commands = window.commands
        self.setWindowTitle("Commands and Shortcuts")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(520, 440)
        self.search = QLineEdit(placeholderText="Type part of a command, then Enter")
        self.rows = QTreeWidget(columnCount=2)
        self.rows.setRootIsDecorated(False)
        self.rows.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        header = self.rows.header()
        header.hide()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        header.setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        column = QVBoxLayout(self)
        column.addWidget(self.search)
        column.addWidget(self.rows)
        self.search.textChanged.connect(self._fill)
        self.rows.itemClicked.connect(self._trigger)
        self._fill()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown):
            QApplication.sendEvent(self.rows, event)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._trigger()
        else:
            super().keyPressEvent(event)

    def _fill(self) -> None:
        self.rows.clear()
        words = self.search.text().lower().split()
        for name, action in self._commands.items():
            if all(word in name.lower() for word in words):
                row = QTreeWidgetItem(self.rows, [name, action.shortcut().toString()])
                row.setDisabled(not action.isEnabled())
                if action.isEnabled() and self.rows.currentItem() is None:
                    self.rows.setCurrentItem(row)

    def _trigger(self) -> None:
        if row := self.rows.currentItem():
            action = self._commands[row.text(0)]
            self.accept()
            action.trigger()
