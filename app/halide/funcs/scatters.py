"""Updates that write several points at once, after reading all that they need."""

from __future__ import annotations

from collections.abc import Sequence

from ...engine.ir.expr import Expr as Node
from ...engine.ir.expr import Op, rewrite
from ..expressions import nodes
from ..expressions.diagnostics import listed, mistake
from ..expressions.expr import Expr, ExprLike, to_nodes, wrap
from .function import StageState

PACKET = "scatter_gather"  # a MATH node that lasts only until an update uses it


def gather(values: Sequence[ExprLike]) -> Expr:
    """One value for each point of a `scatter`: `f[hl.scatter([0, 1])] = f[hl.gather([1, 0])]`."""
    elements = to_nodes(values)
    if len({element.type for element in elements}) != 1:
        raise mistake(
            "scatter and gather need values of one type, but were given"
            f" {listed(element.type for element in elements)}",
            "Cast them to one type.",
        )
    return wrap(nodes.make(Op.MATH, elements[0].type, *elements, payload=PACKET))


def scatter(values: Sequence[ExprLike]) -> Expr:
    """Several coordinates on the left of an update. They are written from left to right."""
    return gather(values)


def unpack(stage: StageState, parts: Sequence[Node]) -> None:
    """Gives an update one write for each element of the packets among its `parts`."""
    sizes = {len(part.args) for part in parts if nodes.is_math(part, PACKET)}
    if len(sizes) > 1:
        raise mistake(
            f"the scatters and gathers of this update differ in size: {listed(sorted(sizes))}",
            "Give them all the same number of values.",
        )
    if not sizes:
        return
    writes = [(_element(stage.args, i), _element(stage.values, i)) for i in range(sizes.pop())]
    if writes[0][0] == stage.args:
        raise mistake(
            "this update has a gather on its right, but no scatter on its left",
            "Say where each value goes, with hl.scatter.",
        )
    (stage.args, stage.values), stage.scattered = writes[0], tuple(writes[1:])


def _element(roots: tuple[Node, ...], index: int) -> tuple[Node, ...]:
    def visit(current: Node, args: tuple[Node, ...]) -> Node:
        return args[index] if nodes.is_math(current, PACKET) else nodes.with_args(current, args)

    return tuple(rewrite(root, visit) for root in roots)
