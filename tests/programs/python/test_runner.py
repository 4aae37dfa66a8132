import os
import statistics
import sys

import numpy as np
import pytest
from lanescope import LanescopeError
from lanescope.profiler.options import Options

from tests.support.scripts import profile_script, run_script

SCRIPT = """\
# coding: {coding}
import halide as hl
def build():
\tx, f = hl.Var("x"), hl.Func("f")
\tnaïve = "é"; f[x] = x * 37
\treturn f
build().realize([64])
"""


@pytest.fixture
def write(tmp_path):
    folder = tmp_path / "my scripts é"
    folder.mkdir()
    before = set(sys.modules)

    def write(text, name="main.py"):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return folder / name

    yield write
    for name in {path.stem for path in folder.iterdir()} - before:
        sys.modules.pop(name, None)


def texts_of(recording):
    """What each site selects."""
    spans = [site.span for site in recording.sites if site.span]
    lines = [recording.sources[span.file].split("\n")[span.line - 1] for span in spans]
    return {line[span.column : span.end_column] for line, span in zip(lines, spans, strict=True)}


def failure(path, **options):
    with pytest.raises(LanescopeError) as caught:
        profile_script(path, Options(runs=1), **options)
    return caught.value


@pytest.mark.parametrize(
    ("encoding", "coding", "line_end"),
    [("utf-8", "utf-8", "\r\n"), ("utf-8-sig", "utf-8", "\n"), ("latin-1", "latin-1", "\r")],
)
def test_scripts_as_people_save_them(write, encoding, coding, line_end):
    text = SCRIPT.format(coding=coding)
    path = write(text.replace("\n", line_end).encode(encoding))
    (recording,) = profile_script(path, Options(runs=1)).recordings
    assert recording.sources == {str(path): text}
    assert recording.sites[recording.funcs[0].site].span.line == 5
    assert {"f[x]", "x * 37"} <= texts_of(recording)


def test_it_runs_as_python_would(write):
    path = write("import sys, __main__\nseen = __name__, __main__.__file__, sys.argv, sys.path[0]")
    state = sys.argv, list(sys.path), sys.modules["__main__"], sys.modules.get("halide")
    seen = run_script(path, ["-v", "two words"])["seen"]
    assert seen == ("__main__", str(path), [str(path), "-v", "two words"], str(path.parent))
    assert state == (sys.argv, sys.path, sys.modules["__main__"], sys.modules.get("halide"))


def test_it_waits_for_the_scripts_threads_but_not_for_idle_executors(write):
    path = write(
        "import threading, concurrent.futures\n"
        "done, pool = [], concurrent.futures.ThreadPoolExecutor()\n"
        "pool.submit(int).result()\n"
        "threading.Timer(0.05, done.append, [1]).start()\n"
    )
    assert run_script(path)["done"] == [1]


def test_a_neighbour_may_have_the_name_of_a_module_that_we_use(write):
    write("def mean(): return 'the neighbour'", "statistics.py")
    assert run_script(write("import statistics\nx = statistics.mean()"))["x"] == "the neighbour"
    assert sys.modules["statistics"] is statistics


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_ends_with_the_script(write):
    path = write(
        "import os, sys\nif not (child := os.fork()): sys.exit(7)\nend = os.waitpid(child, 0)"
    )
    assert os.waitstatus_to_exitcode(run_script(path)["end"][1]) == 7


def test_unsaved_text_stands_in_for_a_script_and_its_neighbour(write):
    stages = write("raise SystemExit('the saved text ran')", "stages.py")
    main = write("syntax error")
    text = SCRIPT.format(coding="latin-1")
    unsaved = {str(stages): text, str(main): "import stages\r\n"}
    (recording,) = profile_script(main, Options(runs=1), unsaved=unsaved).recordings
    assert recording.sources == {str(stages): text, str(main): "import stages\n"}
    assert "x * 37" in texts_of(recording)


