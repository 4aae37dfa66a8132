"""Tables as CSV that a spreadsheet opens safely."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ...base.files import PathLike, cannot_write, write_atomically
from ..recording import Recording
from .json_report import Row, summarise

_FORMULA_STARTS = ("=", "+", "-", "@")
# Where the list separator is not a comma, a spreadsheet starts a new cell after one of these.
_FORMULA_AFTER_SEPARATOR = re.compile(r'([;\t\r\n][\s"]*)([=+\-@])')


def csv_text(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Numbers stay numbers. Text that could be taken for a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, headers))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def write_csv(path: PathLike, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = csv_text(headers, rows)
    # Excel reads UTF-8 only after a byte-order mark, and other readers are better off without.
    write_atomically(path, text if text.isascii() else "\ufeff" + text)


def write_csv_folder(recordings: Sequence[Recording], folder: PathLike) -> None:
    """Writes `RECORDING-TABLE.csv` for each table that has rows."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from None
    taken: set[str] = set()
    for recording in recordings:
        for title, headers, rows in _tables(summarise(recording)):
            stem = name = f"{_file_name(recording.name)}-{_file_name(title)}"
            count = 1
            while name in taken:
                count += 1
                name = f"{stem}-{count}"
            taken.add(name)
            write_csv(Path(folder, f"{name}.csv"), headers, rows)


def _tables(summary: Row) -> Iterator[tuple[str, list[str], list[list[object]]]]:
    for title in ("funcs", "kernels", "lanes", "lines", "findings"):
        if rows := summary[title]:
            yield title, list(rows[0]), [list(row.values()) for row in rows]
    if loops := summary["loops"]:
        headers = [key for key in loops[0] if key != "what_if"]
        yield "loops", headers, [[loop[key] for key in headers] for loop in loops]
        tried = [(n, loop, each) for n, loop in enumerate(loops, 1) for each in loop["what_if"]]
        gains = [[number, loop["func"], *each.values()] for number, loop, each in tried]
        yield "what if", ["loop", "func", "change", "limit", "gain"], gains
    for table in summary["tables"]:
        headers, rows = table["headers"], table["rows"]
        if table["places"]:
            headers = [*headers, "file", "line"]
            places = zip(rows, table["places"], strict=True)
            rows = [[*row, place["file"], place["line"]] for row, place in places]
        if rows:
            yield table["title"], headers, rows


def _file_name(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower())[:28].strip("-") or "unnamed"


def _cell(value: object) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return ""
    if isinstance(value, int | float):
        return value
    if isinstance(value, dict):
        value = ", ".join(f"{key}: {each}" for key, each in value.items())
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    text = _FORMULA_AFTER_SEPARATOR.sub(r"\1'\2", text.replace("\0", ""))
    # Spreadsheets skip leading blanks, and some accept the full-width forms.
    risky = unicodedata.normalize("NFKC", text).lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if risky or text.startswith(("\t", "\r")) else text
