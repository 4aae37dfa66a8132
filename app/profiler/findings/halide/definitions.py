"""Reads a stage as its program wrote it, since Halide's statement has no source locations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ....engine.ir.expr import Expr, Op, postorder
from ....engine.ir.pipeline import Definition, FuncDef
from ....engine.ir.stmt import For
from ..nests import Nest


def varying(nest: Nest, loop: For) -> Iterator[Expr]:
    """The expressions of a stage, and of the Funcs inlined in it, that change along a loop."""
    stage = nest.definition
    places = zip(stage.args, nest.store.writes[0].index, strict=False)
    names = {arg.name for arg, at in places if arg.op is Op.VAR and loop.var in at.free}
    if loop.is_reduction and not names:
        names = {rvar.name for rvar in stage.rvars}
    pending = [(stage, frozenset(names))]
    seen = set(pending)
    while pending:
        stage, moving = pending.pop()
        changing: set[Expr] = set()
        for e in postorder(expressions_of(stage)):
            if (e.op is Op.VAR and e.name in moving) or not changing.isdisjoint(e.args):
                changing.add(e)
                yield e
                if e.op is Op.CALL and _is_inlined(func := e.callee.func):
                    pairs = zip(func.args, e.args, strict=True)
                    called = func.stages[0], frozenset(var for var, at in pairs if at in changing)
                    pending += [called] * (called not in seen)
                    seen.add(called)


def expressions_of(stage: Definition) -> Iterable[Expr]:
    return *stage.args, *stage.values, *([stage.predicate] if stage.predicate else [])


def _is_inlined(func: FuncDef) -> bool:
    return func.compute_at is None and len(func.stages) == 1 and not func.outputs
