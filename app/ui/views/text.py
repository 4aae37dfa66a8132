"""Times and places as text, and rich text in which a name can never become markup."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from html import escape
from pathlib import PurePath

from PySide6.QtGui import QColor

from ...profiler.formats.units import format_seconds, plural
from ...profiler.recording import Recording
from .. import theme

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "µs": 10**3, "ns": 1}
_TIME = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*([a-zµμ]*)\s*", re.I)


def format_duration(ticks: float, unit: str) -> str:
    if unit != "cycles":
        return format_seconds(ticks * 1e-9)
    whole = ticks == int(ticks) or ticks >= 100
    return plural(round(ticks), "cycle") if whole else f"{ticks:.1f} cycles"


def time_suffix(largest: int) -> str:
    return next((name for name, size in _NANOSECONDS.items() if largest >= size), "ns")


def format_time(ticks: int, unit: str, step: float = 1, largest: int | None = None) -> str:
    """An instant, with the digits to tell it from one `step` away, in the unit of `largest`."""
    if unit == "cycles":
        return f"{ticks:,}"
    suffix = time_suffix(ticks if largest is None else largest)
    size = _NANOSECONDS[suffix]
    decimals = max(0, math.ceil(math.log10(size / max(step, 1)) - 1e-9))
    return f"{Decimal(ticks) / size:,.{decimals}f} {suffix}"


def parse_time(text: str, unit: str, default_suffix: str = "ns") -> int | None:
    """Reads "1.5 ms", "20us" or "1,200". None where the text is no time in this unit."""
    match = _TIME.fullmatch(text.replace(",", "").replace("_", ""))
    if not match:
        return None
    number, suffix = Decimal(match[1]), match[2].lower()
    if unit == "cycles":
        return round(number) if "cycles".startswith(suffix) else None
    size = _NANOSECONDS.get(re.sub("[uμ]", "µ", suffix) or default_suffix)
    return None if size is None else round(number * size)


def format_place(recording: Recording, site: int) -> str:
    """Such as "blur.py:12"; empty where there is no source line."""
    if site < 0 or (span := recording.sites[site].span) is None:
        return ""
    place = f"{PurePath(span.file).name}:{span.line}"
    return f"{place} (approximate)" if recording.sites[site].approximate else place


def has_source(recording: Recording, site: int) -> bool:
    return site >= 0 and recording.sites[site].span is not None


def source_excerpt(recording: Recording, site: int) -> str:
    """A site's text as it was recorded, on one line."""
    if site < 0 or (span := recording.sites[site].span) is None:
        return ""
    lines = recording.sources.get(span.file, "").split("\n", span.end_line)
    lines = lines[span.line - 1 : span.end_line]
    if lines and (span.line, span.column) < (span.end_line, span.end_column):
        lines[-1] = lines[-1][: span.end_column]
        lines[0] = lines[0][span.column :]
    return " ".join(" ".join(lines).split())


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def coloured(text: str, colour: str) -> str:
    return f'<span style="color:{colour}">{escape(text)}</span>'


def muted(text: str) -> str:
    return coloured(text, theme.current().muted)


def chip(colour: QColor) -> str:
    return coloured("■ ", colour.name())


def code(text: str) -> str:
    return f"<span style=\"font-family:'{theme.code_font().family()}'\">{escape(text)}</span>"


def prose(text: str) -> str:
    """Keeps its line breaks, and sets what stands between backticks as code."""
    parts = (code(part) if n % 2 else escape(part) for n, part in enumerate(text.split("`")))
    return "".join(parts).replace("\n", "<br>")


def link(target: str, text: str) -> str:
    style = f"color:{theme.current().accent}; text-decoration:none"
    return f'<a href="{target}" style="{style}">{escape(text)}</a>'


def facts_table(rows: Iterable[tuple[str, str]], gap: int = 1) -> str:
    """Plain names beside values that are already rich text. Empty values are left out.

    A value with no name has the whole width.
    """
    cells = "".join(
        f'<tr><td width="1" style="padding-right:10px; white-space:pre">{muted(name)}</td>'
        f"<td>{value}</td></tr>"
        if name
        else f'<tr><td colspan="2" style="padding:0 0 3px 10px">{value}</td></tr>'
        for name, value in rows
        if value
    )
    return f'<table cellspacing="0" cellpadding="{gap}">{cells}</table>'


def diff_html(lines: list[str]) -> str:
    look, family = theme.current(), theme.code_font().family()
    colours = {"+": look.good, "-": look.error, "@": look.muted}
    diff = "\n".join(coloured(line, colours.get(line[:1], look.text)) for line in lines)
    return f"<pre style=\"font-family:'{family}'\">{diff}</pre>"
