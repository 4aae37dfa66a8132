"""Tells whether two calls are of one pipeline, although a script may have built it twice."""

from __future__ import annotations

import dataclasses
import hashlib
import re
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..base.source import Span
from ..engine.ir.expr import Expr, Op, postorder
from ..engine.ir.pipeline import FuncDef, Image, Parameter, PipelineDef, Split
from .calls import Call

_NUMBERED = re.compile(r"\b[bfprv]\d+\b|\$\d+")  # the parts of names that each build changes


class Identity(NamedTuple):
    """Digests, which are the same in every process."""

    family: bytes  # without the algorithm's constants, which often follow the sizes of buffers
    exact: bytes


_known: weakref.WeakKeyDictionary[PipelineDef, Identity] = weakref.WeakKeyDictionary()


def identity_of(call: Call) -> Identity:
    if call.refusal is not None:
        return Identity(_digest([call.signature]), _digest([call.signature, call.recipe]))
    pipeline = call.pipeline
    if pipeline not in _known:
        reader = _Reader(pipeline)
        family = _digest(reader.structure)
        _known[pipeline] = Identity(family, _digest([family, reader.constants]))
    return _known[pipeline]


def _digest(parts: Iterable[object]) -> bytes:
    return hashlib.blake2b(repr(parts).encode(errors="replace"), digest_size=16).digest()


class _Reader:
    """Lists all that a pipeline holds, with objects and made-up names by order of appearance."""

    def __init__(self, pipeline: PipelineDef) -> None:
        self.structure: list[object] = []
        self.constants: list[object] = []
        self._numbers: dict[Any, int] = {}
        self._unread: list[object] = [pipeline]
        while self._unread:
            self._read_fields(self._unread.pop())

    def _number(self, value: object) -> int:
        return self._numbers.setdefault(value, len(self._numbers))

    def _read_fields(self, value: object) -> None:
        for each in vars(value).values():
            self._read(each)

    def _read(self, value: object) -> None:
        if isinstance(value, Expr):
            self._read_expression(value)
        elif isinstance(value, str):
            self.structure.append(_NUMBERED.sub(lambda found: f"#{self._number(found[0])}", value))
        elif isinstance(value, FuncDef | Image | Parameter):
            if value not in self._numbers:
                self._unread.append(value)
            self.structure.append(self._number(value))
        elif isinstance(value, Span):
            self.structure.append(tuple(value))
        elif isinstance(value, tuple | list | dict):
            self.structure.append(len(value))
            for each in value.items() if isinstance(value, dict) else value:
                self._read(each)
        elif dataclasses.is_dataclass(value):
            if isinstance(value, Split) and value.factor.op is Op.CONST:
                self.structure.append(value.factor.value)
            self._read_fields(value)
        else:
            self.structure.append(sorted(value) if isinstance(value, frozenset) else value)

    def _read_expression(self, root: Expr) -> None:
        if root.op is Op.CONST:  # equal constants are one node, so they get no number
            self.structure.append(root.type)
            self.constants.append(root.payload)
            return
        for node in postorder([root], self._numbers, lambda each: each.op is not Op.CONST):
            self.structure += (int(node.op), node.type)
            for each in (node.site and node.site.span, node.payload, *node.args):
                if each is not None:
                    self._read(each)
            self._number(node)
        self.structure.append(self._numbers[root])
