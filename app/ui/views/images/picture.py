"""A picture to zoom and pan, which shows each pixel's values once they fit."""

from __future__ import annotations

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent

from ... import theme
from .planes import format_value

_MOST_ELONGATED = 40  # a thinner picture is stretched, or it would be a hairline


class ImageCanvas(pg.GraphicsView):
    pointed = Signal(int, int)  # x and y; negative off the picture

    def __init__(self) -> None:
        super().__init__()
        self.values = np.zeros((0, 0, 1))
        self.pixels = np.zeros((0, 0, 3), np.uint8)
        self.box = pg.ViewBox(invertY=True, enableMenu=False, defaultPadding=0.01)
        self._item = pg.ImageItem(axisOrder="row-major")
        self.box.addItem(self._item)
        self.setCentralItem(self.box)
        self.setMinimumSize(120, 60)
        self.setViewportUpdateMode(self.ViewportUpdateMode.FullViewportUpdate)
        self.setAccessibleName("Image")

    def show_pixels(self, values: np.ndarray, pixels: np.ndarray) -> None:
        """Keeps the zoom where the size is the same."""
        resized = pixels.shape[:2] != self.pixels.shape[:2]
        self.values, self.pixels = values, pixels
        self.setBackground(theme.current().window)
        self._item.setImage(
            pixels[:, :, 0] if pixels.shape[2] == 1 else pixels, autoLevels=False, levels=None
        )
        if resized:
            height, width = pixels.shape[:2]
            self.box.setAspectLocked(max(width / height, height / width) <= _MOST_ELONGATED)
            self.fit()

    def fit(self) -> None:
        self.box.enableAutoRange()

    def zoom(self, factor: float) -> None:
        self.box.scaleBy((1 / factor, 1 / factor))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        point = self.box.mapSceneToView(self.mapToScene(event.position().toPoint()))
        height, width = self.values.shape[:2]
        inside = 0 <= point.x() < width and 0 <= point.y() < height
        self.pointed.emit(*((int(point.x()), int(point.y())) if inside else (-1, -1)))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.fit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        factors = {Qt.Key.Key_W: 1.5, Qt.Key.Key_S: 1 / 1.5}
        if event.key() in factors:
            self.zoom(factors[Qt.Key(event.key())])
        elif event.key() in (Qt.Key.Key_F, Qt.Key.Key_Home):
            self.fit()
        else:
            event.ignore()

    def paintEvent(self, event: QPaintEvent) -> None:
        (left, right), (top, bottom) = self.box.viewRange()
        # Shrinking by dropping pixels would invent patterns; enlarging must keep them square.
        shrunk = right - left > self.width()
        self.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, bool(shrunk))
        super().paintEvent(event)
        (left, right), (top, bottom) = self.box.viewRange()
        cell = (self.width() / (right - left), self.height() / (bottom - top))
        height, width, channels = self.values.shape
        metrics = self.fontMetrics()
        digits = 4 if self.values.dtype.itemsize == 1 else 7
        if (
            cell[0] < metrics.averageCharWidth() * digits + 4
            or cell[1] < metrics.height() * channels
        ):
            return
        with QPainter(self.viewport()) as painter:
            for y in range(max(int(top), 0), min(math.ceil(bottom), height)):
                for x in range(max(int(left), 0), min(math.ceil(right), width)):
                    corner = self.mapFromScene(self.box.mapViewToScene(QPointF(x, y)))
                    text = "\n".join(format_value(value, 4) for value in self.values[y, x])
                    painter.setPen(theme.text_on(QColor(*np.resize(self.pixels[y, x], 3).tolist())))
                    box = QRectF(corner.x(), corner.y(), *cell)
                    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
