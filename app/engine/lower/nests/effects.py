"""Turns `print` and `require` into statements that run before the expression that holds them."""

from __future__ import annotations

from collections.abc import Iterable

from ....base.source import Site
from ...ir.build import Args, not_
from ...ir.expr import Expr, Op, const
from ...ir.program import Message
from ...ir.stmt import NOTHING, If, Invoke, Stmt, block
from ...ir.types import I32


def say(messages: list[Message], message: Message, values: Iterable[Expr], site: Site) -> Stmt:
    if message not in messages:
        messages.append(message)
    number = const(I32, messages.index(message))
    sends = [Invoke("ls_value", (value,), site) for value in values]
    return block([*sends, Invoke("ls_message", (number,), site)])


def take_effect(e: Expr, args: Args, messages: list[Message], fallback: Site) -> Stmt:
    """The statement for a PRINT or REQUIRE node whose operands are now `args`."""
    (parts, span), values, site = e.message, args[2:], e.site or fallback
    types = iter(value.type for value in values)
    text = tuple(next(types) if part is None else part for part in parts)
    message = Message("print" if e.op is Op.PRINT else "error", text, span)
    condition = args[0] if e.op is Op.PRINT else not_(args[0])
    return If(condition, say(messages, message, values, site), NOTHING, site)
