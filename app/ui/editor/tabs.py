"""A tab for each open document."""

from __future__ import annotations

from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import QTabBar, QTabWidget

from ...workspace.document import Document
from ...workspace.workspace import Workspace
from ..widgets import paint_advice, plain_tip, plain_title, tool_button
from .page import DocumentPage, EditorPage, RecordedPage


class EditorTabs(QTabWidget):
    page_added = Signal(object)
    close_requested = Signal(object)  # a page
    status_changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(documentMode=True, movable=True)
        self._workspace = workspace
        self.tabBar().setExpanding(False)
        self.setMinimumSize(240, 100)
        workspace.documents.opened.connect(self._open)
        workspace.documents.closed.connect(lambda document: self.remove(self.page_of(document)))
        workspace.documents.current_changed.connect(self._follow_documents)
        self.currentChanged.connect(self._lead_documents)

    @property
    def page(self) -> EditorPage | None:
        page = self.currentWidget()
        return page if isinstance(page, EditorPage) else None

    def pages(self) -> list[EditorPage]:
        widgets = map(self.widget, range(self.count()))
        return [widget for widget in widgets if isinstance(widget, EditorPage)]

    def page_of(self, document: Document) -> DocumentPage:
        pages = (page for page in self.pages() if isinstance(page, DocumentPage))
        return next(page for page in pages if page.document is document)

    def show_file(self, path: Path) -> DocumentPage:
        """Raises `FileError`."""
        page = self.page_of(self._workspace.documents.open(path))
        self.setCurrentWidget(page)
        return page

    def show_recorded(self, path: Path, text: str) -> EditorPage:
        for page in self.pages():
            if isinstance(page, RecordedPage) and page.path == path:
                if page.editor.text == text:
                    break
                self.remove(page)
        else:
            page = RecordedPage(path, text)
            self._add(page)
        self.setCurrentWidget(page)
        return page

    def remove(self, page: EditorPage) -> None:
        self.removeTab(self.indexOf(page))
        page.deleteLater()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.count():
            super().paintEvent(event)
        else:
            paint_advice(self, "Open a program with Ctrl+O, or start one with Ctrl+N.")

    def _open(self, document: Document) -> None:
        self._add(DocumentPage(document, self._workspace))
        document.status_changed.connect(self._retitle)

    def _add(self, page: EditorPage) -> None:
        index = self.addTab(page, "")
        button = tool_button("Close (Ctrl+W)", lambda: self.close_requested.emit(page), "close")
        button.setFixedSize(16, 16)
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tabBar().setTabButton(index, QTabBar.ButtonPosition.RightSide, button)
        self._retitle()
        self.page_added.emit(page)

    def _retitle(self) -> None:
        for index, page in enumerate(self.pages()):
            self.setTabText(index, plain_title(page.title))
            self.setTabToolTip(index, plain_tip(str(page.path)))
        self.status_changed.emit()

    def _follow_documents(self) -> None:
        if document := self._workspace.documents.current:
            self.setCurrentWidget(self.page_of(document))
            self.page_of(document).setFocus()

    def _lead_documents(self) -> None:
        if isinstance(self.page, DocumentPage):
            self._workspace.documents.bring_forward(self.page.document)
