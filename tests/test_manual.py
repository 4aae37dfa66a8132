"""The README and docs/: their examples run, their links work, and their lists are whole."""

import importlib
import pkgutil
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import imageio.v3 as iio
import numpy as np
import pytest
import typer
from lanescope import cli
from lanescope.engine.machines.npu import load_machine as load_npu
from lanescope.profiler import findings, formats
from lanescope.profiler.findings import cpu as cpu_rules
from lanescope.profiler.findings.under_halide import SLOWER_UNDER_HALIDE

from tests.support.findings import Case, use_avx2
from tests.support.manual import PAGES, ROOT, blocks, commands, text_of
from tests.support.scripts import run_script
from tests.ui.features.conftest import ide, start_ide  # noqa: F401

USERS_PAGES = [page for page in PAGES if not page.startswith("contributing/")]
MOST_WORDS = 22_800

# The user's own files that the pages speak of, and small stand-ins for the large examples.
BLUR = """
import halide as hl
x, y = hl.vars("x y")
across, blur = hl.Func("across"), hl.Func("blur")
across[x, y] = hl.u16(x * y)
blur[x, y] = across[x, y] + across[x, y + 1]
blur.vectorize(x, 8)
blur.realize([64, 64])
"""
FIRST_DRAFT = """
import halide as hl
x, y = hl.vars("x y")
roots = hl.Func("roots")
roots[x, y] = hl.sqrt(hl.f32(x * y))
roots.realize([256, 64])
"""
FILES = {
    "blur.py": BLUR,
    "resources/examples/blur.py": BLUR,
    "resources/examples/sharpen.py": BLUR.replace("vectorize(x, 8)", "gpu_blocks(y)"),
    "resources/examples/tile_metric_first_draft.py": FIRST_DRAFT,
    "include/stages.h": '#include "Halide.h"\nHalide::Func ramp();',
    "stages.cpp": """
        #include "stages.h"
        Halide::Func ramp() { Halide::Var x; Halide::Func f; f(x) = x * LEVELS; return f; }
    """,
    "main.cpp": """
        #include "Halide.h"
        #include "stages.h"
        int main(int count, char **) { ramp().realize({64}); return count != 2; }
    """,
    "main.c": '#include "blur.h"\nint main(void) { return blur_metadata()->num_arguments != 1; }',
}
SMALL_BUDGETS = {"run": ["--runs", "2"], "tune": ["--max-trials", "2"]}
STAND_INS = {"sim": "sim:zen3", "halide:sim": "halide:sim:zen3"}

# What stands before and after the Python of a page that shows only part of a program.
SURROUNDINGS = {
    "reference/npu.md": (
        "import halide as hl\n"
        "x, xo = hl.vars('x xo')\n"
        "loaded, result, stored = (hl.Func() for _ in range(3))\n"
        "loaded[x] = x\nresult[x] = loaded[x] * 2\nstored[x] = result[x]\n"
        "stored.split(x, xo, x, 64)",
        "assert stored.realize([256])[200] == 400",
    ),
    "reference/language.md": ("", "assert 'vectorize' in results.schedule_source"),
    "contributing/testing.md": (
        "import halide as hl, tests.support.reference\n"
        "x, y = hl.vars('x y')\nfunc = hl.Func()\nfunc[x, y] = x * y",
        "assert wanted[16, 4] == 64",
    ),
}
# Tests of their own run these pages' Python: here, in test_api.py or in test_examples.py.
TESTED_APART = (
    "contributing/extending.md",
    "guides/fix-or-tune.md",
    "reference/commands.md",
    "reference/profiles.md",
    "reference/schedules.md",
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HL_NUM_THREADS", "1")
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") and page not in TESTED_APART]
)
def test_the_python_runs(folder, page):
    before, after = SURROUNDINGS.get(page, ("", ""))
    (folder / "page.py").write_text("\n".join([before, *blocks(page, "python"), after]))
    assert run_script(folder / "page.py")


def test_the_new_rule_fires(folder, monkeypatch):
    use_avx2(monkeypatch)
    rule = dict(vars(importlib.import_module(f"{cpu_rules.__name__}.not_parallel")))
    exec(*blocks("contributing/extending.md", "python"), rule)
    monkeypatch.setattr(cpu_rules, "rules_in", lambda _: [SimpleNamespace(**rule)])
    text = """
    image, r = data(8, 512, type=np.uint8), hl.RDom([(0, 512), (0, 8)])
    f[x] = 0
    f[hl.i32(image[r.x, r.y])] += 1  # here
    f.update().atomic().parallel(r.y)
    f.realize([256])
    """
    assert "4,096 updates" in Case(folder, text).finding("atomic-update").evidence


