"""Asks where to save what a view exports, and reports a failure."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import PurePath

from PySide6.QtCore import QBuffer, Qt
from PySide6.QtGui import QImage, QImageWriter
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from ...base.errors import LanescopeError
from ...base.files import write_atomically


def save_as(parent: QWidget, title: str, name: str, content: Callable[[], bytes]) -> None:
    """`name` is the suggested file name, and gives the file type."""
    name = re.sub(r"[^\w.-]+", "-", name)
    suffix = PurePath(name).suffix
    path, _ = QFileDialog.getSaveFileName(parent, title, name, f"{suffix[1:].upper()} (*{suffix})")
    if not path:
        return
    try:
        write_atomically(path, content())
    except LanescopeError as error:
        box = QMessageBox(QMessageBox.Icon.Warning, title, str(error), parent=parent)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.open()


def png_bytes(image: QImage) -> bytes:
    buffer = QBuffer()
    QImageWriter(buffer, b"png").write(image)
    return bytes(buffer.data().data())
