import json

import lanescope
import pytest
from lanescope.cli import main

SCRIPT = """\
import halide as hl
x, y, u = hl.vars("x y u")
r = hl.RDom([(0, 4)])
across = hl.Func()
across[x, y] = hl.sum(x * r.x + y)
total = hl.Func("total")
total[x, y] = 0
total[x, y] += across[x + r.x, y]
out = hl.Func("out")
out[x, y] = total[x, y] + hl.sum(x + r.x)
out.bound(y, 0, 6).parallel(y)
total.compute_root().update().rfactor(r.x, u).compute_root().vectorize(x, 4)
across.in_().compute_root()
print("value", out.realize([16, 6])[3, 2])
"""
SCHEDULE = """\
import halide as hl

def schedule(funcs):
    print("names", sorted(name for name in funcs if not name[1:].isdigit()))
    out = funcs["out"]
    x, y = out.args()
    out.unroll(y).vectorize(x, 8)
    funcs["across"].compute_at(out, y)
    funcs["sum#2"].compute_root()
"""


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "fast.py").write_text(SCHEDULE)


def run(*flags):
    return main(["run", "script.py", "--runs", "2", "--schedule", "fast.py", *flags])


def test_it_replaces_the_schedule_and_keeps_the_bounds(capsys):
    assert run("--save", "p.lanes") == 0
    printed = capsys.readouterr().out
    assert printed.count("names ['across', 'out', 'sum', 'sum#2', 'total']") == 1
    assert "value 158" in printed
    (recording,) = lanescope.load("p.lanes").recordings
    nest = recording.listings["loop nest"].text
    assert "parallel" not in nest and "intm" not in nest and "wrapper" not in nest
    assert {f.name for f in recording.funcs if not f.inlined} >= {"across", "out"}
    assert any(site.span and site.span.file.endswith("fast.py") for site in recording.sites)


def test_it_means_the_same_under_halide(capsys, tmp_path):
    assert run("--target", "halide", "--json", "r.json") == 0
    printed = capsys.readouterr().out
    assert "names ['across', 'out', 'sum', 'sum#2', 'total']" in printed and "value 158" in printed
    (recording,) = json.loads((tmp_path / "r.json").read_text())["recordings"]
    names = {func["name"] for func in recording["funcs"]}
    assert "across" in names and not any("intm" in n or "parallel" in n for n in names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def schedule(funcs):\n    funcs['blur']", "fast.py:2: the pipeline out has no Func"),
        ("def plan(funcs):\n    pass", "fast.py:1: this is not a schedule file"),
        ("def schedule(funcs:\n", "fast.py:1: "),
        ("def schedule(funcs):\n    {}['a']", "fast.py:2: KeyError"),
        (
            "import halide as hl\ndef schedule(funcs):\n    funcs['out'].parallel(hl.Var('z'))",
            "fast.py:3: out has no loop over z",
        ),
    ],
)
def test_a_fault_is_reported_at_its_line_in_the_file(text, message, tmp_path, capsys):
    (tmp_path / "fast.py").write_text(text)
    assert run() == 1
    assert message in capsys.readouterr().err


def test_a_missing_file_is_named(tmp_path, capsys):
    (tmp_path / "fast.py").unlink()
    assert run() == 1
    assert "fast.py" in capsys.readouterr().err


def test_only_the_chosen_pipeline_takes_it(tmp_path, capsys):
    helper = 'g = hl.Func("g")\ng[x] = x\nprint("helper", g.realize([4])[3])\n'
    (tmp_path / "script.py").write_text(SCRIPT + helper)
    assert run() == 1
    assert "--pipeline NAME" in capsys.readouterr().err
    assert run("--pipeline", "out") == 0
    assert "helper 3" in capsys.readouterr().out
