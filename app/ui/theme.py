"""The light and dark themes, and the colour that a Func has everywhere."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontDatabase, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication

from ..profiler.recording import FuncStats, Recording


@dataclass(frozen=True)
class Theme:
    """Colours as "#rrggbb"."""

    name: str
    window: str  # toolbars, headers, gutters
    base: str  # behind text, tables and the timeline
    stripe: str  # every other row, and the current line
    border: str
    text: str
    muted: str
    accent: str
    selection: str  # behind selected text
    linked: str  # behind what is linked to the selection
    internal: str  # blocks that belong to no Func
    error: str
    warning: str
    good: str
    keyword: str
    builtin: str
    string: str
    number: str
    comment: str


LIGHT = Theme(
    name="light",
    window="#f1f2f4",
    base="#ffffff",
    stripe="#f6f7f9",
    border="#d3d6dc",
    text="#1d2129",
    muted="#5f6774",
    accent="#1668c9",
    selection="#bcd8fa",
    linked="#fdf0bf",
    internal="#aab0ba",
    error="#c2361b",
    warning="#8f5c00",
    good="#0a7361",
    keyword="#8433b8",
    builtin="#135fb5",
    string="#0a7361",
    number="#a84b00",
    comment="#687180",
)
DARK = Theme(
    name="dark",
    window="#25282e",
    base="#1a1c21",
    stripe="#202329",
    border="#3a3f48",
    text="#dfe2e8",
    muted="#99a1ae",
    accent="#5aa7ff",
    selection="#2a4c78",
    linked="#463e1e",
    internal="#69717e",
    error="#ff8672",
    warning="#e8b64c",
    good="#4fcfb2",
    keyword="#cf9bf5",
    builtin="#74b6ff",
    string="#78d1b0",
    number="#f2ad6e",
    comment="#8a93a1",
)
THEMES = {theme.name: theme for theme in (LIGHT, DARK)}

# Okabe and Ito's seven hues stay apart under each common colour blindness.
_HUES = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00")
_TINTS = ((0, "white"), (0.5, "white"), (0.28, "black"), (0.45, "#8a5cf0"), (0.5, "#9aa08c"))
SERIES_LENGTH = len(_HUES) * len(_TINTS)  # then the colours repeat


class _Events(QObject):
    changed = Signal()


_current = LIGHT
_numbers: dict[str, dict[str, int]] = {}  # for each file: its Funcs' places in the series


@cache
def events() -> _Events:
    """`events().changed` fires after each `apply`. Connect a widget's method, not a lambda."""
    return _Events()


def current() -> Theme:
    return _current


def apply(name: str) -> None:
    """Give the whole application the theme "light" or "dark"; any other name follows the system."""
    global _current
    system_is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    _current = THEMES.get(name, DARK if system_is_dark else LIGHT)
    if QApplication.style().name() != "fusion":
        QApplication.setStyle("Fusion")
    QApplication.setPalette(_palette(_current))
    events().changed.emit()


def code_font() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setStyleHint(QFont.StyleHint.Monospace)
    font.setPointSizeF(QApplication.font().pointSizeF())
    return font


def mix(first: QColor | str, second: QColor | str, share: float) -> QColor:
    """`first`, moved `share` of the way to `second`."""
    one, other = QColor(first), QColor(second)
    return QColor(
        round(one.red() + (other.red() - one.red()) * share),
        round(one.green() + (other.green() - one.green()) * share),
        round(one.blue() + (other.blue() - one.blue()) * share),
    )


def text_on(background: QColor) -> QColor:
    """Black or white, whichever reads better."""
    red, green, blue = background.redF(), background.greenF(), background.blueF()
    luminance = 0.2126 * red**2.2 + 0.7152 * green**2.2 + 0.0722 * blue**2.2
    return QColor("#000000" if luminance > 0.179 else "#ffffff")


def series_colour(index: int) -> QColor:
    """One of a series of colours that are easy to tell apart, the same in both themes."""
    share, towards = _TINTS[index // len(_HUES) % len(_TINTS)]
    return mix(_HUES[index % len(_HUES)], towards, share)


def func_colours(*recordings: Recording) -> dict[str, QColor]:
    """The colour of each Func or kernel. The first recording's come before the others'.

    Colours follow the script's order, whatever the schedule or the compiler. A Func then keeps its
    colour while the IDE is open, as others come and go around it.
    """
    known = _numbers.setdefault(_home(recordings[0]), {})
    names = dict.fromkeys(name for recording in recordings for name in _func_names(recording))
    owners = {known[name]: name for name in reversed(names) if name in known}
    free = (number for number in itertools.count() if number not in owners)
    kept = set(owners.values())
    known |= {name: next(free) for name in names if name not in kept}
    return {name: series_colour(known[name]) for name in names}


def _home(recording: Recording) -> str:
    """The file that defines its output."""
    sites = [func.site for func in recording.funcs[-1:]] + [k.site for k in recording.kernels[:1]]
    spans = (recording.sites[site].span for site in sites if site >= 0)
    return next((span.file for span in spans if span), recording.name)


def _func_names(recording: Recording) -> Iterable[str]:
    def place(func: FuncStats) -> tuple[tuple[str, int], str]:
        span = recording.sites[func.site].span if func.site >= 0 else None
        return (span.file, span.line) if span else ("", 0), func.name

    yield from (func.name for func in sorted(recording.funcs, key=place))
    yield from sorted({site.func for site in recording.sites if site.func})
    yield from sorted(kernel.name for kernel in recording.kernels)


def _palette(theme: Theme) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.window), QColor(theme.window))
    colours = {
        role.WindowText: theme.text,
        role.Base: theme.base,
        role.AlternateBase: theme.stripe,
        role.Text: theme.text,
        role.ButtonText: theme.text,
        role.PlaceholderText: theme.muted,
        role.Highlight: theme.selection,
        role.HighlightedText: theme.text,
        role.Accent: theme.accent,
        role.Link: theme.accent,
        role.LinkVisited: theme.accent,
        role.ToolTipBase: theme.window,
        role.ToolTipText: theme.text,
        role.Mid: theme.border,
    }
    for part, colour in colours.items():
        palette.setColor(part, QColor(colour))
    faded = mix(theme.muted, theme.window, 0.35)
    for part in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, part, faded)
    return palette
