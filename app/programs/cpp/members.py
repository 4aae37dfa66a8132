"""Which member of a class an unnamed Param or ImageParam is."""

from __future__ import annotations

from .locator import Declared, Locator, TokenPlace
from .tokens import Code


def member_parameter(name: str, place: TokenPlace, locator: Locator) -> Declared | None:
    """`place` is a member's initialiser, or else its class or constructor.

    There all members have one place, but they are made in the order of their declarations.
    """
    code, token = place
    members = [
        each
        for each in locator.declared()
        if each.declaration.type in ("Param", "ImageParam") and _owner(each)
    ]
    word = _name_at(code, token)
    if named := [each for each in members if each.declaration.identifier == word]:
        return named[0]
    own = [each for each in members if _owner(each) == word and not each.declaration.given_name]
    made = [
        n for n, site in locator.unnamed.items() if n[0] == "p" and locator.place(site) == place
    ]
    if not own or len(made) % len(own) or any(each.declaration.is_array for each in own):
        return None
    return own[made.index(name) % len(own)]


def _name_at(code: Code, token: int) -> str:
    """`Filter`, anywhere in `Filter(int size) {`."""
    token -= code[token] == "{" and code[token - 1] == ")"
    return code[token if code.is_name(token) else min(token, code.partner.get(token, token)) - 1]


def _owner(member: Declared) -> str:
    """The name of its class, if it has one. Only a member's scope starts before it."""
    code, start = member.code, member.declaration.scope.start
    heads = range(start, 0, -1) if start < member.declaration.tokens[0] else ()
    return next((code[n] for n in heads if code[n - 1] in ("class", "struct")), "")
