"""Reads the expressions in Halide's statement, and evaluates those that need no buffer's data."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from .statement import NAME

Values: TypeAlias = np.ndarray | np.generic

_TOKEN = re.compile(
    r"(?P<skip>\s+|\((?:(?:u?int|b?float)\d+(?:x\d+)?|[\w: ]+\*|halide_\w+_t)\)| aligned\(.*?\))"
    r"|(?P<number>\d[\d.]*(?:e[-+]?\d+)?[fh]?(?![\w$]))"
    rf'|(?P<name>reinterpret<.*?>|"(?:\\.|[^"\\])*"|{NAME})'
    r"|(?P<mark>[<>=!]=|&&|\|\||.)"
)
_PRECEDENCE = {"||": 1, "&&": 2, "+": 4, "-": 4, "*": 5, "/": 5, "%": 5}
_PRECEDENCE |= dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], 3)
_CAST = re.compile(r"(u?int|float)(\d+)")
_VECTOR = re.compile(r"(?:u?int\d+|b?float\d+)?x(\d+)")


class Unknown(Exception):
    """The value depends on data, or on something that is not evaluated here."""


class Term(NamedTuple):
    """`op` is an operator, a function's name, or one of number, name, load and let."""

    op: str
    args: tuple[Term, ...] = ()
    text: str = ""  # the number, or the name of the variable or buffer

    def walk(self) -> Iterator[Term]:
        yield self
        for arg in self.args:
            yield from arg.walk()


@lru_cache(maxsize=4096)
def parse(text: str) -> tuple[Term, ...]:
    """The expressions between commas at the start of `text`. They end at a bracket that closes."""
    return _Parser(text).terms()


class _Parser:
    def __init__(self, text: str) -> None:
        found = (each for each in _TOKEN.finditer(text) if each.lastgroup != "skip")
        self._tokens = [("mark", ""), *[(each.lastgroup, each[0]) for each in found][::-1]]

    def terms(self) -> tuple[Term, ...]:
        terms = [] if self._tokens[-1][1] == ")" else [self._term()]
        while self._accept(","):
            terms.append(self._term())
        return tuple(terms)

    def _accept(self, token: str) -> bool:
        return self._tokens[-1][1] == token and bool(self._tokens.pop())

    def _term(self, binding: int = 0) -> Term:
        term = self._operand()
        while _PRECEDENCE.get(self._tokens[-1][1], 0) > binding:
            op = self._tokens.pop()[1]
            term = Term(op, (term, self._term(_PRECEDENCE[op])))
        return term

    def _operand(self) -> Term:
        kind, text = self._tokens.pop() if len(self._tokens) > 1 else self._tokens[0]
        if kind == "number":
            return Term("number", text=text)
        if text == "let":
            name = self._tokens.pop()[1]
            value = (self._accept("="), self._term(), self._accept("in"))[1]
            return Term("let", (value, self._term()), name)
        if text in ("-", "!"):
            return Term("negate" if text == "-" else "!", (self._operand(),))
        if text == "(":
            return (self._term(), self._accept(")"))[0]
        for opening, closing, op in (("(", ")", text), ("[", "]", "load")):
            if self._accept(opening):
                return (Term(op, self.terms(), text), self._accept(closing))[0]
        return Term("name", text=text)


def lanes_of(term: Term, lanes: Mapping[str, int]) -> int:
    """`lanes` has those of the variables that are vectors."""
    if term.op == "name":
        return lanes.get(term.text, 1)
    if term.op == "let":
        return lanes_of(term.args[1], {**lanes, term.text: lanes_of(term.args[0], lanes)})
    widths = [lanes_of(arg, lanes) for arg in term.args]
    if term.op == "ramp":
        return widths[0] * int(term.args[2].text)
    if vector := _VECTOR.fullmatch(term.op):
        return int(vector[1]) * (widths[0] if term.op.startswith("x") else 1)
    return sum(widths) if term.op.endswith("_vectors") else max(widths, default=1)


def evaluate(term: Term, values: Mapping[str, Values]) -> Values:
    """Integers are int64. A variable may have an array of values, and then so has the result."""
    if term.op == "number":
        if term.text.isdecimal():
            return np.int64(min(int(term.text), 2**63 - 1))
        return np.float32(term.text[:-1]) if term.text[-1] in "fh" else np.float64(term.text)
    if term.op == "name" and term.text in values:
        return values[term.text]
    if term.op == "let":
        return evaluate(term.args[1], {**values, term.text: evaluate(term.args[0], values)})
    if term.op == "_halide_buffer_is_bounds_query":
        return np.False_
    if cast := _CAST.fullmatch(term.op):
        value = evaluate(term.args[0], values).astype(bool if cast[2] == "1" else term.op)
        return value if cast[1] == "float" else value.astype(np.int64)
    if term.op not in _OPERATIONS:
        raise Unknown
    return _OPERATIONS[term.op](*(evaluate(arg, values) for arg in term.args))


def _divide(a: Values, b: Values) -> Values:
    if a.dtype.kind == "f":
        return np.divide(a, b)
    return np.floor_divide(a, np.maximum(np.abs(b), 1)) * np.sign(b)


_OPERATIONS: dict[str, Callable[..., Values]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda a, b: a % np.where(b == 0, 1, np.abs(b)),
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "&&": np.logical_and,
    "||": np.logical_or,
    "!": np.logical_not,
    "negate": operator.neg,
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
    "select": np.where,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "floor_f32": np.floor,
    "ceil_f32": np.ceil,
    "round": np.rint,
}
