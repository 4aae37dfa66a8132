"""What the compiler is handed: names, source locations, and a copy that edits cannot reach."""

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.ir.expr import Op, postorder
from lanescope.engine.ir.pipeline import LoopKind, Tail
from lanescope.halide import internal

SCRIPT = """\
x, y = hl.vars("x y")
größe, gain = hl.ImageParam(hl.Int(32), 2), hl.Param(hl.Int(32))
weights = hl.Buffer(hl.Int(32), [3]).copy()
stages = [hl.Func() for _ in range(2)]
r = hl.RDom([(0, 3)])
stages[0][x, y] = größe[x, y] + größe[x, y] * gain
stages[1][x, y] = hl.sum(weights[r] * stages[0][x + r, y]) - hl.sum(r + x)
out = hl.Func("say \\"hé\\"")
out[x, y] = hl.saturating_sub(stages[1][x, y], 1)
out.split(y, y, hl.Var("yi"), 4).parallel(y).vectorize(
    x, 8)
"""


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "script.py"
    path.write_text(SCRIPT, encoding="utf-8")
    names = {"hl": hl}
    internal.forget_scripts()  # Funcs are ordered by name, and sum$10 comes before sum$9
    exec(compile(SCRIPT, str(path), "exec"), names)
    return names


def text_at(span):
    lines = SCRIPT.splitlines()[span.line - 1 : span.end_line]
    lines[-1] = lines[-1][: span.end_column]
    return "\n".join(lines)[span.column :]


def test_unnamed_things_are_shown_under_their_variables(script):
    pipeline = internal.definition_of(script["out"])
    names = ["stages", "sum", "sum#2", "stages#2", 'say "hé"']
    assert [func.name for func in pipeline.funcs] == names
    assert [image.name for image in pipeline.inputs] == ["größe", "weights"]
    assert [param.name for param in pipeline.params] == ["gain"]
    assert internal.funcs_by_key(script["out"]).keys() >= {each.name() for each in script["stages"]}


def test_expressions_and_directives_have_their_own_columns(script):
    first, *_, out = internal.definition_of(script["out"]).funcs
    spans = {e.op: text_at(e.site.span) for e in postorder(first.stages[0].values) if e.site}
    assert spans == {
        Op.IMAGE: "größe[x, y]",
        Op.MUL: "größe[x, y] * gain",
        Op.ADD: "größe[x, y] + größe[x, y] * gain",
    }
    assert text_at(first.span) == "stages[0][x, y]"
    assert text_at(out.stages[0].values[0].site.span) == "hl.saturating_sub(stages[1][x, y], 1)"
    loops = {loop.kind: text_at(loop.span) for loop in out.stages[0].loops[:-1]}
    assert loops[LoopKind.PARALLEL] == "parallel(y)"
    assert loops[LoopKind.VECTORIZED] == "vectorize(\n    x, 8)"


def test_a_temporary_buffer_goes_by_its_array():
    x, f, values = hl.Var("x"), hl.Func(), np.zeros(2)
    f[x] = hl.Buffer(values)[x]
    assert [image.name for image in internal.definition_of(f).images] == ["values", "f"]


def test_odd_names_compile(script):
    script["größe"].set(hl.Buffer(np.ones((4, 10), np.int32)))
    script["weights"].fill(2)
    assert np.array(script["out"].realize([8, 4]))[0].tolist() == [2 - 3 * x for x in range(8)]


def two_stages():
    x = hl.Var("x")
    f, g = hl.funcs("f g")
    f[x] = x
    g[x] = f[x] * 2
    return x, f, g


def test_a_snapshot_lasts_until_one_of_its_parts_is_edited():
    x, f, g = two_stages()
    level = hl.LoopLevel.root()
    first = internal.definition_of(g)
    two_stages()[1].compute_root()
    assert internal.definition_of(g) is first is internal.definition_of(hl.Pipeline(g))
    seen = [first]
    for edit in (
        lambda: f.compute_at(level),
        lambda: level.set(hl.LoopLevel(g, x)),
        lambda: g.output_buffer().dim(0).set_min(0),
        f.in_,
    ):
        edit()
        assert internal.definition_of(g) not in seen
        seen.append(internal.definition_of(g))
    assert first.funcs[0].compute_at is None and len(first.outputs[0].outputs[0].constraints) == 1


