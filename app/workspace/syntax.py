"""Just enough lexing of Python, C and C++ for an editor. It must cope with half-typed text."""

from __future__ import annotations

import ast
import bisect
import builtins
import keyword
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from ..base.source import HEADER_SUFFIXES, SOURCE_SUFFIXES, Span
from ..programs.cpp.tokens import COMMENT_OR_STRING

BRACKETS = {"(": ")", "[": "]", "{": "}"}
_OPENERS = {closer: opener for opener, closer in BRACKETS.items()}
_BRACKET = re.compile(r"[][(){}]")
_REACH = 20_000  # characters searched for a matching bracket
_LONGEST_PARSED = 100_000
_QUOTED = r""""(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?"""
_WORD = re.compile(
    r"(?P<number>(?<![\w.])\.?\d(?:[eE][-+]|'\w|[\w.])*)|(?P<name>[@#]?[^\W\d]\w*)(?P<call>\()?"
)


@dataclass(frozen=True)
class FileType:
    name: str
    suffixes: tuple[str, ...]
    comment: str  # what starts a line comment
    opaque: re.Pattern[str]  # groups "comment" and "string"; a match of neither is passed over
    keywords: frozenset[str]
    builtins: frozenset[str]

    @property
    def has_braces(self) -> bool:
        return self is not PYTHON


PYTHON = FileType(
    "python",
    (".py", ".pyi", ".toml"),
    "#",
    re.compile(
        r"(?P<comment>#[^\n]*)|(?P<string>"
        rf"\"\"\"(?:\\.|[^\\])*?(?:\"\"\"|\\?\Z)|'''(?:\\.|[^\\])*?(?:'''|\\?\Z)|{_QUOTED})",
        re.DOTALL,
    ),
    frozenset(keyword.kwlist),
    frozenset(dir(builtins)),
)
# The apostrophes of 1'000'000 start no character literal.
_C_OPAQUE = re.compile(COMMENT_OR_STRING + r"| \b\d[\w.]*(?:'\w[\w.]*)+", re.VERBOSE | re.DOTALL)
_C_KEYWORDS = """
    break case const continue default do else enum extern false for goto if inline restrict return
    sizeof static struct switch true typedef union volatile while #define #elif #else #endif #error
    #if #ifdef #ifndef #include #pragma #undef
"""
_C_TYPES = "bool char double float int long short signed size_t unsigned void "
_CPP_KEYWORDS = """
    alignas alignof and auto catch class concept const_cast consteval constexpr constinit decltype
    delete dynamic_cast explicit final friend mutable namespace new noexcept not nullptr operator or
    override private protected public reinterpret_cast requires static_assert static_cast template
    this thread_local throw try typeid typename using virtual
"""
_CPP_TYPES = """
    int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t float16_t bfloat16_t Buffer
    Callable Expr Func Generator GeneratorParam ImageParam Input LoopLevel Output Param Pipeline
    RDom RVar Stage Target Tuple Type Var
"""
_OPENCL_KEYWORDS = """
    constant global kernel local private __constant __global __kernel __local __private
"""
CPP = FileType(
    "c++",
    (".c", ".cu", *SOURCE_SUFFIXES, *HEADER_SUFFIXES, ".inc", ".inl", ".ipp", ".tpp"),
    "//",
    _C_OPAQUE,
    frozenset((_C_KEYWORDS + _CPP_KEYWORDS).split()),
    frozenset((_C_TYPES + _CPP_TYPES).split()),
)
OPENCL_C = FileType(
    "opencl c",
    (".cl",),
    "//",
    _C_OPAQUE,
    frozenset((_C_KEYWORDS + _OPENCL_KEYWORDS).split()),
    frozenset((_C_TYPES + "half uchar uint ulong ushort").split()),
)
LANGUAGES = {each.name: each for each in (PYTHON, CPP, OPENCL_C)}


def language_of(path: PurePath) -> FileType | None:
    return next((each for each in LANGUAGES.values() if path.suffix.lower() in each.suffixes), None)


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


class ColouredToken(NamedTuple):
    start: int
    end: int
    kind: str  # a colour of the theme: keyword, builtin, string, number or comment


class Lexer:
    """Reads one version of a text, and only as far as it is asked about."""

    def __init__(self, text: str, language: FileType | None) -> None:
        self.text, self.language = text, language
        self._matches = language.opaque.finditer(text) if language else iter(())
        self._opaque: list[ColouredToken] = []
        self._line_starts = [0]

    def offset(self, line: int, column: int = 0) -> int:
        """Lines count from 1."""
        while len(self._line_starts) < line:
            end = self.text.find("\n", self._line_starts[-1])
            self._line_starts.append(len(self.text) if end < 0 else end + 1)
        return self._line_starts[line - 1] + column

    def position(self, offset: int) -> tuple[int, int]:
        return self.text.count("\n", 0, offset) + 1, offset - self.text.rfind("\n", 0, offset) - 1

    def tokens(self, start: int, end: int) -> Iterator[ColouredToken]:
        for token in self._opaque_between(start, end):
            yield from self._words(start, token.start)
            yield ColouredToken(max(token.start, start), min(token.end, end), token.kind)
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

    def _opaque_between(self, start: int, end: int) -> list[ColouredToken]:
        while not self._opaque or self._opaque[-1].start < end:
            if (match := next(self._matches, None)) is None:
                break
            if match.lastgroup:
                self._opaque.append(ColouredToken(match.start(), match.end(), match.lastgroup))
        first = bisect.bisect_right(self._opaque, start, key=lambda token: token.end)
        last = bisect.bisect_left(self._opaque, end, key=lambda token: token.start)
        return self._opaque[first:last]

    def _words(self, start: int, end: int) -> Iterator[ColouredToken]:
        if self.language is None:
            return
        for match in _WORD.finditer(self.text, start, end):
            name = match["name"]
            if name is None:
                yield ColouredToken(*match.span(), "number")
            elif name in self.language.keywords:
                yield ColouredToken(*match.span("name"), "keyword")
            elif match["call"] or name[0] == "@" or name in self.language.builtins:
                yield ColouredToken(*match.span("name"), "builtin")
