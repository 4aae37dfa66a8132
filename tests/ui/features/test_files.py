import json

import pytest
from lanescope.base.errors import LanescopeError
from lanescope.profiler.formats import load, save
from lanescope.profiler.recording import Recording
from lanescope.ui import theme
from lanescope.ui.features.files import Files
from lanescope.ui.features.help import CommandList
from lanescope.ui.features.start import Start
from lanescope.ui.settings_dialog import SettingsDialog
from lanescope.ui.views.base import RecordingView
from lanescope.workspace.store import state_folder
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLabel

from tests.support.ide import SMOOTH


def test_saving_keeps_bytes_that_qt_would_change(ide):
    path = ide.open("a = '\u00a0\u2028\t😀'\r\nb = 1\r\n")
    ide.replace("1", "2\nc = 3")
    ide.press("Ctrl+S")
    assert path.read_bytes().decode() == "a = '\u00a0\u2028\t😀'\r\nb = 2\r\nc = 3\r\n"

    ide.open("a = '\u2029'\n", "odd.py")
    ide.type("x")
    assert ide.page.document.text == "a = '\u2029'\n"


def test_a_change_on_disk_is_noticed(ide):
    path = ide.open("one\n")
    path.write_text("two\n")
    ide.wait(lambda: ide.editor.text == "two\n")
    ide.type("mine ")
    path.write_text("three\n")
    ide.window.feature(Files).check_disk()
    assert (ide.page.notice.isVisible(), "mine" in ide.editor.text) == (True, True)
    ide.press("Ctrl+S")
    assert (path.read_text(), "not saved" in ide.console) == ("three\n", True)
    ide.page.notice.buttons["Reload"].click()
    assert (ide.editor.text, ide.page.notice.isVisible()) == ("three\n", False)
    ide.press("Ctrl+Z")
    assert "mine" in ide.page.document.text


def test_closing_asks_about_unsaved_text(ide, monkeypatch):
    path = ide.open("one\n")
    ide.type("x")
    ide.answer("Cancel")
    assert not ide.window.close()
    ide.answer("Don't Save")
    ide.press("Ctrl+W")
    assert (ide.page, path.read_text()) == (None, "one\n")

    ide.press("Ctrl+N")
    text, chosen = ide.editor.text, ide.folder / "mine.py"
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(chosen), ""))
    ide.answer("Save")
    assert ide.window.close()
    assert chosen.read_text() == text
    assert list(state_folder().glob("recovery/*/*")) == []


def test_the_project_tree_opens_files_and_bad_ones_give_a_message(ide):
    (ide.folder / "<b>a&b.py").write_text("x = 1\n")
    (ide.folder / "data.bin").write_bytes(b"\0\1")
    ide.workspace.open(ide.folder / "data.bin")
    assert "not a text file" in ide.window.banner.message.text()

    ide.workspace.open(ide.folder)
    tree = ide.window.show_pane("Project")
    ide.wait(lambda: tree.model().rowCount(tree.rootIndex()) == 2)
    tree.clicked.emit(tree.files.index(str(ide.folder / "<b>a&b.py")))
    assert ide.editor.text == "x = 1\n"
    assert ide.window.editors.tabText(0) == "<b>a&&b.py"
    assert "&lt;b&gt;a&amp;b.py" in ide.window.editors.tabToolTip(0)

    ide.workspace.log.warning(LanescopeError("<b>bold</b>"))
    showing = [each for each in ide.window.findChildren(QLabel) if "<b>" in each.text()]
    assert {each.textFormat() for each in showing} == {Qt.TextFormat.PlainText}


def test_theme_layout_settings_and_recent_files_are_remembered(start_ide):
    ide = start_ide()
    path = ide.open("x = 1\n")
    ide.press("F1")
    commands = ide.window.findChild(CommandList)
    QTest.keyClicks(commands.search, "dark th")
    QTest.keyClick(commands.search, Qt.Key.Key_Return)
    assert theme.current() is theme.DARK

    ide.press("Ctrl+,")
    dialog = ide.window.findChild(SettingsDialog)
    dialog.threads.setValue(3)
    dialog.arguments.setText("'open")
    dialog.accept()
    assert "no closing quotation" in dialog.problem.message.text()
    dialog.arguments.setText("'a b' c")
    dialog.accept()
    code = ide.window.workbench.panes["Code"]
    ide.window.workbench.resizeDocks([code], [600], Qt.Orientation.Horizontal)
    ide.wait(lambda: code.width() == 600)
    ide.window.close()
    theme.apply("light")

    later = start_ide()
    assert theme.current() is theme.DARK
    later.window.feature(Start).page.links["smooth.py"].click()
    later.wait(lambda: later.window.workbench.panes["Code"].width() == 600)
    script = later.workspace.runner.describe(path)
    assert (script.threads, script.arguments) == (3, ("a b", "c"))


