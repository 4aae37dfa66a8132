import re
from collections import Counter

import numpy as np
import pytest
from lanescope.libhalide.compiler import compile_recipe
from lanescope.libhalide.counting import count_lines
from lanescope.libhalide.expressions import Unknown, evaluate, lanes_of, parse
from lanescope.libhalide.loading import PipelineFrame, link_pipeline
from lanescope.libhalide.statement import LoweredStatement, func_of
from lanescope.profiler.targets.halide.executable import recipe_of

from tests.support.halide_code import HEIGHT, WIDTH, everything


def test_the_counts_are_those_of_halides_own_trace(capsys):
    traced = everything(traced=True)
    compiled = compile_recipe(recipe_of(traced))
    PipelineFrame(compiled, link_pipeline(compiled), traced.arrays, traced.values).run_timed()
    wanted = Counter()
    for name, values in re.findall(r"^Store (\w+)\.\d\(.*\) = (.*)", capsys.readouterr().out, re.M):
        wanted[name] += values.count(",") + 1

    call = everything()
    compiled = compile_recipe(recipe_of(call), listings=True)
    counts = count_lines(
        LoweredStatement(compiled.listings.statement), compiled, call.shapes, call.values
    )
    stored = Counter()
    for node, count in counts.items():
        if node.kind == "store" and node.holds_func:
            stored[func_of(node.name)] += count.amount
            assert count.is_exact == (node.func != "table")  # its cache decides
    assert len(wanted) == 7 and stored == wanted
    sizes = {node.name: count[:2] for node, count in counts.items() if node.kind == "allocate"}
    assert sizes["wave"] == (1, 4 * WIDTH * 4)
    assert sizes["rows"][0] == HEIGHT + 1


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(f.s0.x$1 + -9)/2", -4),
        ("(f.s0.x$1 - 9) % 4", 1),
        ("7/(0 - f.s0.x$1)", -3),
        ("7/(f.s0.x$1 - 2)", 0),
        ("let t1 = f.s0.x$1*3 in (let t2 = t1 + 1 in max(t1, t2)*2)", 14),
        ("select(!(f.s0.x$1 <= 1) && ((uint1)1 || (uint1)0), (int64)5, 6)", 5),
        ("int32(uint8(f.s0.x$1 + 255))", 1),
        ("int32((float32)ceil_f32(float32(f.s0.x$1)*1.250000f))", 3),
    ],
)
def test_expressions_mean_what_they_do_in_halide(text, value):
    assert evaluate(parse(text)[0], {"f.s0.x$1": np.int64(2)}) == value


def test_data_is_unknown_and_vector_lanes_are_counted():
    with pytest.raises(Unknown):
        evaluate(parse("min(sizes[0], 3)")[0], {})
    index = "t1 + ramp(x4(ramp(0, 1, 2)), x8(3), 2) aligned(16, 0)] = 0"
    assert lanes_of(parse(index)[0], {}) == 16
    assert lanes_of(parse("max(t1, t2)] = 0")[0], {"t2": 8}) == 8


def test_a_store_with_no_loop_gets_its_stage_from_the_order():
    statement = LoweredStatement("""\
external_plus_metadata func p (g) {
produce g {
 for (g.s0.x.xo, 0, 4) {
  produce f {
   f[0] = 0
   f[0] = f[0] + 1
   for (f.s2.r$x, 0, 3) {
    f[0] = f[0]*2
   }
   f[0] = f[0] + 3
  }
  consume f {
   g[g.s0.x.xo] = f[0]
  }
 }
}
}""")
    stores = [node for node in statement.nodes if node.kind == "store"]
    assert [(node.func, node.stage, node.loop.var) for node in stores] == [
        ("f", 0, "xo"),
        ("f", 1, "xo"),
        ("f", 2, "r$x"),
        ("f", 3, "xo"),
        ("g", 0, "xo"),
    ]
    assert [node.is_stage_certain for node in stores] == [True, False, True, False, True]
