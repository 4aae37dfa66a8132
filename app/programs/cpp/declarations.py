"""The variables of Halide's types that a C++ file declares, and where each can be named."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .tokens import Code

TYPES = frozenset({
    "Func", "Var", "RVar", "RDom", "Expr", "Stage", "Pipeline", "LoopLevel", "Param", "ImageParam",
    "Buffer", "Input", "Output", "GeneratorInput", "GeneratorOutput", "GeneratorParam", "auto",
})  # fmt: skip
_AFTER_NAME = (",", ";", "=", "(", "{", "[", ")", ":")
_AFTER_PARAMETERS = ("{", "const", "override", "noexcept", "->")


class Declaration(NamedTuple):
    """Places are indices of tokens."""

    type: str  # without its template arguments
    identifier: str
    given_name: str  # the string that its constructor is given, if any
    tokens: range  # from the identifier to the end of its initialiser
    scope: range  # where the identifier means this, unless a later declaration hides it
    is_array: bool


def declarations(code: Code) -> list[Declaration]:
    return [
        found
        for index, token in enumerate(code.tokens)
        if token.text in TYPES and code[index - 1] not in (".", "->", "new", "class", "struct")
        for found in _declared_after(code, index)
    ]


def visible_at(code: Code, index: int) -> dict[str, Declaration]:
    """What can be named at a token, by identifier."""
    found = [each for each in declarations(code) if index in each.scope]
    return {each.identifier: each for each in sorted(found, key=lambda each: each.scope.start)}


def _declared_after(code: Code, type: int) -> Iterator[Declaration]:
    index = (code.partner.get(type + 1, type) if code[type + 1] == "<" else type) + 1
    is_vector = code[index] == ">" and code[code.partner.get(index, 0) - 1] in ("vector", "array")
    index += is_vector
    around = code.enclosing(type - 1 if is_vector else type)
    if is_vector and around is not None and code[around] == "<":
        around = code.enclosing(around)
    is_parameter = around is not None and code[around] == "("
    while True:
        while code[index] in ("&", "&&", "const"):
            index += 1
        if not code.is_name(index) or code[index + 1] not in _AFTER_NAME:
            return
        if code[index + 1] == "(" and code[code.partner.get(index + 1, 0) + 1] in _AFTER_PARAMETERS:
            return  # a function that returns this type
        end = index + 1
        while code[end] not in (",", ";", "") and not code.closes(end):
            end = code.partner.get(end, end) + 1
        tokens, is_array = range(index, end), is_vector or code[index + 1] == "["
        scope = _scope(code, around, tokens)
        yield Declaration(
            code[type], code[index], _given_name(code, tokens), tokens, scope, is_array
        )
        if code[end] != "," or is_parameter:
            return
        index = end + 1


def _given_name(code: Code, tokens: range) -> str:
    """Of `blur("blur_x")`, `blur{"blur_x"}` or `blur = Func("blur_x")`."""
    last = tokens[-1]
    if not code.closes(last) or code[last] == "]":
        return ""
    opener = code.partner[last]
    if opener != tokens[1] and code[opener - 1] not in TYPES:
        return ""
    texts = (code[item[0]] for item in code.items(opener) if len(item) == 1)
    return next((text[1:-1] for text in texts if text.startswith('"')), "")


def _scope(code: Code, around: int | None, tokens: range) -> range:
    if around is None:
        return range(tokens.stop, len(code.tokens))
    end = code.partner[around]
    if code[around] == "(":  # a parameter, or the variable of a `for`
        while code[end] not in ("{", ";", ""):
            end += 1
        return range(tokens.stop, code.partner.get(end, end) + 1)
    head = around
    while code[head - 1] not in (";", "{", "}", ")", ""):
        head -= 1
    words = {code[index] for index in range(head, around)}
    if "namespace" in words:
        return _scope(code, code.enclosing(around), tokens)
    return range(around if words & {"class", "struct"} else tokens.stop, end + 1)
