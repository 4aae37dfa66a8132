"""Imports pyqtgraph, which takes half a second, while the window stays alive."""

from __future__ import annotations

import gc
import importlib
import threading
from functools import cache


def charts_are_loaded() -> bool:
    """Starts the import on the first call. If it fails, so will the caller's own."""
    return not _loader().is_alive()


@cache
def _loader() -> threading.Thread:
    # A collection on that thread could free a widget, which would crash.
    collecting = gc.isenabled()
    gc.disable()

    def load() -> None:
        try:
            importlib.import_module("pyqtgraph")
        finally:
            if collecting:
                gc.enable()

    thread = threading.Thread(target=load, name="import pyqtgraph")
    thread.start()
    return thread
