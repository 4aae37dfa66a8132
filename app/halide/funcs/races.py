"""Decides which RVars of an update must run in order.

`f[2 * r] = f[2 * r + 1]` may run in any order: two values of `r` never write the same place, and
none reads what another writes. Where an index is not affine, we assume that they do.
"""

from __future__ import annotations

import math
from collections import Counter

from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, postorder
from ...engine.ir.types import I32
from ..expressions import nodes
from .function import Function, StageState

Terms = dict[Node | None, int]  # the coefficient of each opaque part; None keys the constant
Limits = dict[str, tuple[int, int] | None]  # of each RVar, where they are constant


def ordered_rvars(function: Function, stage: StageState) -> set[str]:
    limits: Limits = {}
    for rvar in stage.rvars:
        low, extent = nodes.constant_int(rvar.min), nodes.constant_int(rvar.extent)
        limits[rvar.name] = None if low is None or extent is None else (low, low + extent - 1)
    if not limits or stage.scattered:
        return set(limits)
    parts = postorder(root.plain for root in stage.computed())
    reads = [part.args for part in parts if part.op is Op.CALL and part.callee.func is function]
    written = [_terms(arg.plain) for arg in stage.args]
    ordered: set[str] = set()
    for access in (stage.args, *reads):
        pairs = list(zip(written, (_terms(arg.plain) for arg in access), strict=True))
        if not any(_never_equal(a, b, limits) for a, b in pairs):
            ordered |= set(limits) - _determined([a for a, b in pairs if a == b], limits)
    return ordered


def _terms(index: Node) -> Terms:
    total: Counter[Node | None] = Counter()
    pending = [(index, 1)]
    while pending:
        current, scale = pending.pop()
        if current.op is Op.CONST:
            total[None] += scale * current.value
        elif current.op in (Op.ADD, Op.SUB) and current.type is I32:
            pending.append((current.args[0], scale))
            pending.append((current.args[1], scale if current.op is Op.ADD else -scale))
        elif current.op is Op.MUL and any(arg.op is Op.CONST for arg in current.args):
            factor, other = sorted(current.args, key=lambda arg: arg.op is not Op.CONST)
            pending.append((other, scale * factor.value))
        else:
            total[current] += scale
    return {part: scale for part, scale in total.items() if scale}


def _split(terms: Terms, limits: Limits) -> tuple[dict[str, int], Terms] | None:
    """The RVars' coefficients, and the rest, if the rest is the same for all their values."""
    coefficients, rest = {}, {}
    for part, scale in terms.items():
        if part is not None and part.op is Op.VAR and part.name in limits:
            coefficients[part.name] = scale
        elif part is not None and any(
            each.op is Op.CALL or (each.op is Op.VAR and each.name in limits)
            for each in postorder((part,))
        ):
            return None
        else:
            rest[part] = scale
    return coefficients, rest


def _never_equal(a: Terms, b: Terms, limits: Limits) -> bool:
    """Whether two indices differ, whichever values the RVars have in each."""
    left, right = _split(a, limits), _split(b, limits)
    if left is None or right is None:
        return False
    gap = left[1].pop(None, 0) - right[1].pop(None, 0)
    if left[1] != right[1]:
        return False
    scaled = [*left[0].items(), *((name, -scale) for name, scale in right[0].items())]
    step = math.gcd(*(scale for _, scale in scaled))
    if step and gap % step:
        return True
    low = high = gap
    for name, scale in scaled:
        if (ends := limits[name]) is None:
            return False
        low += min(scale * end for end in ends)
        high += max(scale * end for end in ends)
    return low > 0 or high < 0


def _determined(indices: list[Terms], limits: Limits) -> set[str]:
    """The RVars whose values can be told from the indices."""
    affine = [split[0] for index in indices if (split := _split(index, limits))]
    known: set[str] = set()
    while True:
        found = {name for each in affine if (name := _leading_digit(each, known, limits))}
        if not found:
            return known
        known |= found


def _leading_digit(coefficients: dict[str, int], known: set[str], limits: Limits) -> str | None:
    """The RVar whose step outweighs all the unknown others together, as in `8 * r.y + r.x`."""
    steps = sorted((abs(scale), name) for name, scale in coefficients.items() if name not in known)
    reach = 0
    for step, name in steps[:-1]:
        if (ends := limits[name]) is None:
            return None
        reach += step * (ends[1] - ends[0])
    return steps[-1][1] if steps and steps[-1][0] > reach else None
