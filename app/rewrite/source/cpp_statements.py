"""C++ text as nested statements. It knows no types, so a function is told by its looks."""

from __future__ import annotations

from ...programs.cpp.tokens import Code, tokenize
from .statements import SourceFile, SourceStatement, blanked

_JUMPS = ("return", "break", "continue", "throw", "goto")
_ACCESS = ("public", "private", "protected", "default")
_CONTAINERS = ("class", "struct", "union", "namespace", "extern")
_BEFORE_A_BODY = (
    "(",
    "{",
    "const",
    "override",
    "final",
    "noexcept",
    "mutable",
)  # a bracket: its pair


def parse(file: str, text: str) -> SourceFile:
    hidden = [
        (token.offset + (token.kind == "string"), token.end - (token.kind == "string"))
        for token in tokenize(text)
        if token.kind in ("comment", "directive", "string")
    ]
    code = Code(file, text)
    return SourceFile(file, text, blanked(text, hidden), _Parser(code).block(0, len(code.tokens)))


class _Parser:
    """Its methods take indices of tokens."""

    def __init__(self, code: Code) -> None:
        self._code = code

    def block(self, index: int, end: int) -> list[SourceStatement]:
        code, statements = self._code, []
        while index < end:
            if code[index] == "case" or (code[index] in _ACCESS and code[index + 1] == ":"):
                index = next((n for n in range(index, end) if code[n] == ":"), end) + 1
                continue
            statement, index = self._statement(index, end)
            closer = code.tokens[end].offset if code[end] else len(code.text) + 1
            statement.is_inline = bool(code[end]) and "\n" not in code.text[statement.end : closer]
            statements.append(statement)
        return statements

    def _statement(self, first: int, end: int) -> tuple[SourceStatement, int]:
        """And the index after it."""
        code, word = self._code, self._code[first]
        made = SourceStatement("block", code.tokens[first].offset, 0)
        opener = first + 1 + (code[first + 1] == "constexpr")
        if word in ("if", "for", "while", "switch", "catch") and code.opens(opener):
            index = self._body(made, code.partner[opener] + 1, end)
            made.kind = "if" if word == "if" else "loop" if word in ("for", "while") else "block"
            test = code.text[code.tokens[opener].end : code.tokens[code.partner[opener]].offset]
            made.test = " ".join(test.split())
            if word == "if" and code[index] == "else":
                index = self._body(made, index + 1, end)
        elif word == "do":
            made.kind, index = "loop", self._body(made, first + 1, end)
            index = self._statement(index, end)[1] if index < end else index
        elif word in ("{", "try"):
            index = self._body(made, first + (word == "try"), end)
        else:
            index = self._declaration(made, first, end)
        made.end = code.tokens[min(index, end) - 1].end
        return made, index

    def _body(self, owner: SourceStatement, index: int, end: int) -> int:
        code = self._code
        if code[index] == "{" and code.opens(index):
            owner.blocks.append(self.block(index + 1, code.partner[index]))
            return code.partner[index] + 1
        if index < end:
            statement, index = self._statement(index, end)
            statement.is_inline = statement.is_braceless = True
            owner.blocks.append([statement])
        return index

    def _declaration(self, made: SourceStatement, first: int, end: int) -> int:
        """Any other statement: it ends at a semicolon, or with the body of a function."""
        code, index, words = self._code, first, list[str]()
        made.kind = "jump" if code[first] in _JUMPS else "simple"
        while index < end and code[index] != ";":
            if code[index] == "(" and code.is_name(index - 1) and made.kind == "simple":
                made.name = code[index - 1]
            container = next((n for n, word in enumerate(words) if word in _CONTAINERS), None)
            is_plain = "=" not in words and made.kind == "simple"
            is_function = "(" in words and (words[-1] in _BEFORE_A_BODY or "->" in words)
            is_body = code[index] == "{" and code.opens(index) and is_plain
            if is_body and (is_function or container is not None):
                name = made.name if is_function else [*words, ""][(container or 0) + 1]
                made.kind, made.name = "scope", name
                index = self._body(made, index, end)
                return index + (code[index] == ";")
            words.append(code[index])
            index = max(index, code.partner.get(index, index)) + 1
        self._lambdas(made, first, index)
        return index + 1

    def _lambdas(self, made: SourceStatement, index: int, end: int) -> None:
        code = self._code
        while index < end:
            inside = range(index, code.partner.get(index, index))
            if code[index] == "{" and any(code[n] == ";" for n in inside):
                made.kind, made.name = "scope", ""
                index = self._body(made, index, end) - 1
            index += 1
