"""What to do when inlining makes a definition too large to compile.

An unscheduled pyramid is a fair thing to run once, to see its result. So some of its Funcs are
computed at the root instead, and the user is told. Growth far beyond that is refused.
"""

from __future__ import annotations

import warnings
from collections.abc import Collection

from ....base.errors import HalideError
from ....base.source import Site
from ...ir.expr import Op, postorder
from ...ir.pipeline import FuncDef, PipelineDef
from ...ir.program import Remark

INLINE_BUDGET = 50_000  # nodes in one definition
MOST_READS = 10**9  # for one point of a Func, with nothing shared
_READS_WORTH_STORING = 12


class TooLarge(HalideError):
    """Inlining has passed its budget."""


def is_inlined(func: FuncDef) -> bool:
    return func.compute_at is None and len(func.stages) == 1 and not func.outputs


def funcs_to_store(pipeline: PipelineDef) -> frozenset[FuncDef]:
    """Inlined Funcs to compute at the root; none where the growth is too large to be meant."""
    as_written: dict[FuncDef, int] = {}
    with_stored: dict[FuncDef, int] = {}
    stored = set()
    for func in pipeline.funcs:
        roots = [value.plain for stage in func.stages for value in stage.values]
        reads = [e for e in postorder(roots) if e.op in (Op.CALL, Op.IMAGE)]
        callees = [e.callee.func if e.op is Op.CALL else None for e in reads]
        whole, part = (
            sum(counts.get(callee, 1) if callee else 1 for callee in callees) or 1
            for counts in (as_written, with_stored)
        )
        if whole > MOST_READS:
            return frozenset()
        if is_inlined(func):
            as_written[func] = whole
            if part > _READS_WORTH_STORING:
                stored.add(func)
            else:
                with_stored[func] = part
    return frozenset(stored)


def announce(pipeline: PipelineDef, stored: Collection[FuncDef]) -> list[Remark]:
    funcs = [func for func in pipeline.funcs if func in stored]
    why = f"inlining would make a definition larger than {INLINE_BUDGET:,} operations"
    if funcs and (span := funcs[0].span):
        names = ", ".join(func.name for func in funcs)
        message = f"{why}, so these Funcs are computed at the root instead: {names}"
        warnings.warn_explicit(message, RuntimeWarning, span.file, span.line)
    return [
        Remark("not-inlined", f"`{f.name}` is computed at the root: {why}", Site(f.span, f.name))
        for f in funcs
    ]
