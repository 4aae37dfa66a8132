import lanescope.halide as hl
import pytest
from lanescope.base.errors import CompilerFault
from lanescope.base.source import Site, Span
from lanescope.engine.ir.build import ZERO, index
from lanescope.engine.ir.expr import Op, const, node
from lanescope.engine.ir.printer import format_expr, format_loop_nest
from lanescope.engine.ir.program import LoweredProgram
from lanescope.engine.ir.stmt import Storage, Store, Variable, Write
from lanescope.engine.ir.types import F32, I32
from lanescope.engine.ir.verifier import verify

from tests.support.lowering import lowered


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (node(Op.ADD, I32, (ZERO, const(F32, 1))), "bad ADD"),
        (index(Variable("stray", 0, 9)), "out of scope"),
        (const(F32, 1), "store of another type"),
        (node(Op.VAR, I32, (), "x"), "bad VAR"),
    ],
)
def test_the_verifier_names_the_broken_rule(value, complaint):
    storage = Storage("f", I32, extents=(1,))
    body = Store((Write(storage, (ZERO,), value),), Site(None))
    with pytest.raises(CompilerFault, match=f"after a pass: {complaint}"):
        verify(LoweredProgram("f", body, (storage,), (), {}, ()), "a pass")


def test_nodes_from_two_lines_differ_but_share_a_value():
    sites = [Site(Span("a.py", line, 0, line, 5)) for line in (1, 2)]
    first, second = (node(Op.NOT, I32, (ZERO,), None, site) for site in sites)
    assert first is not second
    assert first.plain is second.plain


def test_the_text_of_a_shared_expression_stays_small():
    e = index(Variable("x", 0, 9))
    for _ in range(60):
        e = node(Op.MUL, I32, (e, e))
    assert len(format_expr(e)) < 3000


def test_the_loop_nest_shows_storage_and_trip_counts():
    x, y = hl.vars("x y")
    f, g = hl.Func("f"), hl.Func("g")
    f[x, y] = x + y
    g[x, y] = f[x, y] + f[x + 1, y]
    f.compute_at(g, y)
    assert format_loop_nest(lowered(g, [9, 3])).lines == [
        "produce g:",
        "  for g.y: 3 times:",
        "    store f: int32[10, 1], 40 bytes",
        "    produce f:",
        "      for f.x: 10 times:",
        "        f[...] = ...",
        "    for g.x: 9 times:",
        "      g[...] = ...",
    ]
