"""How often each line of Halide's statement runs in one call, worked out without running it.

Only bounds, conditions and sizes are evaluated, for all iterations of the loops around them at
once. A loop whose counter none of them needs just multiplies the count.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..engine.ir.pipeline import Scalar, Shape
from .compiler import CompiledRecipe
from .expressions import Term, Unknown, Values, evaluate, lanes_of, parse
from .statement import LoweredStatement, Node

_MOST_CASES = 1 << 18  # iterations that are evaluated together; beyond it, an even sample
_ALLOCATION = re.compile(r"\D+(\d+)(?:x(\d+))?(?: \* (.*))?\](?: in \w+)?(?: if (.*))?")
_PASSED_IN = re.compile(r"(\(.*?\))?(load_typed_struct_member|_halide_buffer_get_\w+)\(")


class Count(NamedTuple):
    times: int  # that the line is reached
    amount: int  # a loop's iterations or a store's elements, in all; an allocation's most bytes
    is_exact: bool  # else data decides, and it is taken to run; or it is from a sample


UNKNOWN = Count(0, 0, False)  # data decides a loop's extent or a buffer's size


class _Cases(NamedTuple):
    """The ways in which a line is reached."""

    weights: np.ndarray  # how often each is
    values: dict[str, Values]  # of the variables that are needed and known
    is_exact: bool

    def where(self, chosen: np.ndarray) -> _Cases:
        values = {name: np.asarray(v)[chosen] if v.ndim else v for name, v in self.values.items()}
        return _Cases(self.weights[chosen], values, self.is_exact)

    def value(self, term: Term) -> np.ndarray:
        return np.broadcast_to(evaluate(term, self.values), self.weights.shape)


def count_lines(
    statement: LoweredStatement,
    compiled: CompiledRecipe,
    shapes: Sequence[Shape],
    values: Sequence[Scalar],
) -> dict[Node, Count]:
    """Lines that never run are left out."""
    arguments = [*compiled.inputs, *compiled.outputs]
    scalars = (each for each in arguments if each.dimensions is None)
    given: dict[str, Values] = {
        each.name: np.array(value, f"f{each.bits // 8}" if each.type_code == 2 else None)
        for each, value in zip(scalars, values, strict=False)
    }
    buffers = (each for each in arguments if each.dimensions is not None)
    for buffer, shape in zip(buffers, shapes, strict=True):
        for d, dim in enumerate(shape):
            fields = zip(("min", "extent", "stride"), dim, strict=True)
            given |= {f"{buffer.name}.{name}.{d}": np.int64(n) for name, n in fields}
    counter = _Counter(statement)
    with np.errstate(all="ignore"):
        counter.visit(statement.root.children, _Cases(np.ones(1), given, True))
    return counter.counts


class _Counter:
    def __init__(self, statement: LoweredStatement) -> None:
        self.counts: dict[Node, Count] = {}
        self._lanes: dict[str, int] = {}
        self._needed: set[str] = set()
        for node in reversed(list(statement.root.walk())):
            if node.kind != "let" or node.name in self._needed:
                terms = parse(node.body)[:1] if node.kind == "let" else _controls(node)
                self._needed.update(each.text for term in terms for each in term.walk())

    def visit(self, nodes: Sequence[Node], cases: _Cases) -> None:
        cases = otherwise = cases._replace(values=dict(cases.values))
        for node in nodes:
            here, amount = otherwise if node.text.startswith("} else") else cases, 0
            if not here.weights.any():
                continue
            times, inside = round(here.weights.sum()), here
            try:
                if node.kind == "let":
                    self._define(node, cases)
                elif node.kind == "if":
                    inside, otherwise = _branch(node, here)
                elif node.kind == "store":
                    amount = times * lanes_of(parse(node.body)[0], self._lanes)
                elif node.kind == "allocate":
                    times, amount = _allocate(node, here)
                elif bounds := _controls(node):
                    inside = self._iterate(node, *bounds, cases=here)
                    amount = round(inside.weights.sum())
            except Unknown:
                self.counts |= dict.fromkeys(node.walk(), UNKNOWN)
                continue
            self.counts[node] = Count(times, amount, inside.is_exact)
            if node.children:
                self.visit(node.children, inside)

    def _define(self, node: Node, cases: _Cases) -> None:
        if _PASSED_IN.match(node.body):
            return  # a closure's variables and a buffer's shape are known already
        value = parse(node.body)[0]
        self._lanes[node.name] = lanes_of(value, self._lanes)
        if node.name in self._needed:
            try:
                cases.values[node.name] = evaluate(value, cases.values)
            except Unknown:
                cases.values.pop(node.name, None)

    def _iterate(self, node: Node, *bounds: Term, cases: _Cases) -> _Cases:
        first, extent = (cases.value(term) for term in bounds)
        if node.loop_name is None:  # a task that runs its own loop, between two of its parameters
            names = node.body.split(", ")[1:3]
            return cases._replace(
                values=cases.values | dict(zip(names, (first, extent), strict=True))
            )
        extent = np.maximum(extent, 0)
        if node.loop_name not in self._needed:
            return cases._replace(weights=cases.weights * extent)
        ends = np.cumsum(extent)
        total = int(ends[-1])
        taken = min(total, _MOST_CASES)
        # A random sample keeps step with no period in the schedule.
        picks = (
            np.arange(total)
            if taken == total
            else np.random.default_rng(0).integers(0, total, taken)
        )
        which = np.searchsorted(ends, picks, side="right")
        inside = cases.where(which)
        inside.values[node.loop_name] = first[which] + picks - (ends - extent)[which]
        weights = inside.weights * (total / max(taken, 1))
        return _Cases(weights, inside.values, cases.is_exact and taken == total)


def _controls(node: Node) -> Sequence[Term]:
    """A condition, an allocation's size and condition, or the minimum and extent of a loop."""
    if node.kind in ("if", "loop"):
        return parse(node.body)
    if node.kind == "allocate" and (found := _ALLOCATION.fullmatch(node.body)):
        return [parse(found[3] or "1")[0], parse(found[4] or "1")[0]]
    if node.kind == "function" and node.parent and node.parent.kind != "module":
        start = node.parent.text
        arguments = parse(start[start.index(f"::{node.name},") :])
        return arguments[1:3] if "halide_do_par_for(" in start else arguments[5:7]
    return ()


def _branch(node: Node, cases: _Cases) -> tuple[_Cases, _Cases]:
    try:
        taken = cases.value(parse(node.body)[0]).astype(bool)
    except Unknown:
        either = cases._replace(is_exact=False)
        return either, either
    return cases.where(taken), cases.where(~taken)


def _allocate(node: Node, cases: _Cases) -> tuple[int, int]:
    if (found := _ALLOCATION.fullmatch(node.body)) is None:
        raise Unknown
    elements, condition = (cases.value(term) for term in _controls(node))
    made = cases.weights * condition.astype(bool)
    element = math.ceil(int(found[1]) / 8) * int(found[2] or 1)
    return round(made.sum()), element * int(elements[made > 0].max(initial=0))
