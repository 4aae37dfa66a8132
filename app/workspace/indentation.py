"""How far a line is indented as it is typed."""

from __future__ import annotations

import re
from collections import Counter

from .syntax import Lexer

INDENT_WIDTH = 4
_ENDS_A_SUITE = re.compile(r"\s*(return|pass|break|continue|raise)\b")
_FIRST_IN_BRACES = re.compile(r"^( *)\S.*\{\n\1( +)(?!public|private|protected)\S", re.MULTILINE)
_LONGEST_STATEMENT = 200  # lines


def leading_space(text: str) -> str:
    return text[: len(text) - len(text.lstrip(" \t"))]


def indent_unit(lexer: Lexer) -> str:
    """One level, as the text has it."""
    text = lexer.text
    if text.count("\n\t") > text.count("\n  "):
        return "\t"
    steps = Counter(step for _, step in _FIRST_IN_BRACES.findall(text) if _has_braces(lexer))
    return " " * (2 if steps[" " * 2] > steps[" " * INDENT_WIDTH] else INDENT_WIDTH)


def after_line_break(lexer: Lexer, offset: int, unit: str) -> str:
    """For the line that Enter would start there."""
    start = _line_start(lexer, offset)
    space, code = leading_space(lexer.text[start:offset]), lexer.code(start, offset).rstrip()
    if _has_braces(lexer) and code.endswith((";", "{")):
        space = _of_statement(lexer, offset)
    if code.endswith((":", "(", "[", "{")):
        return space + unit
    ends_suite = _ENDS_A_SUITE.match(code) and code.count("(") <= code.count(")")
    return space.removesuffix(unit) if ends_suite and not _has_braces(lexer) else space


def of_closing_brace(lexer: Lexer, offset: int) -> str | None:
    """For a `}` that is about to be typed there. None where its line is to stay as it is."""
    start = _line_start(lexer, offset)
    if not _has_braces(lexer) or lexer.text[start:offset].strip() or not lexer.is_code(offset - 1):
        return None
    opener = lexer.open_bracket(offset)
    return None if opener is None or lexer.text[opener] != "{" else _of_statement(lexer, opener)


def _of_statement(lexer: Lexer, offset: int) -> str:
    """That of its first line, as a chain of directives often takes several."""
    first = start = _line_start(lexer, offset)
    for _ in range(_LONGEST_STATEMENT):
        end, start = start, _line_start(lexer, max(start - 1, 0))
        code = lexer.code(start, end).strip()
        if not end or code.endswith((";", "{", "}", ":")) or code.startswith("#"):
            break
        first = start if code else first
    return leading_space(lexer.text[first:offset])


def _line_start(lexer: Lexer, offset: int) -> int:
    return lexer.text.rfind("\n", 0, offset) + 1


def _has_braces(lexer: Lexer) -> bool:
    return lexer.language is not None and lexer.language.has_braces
