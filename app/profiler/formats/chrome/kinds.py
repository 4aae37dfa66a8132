"""What imported blocks share: a name, a category and a place in the source."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path

import numpy as np

from ....base.source import Site, Span
from ...recording import INSTANT, NONE, BlockKind
from .arguments import ArgumentColumn, as_number
from .events import ASYNC_INSTANT, INSTANTS, Events
from .interning import Codes

_PLACE = re.compile(r"^\s*(.+?):(\d{1,9})(?::\d+)?\s*$", re.MULTILINE)
_UNFINISHED = "the trace does not say when this ended"


class Kinds:
    def __init__(self, events: Events, folder: Path) -> None:
        self.kinds, self.sites = Codes(), Codes()
        self._events, self._folder = events, folder
        self._files: dict[str, str] = {}

    def of(
        self, head: np.ndarray, unfinished: np.ndarray, arguments: dict[str, ArgumentColumn]
    ) -> np.ndarray:
        """The kind of each block. Here an argument's `events` are the numbers of blocks."""
        combination = head.astype(np.int64) * 2 + unfinished
        for argument in arguments.values():
            distinct, which = np.unique(argument.values, return_inverse=True)
            if int(combination.max(initial=0)) * (len(distinct) + 1) >= 2**62:
                combination = np.unique(combination, return_inverse=True)[1]
            combination *= len(distinct) + 1
            combination[argument.events] += which + 1
        examples, which = _distinct(combination)

        given: list[dict[str, object]] = [{} for _ in examples]
        for key, argument in arguments.items():
            _, kinds, positions = np.intersect1d(examples, argument.events, return_indices=True)
            for kind, position in zip(kinds.tolist(), positions.tolist(), strict=True):
                given[kind][key] = argument.plain(position)
        codes = self.kinds.of(
            map(self._kind, head[examples].tolist(), unfinished[examples].tolist(), given)
        )
        return codes.astype(np.uint16 if len(self.kinds) <= 2**16 else np.uint32)[which]

    def _kind(self, head: int, unfinished: bool, args: dict[str, object]) -> BlockKind:
        phase, name, category = self._events.heads[head]
        is_instant = phase in (*INSTANTS, ASYNC_INSTANT)
        if category == INSTANT and not is_instant:
            category = f"{INSTANT} (a slice)"
        site = Site(
            self._span(args),
            _text(args.get("func")),
            _text(args.get("within")),
            args.get("approximate") == "true",
        )
        return BlockKind(
            name or _text(args.get("addr")) or "(unnamed)",
            INSTANT if is_instant else category,
            self.sites[site] if site.span or site.func else NONE,
            code_line=_place(args.get("code_line")),
            note=_UNFINISHED if unfinished else _text(args.get("note")) or "",
        )

    def _span(self, args: dict[str, object]) -> Span | None:
        file, line = _text(args.get("file")), _place(args.get("line"))
        # Ascend's simulator gives a call stack, the innermost frame first.
        if not (file and line) and (match := _PLACE.search(_text(args.get("code")) or "")):
            file, line = match[1], int(match[2])
        if not (file and line):
            return None
        column, end_line, end_column = (
            _place(args.get(key)) for key in ("column", "end_line", "end_column")
        )
        return Span(self._located(file), line, column or 0, end_line or line, end_column or 0)

    def _located(self, file: str) -> str:
        """A relative path that leads nowhere from here may start beside the trace."""
        if file not in self._files:
            beside = os.path.join(self._folder, file)
            moved = not os.path.exists(file) and os.path.isfile(beside)
            self._files[file] = os.path.abspath(beside) if moved else file
        return self._files[file]


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One place of each distinct value, and for each value the number of the one that it is."""
    if values.max(initial=0) > len(values):
        return np.unique(values, return_index=True, return_inverse=True)[1:]
    places = np.full(len(values) + 1, -1, np.int32)  # small values need no sort
    places[values] = np.arange(len(values), dtype=np.int32)
    return places[places >= 0], (np.cumsum(places >= 0, dtype=np.int32) - 1)[values]


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _place(value: object) -> int | None:
    number = as_number(value)
    return int(number) if math.isfinite(number) and 0 <= number < 2**31 else None
