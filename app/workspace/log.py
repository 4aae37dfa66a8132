"""What the console shows."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ..base.errors import LanescopeError
from ..base.source import Span
from .events import Event


class Entry(NamedTuple):
    kind: Literal["output", "note", "warning", "error"]  # output is the script's, and not in lines
    text: str
    span: Span | None = None


class Log:
    def __init__(self) -> None:
        self.written: Event[[Entry]] = Event()

    def output(self, text: str) -> None:
        self.written.emit(Entry("output", text))

    def note(self, text: str) -> None:
        self.written.emit(Entry("note", text))

    def warning(self, problem: LanescopeError | str) -> None:
        """Something that failed without getting in the user's way."""
        self.written.emit(Entry("warning", str(problem)))

    def error(self, error: LanescopeError) -> None:
        """What the user asked for did not happen."""
        self.written.emit(Entry("error", str(error), error.span))
