"""Drives the main window as a user would."""

import textwrap

import numpy as np
from lanescope.profiler.recording.timeline.index import BlockRef
from lanescope.ui.features import FEATURES
from lanescope.ui.features.messages import Messages
from lanescope.ui.window import MainWindow
from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QContextMenuEvent, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

PATIENCE = 180_000  # milliseconds: only a hang should use it up

SMOOTH = """\
import halide as hl
import numpy as np

pixels = hl.Buffer(np.arange(66 * 258, dtype=np.float32).reshape(66, 258))
x, y = hl.Var("x"), hl.Var("y")
root = hl.Func("root")
root[x, y] = hl.sqrt(pixels[x, y])
pairs = hl.Func("pairs")
pairs[x, y] = root[x, y] + root[x + 1, y]
pairs.vectorize(x, 8).parallel(y)
root.compute_at(pairs, y).vectorize(x, 8, hl.TailStrategy.GuardWithIf)
pairs.realize([256, 64])
"""


class Ide:
    def __init__(self, qtbot, folder):
        self.qtbot, self.folder = qtbot, folder
        self.window = MainWindow(FEATURES)
        self.workspace = self.window.workspace
        self.window.resize(1366, 768)
        self.window.show()
        self.window.activateWindow()
        self.wait(self.window.isActiveWindow)

    @property
    def page(self):
        return self.window.editors.page

    @property
    def editor(self):
        return self.page.editor

    @property
    def recording(self):
        return self.workspace.selection.recording

    @property
    def console(self):
        console = self.window.feature(Messages).console
        console.flush()
        return console.toPlainText()

    @property
    def selected_text(self):
        return self.editor.textCursor().selectedText()

    def marked(self, layer):
        """The texts that the editor marks as "error", "linked", "found" or "brackets"."""
        return [cursor.selectedText() for cursor, _ in self.editor._marks[layer]]

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE)

    def open(self, text, name="smooth.py", runs=3):
        path = self.folder / name
        path.write_bytes(textwrap.dedent(text).encode())
        self.workspace.change_settings(path, runs=runs)
        self.workspace.open(path)
        QApplication.processEvents()
        return path

    def press(self, keys):
        QTest.keySequence(self._focused(), QKeySequence(keys))
        QApplication.processEvents()

    def type(self, text):
        for character in text:
            if character == "\n":
                QTest.keyClick(self._focused(), Qt.Key.Key_Return)
            else:
                QTest.keyClicks(self._focused(), character)
            QApplication.processEvents()

    def select(self, text):
        """Selects the first place where the editor has `text`."""
        self.editor.go_to_line(1)
        assert self.editor.find(text)
        self.editor.setFocus()

    def replace(self, old, new):
        self.select(old)
        self.editor.insertPlainText(new)

    def settle(self):
        self.wait(lambda: not self.workspace.tasks.active)

    def profile(self):
        before = self.recording
        self.press("F5")
        self.settle()
        assert self.recording is not before, self.console
        return self.recording

    def right_click(self, widget, point):
        reason = QContextMenuEvent.Reason.Mouse
        QApplication.sendEvent(widget, QContextMenuEvent(reason, point, widget.mapToGlobal(point)))
        return QApplication.activePopupWidget()

    def right_click_block(self, wanted):
        """Opens the menu of the longest block whose kind is wanted."""
        timeline = self.window.workbench.panes["Parallel Analysis"].content
        self.wait(lambda: timeline.is_ready)
        fits = np.array([bool(wanted(kind)) for kind in self.recording.kinds])
        _, lane, index = max(
            (int(lane.durations[index]), number, int(index))
            for number, lane in enumerate(self.recording.lanes)
            for index in np.flatnonzero(fits[lane.kinds])
        )
        timeline.canvas.reveal(BlockRef(lane, index))
        centre = timeline.canvas.rectangle_of(BlockRef(lane, index)).center()
        return self.right_click(timeline.canvas.viewport(), centre)

    def selected_code(self):
        code = self.window.workbench.panes["Code"].content
        return code.tabs.tabText(
            code.tabs.currentIndex()
        ), code.current_pane.textCursor().selectedText()

    def choose(self, menu, title):
        action = next(each for each in menu.actions() if each.text().startswith(title))
        assert action.isEnabled()
        action.trigger()
        while popup := QApplication.activePopupWidget():
            popup.close()

    def on_dialog(self, act):
        """Has `act` called with the next modal dialog."""

        def poll():
            if dialog := QApplication.activeModalWidget():
                act(dialog)
            else:
                QTimer.singleShot(5, self.window, poll)

        QTimer.singleShot(0, self.window, poll)

    def answer(self, title):
        self.on_dialog(lambda box: next(b for b in box.buttons() if title in b.text()).click())

    def close(self):
        self.window.shut_down()
        self.window.close()
        self.window.deleteLater()

    def _focused(self):
        if not self.window.isActiveWindow() and not QApplication.activeModalWidget():
            self.window.activateWindow()
            self.wait(self.window.isActiveWindow)
        return QApplication.focusWidget() or self.window
