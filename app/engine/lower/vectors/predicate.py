"""Turns a store under a condition that differs by lane into a store of a select, or a masked one.

The condition no longer protects the loads, so each must stay inside its buffer. With a select, the
lanes whose condition fails write back what they held. That is the quicker, but it needs elements
that nobody else may change. A condition around loops or several stores moves in to each store.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from ....base.source import Site
from ...ir.build import add, and_, load, make, operands, select, sub
from ...ir.expr import Expr, Op, postorder
from ...ir.intervals import Interval, IntervalScope
from ...ir.linear import highest, lowest, terms_of
from ...ir.stmt import (
    NOTHING,
    Fetch,
    For,
    If,
    Invoke,
    Stmt,
    Storage,
    Store,
    Variable,
    Write,
    expressions,
    map_children,
    written_in,
)
from ...ir.vectors import is_inside
from .ownership import is_owned
from .reductions import ASSOCIATIVE, identity


def predicated(branch: If, lane: Variable, around: Sequence[Stmt]) -> Stmt | None:
    """`around` holds the statements that enclose the vector loop, outermost first."""
    conditions, body = [branch.condition], branch.body
    while isinstance(body, If) and body.otherwise is NOTHING:
        conditions.append(body.condition)
        body = body.body
    if branch.otherwise is not NOTHING or isinstance(body, If | Invoke | Fetch):
        return None
    loads = [e for e in postorder([*conditions[1:], *expressions(body)]) if e.op is Op.LOAD]
    if not all(_stays_inside(e.storage, e.args[0], around) for e in loads):
        return None
    holds = reduce(and_, conditions)
    if isinstance(body, Store):
        return _store_if(holds, body, lane, around, branch.site)
    if not holds.reads.isdisjoint(written_in(body)):
        return None
    return map_children(body, lambda child: If(holds, child, NOTHING, branch.site))


def _store_if(
    holds: Expr, store: Store, lane: Variable, around: Sequence[Stmt], site: Site
) -> Store | None:
    places = [(write.storage, write.index[0]) for write in store.writes]
    may_write_back = all(_stays_inside(*at, around) and is_owned(*at, around) for at in places)
    if all(lane not in at.free for _, at in places):
        return _reduction_if(holds, store, site) if may_write_back else None
    for _, at in places:  # each lane must have an element of its own
        if store.atomic or [e.op for e in terms_of(at)[1] if lane in e.free] != [Op.INDEX]:
            return None
    if not may_write_back:
        return replace(store, mask=holds)
    writes = [
        write._replace(value=select(holds, write.value, load(write.storage, write.index), site))
        for write in store.writes
    ]
    return replace(store, writes=tuple(writes))


def _reduction_if(holds: Expr, store: Store, site: Site) -> Store | None:
    """The lanes share an element, and those that fail bring it a value that changes nothing."""
    (storage, (at,), value), *others = store.writes
    if others or value.op not in ASSOCIATIVE or storage in holds.reads:
        return None
    own = load(storage, (at,)).plain
    parts = operands(value.op, value)
    if [part.plain for part in parts if storage in part.reads] != [own]:
        return None
    nothing = identity(value.op, value.type)
    parts = [each if each.plain is own else select(holds, each, nothing, site) for each in parts]
    total = reduce(lambda a, b: make(value.op, value.type, (a, b), value.strict, value.site), parts)
    return replace(store, writes=(Write(storage, (at,), total),))


def _stays_inside(storage: Storage, at: Expr, around: Sequence[Stmt]) -> bool:
    """The last strip of an uneven split is short, which only its loop's own bounds show."""
    if is_inside(storage, at, 1):
        return True
    low: Expr | None = at.plain
    high = low
    for loop in reversed([each for each in around if isinstance(each, For)]):
        if low is None or high is None or loop.min.reads or loop.extent.reads:
            break
        last = sub(add(loop.min.plain, loop.extent.plain), 1)
        scope = IntervalScope({loop.var: Interval(loop.min.plain, last)})
        low, high = scope.interval(low).low, scope.interval(high).high
        if low and high and lowest(low) >= 0 and highest(high) < storage.size:
            return True
    return False
