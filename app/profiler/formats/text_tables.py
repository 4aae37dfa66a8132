"""Plain, aligned text for a terminal or a log."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Sequence
from typing import TextIO

# Names come from other people's files, and must not be able to steer the terminal.
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LONGEST_CELL = 80


class Page:
    """Styled on a terminal. In a log nothing is wrapped, so that each row can be searched for."""

    def __init__(self, file: TextIO | None = None) -> None:
        from rich.console import Console  # slow to load, and the window never needs it

        file = file or sys.stdout
        self._console = Console(file=file, width=None if file.isatty() else 10_000)

    def line(self, text: str = "", style: str = "") -> None:
        from rich.text import Text

        self._console.print(Text(_printable(text), style), soft_wrap=True)

    def spans(self, spans: Sequence[tuple[str, str]]) -> None:
        """One line, of texts that each have a style."""
        from rich.text import Text

        styled = ((_printable(text), style) for text, style in spans)
        self._console.print(Text.assemble(*styled), soft_wrap=True)

    def table(
        self, headers: Sequence[str], rows: Sequence[Sequence[str]], text: Collection[int] = (0,)
    ) -> None:
        """Leaves out empty columns. Those numbered in `text` align left, and figures right."""
        from rich.table import Table
        from rich.text import Text

        shown = [index for index in range(len(headers)) if any(row[index] for row in rows)]
        table = Table(box=None, header_style="bold", pad_edge=False)
        for index in shown:
            table.add_column(
                Text(_printable(headers[index])),
                justify="left" if index in text else "right",
                overflow="fold",
            )
        for row in rows:
            table.add_row(*(Text(_shortened(_printable(row[index]))) for index in shown))
        with self._console.capture() as captured:
            self._console.print(table)
        self._console.file.writelines(f"{row.rstrip()}\n" for row in captured.get().splitlines())


def _printable(text: str) -> str:
    return _CONTROL.sub(" ", text)


def _shortened(text: str) -> str:
    text = text.replace("\n", " ")
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 3] + "..."
