"""The main window: a frame that the features fill with panes and actions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from PySide6.QtCore import QByteArray, QEvent, QSize, Qt, Signal
from PySide6.QtGui import QAction, QCloseEvent, QKeySequence
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QToolBar, QWidget

from ..workspace.workspace import Workspace
from . import theme
from .controls import tight_column
from .editor.tabs import EditorTabs
from .icons import icon
from .style import style_sheet
from .threads import Mailbox
from .widgets import Banner
from .workbench import Pane, Side, Workbench

Feature = TypeVar("Feature")

_FRAME = QSize(0, 48)  # room for a title bar, whose height is known only once the window shows


class MainWindow(QMainWindow):
    activated = Signal()  # the user came back from another program
    closing = Signal()  # before the layout is saved

    def __init__(self, features: Iterable[Callable[[MainWindow], object]]) -> None:
        super().__init__()
        self._mailbox = Mailbox()
        self.workspace = Workspace(self._mailbox.post)
        theme.apply(self.workspace.preferences.get("theme", "system"))
        self._restyle()
        theme.events().changed.connect(self._restyle)

        self.editors = EditorTabs(self.workspace)
        self.workbench = Workbench(self.editors)
        self.banner = Banner()
        self.pages = QStackedWidget()  # the workbench, and the welcome page
        self.pages.addWidget(self.workbench)
        self.commands: dict[str, QAction] = {}  # by title, without & and ellipsis
        self.close_guards: list[Callable[[], bool]] = []  # each may refuse
        self.menus = {
            name: self.menuBar().addMenu(f"&{name}")
            for name in ("File", "Edit", "View", "Run", "Help")
        }
        self.toolbar = QToolBar("Toolbar", movable=False, iconSize=QSize(16, 16))
        self._is_closed = False
        self._lay_out()

        self._features: list[object] = []
        for feature in features:
            self._features.append(feature(self))  # each may look up those before it
        self._restore_layout()
        self.workspace.documents.current_changed.connect(self._update_title)
        self.workspace.selection.recording_changed.connect(self._update_title)
        self.editors.status_changed.connect(self._update_title)
        self._update_title()

    def feature(self, kind: type[Feature]) -> Feature:
        return next(each for each in self._features if isinstance(each, kind))

    def add_action(
        self,
        menu: str,
        title: str,
        shortcut: str,
        on_trigger: Callable[[], object],
        *,
        icon_name: str = "",
        checked: bool | None = None,
        scope: QWidget | None = None,
    ) -> QAction:
        """`shortcut` may list several, parted by "; ". With `scope`, they work only inside it."""
        action = QAction(title, self)
        action.setShortcuts(QKeySequence.listFromString(shortcut) if shortcut else [])
        if icon_name:
            action.setIcon(icon(icon_name))
        if checked is not None:
            action.setCheckable(True)
            action.setChecked(checked)
        if scope:
            action.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
            scope.addAction(action)
        name = title.replace("&&", "\0").replace("&", "").replace("\0", "&").removesuffix("…")
        action.setToolTip(f"{name} ({action.shortcut().toString()})" if shortcut else name)
        action.triggered.connect(lambda: on_trigger())
        self.menus[menu].addAction(action)
        self.commands[name] = action
        return action

    def add_pane(self, title: str, make: Callable[[], QWidget], side: Side, shortcut: str) -> Pane:
        """The title is also the pane's name in saved layouts."""
        pane = Pane(title, make, side)
        self.workbench.add(pane)
        self.add_action("View", title, shortcut, lambda: self.show_pane(title, focus=True))
        return pane

    def show_pane(self, title: str, *, focus: bool = False) -> QWidget:
        pane = self.workbench.panes[title]
        self.show_workbench()
        pane.bring_forward()
        if focus:
            pane.content.setFocus()
        return pane.content

    def show_workbench(self) -> None:
        if self.pages.currentWidget() is not self.workbench:
            self.pages.setCurrentWidget(self.workbench)
            (self.editors.page or self.editors).setFocus()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self.activated.emit()

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._is_closed and not all(guard() for guard in self.close_guards):
            event.ignore()
            return
        self.shut_down()

    def shut_down(self) -> None:
        """Ends without asking. Unsaved text comes back at the next start."""
        if self._is_closed:
            return
        self._is_closed = True
        self.closing.emit()
        preferences = self.workspace.preferences
        preferences.set(geometry=self.saveGeometry().toBase64().toStdString())
        if layout := self.workbench.layout_as_text():
            preferences.set(layout=layout)
        self._mailbox.close()
        self.workspace.close()

    def _lay_out(self) -> None:
        self.setWindowIcon(icon("app"))
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.toolbar.setObjectName("toolbar")
        self.toolbar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.addToolBar(self.toolbar)
        self.statusBar().setSizeGripEnabled(False)
        centre = QWidget()
        tight_column(centre, self.banner).addWidget(self.pages, 1)
        self.setCentralWidget(centre)

    def _restore_layout(self) -> None:
        preferences = self.workspace.preferences
        geometry = QByteArray.fromBase64(preferences.get("geometry", "").encode(errors="replace"))
        if not self.restoreGeometry(geometry):
            self.resize(QSize(1600, 960).boundedTo(self.screen().availableSize() - _FRAME))
        self.workbench.restore_layout(preferences.get("layout", ""))

    def _restyle(self) -> None:
        self.setStyleSheet(style_sheet())

    def _update_title(self) -> None:
        document, run = self.workspace.documents.current, self.workspace.shown_run
        if document:
            name = document.path.name + "*" * document.is_modified
        else:
            name = run.script.rpartition("/")[2] if run else ""
        self.setWindowTitle(f"{name.replace('[*]', '[*][*]')} - Lanescope" if name else "Lanescope")
