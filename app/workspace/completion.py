"""Completion and signature help, worked out from the text before the cursor. Nothing is run."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..worker.vocabulary import MODULE, Vocabulary, Word
from .syntax import PYTHON, Lexer

_REACH = 50_000  # characters around the cursor that are searched for names
_DEEPEST = 6  # assignments followed to find what a name holds
_LAST_NAME = re.compile(r"(?:[^\W\d]\w*)?\Z")
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w{2,}")


class Completions(NamedTuple):
    prefix: str
    names: list[str]
    is_member: bool


class CallHelp(NamedTuple):
    name: str
    word: Word
    argument: int  # the one that the cursor is in, from 0


def complete(lexer: Lexer, offset: int, vocabulary: Vocabulary) -> Completions:
    """In another language than Python, only from its keywords and the text's own names."""
    start = _name_start(lexer.text, offset)
    prefix = lexer.text[start:offset]
    if not offset or not lexer.is_code(offset - 1) or lexer.text[start - 1 : start].isdigit():
        return Completions(prefix, [], False)
    is_member = lexer.language is PYTHON and lexer.text[start - 1 : start] == "."
    if is_member:
        names = list(vocabulary.get(_Types(lexer, vocabulary).ending_at(start - 1), ()))
    else:
        nearby = lexer.code(start - _REACH, start) + " " + lexer.code(offset, offset + _REACH)
        names = list({*_NAME.findall(nearby), *(lexer.language.keywords if lexer.language else ())})
    typed = prefix.lower()
    matching = [name for name in names if name.lower().startswith(typed)]
    if is_member and len(typed) > 2:
        matching = [name for name in names if typed in name.lower()]
    matching.sort(
        key=lambda name: (
            not name.startswith(prefix),
            not name.lower().startswith(typed),
            name.startswith(("_", "compile_")),  # seldom wanted, and in the way of `compute_`
            name.lower(),
        )
    )
    return Completions(prefix, matching, is_member)


def call_help(lexer: Lexer, offset: int, vocabulary: Vocabulary) -> CallHelp | None:
    """For the innermost call of the language that is open at `offset`."""
    end = offset
    while (bracket := lexer.open_bracket(end)) is not None:
        if lexer.text[bracket] == "(" and (
            word := _Types(lexer, vocabulary).word_ending_at(bracket)
        ):
            name = lexer.text[_name_start(lexer.text, bracket) : bracket]
            argument = _top_level_commas(lexer.code(bracket + 1, offset))
            return CallHelp(name, word, argument) if word.signatures else None
        end = bracket
    return None


class _Types:
    """Guesses an expression's scope by reading it backwards. "" where it is not the language's."""

    def __init__(self, lexer: Lexer, vocabulary: Vocabulary) -> None:
        self._lexer, self._text, self._vocabulary = lexer, lexer.text, vocabulary

    def ending_at(self, end: int, depth: int = 0) -> str:
        while end and self._text[end - 1].isspace():
            end -= 1
        last = self._text[end - 1 : end]
        if last in (")", "]"):
            opener = self._lexer.matching_bracket(end - 1)
            if opener is None:
                return ""
            if last == "]":  # a Func from a list or a dict, or else a call of a Func
                inner = self.ending_at(opener, depth)
                return "Func" if inner == "Func" else ""
            word = self.word_ending_at(opener, depth)
            return word.gives if word else ""
        start = _name_start(self._text, end)
        if self._text[start - 1 : start] == ".":
            word = self.word_ending_at(end, depth)
            return word.members if word else ""
        return self._held_by(self._text[start:end], start, depth) if start < end else ""

    def word_ending_at(self, end: int, depth: int = 0) -> Word | None:
        start = _name_start(self._text, end)
        if self._text[start - 1 : start] != ".":
            return None
        return self._vocabulary.get(self.ending_at(start - 1, depth), {}).get(self._text[start:end])

    def _held_by(self, name: str, before: int, depth: int) -> str:
        first = max(before - _REACH, 0)
        code = self._lexer.code(first, before)
        if name == MODULE or re.search(rf"\b{MODULE} as {name}\b", self._text[:_REACH]):
            return MODULE
        assignments = re.finditer(rf"^[ \t]*(?:\w+, *)*{name}(?:, *\w+)* *= *(.*\S)", code, re.M)
        last = next(reversed(list(assignments)), None)
        if last and depth < _DEEPEST:
            scope = self.ending_at(first + last.end(), depth + 1)
            if scope in self._vocabulary:
                return scope
            if re.search(r"\.(vars|args)\(", last[1]):
                return "Var"
            if re.search(r"\b(Func|funcs)\b", last[1]):
                return "Func"
            if re.match(r"(np|numpy)\.", last[1]):
                return ""
        is_defined_as_func = re.search(rf"\b{name}\[.*\] *\+?=[^=]", code)
        return "Func" if is_defined_as_func or name == "funcs" else ""


def _name_start(text: str, end: int) -> int:
    found = _LAST_NAME.search(text, max(end - 200, 0), end)
    return found.start() if found else end


def _top_level_commas(code: str) -> int:
    depth = count = 0
    for character in code:
        depth += (character in "([{") - (character in ")]}")
        count += character == "," and depth == 0
    return count
