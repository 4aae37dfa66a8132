"""What the views share: following the selection, and saying what to do while it is empty."""

from __future__ import annotations

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedLayout, QWidget

from ...profiler.recording import Recording
from ...workspace.selection import Selection
from .. import theme
from ..controls import tight_column
from ..widgets import label
from .late_import import charts_are_loaded


class RecordingView(QWidget):
    """Shows the selection's recording in `body`, or says what to do while there is none."""

    empty_text = "Press F5 to run and profile the program."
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
        selection.awaited_changed.connect(self._awaited_changed)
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
            awaited = self.selection.awaited
            self.say(f"Profiling {awaited}…" if awaited else self.empty_text)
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

    def _awaited_changed(self) -> None:
        if self.selection.recording is None:
            self.refresh()

    def _sites_changed(self) -> None:
        # A listener that hears of a new recording first may select in it before this view knows.
        if self._displayed is not None and self._displayed is self.selection.recording:
            self.highlight()
