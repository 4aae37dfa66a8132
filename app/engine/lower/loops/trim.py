"""Turns conditions into loop bounds, and moves the rest out of loops that they do not depend on.

`for x in [0, 8): if 8 * xo + x < n` becomes `for x in [0, min(8, n - 8 * xo))`.
"""

from __future__ import annotations

from dataclasses import replace

from ...ir.build import add, div, maximum, minimum, mul, sub
from ...ir.expr import Expr, Op
from ...ir.linear import combine, from_terms, terms_of
from ...ir.pipeline import LoopKind
from ...ir.program import LoweredProgram
from ...ir.ranges import may_wrap
from ...ir.specialize import specialize
from ...ir.stmt import NOTHING, For, If, Stmt, Variable, map_children
from ...ir.types import I32

_TRIMMED = (LoopKind.SERIAL, LoopKind.UNROLLED, LoopKind.VECTORIZED)


def trim_loops(program: LoweredProgram) -> LoweredProgram:
    """Also drops loops of one iteration, and conditions that are settled."""
    return replace(program, body=specialize(_trim(program.body), {}))


def _trim(stmt: Stmt, lanes: frozenset[Variable] = frozenset()) -> Stmt:
    """`lanes` count the vector loops around it, which a bound must not depend on."""
    within = lanes
    if isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED:
        within |= {stmt.var}
    stmt = map_children(stmt, lambda child: _trim(child, within))
    if not isinstance(stmt, For) or stmt.kind not in _TRIMMED:
        return stmt
    outside, inside, body = [], [], stmt.body
    while isinstance(body, If) and body.otherwise is NOTHING and not body.condition.reads:
        if stmt.var not in body.condition.free:
            outside.append(body)
        elif not lanes & body.condition.free and (trimmed := _with_condition(stmt, body.condition)):
            stmt = trimmed
        else:
            inside.append(body)
        body = body.body
    return _wrapped(replace(stmt, body=_wrapped(body, inside)), outside)


def _wrapped(body: Stmt, conditions: list[If]) -> Stmt:
    for condition in reversed(conditions):
        body = replace(condition, body=body)
    return body


def _with_condition(loop: For, condition: Expr) -> For | None:
    if condition.op not in (Op.LT, Op.LE, Op.EQ) or condition.args[0].type is not I32:
        return None
    a, b = condition.plain.args
    excess = combine((a, 1), (b, -1), constant=int(condition.op is Op.LT))
    constant, terms = terms_of(excess)
    moving = [atom for atom in terms if loop.var in atom.free]
    if len(moving) != 1 or moving[0].op is not Op.INDEX or any(map(may_wrap, (a, b, excess))):
        return None
    factor = terms.pop(moving[0])
    first, end = loop.min, add(loop.min, loop.extent)
    for sign in (1, -1) if condition.op is Op.EQ else (1,):
        reach = div(mul(from_terms(constant, terms), -sign), abs(factor))
        if factor * sign > 0:
            end = minimum(end, add(reach, 1))
        else:
            first = maximum(first, mul(reach, -1))
    return replace(loop, min=first, extent=sub(end, first))
