"""The files of the project's folder."""

from __future__ import annotations

from pathlib import Path

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QPaintEvent
from PySide6.QtWidgets import QApplication, QFileSystemModel, QFrame, QMenu, QTreeView

from ...workspace.syntax import language_of
from ...workspace.workspace import Workspace
from ..controls import add_item, popup_menu
from ..icons import icon
from ..widgets import paint_advice, plain_tip

_ICONS = {".lanes": "app", ".png": "image", ".jpg": "image", ".jpeg": "image"}


class _Files(QFileSystemModel):
    def data(self, index: QModelIndex | QPersistentModelIndex, role: int = 0) -> object:
        if role == Qt.ItemDataRole.DecorationRole:
            suffix = Path(self.filePath(index)).suffix
            return icon("folder" if self.isDir(index) else _ICONS.get(suffix, "file"))
        if role == Qt.ItemDataRole.ToolTipRole:
            return plain_tip(self.filePath(index))
        return super().data(index, role)


class ProjectTree(QTreeView):
    menu_about_to_show = Signal(QMenu, object)  # features add their entries for a file or a folder

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(headerHidden=True, uniformRowHeights=True, indentation=12)
        self._workspace = workspace
        self.files = _Files(self)
        self.files.setOption(QFileSystemModel.Option.DontUseCustomDirectoryIcons)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.files.rowsInserted.connect(self._hide_clutter)
        self.activated.connect(self._open)
        self.clicked.connect(self._open_if_script)
        workspace.folder_changed.connect(self._follow_folder)
        workspace.documents.current_changed.connect(self._follow_document)
        self._follow_folder()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self._workspace.folder is None:
            paint_advice(self.viewport(), "Open a folder with Ctrl+Shift+O to see its files.")

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        by_key = event.reason() == QContextMenuEvent.Reason.Keyboard
        index = self.currentIndex() if by_key else self.indexAt(event.pos())
        path = Path(self.files.filePath(index)) if index.isValid() else self._workspace.folder
        if path:
            menu = popup_menu(self)
            self.menu_about_to_show.emit(menu, path)
            menu.addSeparator()
            add_item(menu, "Copy Path", lambda: QApplication.clipboard().setText(str(path)))
            menu.popup(event.globalPos())

    def _follow_folder(self) -> None:
        if folder := self._workspace.folder:
            self.setModel(self.files)
            self.setRootIndex(self.files.setRootPath(str(folder)))
            for column in range(1, self.files.columnCount()):
                self.hideColumn(column)
            self._follow_document()

    def _follow_document(self) -> None:
        document, folder = self._workspace.documents.current, self._workspace.folder
        if document and folder and document.path.is_relative_to(folder):
            self.setCurrentIndex(self.files.index(str(document.path)))

    def _hide_clutter(self, parent: QModelIndex, first: int, last: int) -> None:
        for row in range(first, last + 1):
            if self.files.fileName(self.files.index(row, 0, parent)) == "__pycache__":
                self.setRowHidden(row, parent, True)

    def _open(self, index: QModelIndex) -> None:
        if not self.files.isDir(index):
            self._workspace.open(Path(self.files.filePath(index)))

    def _open_if_script(self, index: QModelIndex) -> None:
        if language_of(Path(self.files.filePath(index))):
            self._open(index)
