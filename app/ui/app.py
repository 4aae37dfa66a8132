"""Starts the IDE."""

from __future__ import annotations

import contextlib
import gc
import signal
import sys
import traceback
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from ..base import system
from ..base.errors import LanescopeError
from .features import FEATURES
from .preloading import preload_views
from .threads import GarbageCollector
from .window import MainWindow

_MMAP_THRESHOLD = -3  # glibc's option


def _return_large_blocks() -> None:
    """Left to itself, glibc comes to keep freed images in each thread's heap."""
    with contextlib.suppress(AttributeError):
        system.c_library().mallopt(_MMAP_THRESHOLD, 2 << 20)


def open_window(path: Path | None) -> MainWindow:
    """For a process's one window: it takes over the collection of garbage."""
    _return_large_blocks()
    window = MainWindow(FEATURES)
    GarbageCollector(window)  # its ticks also give Python the chance to handle signals
    window.workspace.recover()
    if path:
        window.workspace.open(path)
    window.show()
    # Starting the worker any sooner would slow the first picture on a small machine.
    QTimer.singleShot(50, window, window.workspace.start_worker)
    QTimer.singleShot(100, window, lambda: preload_views(window))
    gc.freeze()  # what is loaded by now stays, and full collections need not look at it
    return window


def main(path: Path | None) -> int:
    application = QApplication.instance() or QApplication(["lanescope"])
    application.setApplicationName("Lanescope")
    gc.disable()  # starting up makes little garbage, and looking for it takes time
    window = open_window(path)

    def report(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        traceback.print_exception(kind, error, trace)
        window.workspace.keep_unsaved_text()
        remedy = "This is a fault in Lanescope. Its details are on the standard error stream."
        window.workspace.log.error(LanescopeError(f"internal error: {error!r}", remedy=remedy))

    sys.excepthook = report
    for number in system.ENDING_SIGNALS:
        signal.signal(number, lambda received, _: application.exit(128 + received))
    try:
        return application.exec()
    finally:
        window.shut_down()
