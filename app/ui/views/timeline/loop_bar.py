"""The row above a simulation's lanes: which loop is on show, and its verdict."""

from __future__ import annotations

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSizePolicy, QWidget

from ....profiler.recording import Recording
from ....workspace.selection import Selection
from ...controls import picker, swatch, tight_column, tool_row
from ...widgets import label
from .state import TimelineState


class LoopBar(QWidget):
    def __init__(self, state: TimelineState, selection: Selection) -> None:
        super().__init__()
        self._state, self._selection = state, selection
        self.loops = picker("The hot loops. Choosing one goes there.")
        self.loops.activated.connect(selection.choose_loop)
        self.verdict = label()
        self.verdict.setWordWrap(True)
        self.verdict.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.layouts = picker("A lane for each unit, or a row for each instruction")
        self.layouts.addItems(["Units", "Instructions"])
        tight_column(self, tool_row(self.loops, self.verdict, self.layouts, grow=1))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.hide()

    def fill(self, recording: Recording) -> None:
        self.loops.clear()
        for number, loop in enumerate(recording.loops, 1):
            self.loops.addItem(f"Loop {number}: {loop.func}, {loop.share:.0%}")
            if colour := self._state.func_colours.get(loop.func):
                self.loops.setItemIcon(number - 1, swatch(colour))
        if recording.loops:
            self.loops.setCurrentIndex(self._state.loop or 0)
            self.verdict.setText(recording.loops[self._state.loop or 0].verdict)