def test_runs_follow_edits_and_the_environment(monkeypatch, capsys):
    _, f, g = two_stages()
    out = hl.Buffer(hl.Int(32), [1])
    g.realize(out)
    monkeypatch.setenv("HL_JIT_TARGET", "host-trace_stores")
    g.realize(out)
    assert capsys.readouterr().out.count("Store") == 1
    f.compute_root()
    g.realize(out)
    assert capsys.readouterr().out.count("Store") == 2
    g.compile_jit(hl.get_host_target())
    g.realize(out)
    assert capsys.readouterr().out == ""


def test_clearing_a_schedule_keeps_the_algorithm_and_its_constraints():
    x, f, g = two_stages()
    total, r, u = hl.Func("total"), hl.RDom([(0, 4), (0, 4)]), hl.Var("u")
    total[x] += g[r.x + r.y] + x
    total.bound(x, 0, 2).align_bounds(x, 2).update().rfactor(r.y, u).compute_root()
    f.in_(g).compute_root()
    assert [each.name for each in total._function.directives] == [
        "bound",
        "align_bounds",
        "rfactor",
    ]
    scheduled = np.array(total.realize([2]))
    internal.clear_schedule(total)
    pipeline = internal.definition_of(total)
    assert [func.name for func in pipeline.funcs] == ["f", "g", "total"]
    assert [bound.extent.value for bound in pipeline.outputs[0].bounds] == [2]
    assert np.array(total.realize([2])).tolist() == scheduled.tolist() == [96, 112]


def test_default_tails():
    x, xi, xii = hl.vars("x xi xii")
    f, r = hl.Func("f"), hl.RDom([(0, 9)])
    f[x] = 0
    f[x] += r
    f.split(x, x, xi, 8).unroll(x, 2).unroll(xi, 3)
    f.update().split(x, x, xi, 8).split(xi, xi, xii, 3).unroll(r, 2)
    pure, update = (
        [s.tail for s in each.splits] for each in internal.definition_of(f).funcs[0].stages
    )
    assert pure == [Tail.SHIFT_INWARDS, Tail.ROUND_UP, Tail.SHIFT_INWARDS]
    assert update == [Tail.ROUND_UP, Tail.GUARD, Tail.GUARD]


def test_funcs_are_listed_in_halides_order(wheel):
    def names(module):
        x, r = module.Var("x"), module.RDom([(0, 2)])
        zeta, alpha, mid, out = module.funcs("zeta alpha mid out")
        zeta[x], alpha[x] = x, module.ImageParam(module.Int(32), 1, "in")[x]
        mid[x] = module.sum(zeta[x + r]) + module.maximum(alpha[x + r])
        out[x] = zeta[x] + mid[x] + alpha[x]
        zeta.in_(out)
        return [module.Pipeline(out).get_func(i).name().partition("$")[0] for i in range(7)]

    assert names(hl) == names(wheel)


def test_new_outputs_follow_their_constraints():
    x, y, c = hl.vars("x y c")
    f = hl.Func("f")
    f[x, y, c] = hl.u8(x + 10 * y + 100 * c)
    f.output_buffer().dim(0).set_stride(3).dim(2).set_stride(1).set_bounds(0, 3)
    result = f.vectorize(x, 8).realize([5, 4, 3])
    assert np.array_equal(result, np.fromfunction(lambda c, y, x: x + 10 * y + 100 * c, (3, 4, 5)))


def test_a_buffer_without_memory_asks_for_its_bounds():
    x, source, f = hl.Var("x"), hl.ImageParam(hl.Int(32), 1), hl.Func()
    f[x] = source[2 * x - 1]
    query = hl.Buffer.make_bounds_query(hl.Int(32), [0])
    f.compile_to_callable([source])(query, np.zeros(4, np.int32))
    assert (query.left(), query.right()) == (-1, 5)
