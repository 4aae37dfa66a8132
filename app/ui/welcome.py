"""The first thing that a new user sees."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QRect, QSize, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPalette, QResizeEvent, QShowEvent
from PySide6.QtWidgets import (
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from ..profiler.target_table import DEFAULT_TARGET
from ..workspace import examples
from ..workspace.preferences import Preferences
from . import theme
from .icons import icon
from .widgets import label, plain_tip, plain_title

_SIDE_WIDTH = 230
_CARD_WIDTH = 230


class Card(QPushButton):
    def __init__(self, sample: examples.Example) -> None:
        super().__init__()
        self.sample = sample
        self.setObjectName("card")
        self.setAccessibleName(f"Profile {sample.name}")
        self.setToolTip(plain_tip(sample.summary))
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAutoDefault(True)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(_CARD_WIDTH, self.fontMetrics().lineSpacing() * 4 + 24)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        colours, line = theme.current(), self.fontMetrics().lineSpacing()
        area = self.rect().adjusted(12, 10, -10, -10)
        with QPainter(self) as painter:
            icon("run").paint(painter, QRect(area.right() - 14, area.top(), 14, line))
            painter.setPen(QColor(colours.muted))
            if self.sample.target != DEFAULT_TARGET:
                painter.drawText(
                    area.adjusted(0, 0, -20, 0), Qt.AlignmentFlag.AlignRight, self.sample.target
                )
            summary = QRect(area.left(), area.top() + line + 4, area.width(), line * 3)
            room = int(area.width() * 2.6)
            text = self.fontMetrics().elidedText(
                self.sample.summary, Qt.TextElideMode.ElideRight, room
            )
            painter.drawText(summary, Qt.TextFlag.TextWordWrap, text)
            font = self.font()
            font.setBold(True)
            painter.setFont(font)
            painter.setPen(QColor(colours.text))
            painter.drawText(area, Qt.AlignmentFlag.AlignTop, self.sample.name)


class WelcomePage(QScrollArea):
    example_chosen = Signal(object)
    template_chosen = Signal(object)
    paths_chosen = Signal(object)
    open_requested = Signal()
    folder_requested = Signal()

    def __init__(self, preferences: Preferences) -> None:
        super().__init__(widgetResizable=True)
        self._preferences = preferences
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setBackgroundRole(QPalette.ColorRole.Base)
        self.cards: list[Card] = []
        self.links: dict[str, QPushButton] = {}
        self._grid = QGridLayout()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if not event.spontaneous():
            self._build()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._arrange_cards()

    def _build(self) -> None:
        self.links, self._grid = {}, QGridLayout()
        self._grid.setSpacing(10)
        self.cards = [Card(sample) for sample in examples.examples()]
        for card in self.cards:
            card.clicked.connect(partial(self._choose, card.sample.path))
        main = QVBoxLayout()
        main.setSpacing(6)
        main.addWidget(label("Click an example to profile it", bold=True, scale=1.15))
        main.addWidget(label("It opens as your own copy, so change it freely.", muted=True))
        main.addSpacing(6)
        main.addLayout(self._grid)
        main.addStretch()

        body = QWidget()
        body.setMaximumWidth(1400)
        columns = QHBoxLayout(body)
        columns.setContentsMargins(32, 28, 32, 20)
        columns.setSpacing(28)
        columns.addWidget(self._side())
        columns.addLayout(main, 1)
        self.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self.setWidget(body)
        self._arrange_cards()

    def _side(self) -> QWidget:
        side = QWidget()
        side.setFixedWidth(_SIDE_WIDTH)
        column = QVBoxLayout(side)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)

        def heading(text: str) -> None:
            column.addSpacing(22)
            column.addWidget(label(text, bold=True))
            column.addSpacing(4)

        def link(text: str, icon_name: str, tip: str, on_click: Callable[[], object]) -> None:
            shown = self.fontMetrics().elidedText(
                text, Qt.TextElideMode.ElideMiddle, _SIDE_WIDTH - 30
            )
            button = self.links[text] = QPushButton(icon(icon_name), " " + plain_title(shown))
            button.setObjectName("link")
            button.setToolTip(plain_tip(tip))
            button.setCursor(Qt.CursorShape.PointingHandCursor)
            button.clicked.connect(lambda: on_click())
            column.addWidget(button)

        logo, title = label(), QHBoxLayout()
        logo.setPixmap(icon("app").pixmap(QSize(32, 32), self.devicePixelRatio()))
        title.setSpacing(10)
        title.addWidget(logo)
        title.addWidget(label("Lanescope", scale=2, bold=True), 1)
        column.addLayout(title)
        column.addSpacing(6)
        column.addWidget(label("See why a pipeline is slow.", muted=True))
        heading("Open")
        link("Program, profile or trace…", "file", "Ctrl+O", self.open_requested.emit)
        link("Folder…", "folder", "Ctrl+Shift+O", self.folder_requested.emit)
        if last := [path for path in self._preferences.paths("open") if path.exists()]:
            names = "\n".join(map(str, last))
            link("Where you left off", "next", names, partial(self.paths_chosen.emit, last))
        heading("New pipeline")
        for path, summary, _ in examples.templates():
            name = path.stem.partition("_")[2].replace("_", " ").capitalize()
            name += " in C++" if path.suffix == ".cpp" else ""
            link(name, "new", summary, partial(self.template_chosen.emit, path))
        heading("Recent")
        recent = [path for path in self._preferences.paths("recent") if path.exists()][:8]
        for path in recent:
            kind = "folder" if path.is_dir() else "file"
            link(path.name, kind, str(path), partial(self.paths_chosen.emit, [path]))
        if not recent:
            column.addWidget(label("What you open is listed here.", muted=True))
        column.addStretch()
        return side

    def _choose(self, example: Path, *_: object) -> None:
        self.example_chosen.emit(example)

    def _arrange_cards(self) -> None:
        across = min(max((self.width() - _SIDE_WIDTH - 100) // _CARD_WIDTH, 1), 4)
        for card in self.cards:
            self._grid.removeWidget(card)
        for index, card in enumerate(self.cards):
            self._grid.addWidget(card, *divmod(index, across))
