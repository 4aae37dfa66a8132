"""Where in the user's script something came from."""

from __future__ import annotations

from typing import NamedTuple

# Of C++.
SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx", ".c++")
HEADER_SUFFIXES = (".h", ".hpp", ".hh", ".hxx")
COMPILED_SUFFIXES = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES, ".c")  # of C too


class Span(NamedTuple):
    """A stretch of text. Lines count from 1; columns count characters from 0, end excluded."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


# The file and line of each call that led into a helper function, the innermost first.
CallChain = tuple[tuple[str, int], ...]


class Site(NamedTuple):
    """What a node, an instruction or a block is blamed on."""

    span: Span | None  # None for the compiler's own work
    func: str | None = None  # the Func whose definition or schedule holds the span
    within: str | None = None  # the Func whose loops run it: differs where `func` is inlined
    approximate: bool = False  # the span is near the cause, not the cause itself
