"""Draws a small recording off screen while the window is idle.

Imports, fonts and Qt's bindings all load on first use, which would otherwise add up to a stall at
the moment that the first profile arrives.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterator

import numpy as np
from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QWidget

from ..base.source import Site, Span
from ..profiler.recording import BlockKind, Counter, Lane, Listing, Recording
from ..profiler.target_table import DEFAULT_TARGET
from ..workspace.selection import Selection


def preload_views(parent: QObject) -> None:
    steps, timer = _steps(), QTimer(parent, interval=30)

    def advance() -> None:
        if not next(steps, False):
            timer.stop()

    timer.timeout.connect(advance)
    timer.start()


def _steps() -> Iterator[bool]:
    importlib.import_module("...profiler.formats", __name__)
    yield True
    from .views.code import CodeTabs

    yield True
    from .views.timeline import ParallelAnalysis

    for kind in (CodeTabs, ParallelAnalysis):
        yield True
        selection = Selection()
        view: QWidget = kind(selection)
        view.resize(600, 200)
        yield True
        selection.show(_recording())
        yield True
        view.grab()
        view.deleteLater()


def _recording() -> Recording:
    times, zeros = np.array([0, 5]), np.zeros(2, np.uint8)
    return Recording(
        "f",
        DEFAULT_TARGET,
        length=10,
        lanes=[Lane(name, times, times + 4, zeros) for name in "ab"],
        kinds=[BlockKind("f", site=0)],
        counters=[Counter("c", "bytes", times, np.ones(2))],
        sites=[Site(Span("f.py", 1, 0, 1, 1), "f")],
        listings={"loop nest": Listing("Loop nest", "for f.x: 8 times:", np.zeros(1, np.int32))},
    )
