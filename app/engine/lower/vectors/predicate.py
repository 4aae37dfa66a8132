"""Turns a store under a condition that differs by lane into a store of a select.

The lanes whose condition fails write back what they held. The condition no longer protects them, so
every access must stay inside its buffer, and every write on an element that nobody else may change.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from ...ir.build import and_, load, select
from ...ir.expr import Op, postorder
from ...ir.linear import terms_of
from ...ir.stmt import NOTHING, If, Stmt, Store, Variable, expressions
from ...ir.vectors import is_inside
from .ownership import is_owned


def as_select(branch: If, lane: Variable, around: Sequence[Stmt]) -> Store | None:
    """`around` holds the statements that enclose the vector loop, outermost first."""
    conditions, body = [branch.condition], branch.body
    while isinstance(body, If) and body.otherwise is NOTHING:
        conditions.append(body.condition)
        body = body.body
    if branch.otherwise is not NOTHING or not isinstance(body, Store) or body.atomic:
        return None
    loads = [e for e in postorder([*conditions[1:], *expressions(body)]) if e.op is Op.LOAD]
    accesses = [(e.storage, e.args[0]) for e in loads] + [
        (w.storage, w.index[0]) for w in body.writes
    ]
    if not all(is_inside(storage, at, 1) for storage, at in accesses):
        return None
    for storage, (at,), _ in body.writes:  # each lane must own its element
        moving = [atom for atom in terms_of(at)[1] if lane in atom.free]
        if [atom.op for atom in moving] != [Op.INDEX] or not is_owned(storage, at, around):
            return None
    holds = reduce(and_, conditions)
    writes = [
        write._replace(
            value=select(holds, write.value, load(write.storage, write.index), branch.site)
        )
        for write in body.writes
    ]
    return replace(body, writes=tuple(writes))
