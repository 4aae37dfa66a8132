"""Guesses at an index, for choices that change only the speed."""

from __future__ import annotations

from .build import as_int, substitute
from .expr import Expr, Op, const
from .linear import terms_of
from .stmt import Variable, usual_values, variables_in
from .types import I32


def typical(e: Expr, moved: Variable | None = None, by: int = 0) -> int:
    """Its value in the middle of every loop; 0 where Params or data decide."""
    constant, terms = terms_of(e.plain)
    for atom, factor in terms.items():
        if atom.op is Op.INDEX:
            constant += factor * _middle(atom.var, by * (atom.var is moved))
        else:
            constant += factor * _typical_atom(atom, moved if moved in atom.free else None, by)
    return constant


def _middle(var: Variable, by: int) -> int:
    return (var.low + var.high + 1) // 2 + by


def _typical_atom(e: Expr, moved: Variable | None, by: int) -> int:
    at = usual_values(e)
    at |= {var: const(I32, _middle(var, by * (var is moved))) for var in variables_in(e)}
    return (as_int(substitute(e, at)) or 0) if e.free <= at.keys() else 0
