"""Keeps the models and the garbage collector on the GUI thread."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, QTimer, Signal


class Mailbox(QObject):
    """`post` may be called from any thread."""

    _posted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._is_open = True
        self._posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def post(self, function: Callable[[], object]) -> None:
        if self._is_open:
            self._posted.emit(function)

    def close(self) -> None:
        self._is_open = False

    def _deliver(self, function: Callable[[], object]) -> None:
        if self._is_open:
            function()


class GarbageCollector(QTimer):
    """Collects cycles here, since freeing a widget on another thread would crash."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent, interval=500)
        gc.disable()
        # Painting calls into Python often, and each call waits this long for a busy thread.
        sys.setswitchinterval(0.0005)
        self.timeout.connect(self._collect)
        self.start()

    def _collect(self) -> None:
        young, middle, old = gc.get_count()
        if young > 500:
            gc.collect(2 if old >= 4 else 1 if middle >= 4 else 0)
