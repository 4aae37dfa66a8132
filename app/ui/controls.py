"""Makers of the controls, rows and menus that the panes have in common."""

from __future__ import annotations

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPalette, QPixmap
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QMenu,
    QTextBrowser,
    QVBoxLayout,
    QWidget,
)

from .icons import icon
from .widgets import ElidedLabel


def check_box(text: str, tip: str, on_toggle: Callable[[bool], object]) -> QCheckBox:
    box = QCheckBox(text)
    box.setToolTip(tip)
    box.toggled.connect(on_toggle)
    return box


def picker(purpose: str) -> QComboBox:
    box = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
    box.setToolTip(purpose)
    box.setAccessibleName(purpose)
    box.setMinimumWidth(64)
    box.setMaximumWidth(260)
    return box


def status_label() -> QLabel:
    """Quiet text that takes what room is left, and never widens its pane."""
    status = ElidedLabel(Qt.AlignmentFlag.AlignLeft)
    status.setForegroundRole(QPalette.ColorRole.PlaceholderText)
    return status


def text_field(icon_name: str, placeholder: str, tip: str) -> QLineEdit:
    field = QLineEdit(placeholderText=placeholder, clearButtonEnabled=True)
    field.addAction(icon(icon_name), QLineEdit.ActionPosition.LeadingPosition)
    field.setAccessibleName(placeholder)
    field.setToolTip(tip)
    field.setMinimumWidth(70)
    field.setMaximumWidth(170)
    return field


def tight_column(parent: QWidget, *widgets: QWidget) -> QVBoxLayout:
    """One above the other, with no margins or gaps."""
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(0)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def tool_row(*items: QWidget | None, grow: int | None = None) -> QWidget:
    """Controls side by side. Spare room goes to each None, or to the item numbered `grow`."""
    row = QWidget()
    layout = QHBoxLayout(row)
    layout.setContentsMargins(6, 3, 6, 3)
    layout.setSpacing(5)
    for number, item in enumerate(items):
        if item is None:
            layout.addStretch()
        else:
            layout.addWidget(item, int(number == grow))
    return row


class RichTextPane(QTextBrowser):
    """Its links go nowhere by themselves: connect `anchorClicked`."""

    def __init__(self) -> None:
        super().__init__(openLinks=False)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.document().setDocumentMargin(8)
        self._markup = ""

    def show_text(self, markup: str) -> None:
        """As `setHtml`, but the reader keeps their place."""
        if markup != self._markup:
            self._markup, place = markup, self.verticalScrollBar().value()
            self.setHtml(markup)
            self.verticalScrollBar().setValue(place)


def popup_menu(parent: QWidget) -> QMenu:
    menu = QMenu(parent)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return menu


def add_item(menu: QMenu, text: str, action: Callable[[], object], enabled: bool = True) -> None:
    item = menu.addAction(text)
    item.setEnabled(enabled)
    item.triggered.connect(lambda: action())


def swatch(colour: QColor) -> QIcon:
    pixmap = QPixmap(32, 32)
    pixmap.fill(colour)
    result = QIcon(pixmap)
    result.addPixmap(pixmap, QIcon.Mode.Selected)  # or a selected row would tint it
    return result
