"""Decides which RVars of an update must run in order.

`f[2 * r] = f[2 * r + 1]` may run in any order: two values of `r` never write the same place, and
none reads what another writes. Indices are first simplified within the RDom's bounds, so that a
shift is a product and an idle clamp is gone. Of what is not affine then, only its range is known.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from ...engine.ir import build
from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, node, postorder, rewrite
from ...engine.ir.linear import Terms, from_terms, terms_of
from ...engine.ir.pipeline import Parameter
from ...engine.ir.ranges import bounds
from ...engine.ir.stmt import Variable
from ...engine.ir.types import I32
from .function import Function, StageState

_HINTS = (Op.INTRINSIC, Op.LIKELY, Op.PROMISE, Op.STRICT)
_INTEGER_OPS = frozenset({
    Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MOD, Op.MIN, Op.MAX, Op.SHL, Op.SHR, Op.AND, Op.OR, Op.XOR,
    Op.NOT, Op.ABS, Op.CAST, Op.SATURATE, Op.SELECT, Op.EQ, Op.NE, Op.LT, Op.LE,
})  # fmt: skip


def ordered_rvars(function: Function, stage: StageState) -> set[str]:
    if not stage.rvars:
        return set()
    indices = _Indices(function, stage)
    parts = postorder(root.plain for root in stage.computed())
    writes = [indices.of(args) for args in (stage.args, *(args for args, _ in stage.scattered))]
    reads = [indices.of(e.args) for e in parts if e.op is Op.CALL and e.callee.func is function]
    ordered: set[str] = set()
    for write in writes:
        for access in {*writes, *reads}:
            pairs = list(zip(write, access, strict=True))
            if not any(indices.never_equal(a, b) for a, b in pairs):
                known = indices.determined([a for a, b in pairs if a is b])
                ordered |= {name for name, rvar in indices.rvars.items() if rvar not in known}
    return ordered


class _Indices:
    """An update's indices in the engine's algebra. Anything else in them is an unknown."""

    def __init__(self, function: Function, stage: StageState) -> None:
        self.rvars: dict[str, Node] = {}
        self._function = function
        self._done: dict[Node, Node] = {}
        self._moving: set[Variable | Parameter] = set()  # what differs between two iterations
        for rvar in stage.rvars:
            (low, high), (_, most) = map(bounds, self.of((rvar.min, rvar.extent)))
            counter = Variable(rvar.name, low, max(low, min(high + most, I32.highest) - 1))
            self.rvars[rvar.name] = build.index(counter)
            self._moving.add(counter)

    def of(self, args: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(rewrite(arg.plain, self._visit, self._done) for arg in args)

    def _visit(self, e: Node, args: build.Args) -> Node:
        if e.op is Op.CONST or e.op in _HINTS:
            return args[0] if args else e
        if e.op is Op.VAR and e.name in self.rvars:
            return self.rvars[e.name]
        if all(each.type.kind in ("int", "uint") for each in (e, *args)):
            if e.op is Op.GT or e.op is Op.GE:
                return build.make(Op.LT if e.op is Op.GT else Op.LE, e.type, args[::-1])
            if e.op is Op.DIV and e.type is I32 and (quotient := _exact_quotient(*args)):
                return quotient
            if e.op in _INTEGER_OPS:
                return build.make(e.op, e.type, args)
        unknown = Parameter("", e.type)
        is_own = e.op is Op.CALL and e.callee.func is self._function
        if is_own or any(map(self._moves, args)):
            self._moving.add(unknown)
        return node(Op.PARAM, e.type, (), unknown)

    def _moves(self, e: Node) -> bool:
        return not self._moving.isdisjoint(e.free)

    def never_equal(self, a: Node, b: Node) -> bool:
        """Whether two indices differ, whichever values the RVars have in each."""
        (gap, left), (constant, right) = terms_of(a), terms_of(b)
        gap -= constant
        for atom in [atom for atom in right if not self._moves(atom)]:
            left[atom] = left.get(atom, 0) - right.pop(atom)
        scaled = [*left.items(), *((atom, -factor) for atom, factor in right.items())]
        step = math.gcd(*(factor for _, factor in scaled))
        low = gap + sum(factor * bounds(atom)[factor < 0] for atom, factor in scaled)
        high = gap + sum(factor * bounds(atom)[factor > 0] for atom, factor in scaled)
        return bool(step and gap % step) or low > 0 or high < 0

    def determined(self, indices: Sequence[Node]) -> set[Node]:
        """The RVars, and other moving parts, whose values can be told from the indices."""
        sums = [{a: k for a, k in terms_of(e)[1].items() if self._moves(a)} for e in indices]
        known = {rvar for rvar in self.rvars.values() if rvar.op is Op.CONST}
        while found := {atom for terms in sums if (atom := _leading_digit(terms, known))}:
            known |= found
        return known


def _exact_quotient(dividend: Node, divisor: Node) -> Node | None:
    """`2 * r` for `(4 * r + 1) / 2`, whatever the bounds of `r`: an int32 may not overflow."""
    step, (constant, terms) = build.as_int(divisor) or 0, terms_of(dividend)
    if step <= 0 or any(factor % step for factor in terms.values()):
        return None
    return from_terms(constant // step, {atom: factor // step for atom, factor in terms.items()})


def _leading_digit(terms: Terms, known: set[Node]) -> Node | None:
    """The part whose step outweighs all the unknown others together, as in `8 * r.y + r.x`."""
    atoms = sorted((atom for atom in terms if atom not in known), key=lambda a: abs(terms[a]))
    reach = sum(abs(terms[atom]) * (bounds(atom)[1] - bounds(atom)[0]) for atom in atoms[:-1])
    return atoms[-1] if atoms and abs(terms[atoms[-1]]) > reach else None
