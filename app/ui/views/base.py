"""What the views share: following the selection, an empty state, and work done in steps."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QIcon, QPixmap, QShowEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QMenu,
    QSizePolicy,
    QStackedLayout,
    QTextBrowser,
    QVBoxLayout,
    QWidget,
)

from ...profiler.recording import Recording
from ...profiler.timeline.steps import Steps
from ...workspace.selection import Selection
from .. import theme
from ..icons import icon
from ..widgets import label
from .late_import import charts_are_loaded

T = TypeVar("T")


class RecordingView(QWidget):
    """Shows the selection's recording in `body`, or says what to do while there is none."""

    empty_text = "Press F5 to run and profile the script."
    waits_until_shown = False  # set where `display` is costly
    uses_charts = False  # set where `display` imports pyqtgraph

    def __init__(self, selection: Selection, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.selection = selection
        self.message = label(muted=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.message.setWordWrap(True)
        self.message.setMargin(16)
        content = QWidget()
        self.body = tight_column(content)
        self._pages = QStackedLayout(self)
        self._pages.addWidget(self.message)
        self._pages.addWidget(content)
        self._stale = False
        self._displayed: Recording | None = None
        selection.recording_changed.connect(self.refresh)
        selection.sites_changed.connect(self._sites_changed)
        theme.events().changed.connect(self.restyle)

    def display(self, recording: Recording) -> None:
        """Fills `body`, or calls `say` where the recording has nothing for this view."""
        raise NotImplementedError

    def clear(self) -> None:
        """Lets go of the last recording."""

    def highlight(self) -> None:
        """Lights up what belongs to the selected sites."""

    def restyle(self) -> None:
        self.update()

    def refresh(self) -> None:
        recording = self.selection.recording
        self._stale = self.waits_until_shown and not self.isVisible()
        if recording is None or self._stale:
            self.say(self.empty_text)
        elif self.uses_charts and not charts_are_loaded():
            self.say("Loading…")
            QTimer.singleShot(30, self, self.refresh)
        else:
            self._pages.setCurrentIndex(1)
            self._displayed = recording
            self.display(recording)

    def say(self, text: str) -> None:
        """Shows a message in place of the body."""
        self._displayed = None
        self.clear()
        self.message.setText(text)
        self._pages.setCurrentIndex(0)

    @property
    def is_empty(self) -> bool:
        return self._pages.currentIndex() == 0

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self._stale:
            self.refresh()

    def _sites_changed(self) -> None:
        # A listener that hears of a new recording first may select in it before this view knows.
        if self._displayed is not None and self._displayed is self.selection.recording:
            self.highlight()


class Job(QObject):
    """Runs steps between frames, so that the window stays alive with no second thread."""

    progressed = Signal(object)  # the blocks finished so far, which may not fit in 32 bits
    SLICE_SECONDS = 0.02

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._timer = QTimer(self, interval=0)
        self._timer.timeout.connect(self._advance)
        self._work: tuple[Steps[Any], Callable[[Any], object]] | None = None
        self._finished = 0

    @property
    def running(self) -> bool:
        return self._work is not None

    def start(self, steps: Steps[T], done: Callable[[T], object]) -> None:
        """Replaces any work in hand. Short work is done before this returns."""
        self._work, self._finished = (steps, done), 0
        self._timer.start()
        self._advance()

    def cancel(self) -> None:
        self._work = None
        self._timer.stop()

    def _advance(self) -> None:
        if self._work is None:
            return
        steps, done = self._work
        deadline = time.perf_counter() + self.SLICE_SECONDS
        try:
            self._finished += next(steps)
            while time.perf_counter() < deadline:
                self._finished += next(steps)
        except StopIteration as end:
            self.cancel()
            done(end.value)
        except BaseException:
            self.cancel()
            raise
        else:
            self.progressed.emit(self._finished)


def check_box(text: str, tip: str, on_toggle: Callable[[bool], object]) -> QCheckBox:
    box = QCheckBox(text)
    box.setToolTip(tip)
    box.toggled.connect(on_toggle)
    return box


def picker(purpose: str) -> QComboBox:
    box = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
    box.setToolTip(purpose)
    box.setAccessibleName(purpose)
    box.setMinimumWidth(80)
    box.setMaximumWidth(260)
    return box


def status_label() -> QLabel:
    """Quiet text that takes what room is left, and never widens its pane."""
    status = label(muted=True)
    status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return status


def text_field(icon_name: str, placeholder: str, tip: str) -> QLineEdit:
    field = QLineEdit(placeholderText=placeholder, clearButtonEnabled=True)
    field.addAction(icon(icon_name), QLineEdit.ActionPosition.LeadingPosition)
    field.setAccessibleName(placeholder)
    field.setToolTip(tip)
    field.setMinimumWidth(70)
    field.setMaximumWidth(170)
    return field


def tight_column(parent: QWidget, *widgets: QWidget) -> QVBoxLayout:
    """One above the other, with no margins or gaps."""
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(0)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def tool_row(*items: QWidget | None, grow: int | None = None) -> QWidget:
    """Controls side by side. Spare room goes to each None, or to the item numbered `grow`."""
    row = QWidget()
    layout = QHBoxLayout(row)
    layout.setContentsMargins(6, 3, 6, 3)
    layout.setSpacing(5)
    for number, item in enumerate(items):
        if item is None:
            layout.addStretch()
        else:
            layout.addWidget(item, int(number == grow))
    return row


def rich_text_pane() -> QTextBrowser:
    """Its links go nowhere by themselves: connect `anchorClicked`."""
    pane = QTextBrowser(openLinks=False)
    pane.setFrameShape(QFrame.Shape.NoFrame)
    pane.document().setDocumentMargin(8)
    return pane


def popup_menu(parent: QWidget) -> QMenu:
    menu = QMenu(parent)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return menu


def add_item(menu: QMenu, text: str, action: Callable[[], object], enabled: bool = True) -> None:
    item = menu.addAction(text)
    item.setEnabled(enabled)
    item.triggered.connect(lambda: action())


def swatch(colour: QColor) -> QIcon:
    pixmap = QPixmap(32, 32)
    pixmap.fill(colour)
    result = QIcon(pixmap)
    result.addPixmap(pixmap, QIcon.Mode.Selected)  # or a selected row would tint it
    return result
