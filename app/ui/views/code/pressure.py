"""The margin of the assembly that shows how long each instruction holds each unit."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QFont, QPainter

from ....profiler.recording import Pressure
from ... import theme

_NARROW, _WIDE = 9, 32  # pixels of a column: one with bars, and one with figures
_LETTERS = {"Vector transfer": "T", "Integer divide": "D", "Vector divide": "D"}


class PressureColumns:
    def __init__(self, pressure: Pressure) -> None:
        self._units = pressure.units
        self._cycles = dict(zip(pressure.lines.tolist(), pressure.cycles.tolist(), strict=True))
        self._column = _NARROW
        self.limiting: Collection[str] = ()

    def fit(self, room: int) -> int:
        """Returns the width that it takes of a pane with so much room."""
        self._column = _WIDE if _WIDE * len(self._units) < room / 2 else _NARROW
        return self._column * len(self._units) + 2

    def describe(self, line: int) -> str:
        pairs = zip(self._units, self._cycles.get(line, ()), strict=False)
        held = [f"{unit}: {cycles:.2f}" for unit, cycles in pairs if cycles >= 0.005]
        return "\n".join(["Cycles on each unit, each time that it runs", *held]) if held else ""

    def paint(
        self, painter: QPainter, area: QRect, header: int, lines: Iterable[tuple[int, QRect]]
    ) -> None:
        """Each of `lines` has its number, and its box below the header."""
        look, width, centre = theme.current(), self._column, Qt.AlignmentFlag.AlignCenter
        font = QFont(painter.font())
        font.setPointSizeF(font.pointSizeF() * 0.8)
        painter.setFont(font)
        painter.fillRect(area, look.base)
        painter.fillRect(0, 0, area.width(), header, look.window)
        letters = [_LETTERS.get(unit, unit[:1]) for unit in self._units]
        for at, unit in enumerate(self._units):
            left, is_limit = 2 + at * width, unit in self.limiting
            if at == 0 or letters[at - 1] != letters[at]:
                painter.fillRect(left - 1, 0, 1, area.height(), look.border)
            painter.setPen(look.warning if is_limit else look.muted)
            number = "".join(re.findall(r"\d", unit)[:1])
            painter.drawText(QRect(left, 0, width, header // 2 + 1), centre, letters[at])
            painter.drawText(QRect(left, header // 2, width, header // 2), centre, number)
        for line, box in lines:
            for at, cycles in enumerate(self._cycles.get(line, ())):
                if cycles < 0.005:
                    continue
                cell = QRect(2 + at * width, header + box.top() + 1, width - 1, box.height() - 2)
                colour = look.warning if self._units[at] in self.limiting else look.accent
                if width == _WIDE:
                    painter.fillRect(
                        cell, theme.mix(look.base, colour, 0.12 + 0.3 * min(cycles, 1))
                    )
                    painter.setPen(look.text)
                    painter.drawText(cell, centre, f"{cycles:.2f}"[:4])
                else:
                    empty = round(cell.height() * (1 - min(cycles, 1)))
                    painter.fillRect(cell.adjusted(0, min(empty, cell.height() - 1), 0, 0), colour)
