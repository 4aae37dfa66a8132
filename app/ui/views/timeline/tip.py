"""The tip that follows the pointer."""

from __future__ import annotations

from PySide6.QtCore import QPoint, QRect, QSize, Qt
from PySide6.QtWidgets import QLabel, QWidget

_GAP = 14  # pixels from the pointer


class PointerTip(QLabel):
    """Near a screen's edge Qt's own tip slides under the pointer, where it takes the clicks."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.ToolTip | Qt.WindowType.WindowTransparentForInput)
        self.setObjectName("hint")
        self.setTextFormat(Qt.TextFormat.RichText)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)

    def show_at(self, pointer: QPoint, text: str) -> None:
        """`pointer` is on the screen. With no text, it hides."""
        if text:
            self.setText(f'<div style="white-space:nowrap">{text}</div>')
            self.adjustSize()
            screen = self.screen().virtualSiblingAt(pointer) or self.screen()
            self.move(place_beside(pointer, self.size(), screen.availableGeometry()))
        self.setVisible(bool(text))


def place_beside(pointer: QPoint, size: QSize, screen: QRect) -> QPoint:
    """To the right or the left of the pointer, even where that runs off the screen."""
    left, right = pointer.x() - screen.left(), screen.right() - pointer.x()
    is_right = right >= size.width() + _GAP or right >= left
    x = pointer.x() + (_GAP if is_right else -_GAP - size.width())
    return QPoint(x, max(min(pointer.y() + _GAP, screen.bottom() - size.height()), screen.top()))
