"""Which lines called the helper functions that made a Func, noted only under a profile."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Iterable

from ...base.source import CallChain, Span
from ...engine import interception
from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import postorder
from . import locations

# For each span in a helper: how many of a Func's nodes there each chain of calls made.
Callers = dict[Span, Counter[CallChain]]

_chains: weakref.WeakKeyDictionary[Node, CallChain] = weakref.WeakKeyDictionary()


def current_chain() -> CallChain:
    return locations.call_chain(follows_frames=interception.active is not None)


def noted(made: Node, chain: CallChain | None = None) -> Node:
    if chain := current_chain() if chain is None else chain:
        _chains[made] = chain
    return made


def add_statement(callers: Callers, span: Span, roots: Iterable[Node] = ()) -> None:
    """A definition or a directive that is being made, with its expressions as they were written."""
    if chain := current_chain():
        callers.setdefault(span, Counter())[chain] += 1
    for each in postorder(roots) if _chains else ():
        if (chain := _chains.get(each, ())) and each.site and each.site.span:
            callers.setdefault(each.site.span, Counter())[chain] += 1
