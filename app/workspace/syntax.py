"""Just enough lexing of Python and C for an editor. It must cope with half-typed text."""

from __future__ import annotations

import ast
import bisect
import builtins
import keyword
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..base.source import Span

BRACKETS = {"(": ")", "[": "]", "{": "}"}
_OPENERS = {closer: opener for opener, closer in BRACKETS.items()}
_BRACKET = re.compile(r"[][(){}]")
_REACH = 20_000  # characters searched for a matching bracket
_LONGEST_PARSED = 100_000
_QUOTED = r""""(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?"""
_WORD = re.compile(
    r"(?P<number>(?<![\w.])\.?\d(?:[eE][-+]|[\w.])*)|(?P<name>[@#]?[^\W\d]\w*)(?P<call>\()?"
)


@dataclass(frozen=True)
class Syntax:
    comment: str  # what starts a line comment
    opaque: re.Pattern[str]  # comments and strings
    keywords: frozenset[str] = frozenset()
    builtins: frozenset[str] = frozenset()


PYTHON = Syntax(
    "#",
    re.compile(
        r"#[^\n]*|\"\"\"(?:\\.|[^\\])*?(?:\"\"\"|\\?\Z)|'''(?:\\.|[^\\])*?(?:'''|\\?\Z)|" + _QUOTED,
        re.DOTALL,
    ),
    frozenset(keyword.kwlist),
    frozenset(dir(builtins)),
)
_C_KEYWORDS = """
    break case const constant continue default do else enum for global goto if inline kernel local
    private restrict return sizeof static struct switch typedef union volatile while __constant
    __global __kernel __local __private #define #elif #else #endif #if #ifdef #ifndef #include
    #pragma #undef
"""
_C_TYPES = "bool char double float half int long short size_t uchar uint ulong unsigned ushort void"
C = Syntax(
    "//",
    re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)|" + _QUOTED, re.DOTALL),
    frozenset(_C_KEYWORDS.split()),
    frozenset(_C_TYPES.split()),
)


def language_of(path: Path) -> Syntax | None:
    if path.suffix in (".py", ".pyi", ".toml"):
        return PYTHON
    return C if path.suffix in (".cl", ".c", ".h", ".cpp", ".cu") else None


def syntax_error(text: str) -> tuple[Span | None, str]:
    """Python's first complaint, if it has one. A text too long to parse in a moment has none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text if len(text) <= _LONGEST_PARSED else "")
    except SyntaxError as error:
        if error.lineno:
            start, end = max((error.offset or 1) - 1, 0), max((error.end_offset or 1) - 1, 0)
            return Span("", error.lineno, start, error.end_lineno or error.lineno, end), error.msg
    except (ValueError, RecursionError, MemoryError):
        pass  # running it explains these
    return None, ""


class Token(NamedTuple):
    start: int
    end: int
    kind: str  # a colour of the theme: keyword, builtin, string, number or comment


class Lexer:
    """Reads one version of a text, and only as far as it is asked about."""

    def __init__(self, text: str, language: Syntax | None) -> None:
        self.text, self._language = text, language
        self._matches = language.opaque.finditer(text) if language else iter(())
        self._opaque: list[Token] = []
        self._line_starts = [0]

    def offset(self, line: int, column: int = 0) -> int:
        """Lines count from 1."""
        while len(self._line_starts) < line:
            end = self.text.find("\n", self._line_starts[-1])
            self._line_starts.append(len(self.text) if end < 0 else end + 1)
        return self._line_starts[line - 1] + column

    def position(self, offset: int) -> tuple[int, int]:
        return self.text.count("\n", 0, offset) + 1, offset - self.text.rfind("\n", 0, offset) - 1

    def tokens(self, start: int, end: int) -> Iterator[Token]:
        for token in self._opaque_between(start, end):
            yield from self._words(start, token.start)
            yield Token(max(token.start, start), min(token.end, end), token.kind)
            start = token.end
        yield from self._words(start, end)

    def is_code(self, offset: int) -> bool:
        """Whether the character there is outside all strings and comments."""
        return not self._opaque_between(offset, offset + 1)

    def code(self, start: int, end: int) -> str:
        """That part of the text, with comments and strings blanked."""
        start, parts = max(start, 0), []
        for token in self._opaque_between(start, end):
            blank_from, blank_to = max(token.start, start), min(token.end, end)
            filler = " " if token.kind == "comment" else "'"
            parts += [self.text[start:blank_from], filler * (blank_to - blank_from)]
            start = blank_to
        return "".join(parts) + self.text[start:end]

    def matching_bracket(self, offset: int) -> int | None:
        """The partner of the bracket at `offset`; None where it has none of the right kind."""
        bracket = self.text[offset]
        if bracket in _OPENERS:
            opener = self.open_bracket(offset)
            return opener if opener is not None and self.text[opener] == _OPENERS[bracket] else None
        depth = 0
        for match in _BRACKET.finditer(self.code(offset, offset + _REACH)):
            depth += 1 if match[0] in BRACKETS else -1
            if depth == 0:
                return offset + match.start() if match[0] == BRACKETS[bracket] else None
        return None

    def open_bracket(self, offset: int) -> int | None:
        """The innermost bracket that is still open at `offset`."""
        depth = 0
        for match in _BRACKET.finditer(self.code(offset - _REACH, offset)[::-1]):
            depth += -1 if match[0] in BRACKETS else 1
            if depth < 0:
                return offset - match.end()
        return None

    def _opaque_between(self, start: int, end: int) -> list[Token]:
        while not self._opaque or self._opaque[-1].start < end:
            if (match := next(self._matches, None)) is None:
                break
            kind = "string" if match[0][0] in "\"'" else "comment"
            self._opaque.append(Token(match.start(), match.end(), kind))
        first = bisect.bisect_right(self._opaque, start, key=lambda token: token.end)
        last = bisect.bisect_left(self._opaque, end, key=lambda token: token.start)
        return self._opaque[first:last]

    def _words(self, start: int, end: int) -> Iterator[Token]:
        if self._language is None:
            return
        for match in _WORD.finditer(self.text, start, end):
            name = match["name"]
            if name is None:
                yield Token(*match.span(), "number")
            elif name in self._language.keywords:
                yield Token(*match.span("name"), "keyword")
            elif match["call"] or name[0] == "@" or name in self._language.builtins:
                yield Token(*match.span("name"), "builtin")
