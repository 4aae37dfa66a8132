"""What the console shows."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ..base.errors import LanescopeError
from ..base.source import Span
from .events import Event


class LogEntry(NamedTuple):
    kind: Literal["output", "note", "warning", "error"]  # output is the script's, and not in lines
    text: str
    span: Span | None = None


class ConsoleLog:
    def __init__(self) -> None:
        self.written: Event[[LogEntry]] = Event()

    def output(self, text: str) -> None:
        self.written.emit(LogEntry("output", text))

    def note(self, text: str) -> None:
        self.written.emit(LogEntry("note", text))

    def warning(self, problem: LanescopeError | str) -> None:
        """Something that failed without getting in the user's way."""
        self.written.emit(LogEntry("warning", str(problem)))

    def error(self, error: LanescopeError) -> None:
        """What the user asked for did not happen."""
        self.written.emit(LogEntry("error", str(error), error.span))
