"""What a stage evaluates."""

from __future__ import annotations

from ..engine.ir.expr import Expr
from ..engine.ir.pipeline import Definition


def expressions_of(stage: Definition) -> list[Expr]:
    """All that each point evaluates."""
    scattered = (e for args, values in stage.scattered for e in (*values, *args))
    return [e.plain for e in (stage.predicate, *stage.values, *stage.args, *scattered) if e]
