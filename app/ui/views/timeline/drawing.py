"""Quick ways to draw what a frame has hundreds of: short texts, and curves a pixel at a time."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from PySide6.QtCore import QPointF, QRect, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QImage, QPainter, QPen, QPixmap

MARKER_WIDTH = 11
_LONGEST_TEXT = 300


def as_image(pixels: np.ndarray) -> QImage:
    """Of premultiplied ARGB. The image shares the array's memory."""
    height, width = pixels.shape
    return QImage(pixels.data, width, height, QImage.Format.Format_ARGB32_Premultiplied)


def premultiplied(colour: str, opacity: np.ndarray) -> np.ndarray:
    rgb = QColor(colour)
    channels = opacity[..., None] * (rgb.blue(), rgb.green(), rgb.red(), 255) + 0.5
    return channels.astype(np.uint8).view(np.uint32)[..., 0]


def paint_curve(painter: QPainter, area: QRect, levels: np.ndarray, colour: str) -> None:
    """Fills `area` from below, each column up to its level between 0 and 1."""
    height = area.height()
    filled = np.ceil(levels * height - 1e-6).astype(np.intp)
    painter.drawImage(area, as_image(_columns(height, colour).take(filled, axis=1, mode="clip")))


def paint_stack(painter: QPainter, area: QRect, shares: np.ndarray, colours: np.ndarray) -> None:
    """Fills `area` from below with `shares`, as [colour, column]. A full column is 1."""
    height = area.height()
    tops = np.rint(shares.cumsum(axis=0) * height).astype(np.intp).clip(0, height)
    tops[(tops[-1] == 0) & (shares.cumsum(axis=0) > 0)] = 1  # the least share leaves a mark
    heights = np.diff(tops, axis=0, prepend=0, append=height)
    fills = np.tile(np.append(colours, 0).astype(np.uint32), shares.shape[1])
    columns = np.repeat(fills, heights.T.ravel()).reshape(-1, height)
    painter.drawImage(area, as_image(columns.T[::-1].copy()))


def paint_heat(painter: QPainter, area: QRect, shares: np.ndarray, colour: str) -> None:
    """Fills `area`, each column the stronger for its share between 0 and 1."""
    pixels = _heats(colour).take((shares * 64 + 0.99).astype(np.intp), mode="clip")
    painter.drawImage(area, as_image(pixels[None, :]))


@lru_cache(maxsize=32)
def _columns(height: int, colour: str) -> np.ndarray:
    """A column of a curve for each height that it can have."""
    depth = np.arange(height)[:, None] + np.arange(height + 1) - height
    return premultiplied(colour, np.select([depth == 0, depth > 0], [1.0, 0.35]))


@lru_cache(maxsize=4)
def _heats(colour: str) -> np.ndarray:
    return premultiplied(colour, np.linspace(0, 0.75, 65))


class Lettering:
    """Draws plain text in the painter's font. Each text is laid out once, and kept as a picture."""

    def __init__(self, painter: QPainter, small: bool = False) -> None:
        font = QFont(painter.font())
        if small and font.pointSizeF() > 0:
            font.setPointSizeF(font.pointSizeF() * 0.9)
        self._draw = painter.drawPixmap
        self._font, self._ratio = font.toString(), painter.device().devicePixelRatioF()
        self.height = QFontMetrics(font).height()

    def draw(self, x: int, y: int, text: str, colour: str, room: int, bold: bool = False) -> None:
        """From its top left corner, shortened to fit `room` pixels."""
        room = min(room, _width(text, self._font, bold))
        self._draw(x, y, _picture(text, room, colour, self._font, bold, self._ratio))

    def width(self, text: str) -> int:
        return _width(text, self._font, False)

    def chevron(self, x: int, y: int, is_open: bool, colour: str) -> None:
        self._draw(x, y + self.height // 2 - 6, _chevron(is_open, colour, self._ratio))


def _font(description: str, bold: bool) -> QFont:
    font = QFont()
    font.fromString(description)
    font.setBold(bold)
    return font


def _one_line(text: str) -> str:
    return " ".join(text[:_LONGEST_TEXT].split())


@lru_cache(maxsize=4096)
def _width(text: str, font: str, bold: bool) -> int:
    return QFontMetrics(_font(font, bold)).horizontalAdvance(_one_line(text)) + 1


@lru_cache(maxsize=2048)
def _picture(text: str, room: int, colour: str, font: str, bold: bool, ratio: float) -> QPixmap:
    metrics, whole = QFontMetrics(_font(font, bold)), _one_line(text)
    text = metrics.elidedText(whole, Qt.TextElideMode.ElideRight, room)
    word = whole.partition(" ")[0]
    if text != whole and len(text) <= len(word) + 2 and 2 < len(word) < len(whole):
        # A whole mnemonic says more than an ellipsis does.
        text = word if metrics.horizontalAdvance(word) <= room else text
    if text not in (whole, word) and len(text) < 4:
        text = ""
    picture = _clear_pixmap(max(room, 1), metrics.height(), ratio)
    with QPainter(picture) as painter:
        painter.setFont(_font(font, bold))
        painter.setPen(colour)
        painter.drawText(0, metrics.ascent(), text)
    return picture


@lru_cache(maxsize=16)
def _chevron(is_open: bool, colour: str, ratio: float) -> QPixmap:
    picture = _clear_pixmap(12, 12, ratio)
    corners = [(2, 4), (6, 8), (10, 4)] if is_open else [(4, 2), (8, 6), (4, 10)]
    with QPainter(picture) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor(colour), 1.3))
        painter.drawPolyline([QPointF(x, y) for x, y in corners])
    return picture


@lru_cache(maxsize=256)
def marker(fill: int, outline: str, height: int, ratio: float) -> QPixmap:
    """An arrowhead that points up at an instant. It is `MARKER_WIDTH` wide."""
    picture, middle = _clear_pixmap(MARKER_WIDTH, height, ratio), MARKER_WIDTH / 2
    foot = min(height, 16) - 0.5
    corners = [(middle, 0.5), (MARKER_WIDTH - 0.5, foot), (middle, foot * 0.75), (0.5, foot)]
    with QPainter(picture) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor(outline), 0.8))
        painter.setBrush(QColor(fill))
        painter.drawPolygon([QPointF(x, y) for x, y in corners])
    return picture


def _clear_pixmap(width: int, height: int, ratio: float) -> QPixmap:
    picture = QPixmap(round(width * ratio), round(height * ratio))
    picture.setDevicePixelRatio(ratio)
    picture.fill(Qt.GlobalColor.transparent)
    return picture
