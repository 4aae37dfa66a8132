"""One listing, with each line's share of the time and its Func's colour in the gutter."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from PySide6.QtCore import QEvent, QMargins, QRect, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QHelpEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QTextBlock,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
    QTextLayout,
)
from PySide6.QtWidgets import QApplication, QFrame, QPlainTextEdit, QWidget

from ....profiler.recording import NONE, Listing, Loop
from ....profiler.recording.timeline.steps import Steps
from ....workspace.syntax import LANGUAGES, Lexer
from ... import theme
from ...jobs import SteppedJob
from ...widgets import show_tip
from .pressure import PressureColumns
from .syntax import tokens

_LINES_A_STEP = 1500
_MAP_WIDTH = 9
_LEAST_SHARE = 0.0005  # less would read as 0.0%
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class _Margin(QWidget):
    def __init__(
        self,
        parent: QWidget,
        paint: Callable[[QPainter], None],
        press: Callable[[int], None],
        describe: Callable[[int], str] = lambda y: "",
    ) -> None:
        super().__init__(parent)
        self._paint, self._press, self._describe = paint, press, describe

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (text := self._describe(event.y())):
            show_tip(event.globalPos(), text, self)
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._paint(painter)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._press(round(event.position().y()))


class CodePane(QPlainTextEdit):
    """Lines count from 1. A long listing comes in step by step, and is coloured as it is seen."""

    line_chosen = Signal(int)  # by the user
    line_activated = Signal(int)

    def __init__(self, language: str) -> None:
        super().__init__()
        self.language = language  # a listing's key, "diff", or one of `LANGUAGES`
        self._source: Lexer | None = None
        self.listing = Listing("", "", np.zeros(0, np.int32))
        self.lit = np.zeros(0, bool)
        self._lines: list[str] = []
        self._loaded = 0
        self._colours: list[QColor | None] = []  # for each site
        self._look = 0  # counts changes of theme; a block coloured since holds the same number
        self._quiet = False
        self._job = SteppedJob(self)
        self._gutter = _Margin(self, self._paint_gutter, self._press_gutter)
        self._map = _Margin(self, self._paint_map, self._press_map)
        self.pressure: PressureColumns | None = None
        self.loop_lines = range(0)
        self._units = _Margin(self, self._paint_units, self._press_units, self._describe_units)
        self._heading = _Margin(self, self._paint_heading, lambda y: None)
        self.setReadOnly(True)
        self.setUndoRedoEnabled(False)
        self.setTextInteractionFlags(
            Qt.TextInteractionFlag.TextSelectableByMouse
            | Qt.TextInteractionFlag.TextSelectableByKeyboard
        )
        self.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFont(theme.code_font())
        self.setTabStopDistance(self.fontMetrics().horizontalAdvance("    "))
        self.updateRequest.connect(self._update_gutter)
        self.cursorPositionChanged.connect(self._cursor_moved)
        theme.events().changed.connect(self._restyle)

    @property
    def current_line(self) -> int:
        return self.textCursor().blockNumber() + 1

    def line_text(self, line: int) -> str:
        return self._lines[line - 1] if 1 <= line <= len(self._lines) else ""

    def site_of(self, line: int) -> int:
        return int(self.listing.sites[line - 1]) if 1 <= line <= len(self.listing.sites) else NONE

    def set_listing(self, listing: Listing, site_colours: list[QColor | None]) -> None:
        self.listing, self._colours = listing, site_colours
        self.lit = np.zeros(len(listing.sites), bool)
        self.pressure = PressureColumns(listing.pressure) if listing.pressure else None
        self.loop_lines = range(0)
        # Qt would break lines at these too, and the sites would slip.
        breaks = str.maketrans("\r\u2028\u2029\ufdd0\ufdd1", "     ")
        text = listing.text.replace("\r\n", "\n")
        if "\r" in text or not text.isascii():
            text = text.translate(breaks)
        self._lines, self._loaded = text.removesuffix("\n").split("\n"), 0
        syntax = LANGUAGES.get(self.language)
        self._source = Lexer(text, syntax) if syntax else None
        self._quietly(self.clear)
        self._place_margins()
        self._job.start(self._load(), lambda _: None)

    def set_text(self, text: str) -> None:
        self.set_listing(Listing("", text, np.zeros(0, np.int32)), [])

    def light_up(self, lit: np.ndarray, scroll: bool) -> None:
        """Scrolls to the costliest lit line, unless one is in sight."""
        self.lit = lit
        lines = np.flatnonzero(lit)
        if scroll and len(lines) and not any(self._is_lit(b) for b, _ in self._visible()):
            shares = self.listing.shares
            self.scroll_to(int(lines[0 if shares is None else shares[lines].argmax()]) + 1)
        self.viewport().update()
        self._map.update()

    def show_loop(self, loop: Loop) -> None:
        """Marks its lines, and brings its start to the top."""
        if loop.code_lines:
            first, last = loop.code_lines
            self.loop_lines = range(first, last + 1)
            self.scroll_past(max(first - 2, 0))
        if self.pressure:
            self.pressure.limiting = loop.lanes
        self._update_gutter()

    def scroll_past(self, lines: int) -> None:
        self._load_up_to(lines + 200)
        self.verticalScrollBar().setValue(lines)

    def scroll_to(self, line: int) -> None:
        self._load_up_to(line + 100)
        bar = self.verticalScrollBar()
        bar.setValue(line - 1 - bar.pageStep() // 2)

    def select_line(self, line: int) -> None:
        line = min(max(line, 1), len(self._lines))
        self._load_up_to(line + 100)
        block = self.document().findBlockByNumber(line - 1)
        cursor = QTextCursor(block)
        cursor.movePosition(QTextCursor.MoveOperation.EndOfBlock)
        indent = len(block.text()) - len(block.text().lstrip())
        cursor.setPosition(block.position() + indent, QTextCursor.MoveMode.KeepAnchor)
        in_sight = any(seen == block for seen, _ in list(self._visible())[:-1])
        self._quietly(lambda: self.setTextCursor(cursor))
        if not in_sight:
            self.centerCursor()
        self.horizontalScrollBar().setValue(0)

    def find_text(self, text: str, forwards: bool = True) -> bool:
        self._load_up_to(len(self._lines))
        flags = QTextDocument.FindFlag(0) if forwards else QTextDocument.FindFlag.FindBackward
        end = QTextCursor(self.document())
        if not forwards:
            end.movePosition(QTextCursor.MoveOperation.End)
        for start in (self.textCursor(), end):
            if not (found := self.document().find(text, start, flags)).isNull():
                self.setTextCursor(found)
                return True
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        look, cursor = theme.current(), self.textCursor()
        for block, _ in list(self._visible()):
            if block.userState() != self._look:
                self._colour(block)
        with QPainter(self.viewport()) as painter:
            for block, box in self._visible():
                if self._is_lit(block):
                    painter.fillRect(box, look.linked)
                elif block == cursor.block() and self.hasFocus():
                    painter.fillRect(box, look.stripe)
        super().paintEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._place_margins()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        if event.button() == Qt.MouseButton.LeftButton:
            self.line_chosen.emit(self.current_line)  # the cursor may have been there already

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        super().mouseDoubleClickEvent(event)
        self.line_activated.emit(self.current_line)

    def _load(self) -> Steps[None]:
        while self._loaded < len(self._lines):
            self._load_up_to(self._loaded + _LINES_A_STEP)
            yield _LINES_A_STEP

    def _load_up_to(self, line: int) -> None:
        if lines := self._lines[self._loaded : line]:
            text = "\n".join(lines)
            if self._loaded:
                end = QTextCursor(self.document())
                end.movePosition(QTextCursor.MoveOperation.End)
                self._quietly(lambda: end.insertText("\n" + text))
            else:
                self._quietly(lambda: self.setPlainText(text))
            self._loaded += len(lines)

    def _quietly(self, action: Callable[[], object]) -> None:
        self._quiet = True
        try:
            action()
        finally:
            self._quiet = False

    def _cursor_moved(self) -> None:
        self.viewport().update()
        if not self._quiet:
            self.line_chosen.emit(self.current_line)

    def _restyle(self) -> None:
        self._look += 1
        self.viewport().update()

    def _tokens(self, block: QTextBlock) -> Iterator[tuple[int, int, str]]:
        """A comment or a string in source text may have begun on an earlier line."""
        if self._source is None:
            return tokens(self.language, block.text())
        start = self._source.offset(block.blockNumber() + 1)
        found = self._source.tokens(start, start + len(block.text()))
        return ((each.start - start, each.end - each.start, each.kind) for each in found)

    def _colour(self, block: QTextBlock) -> None:
        ranges = []
        for start, length, colour in self._tokens(block):
            part, style = QTextLayout.FormatRange(), QTextCharFormat()
            style.setForeground(QColor(getattr(theme.current(), colour)))
            part.start, part.length, part.format = start, length, style
            ranges.append(part)
        block.setUserState(self._look)
        block.layout().setFormats(ranges)
        self.document().markContentsDirty(block.position(), block.length())

    def _is_lit(self, block: QTextBlock) -> bool:
        return block.blockNumber() < len(self.lit) and bool(self.lit[block.blockNumber()])

    def _visible(self) -> Iterator[tuple[QTextBlock, QRect]]:
        block = self.firstVisibleBlock()
        top = self.blockBoundingGeometry(block).translated(self.contentOffset()).top()
        while block.isValid() and top < self.viewport().height():
            height = self.blockBoundingRect(block).height()
            line = min(round(height), self.fontMetrics().lineSpacing() + 1)
            yield block, QRect(0, round(top), self.viewport().width(), line)
            block, top = block.next(), top + height

    def _share_width(self) -> int:
        has_shares = self.listing.shares is not None
        return self.fontMetrics().horizontalAdvance("00.0%") + 12 if has_shares else 0

    def _place_margins(self) -> None:
        digits = self.fontMetrics().horizontalAdvance(str(max(len(self._lines), 99)))
        width = 0 if self.language == "diff" else digits + self._share_width() + 18
        units = self.pressure.fit(self.width()) if self.pressure else 0
        margins = QMargins(width, self._header_height(), units + _MAP_WIDTH, 0)
        if self.viewportMargins() != margins:
            self.setViewportMargins(margins)
        text = self.viewport().geometry()
        self._gutter.setGeometry(0, text.top(), width, text.height())
        self._units.setGeometry(text.right() + 1, 0, units, text.bottom() + 1)
        self._heading.setGeometry(0, 0, text.right() + 1, text.top())
        self._map.setGeometry(text.right() + 1 + units, text.top(), _MAP_WIDTH, text.height())
        self._map.update()

    def _update_gutter(self) -> None:
        self._gutter.update()
        self._units.update()

    def _header_height(self) -> int:
        return round(1.5 * self.fontMetrics().height()) if self.pressure else 0

    def _line_at(self, y: int) -> int:
        """0 where there is none."""
        found = (block for block, box in self._visible() if box.top() <= y <= box.bottom())
        return next((block.blockNumber() + 1 for block in found), 0)

    def _paint_heading(self, painter: QPainter) -> None:
        painter.fillRect(self._heading.rect(), theme.current().window)
        painter.setPen(theme.current().muted)
        painter.setFont(QApplication.font())
        painter.drawText(
            self._heading.rect().adjusted(0, 0, -8, 0), _RIGHT, "Pressure on each unit"
        )

    def _paint_units(self, painter: QPainter) -> None:
        if self.pressure:
            lines = ((block.blockNumber() + 1, box) for block, box in self._visible())
            self.pressure.paint(painter, self._units.rect(), self._header_height(), lines)

    def _describe_units(self, y: int) -> str:
        if self.pressure is None or y < self._header_height():
            return "Load, Store, Integer, Branch, Vector, vector Transfer and Divide units"
        return self.pressure.describe(self._line_at(y - self._header_height()))

    def _press_units(self, y: int) -> None:
        self._press_gutter(y - self._header_height())

    def _paint_gutter(self, painter: QPainter) -> None:
        look, width, shares = theme.current(), self._gutter.width(), self.listing.shares
        painter.fillRect(self._gutter.rect(), look.base)
        room = self._share_width()
        most = max(float(shares.max(initial=0.0)), 1e-9) if shares is not None else 1.0
        for block, box in self._visible():
            line, site = block.blockNumber(), self.site_of(block.blockNumber() + 1)
            colour = self._colours[site] if site >= 0 else None
            if colour is not None:
                painter.fillRect(width - 5, box.top(), 4, box.height(), colour)
            painter.setPen(look.accent if line + 1 in self.loop_lines else look.muted)
            painter.drawText(QRect(0, box.top(), width - 11, box.height()), _RIGHT, str(line + 1))
            if shares is not None and line < len(shares) and shares[line] >= _LEAST_SHARE:
                bar = max(1, round(room * shares[line] / most))
                fill = theme.mix(colour or look.internal, look.base, 0.5)
                painter.fillRect(0, box.top() + 1, bar, box.height() - 2, fill)
                painter.setPen(look.text)
                text = f"{shares[line]:.1%}" if shares[line] < 0.9995 else "100%"
                painter.drawText(QRect(0, box.top(), room - 4, box.height()), _RIGHT, text)

    def _paint_map(self, painter: QPainter) -> None:
        """The whole listing from top to bottom: where its time goes, and which lines are lit."""
        look, height, count = theme.current(), self._map.height(), len(self._lines)
        painter.fillRect(self._map.rect(), look.base)
        if count <= self.verticalScrollBar().pageStep():
            return
        thickness = max(2, height // count)
        if (shares := self.listing.shares) is not None and shares.any():
            rows = np.bincount(np.arange(len(shares)) * height // count, np.nan_to_num(shares))
            for y in np.flatnonzero(rows >= _LEAST_SHARE).tolist():
                colour = theme.mix(look.base, look.error, 0.25 + 0.75 * rows[y] / rows.max())
                painter.fillRect(5, y, 4, thickness, colour)
        for y in set((np.flatnonzero(self.lit) * height // count).tolist()):
            painter.fillRect(0, y, 4, thickness, look.warning)

    def _press_gutter(self, y: int) -> None:
        if line := self._line_at(y):
            self.select_line(line)
            self.line_chosen.emit(self.current_line)

    def _press_map(self, y: int) -> None:
        self.scroll_to(y * len(self._lines) // max(self._map.height(), 1) + 1)
