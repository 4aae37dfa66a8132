import pytest
from lanescope.ui import theme
from lanescope.workspace.selection import Selection
from PySide6.QtWidgets import QFileDialog


@pytest.fixture
def selection():
    return Selection()


@pytest.fixture
def requests(selection):
    """The sites and listing lines that the views ask to go to."""
    asked = []
    selection.source_requested.connect(asked.append)
    selection.code_requested.connect(lambda *place: asked.append(place))
    return asked


@pytest.fixture
def show(qtbot, selection):
    """Makes a view and shows a recording in it."""
    if theme.current() is not theme.LIGHT:
        theme.apply("light")

    def show(kind, recording, size=(1300, 420)):
        view = kind(selection)
        qtbot.addWidget(view)
        view.resize(*size)
        view.show()
        qtbot.waitExposed(view)
        selection.show(recording)
        if recording is not None and hasattr(view, "is_ready"):
            qtbot.waitUntil(lambda: view.is_ready or view.is_empty)
        if recording is not None and view.uses_charts:
            qtbot.waitUntil(lambda: not view.is_empty)
        qtbot.wait(1)
        return view

    return show


@pytest.fixture
def save_to(monkeypatch):
    """Answers the next file dialog."""

    def save_to(path):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
        return path

    return save_to
