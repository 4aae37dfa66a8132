"""Widens the point that debug information gives for a call to the expression that made it.

With GCC the point is an operator, the `(` of a call, or the last token of the expression.
"""

from __future__ import annotations

from .tokens import Code

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {symbol: n for n, level in enumerate(_LEVELS, 1) for symbol in level.split()}
_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=")
_SEPARATORS = frozenset({"", ",", ";", "?", ":", "return", "else", "do", *_ASSIGNMENTS})
_HEADS = ("if", "for", "while", "switch")
_MEMBERS = (".", "->", "::")
_STARTS_OPERAND = frozenset({*_SEPARATORS, *_PRECEDENCE, "(", "{", "}"}) - {">"}


def expression_at(code: Code, index: int, operator: str = "") -> tuple[int, int]:
    """Its first and last token. `operator` is that of the node, if it has one."""
    if code[index] in _ASSIGNMENTS:
        return _far_end(code, index, -1, 0), _far_end(code, index, 1, 0)
    if _precedence(code, index):
        return _operation(code, index)
    if code[index] in ("-", "!", "~"):
        return index, _far_end(code, index, 1, len(_LEVELS))
    if code[index] in _SEPARATORS and index:
        return expression_at(code, index - 1, operator)
    first, last = postfix_at(code, index)
    if operator and not code.opens(index):  # it may be the end of the right operand
        before = _far_end(code, first, -1, _PRECEDENCE[operator]) - 1
        if code[before] == operator and _precedence(code, before):
            return _operation(code, before)
        if code[before] == f"{operator}=" and code[before] in _ASSIGNMENTS:
            return expression_at(code, before)
    return first, last


def postfix_at(code: Code, index: int) -> tuple[int, int]:
    """A name or a call, with all that qualifies it: `levels[i].blur(x, y)`."""
    index = _call_after(code, index)
    first, last = sorted((index, code.partner.get(index, index)))
    while True:
        before = first - 1
        if code[before] in _MEMBERS and (code.is_name(before - 1) or code.closes(before - 1)):
            first = min(before - 1, code.partner.get(before - 1, before))
        elif code.opens(first) and code.is_name(before) and code[before] not in (*_HEADS, "return"):
            first = before
        elif code.opens(first) and code.closes(before) and not _ends_a_head(code, before):
            first = code.partner[before]
        else:
            return first, last


def _call_after(code: Code, index: int) -> int:
    """Clang points at a function's name, or at the start of all that names a Func. GCC does not."""
    ahead = index
    if code[index] == "(" and code[index + 1] == "*" and code[index - 1] in _STARTS_OPERAND:
        ahead = code.partner.get(index, index)  # as in `(*output)(x, y)`
    elif not code.is_name(index):
        return index
    while code[ahead + 1] != "(":
        if code[ahead + 1] in _MEMBERS and code.is_name(ahead + 2):
            ahead += 2
        elif code[ahead + 1] in ("[", "<") and code.opens(ahead + 1):
            ahead = code.partner[ahead + 1]
        else:
            return index
    while code[code.partner.get(ahead + 1, ahead) + 1] == "(" and code.opens(ahead + 1):
        ahead = code.partner[ahead + 1]  # both calls of `levels.back()(x, y)` have this point
    return ahead + 1


def method_at(code: Code, index: int) -> tuple[int, int] | None:
    """In `f.split(...).parallel(y)`, just the `parallel(y)` at this point."""
    last = postfix_at(code, index)[1]
    is_call = code[last] == ")" and code.closes(last) and code.is_name(code.partner[last] - 1)
    return (code.partner[last] - 1, last) if is_call else None


def _ends_a_head(code: Code, closer: int) -> bool:
    return code[closer] == "}" or code[code.partner[closer] - 1] in _HEADS


def _precedence(code: Code, index: int) -> int:
    """0 unless it is a binary operator."""
    if code[index] not in _PRECEDENCE or index in code.partner or index < 1:
        return 0
    before = code.tokens[index - 1]
    is_value = before.kind != "punctuation" and before.text not in _SEPARATORS
    return _PRECEDENCE[code[index]] if is_value or code.closes(index - 1) else 0


def _operation(code: Code, operator: int) -> tuple[int, int]:
    level = _precedence(code, operator)
    return _far_end(code, operator, -1, level - 1), _far_end(code, operator, 1, level)


def _far_end(code: Code, index: int, step: int, level: int) -> int:
    """The end of an operand, which stops at a binary operator of `level` or below."""
    while True:
        ahead = index + step
        partner = code.partner.get(ahead, ahead)
        leaves_brackets = (partner - ahead) * step < 0
        is_after_head = step < 0 and code.closes(ahead) and _ends_a_head(code, ahead)
        is_weaker = 0 < _precedence(code, ahead) <= level
        if code[ahead] in _SEPARATORS or leaves_brackets or is_after_head or is_weaker:
            return index
        index = partner
