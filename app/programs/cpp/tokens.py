"""C++ text as tokens, with its brackets paired. A `<` is judged by what surrounds it."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, cast

from ...base.source import Span

Kind = Literal["comment", "directive", "string", "number", "name", "punctuation"]

COMMENT_OR_STRING = r"""
      (?P<comment> //(?:\\\n|[^\n])* | /\*.*?(?:\*/|\Z) )
    | (?P<string> (?:u8|[uUL])? (?: R"(?P<fence>[^\s()\\]{0,16})\(.*?(?:\)(?P=fence)"|\Z)
                                  | "(?:\\.|[^"\\\n])*"? | '(?:\\.|[^'\\\n])*'? ) )
"""  # for re.VERBOSE and re.DOTALL
_TOKEN = re.compile(
    COMMENT_OR_STRING
    + r"""
    | (?P<directive> ^[ \t]*\#(?:\\\n|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|(?!//)[^\n])* )
    | (?P<number> \.?\d(?:[eEpP][-+]|'\w|[\w.])* )
    | (?P<name> [\w$]+ )
    | (?P<punctuation> <<=|>>=|<=>|\.\.\.|::|->|\+\+|--|<<|>>|&&|\|\||[-+*/%&|^!=<>]=|\S )
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_TEMPLATES = re.compile(r"Buffer|\w*(Param|Input|Output)|Generator|vector|array|map|pair|template")
_IN_TEMPLATES = ("::", ",", "*", "&", "[", "]", "-")


class CppToken(NamedTuple):
    kind: Kind
    text: str
    offset: int

    @property
    def end(self) -> int:
        return self.offset + len(self.text)


def tokenize(text: str) -> Iterator[CppToken]:
    """All but white space. A preprocessor line is one token. Unfinished text is no error."""
    for found in _TOKEN.finditer(text):
        yield CppToken(cast(Kind, found.lastgroup), found[0], found.start())


class Code:
    """One file's tokens, without comments and preprocessor lines. Methods take their indices."""

    def __init__(self, file: str, text: str) -> None:
        self.file, self.text = file, text
        self.tokens = [each for each in tokenize(text) if each.kind not in ("comment", "directive")]
        self._lines = [0, *(found.end() for found in re.finditer("\n", text))]
        self.partner: dict[int, int] = {}  # of each bracket, those of templates included
        self._pair_templates()
        self._pair_brackets()
        self._offsets = [token.offset for token in self.tokens]

    def __getitem__(self, index: int) -> str:
        """Empty outside the file."""
        return self.tokens[index].text if 0 <= index < len(self.tokens) else ""

    def is_name(self, index: int) -> bool:
        return bool(self[index]) and self.tokens[index].kind == "name"

    def opens(self, index: int) -> bool:
        return self.partner.get(index, index) > index

    def closes(self, index: int) -> bool:
        return self.partner.get(index, index) < index

    def line(self, number: int) -> str:
        if not 0 < number <= len(self._lines):
            return ""
        end = self.text.find("\n", self._lines[number - 1])
        return self.text[self._lines[number - 1] : None if end < 0 else end]

    def index_at(self, line: int, column: int) -> int | None:
        """The token that holds this character, or else the next one on its line."""
        if not 0 < line <= len(self._lines):
            return None
        offset = self._lines[line - 1] + column
        index = bisect.bisect_right(self._offsets, offset) - 1
        index += index < 0 or self.tokens[index].end <= offset
        is_on_line = self[index] and self.position(self.tokens[index].offset)[0] <= line
        return index if is_on_line else None

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect.bisect_right(self._lines, offset)
        return line, offset - self._lines[line - 1]

    def span(self, first: int, last: int) -> Span:
        start, end = self.tokens[first].offset, self.tokens[last].end
        return Span(self.file, *self.position(start), *self.position(end))

    def enclosing(self, index: int) -> int | None:
        """The bracket that opens around a token."""
        index = min(index, self.partner.get(index, index)) - 1
        while index >= 0 and not self.opens(index):
            index = self.partner.get(index, index) - 1
        return index if index >= 0 else None

    def items(self, opener: int) -> list[range]:
        """What lies between the commas inside a pair of brackets."""
        found, start, index = [], opener + 1, opener + 1
        while index < self.partner[opener]:
            if self[index] == ",":
                found.append(range(start, index))
                start = index + 1
            index = max(index, self.partner.get(index, index)) + 1
        return [*found, range(start, index)] if start < index else found

    def _pair_brackets(self) -> None:
        open_ones: list[int] = []
        for index, token in enumerate(self.tokens):
            if token.text in _CLOSERS:
                open_ones.append(index)
            elif open_ones and token.text == _CLOSERS[self[open_ones[-1]]]:
                self._pair(open_ones.pop(), index)

    def _pair(self, opener: int, closer: int) -> None:
        self.partner[opener], self.partner[closer] = closer, opener

    def _pair_templates(self) -> None:
        index = 0
        while index < len(self.tokens):
            if self[index] == "<" and self.is_name(index - 1) and self._is_template(index):
                index = self._pair_angles(index)
            index += 1

    def _is_template(self, opener: int) -> bool:
        depth, index, has_comma = 1, opener, False
        while depth > 0:
            index += 1
            text = self[index]
            depth += {"<": 1, ">": -1, ">>": -2}.get(text, 0)
            has_comma |= text == ","
            is_angle = text in ("<", ">", ">>")
            is_word = text and self.tokens[index].kind in ("name", "number")
            if not (is_angle or is_word or text in _IN_TEMPLATES):
                return False
        is_used = self[index + 1] in ("(", "{", "::") and not has_comma
        return depth == 0 and (is_used or bool(_TEMPLATES.fullmatch(self[opener - 1])))

    def _pair_angles(self, index: int) -> int:
        open_ones = [index]
        while open_ones:
            index += 1
            if self[index] == ">>":
                offset = self.tokens[index].offset
                self.tokens[index : index + 1] = [
                    CppToken("punctuation", ">", offset + each) for each in (0, 1)
                ]
            if self[index] == "<":
                open_ones.append(index)
            elif self[index] == ">":
                self._pair(open_ones.pop(), index)
        return index