def test_the_operator_test_passes(folder, capsys):
    shutil.copy(ROOT / "resources/examples/npu/softmax.py", folder)
    (folder / "test_from_the_manual.py").write_text(*blocks("reference/commands.md", "python"))
    assert cli.main(["test", ".", "--target", "npu"]) == 0
    assert "2 passed on npu" in capsys.readouterr().out


def test_the_accelerators_machine_file_loads(folder):
    (folder / "mine.toml").write_text(*blocks("reference/npu.md", "toml"))
    assert load_npu("mine.toml").dma.global_in_bytes == 64


def test_the_simulators_machine_file_loads(folder, capsys):
    (text,) = blocks("reference/simulator.md", "toml")
    (folder / "mine.toml").write_text(text.replace('"host"', '"zen3"'))
    assert cli.main(["machine", "mine.toml"]) == 0
    assert re.search(r"vector_load_ports = .*\b3\b", capsys.readouterr().out)


@pytest.fixture
def project(folder, monkeypatch):
    use_avx2(monkeypatch)
    shutil.copytree(ROOT / "resources/examples", folder / "resources/examples")
    (folder / "include").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    sort = folder / "resources/examples/merge_sort.py"
    sort.write_text(sort.read_text().replace("1 << 18", "1 << 11"))
    (folder / "fast.py").write_text(*blocks("reference/schedules.md", "python"))
    iio.imwrite(folder / "photo.png", np.full((48, 64), 7, np.uint8))
    return folder


@pytest.mark.parametrize("page", [page for page in USERS_PAGES if commands(page)])
def test_the_commands_run(project, capfd, request, page):
    for program, *words in commands(page):
        if program != "lanescope":
            subprocess.run([program, *words], check=True)
        elif not words[0].isidentifier():
            ide = request.getfixturevalue("ide")
            ide.workspace.open(project / words[0])
            assert ide.editor.toPlainText() == (project / words[0]).read_text()
        elif "--host" not in words:  # remote/test_commands.py has a host, and runs those
            if "--fail-slower" in words:  # the same times on both sides, whatever the load
                shutil.copy("old.lanes", "new.lanes")
            command, *rest = (STAND_INS.get(word, word) for word in words)
            status = cli.main([command, *SMALL_BUDGETS.get(command, ()), *rest])
            assert status == 0, (words, capfd.readouterr())
    if (project / "a.out").exists():
        subprocess.run([project / "a.out"], check=True)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", text_of(page)):
        yield (PAGES[page].parent / file).resolve() if file else PAGES[page], anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_every_page_is_listed_and_every_picture_is_shown():
    listed = {path for page in ("README.md", "contributing/README.md") for path, _ in links(page)}
    assert {path.resolve() for page, path in PAGES.items() if page != "README.md"} <= listed
    shown = {path for page in PAGES for path, _ in links(page)}
    assert {path.resolve() for path in ROOT.glob("docs/images/*")} <= shown


def test_the_code_names_only_pages_that_exist():
    sources = [
        path for part in ("app", "benchmarks", "resources") for path in (ROOT / part).rglob("*.py")
    ]
    named = {
        name for path in sources for name in re.findall(r"docs/(\S+\.md)", path.read_text("utf-8"))
    }
    assert named and named <= PAGES.keys()


def test_every_command_and_flag_is_listed():
    text = text_of("reference/commands.md")
    for name in (each.name for each in pkgutil.iter_modules(cli.__path__) if each.name[0] != "_"):
        assert f"| `{name}" in text
        application = typer.Typer(add_completion=False)
        application.command()(importlib.import_module(f"lanescope.cli.{name}").command)
        for parameter in typer.main.get_command(application).params:
            flags = [each for each in parameter.opts + parameter.secondary_opts if each[0] == "-"]
            assert not flags or any(re.search(rf"[` ]{flag}[` =]", text) for flag in flags), flags


def test_every_rule_is_listed():
    sources = [path.read_text("utf-8") for path in Path(findings.__path__[0]).rglob("*.py")]
    rules = {name for text in sources for name in re.findall(r'^RULE = "(.*)"', text, re.M)}
    listed = text_of("reference/findings.md").partition("## Rules")[2]
    assert set(re.findall(r"^\| `(.*?)`", listed, re.M)) == {*rules, SLOWER_UNDER_HALIDE}


def test_the_users_manual_stays_short():
    assert sum(len(text_of(page).split()) for page in USERS_PAGES) <= MOST_WORDS


def test_the_readers_limits_are_stated():
    text, limits = text_of("reference/files.md"), formats.limits
    for name, limit in vars(limits).items():
        if name.isupper() and name not in ("MIB", "GIB", "TICKS"):
            stated = limits.format_bytes(limit) if name.endswith("_BYTES") else f"{limit:,}"
            assert re.search(rf"\| {stated}( times| levels)? \|", text), name
