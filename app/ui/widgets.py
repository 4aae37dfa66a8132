"""Small parts that the window is built from. None of them reads its text as markup."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import QObject, QPoint, QSize, Qt, QTimer
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QLabel,
    QMessageBox,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QToolTip,
    QWidget,
)

from . import theme
from .icons import icon


def label(text: str = "", *, muted: bool = False, scale: float = 1, bold: bool = False) -> QLabel:
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText)
    if muted:
        widget.setForegroundRole(QPalette.ColorRole.PlaceholderText)
    if bold or scale != 1:
        font = widget.font()
        font.setPointSizeF(font.pointSizeF() * scale)
        font.setBold(bold)
        widget.setFont(font)
    return widget


def tool_button(text: str, on_click: Callable[[], object], icon_name: str = "") -> QToolButton:
    """With an icon, the text becomes the tip."""
    button = QToolButton(autoRaise=True)
    button.setText(text)
    if icon_name:
        button.setIcon(icon(icon_name))
        button.setToolTip(text)
    button.clicked.connect(lambda: on_click())
    return button


def plain_tip(text: str) -> str:
    """Tips guess whether they hold markup, so make it markup that shows the text as it is."""
    return f"<p style='white-space:pre-wrap'>{html.escape(text)}</p>" if text else ""


def show_tip(place: QPoint, text: str, widget: QWidget) -> None:
    QToolTip.showText(place, plain_tip(text), widget)


def plain_title(text: str) -> str:
    """For menus, tabs and buttons, where & marks a shortcut."""
    return text.replace("&", "&&")


def paint_advice(widget: QWidget, advice: str) -> None:
    """Fills an empty pane with what to do. Call it from `paintEvent`."""
    with QPainter(widget) as painter:
        painter.fillRect(widget.rect(), QColor(theme.current().base))
        painter.setPen(QColor(theme.current().muted))
        centred = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
        painter.drawText(widget.rect().adjusted(12, 12, -12, -12), centred, advice)


def one_shot(parent: QObject, milliseconds: int, on_timeout: Callable[[], object]) -> QTimer:
    timer = QTimer(parent, singleShot=True, interval=milliseconds)
    timer.timeout.connect(on_timeout)
    return timer


def ask(parent: QWidget, question: str, detail: str, *choices: str) -> str | None:
    """The choice that the user made; None for Cancel. The first choice is the default."""
    box = QMessageBox(
        QMessageBox.Icon.NoIcon, "Lanescope", f"{question}\n\n{detail}", parent=parent
    )
    box.setTextFormat(Qt.TextFormat.PlainText)
    buttons = [box.addButton(choice, QMessageBox.ButtonRole.AcceptRole) for choice in choices]
    box.addButton(QMessageBox.StandardButton.Cancel)
    box.setDefaultButton(buttons[0])
    box.exec()
    box.deleteLater()
    chosen = box.clickedButton()
    return next((text for text, each in zip(choices, buttons, strict=True) if each is chosen), None)


class ElidedLabel(QLabel):
    """Takes the room that is left in a row. Its tip has the whole of a text that does not fit."""

    def __init__(self, side: Qt.AlignmentFlag = Qt.AlignmentFlag.AlignRight) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setAlignment(side | Qt.AlignmentFlag.AlignVCenter)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)

    def sizeHint(self) -> QSize:
        return QSize(1, self.fontMetrics().height())

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, area.width())
        self.setToolTip(plain_tip(self.text()) if text != self.text() else "")
        with QPainter(self) as painter:
            painter.drawText(area, self.alignment(), text)


class Banner(QFrame):
    """A message across the top of something, with buttons that act on it."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.message = label()
        self.message.setWordWrap(True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.buttons: dict[str, QPushButton] = {}
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(10, 3, 4, 3)
        self._row.addWidget(self.message, 1)
        self._row.addWidget(tool_button("Dismiss", self.hide, "close"))
        self.hide()

    def show_message(
        self, text: str, tone: str, choices: Mapping[str, Callable[[], object]] | None = None
    ) -> None:
        """`tone` is "note", "warning" or "error"."""
        self.message.setText("\n".join(text[:600].splitlines()[:4]))
        for button in self.buttons.values():
            button.hide()
            button.deleteLater()
        self.buttons = {}
        for title, action in (choices or {}).items():
            self.buttons[title] = QPushButton(title)
            self.buttons[title].clicked.connect(partial(_without_arguments, action))
            self._row.insertWidget(self._row.count() - 1, self.buttons[title])
        self.setProperty("tone", tone)
        self.style().polish(self)
        self.show()


def _without_arguments(action: Callable[[], object], *_: object) -> None:
    action()
