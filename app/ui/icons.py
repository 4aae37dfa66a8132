"""Icons, drawn on a 16 x 16 grid in colours that read well in both themes."""

from __future__ import annotations

from functools import cache

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

_GREY, _GREEN, _RED, _AMBER = "#7c8594", "#16a37f", "#e0553a", "#d99a1c"
_LENS = "M11.5 7a4.5 4.5 0 1 1-9 0a4.5 4.5 0 1 1 9 0M10.4 10.4L14 14"
_RING = "M14 8a6 6 0 1 1-12 0a6 6 0 1 1 12 0"
_PAGE = "M3.5 1.5h6l3 3v10h-9zM9.5 1.5v3h3"


def _line(path: str, colour: str = _GREY) -> str:
    return (
        f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="1.4"'
        ' stroke-linecap="round" stroke-linejoin="round"/>'
    )


def _solid(path: str, colour: str) -> str:
    return f'<path d="{path}" fill="{colour}"/>'


_DRAWINGS = {
    "app": _solid("M1 2h8v3H1zM5 11h10v3H5z", "#56b4e9")
    + _solid("M10 2h5v3h-5zM3 6.5h6v3H3z", "#e69f00")
    + _solid("M10 6.5h3v3h-3zM1 11h3v3H1z", "#009e73"),
    "run": _solid("M4 2l10 6l-10 6z", _GREEN),
    "live": _line("M13.5 8a5.5 5.5 0 1 1-1.8-4.1M12.5 1.5v3h-3"),
    "stop": _solid("M3 3h10v10H3z", _RED),
    "tune": _line("M2 4h12M2 8h12M2 12h12M5 2.5v3M11 6.5v3M7 10.5v3"),
    "settings": _line(
        "M12 8a4 4 0 1 1-8 0a4 4 0 1 1 8 0M8 8h.01M8 2v2M8 12v2M2 8h2M12 8h2"
        "M3.8 3.8l1.3 1.3M10.9 10.9l1.3 1.3M3.8 12.2l1.3-1.3M10.9 5.1l1.3-1.3"
    ),
    "file": _line(_PAGE),
    "new": _line(_PAGE + "M8 7.5v4M6 9.5h4"),
    "folder": _line("M1.5 3.5h4.5l1.5 2h7v8h-13z"),
    "save": _line("M2.5 2.5h9l2 2v9h-11zM5 2.5v3h5v-3M5 13.5v-4h6v4"),
    "export": _line("M8 10V2M5 5l3-3l3 3M2.5 9.5v4h11v-4"),
    "search": _line(_LENS),
    "zoom-in": _line(_LENS + "M5 7h4M7 5v4"),
    "zoom-out": _line(_LENS + "M5 7h4"),
    "fit": _line("M2 3v10M14 3v10M4.5 8h7M6.5 6l-2 2l2 2M9.5 6l2 2l-2 2"),
    "previous": _line("M10 3.5L5.5 8L10 12.5"),
    "next": _line("M6 3.5L10.5 8L6 12.5"),
    "up": _line("M3.5 10L8 5.5L12.5 10"),
    "down": _line("M3.5 6L8 10.5L12.5 6"),
    "close": _line("M4 4l8 8M12 4l-8 8"),
    "pin": _line("M5.5 2h5M6.5 2v4.5L4 9.5h8L9.5 6.5V2M8 9.5V14"),
    "filter": _line("M2 3h12L9.5 8.5V13l-3-1.5v-3z"),
    "details": _line("M1.5 2.5h13v11h-13zM10 2.5v11"),
    "compare": _line("M2 2.5h12v4H2zM2 9.5h8v4H2z"),
    "image": _line("M2 2.5h12v11H2zM2 11.5l4-4l5 6M11 6h.01"),
    "more": _line("M2.5 4h11M2.5 8h11M2.5 12h11"),
    "ok": _line("M3 8.5l3.5 3.5L13 4.5", _GREEN),
    "warning": _line("M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5h.01", _AMBER),
    "error": _line(_RING + "M6 6l4 4M10 6l-4 4", _RED),
}


@cache
def icon(name: str) -> QIcon:
    drawing = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">{_DRAWINGS[name]}</svg>'
    renderer = QSvgRenderer(drawing.encode())
    result = QIcon()
    for size in (16, 32, 64):
        pixmap = QPixmap(size, size)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            renderer.render(painter)
        result.addPixmap(pixmap)
    return result
