"""A file as nested statements, in the terms that Python and C++ share. Places are offsets."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...base.source import Span

# A scope is a function or a class; a block is any other statement that holds statements.
# A gap is the white space at the end of a function that has no line to put others after.
Kind = Literal["simple", "jump", "if", "loop", "scope", "block", "gap"]


@dataclass(eq=False)
class SourceStatement:
    kind: Kind
    start: int
    end: int
    blocks: list[list[SourceStatement]] = field(default_factory=list)  # of an `if`: then, and else
    test: str = ""  # of an `if`
    name: str = ""  # of a scope
    is_inline: bool = False  # its block has no room for another line
    is_braceless: bool = False  # it is the whole body of a C++ `if` or loop
    parent: SourceStatement | None = None

    def __contains__(self, offset: int) -> bool:
        return self.start <= offset < self.end

    @property
    def block(self) -> list[SourceStatement]:
        assert self.parent
        return next(block for block in self.parent.blocks if self in block)

    @property
    def scope(self) -> SourceStatement:
        """The function around it, or else the file."""
        return next(each for each in self.ancestors() if each.kind == "scope")

    def ancestors(self) -> Iterator[SourceStatement]:
        """The nearest first."""
        around = self.parent
        while around:
            yield around
            around = around.parent

    def around(self) -> Iterator[SourceStatement]:
        """Its ancestors within its function."""
        for each in self.ancestors():
            if each.kind == "scope":
                return
            yield each

    def inside(self) -> Iterator[SourceStatement]:
        """At any depth, in their order, but not those of nested functions."""
        for statement in (each for block in self.blocks for each in block):
            yield statement
            yield from statement.inside() if statement.kind != "scope" else ()


class Splice(NamedTuple):
    start: int
    end: int
    text: str


class SourceFile:
    """`code` is `text` with spaces in place of its comments and of what is inside its strings."""

    def __init__(self, file: str, text: str, code: str, statements: list[SourceStatement]) -> None:
        self.file, self.text, self.code = file, text, code
        self.root = SourceStatement("scope", 0, len(text) + 1, [statements])
        self._lines = line_starts(text)
        pending = [self.root]
        while pending:
            parent = pending.pop()
            for statement in (each for block in parent.blocks for each in block):
                statement.parent = parent
                pending.append(statement)

    def offsets(self, span: Span) -> tuple[int, int]:
        return self._lines[span.line - 1] + span.column, self._lines[
            span.end_line - 1
        ] + span.end_column

    def first_on(self, line: int) -> int:
        """Where the line's code starts."""
        start = self._lines[min(line, len(self._lines)) - 1]
        return start + len(self.indent_at(start))

    def line_of(self, offset: int) -> int:
        return bisect.bisect_right(self._lines, offset)

    def line_start(self, offset: int) -> int:
        return self._lines[self.line_of(offset) - 1]

    def line_end(self, offset: int) -> int:
        end = self.text.find("\n", offset)
        return len(self.text) if end < 0 else end

    def indent_at(self, offset: int) -> str:
        line = self.text[self.line_start(offset) : self.line_end(offset)]
        return line[: len(line) - len(line.lstrip())]

    def statement_at(self, offset: int) -> SourceStatement:
        """The smallest one."""
        found = self.root
        while inner := next((s for block in found.blocks for s in block if offset in s), None):
            found = inner
        return found

    def code_of(self, statement: SourceStatement) -> str:
        return self.code[statement.start : statement.end]

    def has_own_lines(self, statement: SourceStatement) -> bool:
        before = self.code[self.line_start(statement.start) : statement.start]
        after = self.code[statement.end : self.line_end(statement.end)]
        return not before.strip() and after.strip() in ("", ";")

    def spliced(self, splices: Iterable[Splice]) -> str:
        parts, position = [], 0
        for start, end, text in sorted(splices, key=lambda splice: splice[:2]):
            parts += [self.text[position:start], text]
            position = max(position, end)
        return "".join(parts) + self.text[position:]


def line_starts(text: str) -> list[int]:
    return [0, *(found.end() for found in re.finditer("\n", text))]


def blanked(text: str, stretches: Iterable[tuple[int, int]]) -> str:
    characters = list(text)
    for start, end in stretches:
        characters[start:end] = re.sub(r"[^\n]", " ", text[start:end])
    return "".join(characters)
