"""Reads the stores of Halide's statement, through the `let`s that they use."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator
from itertools import pairwise

from ....libhalide.expressions import Term, parse
from ....libhalide.statement import Node

_CLAMPS = ("min", "max")
_FROM_CLOSURE = "load_typed_struct_member("


class StoreTerms:
    def __init__(self, node: Node, arguments: Container[str]) -> None:
        """`arguments` are the variables whose values the caller gives."""
        self.node, self._arguments = node, arguments
        self._lets: dict[str, str] = {}
        for inner, outer in reversed(list(pairwise(node.around()))):
            for each in outer.children[: outer.children.index(inner)]:
                if each.kind == "let" and _FROM_CLOSURE not in each.body:
                    self._lets[each.name] = each.body
        self._inline: dict[str, Term] = {}
        value = parse(node.body.partition("] = ")[2])
        loads = [(t.text, t.args[0]) for t in self.parts(value, True) if t.op == "load"]
        # Each buffer with its index: the loads, then the store.
        self.accesses = [*loads, (node.name, parse(node.body)[0])]

    def parts(self, terms: Iterable[Term], enters_loads: bool = False) -> Iterator[Term]:
        pending, seen = list(terms), set()
        while pending:
            yield (term := pending.pop())
            if term.op == "let":
                self._inline[term.text] = term.args[0]
            if term.op == "name" and term.text not in seen:
                seen.add(term.text)
                pending += self._value(term.text)
            elif enters_loads or term.op != "load":
                pending += term.args

    def is_vector(self, term: Term) -> bool:
        """Whether its vector lanes differ."""
        return any(each.op == "ramp" for each in self.parts([term], True))

    def arguments_in(self, terms: Iterable[Term]) -> set[str]:
        names = (each.text for each in self.parts(terms) if each.op == "name")
        return {name for name in names if name in self._arguments}

    def gathered(self) -> set[str]:
        """The buffers whose vectors of indices are not evenly spaced."""
        return {name for name, at in self.accesses if self.is_vector(at) and not self._is_ramp(at)}

    @property
    def is_clamped(self) -> bool:
        """Whether it clamps, anew in each iteration, indices that no data decides."""
        return any(
            term.op in _CLAMPS
            and (self.is_vector(term) or self._moves(term))
            and not any(each.op == "load" for each in self.parts([term]))
            for term in self.parts(index for _, index in self.accesses)
        )

    @property
    def is_predicated(self) -> bool:
        """Halide prints a store's predicate on the line before it."""
        lines = self.node.parent.children if self.node.parent else []
        before = (each for each in lines if each.line == self.node.line - 1)
        return any(each.text.startswith("predicate (") for each in before)

    @property
    def has_lanes(self) -> bool:
        """A reduction across vector lanes also stores one element at a time."""
        return re.search(r"vector_reduce|ramp\(", self.node.body) is not None

    def _moves(self, term: Term) -> bool:
        """With the innermost loop."""
        names = (each.text for each in self.parts([term]) if each.op == "name")
        return self.node.loop is not None and self.node.loop.name in names

    def _is_ramp(self, term: Term) -> bool:
        if term.op == "name":
            return any(map(self._is_ramp, self._value(term.text)))
        return term.op == "ramp"

    def _value(self, name: str) -> tuple[Term, ...]:
        if name in self._inline:
            return (self._inline[name],)
        is_defined = name in self._lets and name not in self._arguments
        return parse(self._lets[name])[:1] if is_defined else ()