def test_sources_are_kept_as_they_ran(write):
    text = SCRIPT.format(coding="utf-8") + "open(__file__, 'w').write('changed')\n"
    (recording,) = profile_script(write(text), Options(runs=1)).recordings
    assert list(recording.sources.values()) == [text]


def test_an_exception_names_the_users_line_and_callers(write):
    helper = write("import json\ndef read():\n    é = 1; return json.loads('{')\n", "helper.py")
    main = write("import helper\n\nhelper.read()\n")
    error = failure(main)
    assert str(error).startswith(f"{helper}:3: JSONDecodeError: Expecting")
    assert error.remedy == f"  called from {main}:3"
    assert (error.span.column, error.span.end_column) == (18, 33)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("x = 1\nif x\n", 2, "SyntaxError: expected ':'"),
        ("import halide as hl\nhl.Func('f').realize([1])", 2, "f"),
        ("import halide as hl\n\nhl.Buffer(1, 2, 3, 4, 5, 6)", 3, "TypeError"),
        ("import sys\nsys.exit(3)", 2, "exited with status 3"),
        ("raise SystemExit('no input')", 1, "no input"),
        ("import absent_module", 1, "No module named 'absent_module'"),
        ("def f(): f()\nf()", 1, "RecursionError"),
        ("x = 1\n\n# é".encode("latin-1"), 3, "0xe9 is not valid utf-8"),
        ("x = 1\n# é".encode("latin-1"), 2, "0xe9 is not valid utf-8"),
        ("x = 1".encode("utf-16"), 1, "UTF-16"),
        ("# coding: klingon", 1, "klingon"),
        ("x = 1\n\0", 2, "null byte"),
    ],
)
def test_each_failure_has_a_line_and_a_cause(write, text, line, cause):
    path = write(text)
    error = failure(path)
    assert (error.span.file, error.span.line) == (str(path), line)
    assert cause in error.cause
    assert len(str(error).splitlines()) < 9


def test_a_clean_exit_keeps_the_profile(write):
    path = write(SCRIPT.format(coding="utf-8") + "raise SystemExit(0)")
    assert len(profile_script(path, Options(runs=1)).recordings) == 1


def test_a_live_profile_shows_any_func(write):
    path = write(
        "import halide as hl\n"
        "x, y = hl.Var('x'), hl.Var('y')\n"
        "grid, scan, pair, out = (hl.Func(name) for name in ['grid', 'scan', 'pair', 'out'])\n"
        "r = hl.RDom([(1, 7)])\n"
        "grid[x, y] = x + 10 * y\n"
        "scan[x, y] = grid[x, y]\n"
        "scan[r.x, y] += scan[r.x - 1, y]\n"
        "pair[x, y] = (scan[x, y], -grid[x, y])\n"
        "out[x, y] = pair[x, y - 1][0] + pair[x, y][1]\n"
        "scan.compute_at(out.parallel(y), y)\n"
        "out.realize([8, 3])\n"
    )
    profile = profile_script(path, Options(runs=1))
    grid = np.arange(8) + 10 * np.arange(-1, 3)[:, None]
    scan = grid.cumsum(axis=1)
    expected = {"grid": grid, "scan": scan[:-1], "pair": [scan, -grid], "out": scan[:-1] - grid[1:]}
    for name, values in expected.items():
        assert np.array_equal(profile.request(0, "func_image", name=name), values)


def test_a_func_with_scattered_updates_is_shown_whole(write):
    path = write(
        "import halide as hl\n"
        "x = hl.Var('x')\n"
        "extra, table, out = hl.Func('extra'), hl.Func('table'), hl.Func('out')\n"
        "extra[x] = x + 50\n"
        "extra.compute_root()\n"
        "table[x] = x\n"
        "table[hl.scatter([0, 3])] = hl.gather([table[3], extra[1]])\n"
        "out[x] = table[x]\n"
        "out.realize([4])\n"
    )
    image = profile_script(path, Options(runs=1)).request(0, "func_image", name="table")
    assert image.tolist() == [3, 1, 2, 51]
