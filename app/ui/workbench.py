"""The editor, with the panes docked around it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Literal

from PySide6.QtCore import QByteArray, QPoint, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QPaintEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QDockWidget, QMainWindow, QTabBar, QTabWidget, QWidget

from .controls import tight_column

Side = Literal["left", "right", "bottom"]
_AREAS = {
    "left": Qt.DockWidgetArea.LeftDockWidgetArea,
    "right": Qt.DockWidgetArea.RightDockWidgetArea,
    "bottom": Qt.DockWidgetArea.BottomDockWidgetArea,
}
_SHARES = {"left": 0.155, "right": 0.345, "bottom": 0.46}  # of the window, in the default layout
_LAYOUT_VERSION = 1


class Deferred(QWidget):
    """Its content is made when first needed, so a pane that nobody opens costs nothing."""

    def __init__(self, make: Callable[[], QWidget]) -> None:
        super().__init__()
        self._make = make
        self._content: QWidget | None = None
        self._layout = tight_column(self)

    @property
    def content(self) -> QWidget:
        if self._content is None:
            self._content = self._make()
            self._layout.addWidget(self._content)
            self.setFocusProxy(self._content)
        return self._content

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        handle = self.window().windowHandle()
        if self._content or (handle and handle.isExposed()):
            self._fill()

    def paintEvent(self, event: QPaintEvent) -> None:
        """As the IDE starts, the window and the editor come up first."""
        if self._content is None:
            QTimer.singleShot(1, self, self._fill)

    def _fill(self) -> None:
        self.content.show()


class Pane(QDockWidget):
    resized = Signal()

    def __init__(self, title: str, make: Callable[[], QWidget], side: Side) -> None:
        super().__init__(title)
        self.setObjectName(title)
        self.side = side
        self.is_in_front = False
        self.is_withheld = False  # its tab is away, as it has nothing to show
        self._deferred = Deferred(make)
        self._deferred.hide()
        holder = QWidget()
        tight_column(holder, self._deferred)
        self.setWidget(holder)
        self.visibilityChanged.connect(self._on_visibility)

    @property
    def content(self) -> QWidget:
        return self._deferred.content

    def bring_forward(self) -> None:
        self.is_withheld = False
        self.show()
        self.raise_()
        self._deferred.show()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.resized.emit()

    def _on_visibility(self, visible: bool) -> None:
        self.is_in_front = visible
        # Qt only moves a covered tab off screen. Hiding it lets its view put work off.
        self._deferred.setVisible(visible)


class Workbench(QMainWindow):
    def __init__(self, centre: QWidget) -> None:
        super().__init__()
        self.panes: dict[str, Pane] = {}
        self._is_sized = False
        self._saved_state = QByteArray()
        self._locked = True
        self._shares: dict[Pane, tuple[Qt.Orientation, float]] = {}  # of the width or the height
        self._settled_size = QSize()
        self.setWindowFlags(Qt.WindowType.Widget)
        self.setCentralWidget(centre)
        self.setDocumentMode(True)
        self.setDockNestingEnabled(True)
        self.setTabPosition(Qt.DockWidgetArea.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)

    def add(self, pane: Pane) -> None:
        self.panes[pane.objectName()] = pane
        self._dock(pane)
        self._dress(pane)
        pane.topLevelChanged.connect(lambda: self._dress(pane))
        for signal in (pane.resized, pane.visibilityChanged):
            signal.connect(lambda *_: self._note_share(pane))

    def set_locked(self, locked: bool) -> None:
        """Locked panes have no title bars, which saves room."""
        self._locked = locked
        for pane in self.panes.values():
            self._dress(pane)

    def set_applies(self, pane: Pane, applies: bool) -> None:
        """A pane has a tab only while it applies. One that the user closed stays closed."""
        if applies and pane.is_withheld:
            pane.is_withheld = False
            pane.show()
        elif not applies and not pane.isHidden():
            was_in_front, pane.is_withheld = pane.is_in_front, True
            beside = self.tabifiedDockWidgets(pane)
            pane.hide()
            if was_in_front and (first := self._first_on(pane.side)) in beside:
                first.raise_()

    def layout_as_text(self) -> str:
        """Empty while the layout has never been on screen."""
        with self._all_tabs():
            state = self.saveState(_LAYOUT_VERSION).toBase64().toStdString()
        return state if self._is_sized else ""

    def restore_layout(self, text: str) -> None:
        """Takes effect when first shown: only then is there a size to share out."""
        self._saved_state = QByteArray.fromBase64(text.encode(errors="replace"))

    def reset_layout(self) -> None:
        for pane in self.panes.values():
            pane.setFloating(False)
            self.removeDockWidget(pane)
        for pane in self.panes.values():
            self._dock(pane)
            pane.setHidden(pane.is_withheld)
        for side in _AREAS:
            self._first_on(side).raise_()
        self._is_sized, self._saved_state = False, QByteArray()
        if self.isVisible():  # or else it has no true size yet
            self._apply_default_sizes()

    def set_bottom_share(self, share: float | None) -> None:
        """Of the height. None: the usual."""
        bottom = [pane for pane in self.panes.values() if pane.side == "bottom"]
        front = next((pane for pane in bottom if pane.is_in_front), bottom[0])
        height = round(self.height() * (share or _SHARES["bottom"]))
        self.resizeDocks([front], [height], Qt.Orientation.Vertical)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if not self._is_sized:
            with self._all_tabs():
                self._is_sized = self.restoreState(self._saved_state, _LAYOUT_VERSION)
            self._first_on("bottom").raise_()
        if not self._is_sized:
            self._apply_default_sizes()
        for bar in self._tab_bars():
            bar.setExpanding(False)
            bar.setDrawBase(False)

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Keeps the panes' proportions, where Qt would give all new room to the editor."""
        super().resizeEvent(event)
        for pane, (way, share) in list(self._shares.items()):
            if pane.is_in_front and not pane.isFloating():
                self.resizeDocks([pane], [round(share * _extent(self, way))], way)
        if layout := self.layout():
            layout.activate()
        self._settled_size = self.size()

    def _note_share(self, pane: Pane) -> None:
        """Unless the pane only gives way to a change in the window's size."""
        if self._is_sized and self.size() == self._settled_size:
            is_beside = self.dockWidgetArea(pane) in (_AREAS["left"], _AREAS["right"])
            way = Qt.Orientation.Horizontal if is_beside else Qt.Orientation.Vertical
            size, whole = _extent(pane, way), _extent(self, way)
            if not is_beside:  # `resizeDocks` counts the tabs above a pane
                above = pane.geometry().topLeft() - QPoint(0, 1)
                bars = (bar for bar in self._tab_bars() if bar.isVisible())
                size += sum(bar.height() for bar in bars if bar.geometry().contains(above))
            former = self._shares.get(pane, (way, 0.0))[1]
            if pane.is_in_front and round(former * whole) != size:  # or rounding would add up
                beside = self.tabifiedDockWidgets(pane)
                group = (each for each in self.panes.values() if each is pane or each in beside)
                self._shares |= dict.fromkeys(group, (way, size / whole))

    @contextlib.contextmanager
    def _all_tabs(self) -> Iterator[None]:
        """In a saved layout, only the panes that the user closed are hidden."""
        withheld = [pane for pane in self.panes.values() if pane.is_withheld]
        for pane in withheld:
            self.set_applies(pane, True)
        yield
        for pane in withheld:
            self.set_applies(pane, False)

    def _tab_bars(self) -> list[QTabBar]:
        return list(self.findChildren(QTabBar, options=Qt.FindChildOption.FindDirectChildrenOnly))

    def _first_on(self, side: str) -> Pane:
        return next(pane for pane in self.panes.values() if pane.side == side)

    def _dock(self, pane: Pane) -> None:
        self.addDockWidget(_AREAS[pane.side], pane)
        if (first := self._first_on(pane.side)) is not pane:
            self.tabifyDockWidget(first, pane)
            first.raise_()

    def _dress(self, pane: Pane) -> None:
        if old := pane.titleBarWidget():
            old.deleteLater()
        bare = self._locked and not pane.isFloating()
        pane.setTitleBarWidget(QWidget() if bare else None)  # type: ignore[arg-type]

    def _apply_default_sizes(self) -> None:
        self._is_sized = True
        sides = [self._first_on("left"), self._first_on("right")]
        widths = [round(self.width() * _SHARES[pane.side]) for pane in sides]
        self.resizeDocks(sides, widths, Qt.Orientation.Horizontal)
        self.set_bottom_share(None)


def _extent(widget: QWidget, way: Qt.Orientation) -> int:
    return max(widget.width() if way == Qt.Orientation.Horizontal else widget.height(), 1)