def test_every_command_has_a_shortcut_of_its_own(ide):
    without = [name for name, action in ide.window.commands.items() if not action.shortcuts()]
    assert without == ["About Lanescope"]
    keys = [key.toString() for action in ide.window.commands.values() for key in action.shortcuts()]
    assert "" not in keys
    assert len(keys) == len(set(keys)) > 50


def test_a_trace_opens_and_exports(ide, monkeypatch):
    script = ide.folder / "op.py"
    script.write_text("first\n  second\n")
    block = {"ph": "X", "name": "a", "ts": 0, "dur": 5, "pid": 1, "tid": 1}
    block["args"] = {"file": str(script), "line": 2}
    (ide.folder / "t.json").write_text(json.dumps([block]))
    ide.workspace.open(ide.folder / "t.json")
    ide.settle()
    assert ide.window.windowTitle() == "t.json - Lanescope"
    enlarged = ide.window.commands["Enlarge the Bottom Pane"]
    assert enlarged.isChecked(), "there is no source to show"
    ide.workspace.selection.go_to_source(ide.recording.kinds[0].site)
    assert (ide.selected_text, "Approximate" in ide.page.remarks.message.text()) == ("second", True)
    assert not enlarged.isChecked()

    saved = ide.folder / "t.lanes"
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(saved), ""))
    ide.press("Ctrl+Alt+S")
    ide.settle()
    before = ide.recording
    ide.workspace.open(saved)
    ide.settle()
    assert ide.recording is not before
    assert ide.recording.lanes[0].durations.tolist() == [5000]


PRIVATE_PHOTO = """\
import halide as hl, numpy as np
pixels = np.frombuffer(b"PRIVATE PIXELS! " * 256, np.uint8).reshape(64, 64).copy()
photo = hl.Buffer(pixels, "photo")
x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
f[x, y] = photo[x, y] // 2
f.realize([64, 64])
"""


def test_pixels_are_saved_only_when_the_box_is_ticked(ide, monkeypatch):
    def saved_images():
        ide.press("Ctrl+Alt+S")
        ide.settle()
        return load(saved)[0].images

    saved = ide.folder / "photo.lanes"
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(saved), ""))
    ide.open(PRIVATE_PHOTO)
    ide.profile()
    assert saved_images() == {}
    ide.press("Ctrl+Alt+I")
    assert saved_images()["photo"].tobytes().startswith(b"PRIVATE PIXELS!")
    ide.profile()
    assert saved_images() == {}


@pytest.mark.parametrize("count", [5, 200])
def test_a_profile_of_many_recordings_opens_at_its_first(ide, count):
    save([Recording(f"size {n}", "cpu") for n in range(count)], ide.folder / "many.lanes")
    shown = []
    ide.workspace.profile_opened.connect(lambda: shown.append(ide.recording.name))
    ide.workspace.open(ide.folder / "many.lanes")
    ide.settle()
    assert (shown, len(ide.workspace.batch)) == (["size 0"], count)


def test_a_profile_opens_with_its_source_and_stays_on_show(start_ide):
    ide = start_ide()
    path, saved = ide.open(SMOOTH), ide.folder / "old.lanes"
    save([ide.profile()], saved)
    ide.replace(".parallel(y)", "")
    ide.profile()  # the script's latest run is now another
    ide.press("Ctrl+Z")
    ide.window.close()

    later = start_ide()
    later.workspace.open(saved)
    later.settle()
    later.wait(lambda: len(later.workspace.history.runs) == 3)
    assert (later.page.path, later.workspace.shown_run.script) == (path, str(saved))
    assert later.window.workbench.panes["Code"].width() > later.window.width() / 4

    later.press("Ctrl+W")
    path.unlink()
    later.workspace.open(saved)
    later.settle()
    assert (later.page.title, later.editor.text) == ("smooth.py (as recorded)", SMOOTH)


def test_every_empty_pane_says_what_to_do(ide):
    ide.open("x = 1\n")
    views = [ide.window.show_pane(title) for title in ide.window.workbench.panes]
    views = [view for view in views if isinstance(view, RecordingView)]
    assert len(views) == 11
    for view in views:
        assert view.is_empty
        assert "F5" in view.message.text() or "click" in view.message.text()


def test_the_panes_keep_their_proportions_as_the_window_changes(ide):
    ide.press("Ctrl+Shift+F12")  # on the welcome page, where the panes have no size yet
    ide.open("x = 1\n")
    code = ide.window.workbench.panes["Code"]
    for width in (1366, 2400, 1100, 1366):
        ide.window.resize(width, 768)
        ide.wait(lambda width=width: ide.window.workbench.width() == width)
        ide.wait(lambda width=width: abs(code.width() / width - 0.345) < 0.01)
