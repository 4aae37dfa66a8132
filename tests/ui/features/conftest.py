import gc

import pytest
from lanescope.ui import theme
from PySide6.QtCore import QCoreApplication, QEvent

from tests.support.ide import Ide


@pytest.fixture
def start_ide(qtbot, tmp_path):
    """Opens a window. Several share one user's saved state."""
    started = []

    def start():
        started.append(Ide(qtbot, tmp_path.resolve()))
        return started[-1]

    gc.disable()  # as in the IDE: a collection on another thread could free a widget
    yield start
    for ide in started:
        ide.close()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    theme.apply("light")
    gc.collect(0)
    gc.enable()


@pytest.fixture
def ide(start_ide):
    return start_ide()
