"""Traces, prints, loop nests and statements."""

import re

import lanescope.halide as ours


def printed(program, wheel, capfd):
    """What each module prints, without the numbers that tell Funcs of one name apart."""
    outputs = []
    for hl in (ours, wheel):
        program(hl)
        captured = capfd.readouterr()
        outputs.append(re.sub(r"[$_]\d+", "", captured.out + captured.err).strip())
    return outputs


def test_trace(wheel, capfd):
    def program(hl):
        x, pair, out = hl.Var("x"), hl.Func("pair"), hl.Func("out")
        pair[x] = (x, x * 0.5)
        out[x] = pair[x + 1][1]
        out[0] += 1
        pair.compute_root().trace_loads().trace_stores().trace_realizations().add_trace_tag("hi")
        out.trace_stores().trace_realizations().realize([2])

    found, expected = printed(program, wheel, capfd)
    assert "Store out.0(0) = 1.500000" in found
    assert found == expected


def test_a_vector_is_traced_as_one_event(wheel, capfd):
    def program(hl):
        x, y, odd = hl.Var("x"), hl.Var("y"), hl.Func("odd")
        odd[x, y] = (x + y) % 2
        odd.trace_stores().vectorize(x, 4, hl.TailStrategy.GuardWithIf).realize([6, 1])

    found, expected = printed(program, wheel, capfd)
    assert "Store odd.0(<0, 1, 2, 3>, <0, 0, 0, 0>) = <0, 1, 0, 1>\nStore odd.0(4, 0) = 0" in found
    assert found == expected


def test_the_loop_nest_keeps_a_loop_that_the_last_run_made_single(capsys):
    x, f = ours.Var("x"), ours.Func("f")
    f[x] = x
    f.realize([1])
    f.print_loop_nest()
    assert "for x:" in capsys.readouterr().out


def test_print(wheel, capfd):
    def program(hl):
        x, f = hl.Var("x"), hl.Func("f")
        f[x] = hl.print(x * 1.5, "is", "from", hl.u8(x), x > 0) + hl.print_when(x == 1, -x, "once")
        f.realize([2])

    found, expected = printed(program, wheel, capfd)
    assert sorted(found.splitlines()) == sorted(expected.splitlines()) != []


def test_loop_nest(wheel, capfd):
    def program(hl):
        x, y, xo, yo, xi, yi, tile = hl.vars("x y xo yo xi yi tile")
        table, rows, out, r = *hl.funcs("table rows out"), hl.RDom([(1, 3)], "r")
        table[x] = x
        table[r.x] += table[r.x - 1]
        rows[x, y] = table[x % 4] + hl.ImageParam(hl.Int(32), 2)[x, y]
        out[x, y] = rows[x, y] + rows[x + 1, y]
        table.compute_root()
        out.tile(x, y, xo, yo, xi, yi, 8, 4).fuse(xo, yo, tile).parallel(tile).vectorize(xi)
        rows.store_at(out, tile).compute_at(out, yi)
        out.print_loop_nest()

    found, expected = printed(program, wheel, capfd)
    assert "vectorized x.xi in [0, 7]:" in found
    without_ranges = [re.sub(r" in \[.*\]", "", text) for text in (found, expected)]
    assert without_ranges[0] == without_ranges[1]


def test_statements_say_which_shapes_they_are_for(tmp_path):
    x, source, f = ours.Var("x"), ours.ImageParam(ours.Int(32), 1, "source"), ours.Func("f<")
    f[x] = source[x + 1] * 3
    f.vectorize(x, 4).set_estimates([(0, 40)])
    f.compile_to_lowered_stmt(str(tmp_path / "f.stmt"), [source])
    f.compile_to_conceptual_stmt(str(tmp_path / "f.html"), [source], ours.StmtOutputFormat.HTML)
    text, page = (tmp_path / "f.stmt").read_text(), (tmp_path / "f.html").read_text()
    assert "// f< is 40" in text and "ramp(" in text
    assert "// f&lt; is 40" in page and "vectorized" in page
    files = {ours.OutputFileType.stmt: str(tmp_path / "arm.stmt")}
    f.compile_to(files, [source], "tripled", ours.Target("arm-64-linux"))
    assert "tripled" in (tmp_path / "arm.stmt").read_text()
