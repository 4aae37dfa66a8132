"""Takes `undef` out of expressions: a store happens only where its value is defined."""

from __future__ import annotations

from ...ir.build import FALSE, TRUE, Args, all_of, rebuild, select
from ...ir.expr import Expr, Op, const, rewrite


def split_undefined(root: Expr) -> tuple[Expr, Expr]:
    """Where the expression is defined, and its value there."""
    defined: dict[Expr, Expr] = {}

    def visit(e: Expr, args: Args) -> Expr:
        if e.op is Op.UNDEF:
            defined[e] = FALSE
            return const(e.type, 0)
        parts = [defined[arg] for arg in e.args]
        if e.op is not Op.SELECT:
            defined[e] = all_of(parts)
            return rebuild(e, args)
        defined[e] = all_of((parts[0], select(args[0], parts[1], parts[2])))
        if parts[1] is FALSE or parts[2] is FALSE:
            return args[2] if parts[1] is FALSE else args[1]
        return rebuild(e, args)

    value = rewrite(root, visit)
    return defined.get(root, TRUE), value
