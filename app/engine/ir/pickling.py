"""Pickles anything that holds expressions, however deep they are.

Plain `pickle` fails on them in three ways: a node must be interned again when it is loaded, a Func
and its calls refer to each other, and a long chain of nodes overflows the stack. So nodes are
written operands first, and each object that a node can name is written empty and filled later.
"""

from __future__ import annotations

import io
import pickle
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any

from .expr import Expr, node, postorder

State = dict[str, object]
_PACKAGE = __name__.partition(".")[0] + "."


def dumps(root: object, state_of: Callable[[object], State] = vars) -> bytes:
    """`state_of` gives the attributes to keep of a Func, a Param or another such object."""
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    pickler.dump(root)
    while pickler.unfilled:
        batch = [(each, state_of(each)) for each in pickler.unfilled]
        pickler.unfilled.clear()
        pickler.dump(batch)
    return stream.getvalue()


def loads(data: bytes) -> Any:
    """Only for bytes that our own processes made."""
    stream = io.BytesIO(data)
    unpickler = pickle.Unpickler(stream)
    root = unpickler.load()
    while stream.tell() < len(data):
        for each, state in unpickler.load():
            vars(each).update(state)
    return root


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.unfilled: deque[object] = deque()
        self._written: set[Expr] = set()

    def reducer_override(self, value: Any) -> Any:
        kind = value.__class__
        if kind is Expr:
            written = self._written
            below = [] if written.issuperset(value.args) else list(postorder(value.args, written))
            written.add(value)
            return _node, (below, value.op, value.type, value.args, value.payload, value.site)
        if _is_filled_later(kind):
            self.unfilled.append(value)
            return _empty, (kind,)
        return NotImplemented


@cache
def _is_filled_later(kind: type) -> bool:
    """One of our own classes that is compared by identity, and pickles in the ordinary way."""
    return (
        kind.__module__.startswith(_PACKAGE)
        and kind.__hash__ is object.__hash__
        and kind.__reduce__ is object.__reduce__
        and "__slots__" not in vars(kind)
    )


def _empty(kind: type) -> object:
    return object.__new__(kind)


def _node(_below: list[Expr], *fields: Any) -> Expr:
    return node(*fields)
