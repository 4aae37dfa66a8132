"""The README and docs/: their examples run, their links lead somewhere, and their limits hold."""

import importlib
import re
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer
from lanescope import cli
from lanescope.engine.machines.npu import load_machine as load_npu
from lanescope.profiler import formats
from lanescope.profiler.findings import cpu as cpu_rules

from tests.support.findings import Case, use_avx2
from tests.support.scripts import run_script

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}

SMALL_BLUR = """
import halide as hl
x, y = hl.vars("x y")
across, blur = hl.Func("across"), hl.Func("blur")
across[x, y] = hl.u16(x * y)
blur[x, y] = across[x, y] + across[x, y + 1]
blur.vectorize(x, 8).realize([64, 64])
"""
GENERATOR = """
import halide as hl

@hl.generator(name="sharpen")
class Sharpen:
    radius = hl.GeneratorParam(1)
    input = hl.InputBuffer(hl.Float(32), 3)
    strength = hl.InputScalar(hl.Float(32))
    output = hl.OutputBuffer(hl.Float(32), 3)

    def generate(self):
        x, y, c = hl.vars("x y c")
        edges = hl.BoundaryConditions.repeat_edge(self.input)
        self.output[x, y, c] = edges[x, y, c] - self.strength * edges[x + self.radius, y, c]
        self.output.set_estimates([(0, 16), (0, 16), (0, 3)])
"""
# What stands before and after the Python of a page that shows only part of a program.
SURROUNDINGS = {
    "npu.md": (
        "import halide as hl\n"
        "x, xo = hl.vars('x xo')\n"
        "loaded, result, stored = (hl.Func() for _ in range(3))\n"
        "loaded[x] = x\nresult[x] = loaded[x] * 2\nstored[x] = result[x]\n"
        "stored.split(x, xo, x, 64)",
        "assert stored.realize([256])[200] == 400",
    ),
    "language.md": (
        "import halide as hl\n"
        "u, blur = hl.Var('u'), hl.Func('blur')\nblur[u] = u * 3\nblur.set_estimate(u, 0, 4096)",
        "assert 'vectorize' in results.schedule_source",
    ),
    "testing.md": (
        "import halide as hl, tests.support.reference\n"
        "x, y = hl.vars('x y')\nfunc = hl.Func()\nfunc[x, y] = x * y",
        "assert wanted[16, 4] == 64",
    ),
    "README.md": ("", "assert lanescope.load('ramp.lanes').recordings[0].runs == 100"),
}
# Tests of their own run these pages' Python: here, in test_api.py or in test_examples.py.
TESTED_APART = ("findings.md", "operator-tests.md", "profiling.md", "tutorial.md")
# Here only the arguments of these are checked. They are slow, and have tests of their own.
TOO_SLOW = {
    "tune",
    "build",
    "--host",
    "fix",
    "test",
    "machine",
    "doctor",
    "_ide",
    "resources/examples/merge_sort.py",
}


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


def commands(page):
    lines = "".join(blocks(page, "sh", "")).replace("\\\n", " ").splitlines()
    called = (line for line in lines if re.match(r"lanescope( |$)", line))
    # A synopsis has capitals in place of its arguments.
    real = (line for line in called if not re.search(r" (SCRIPT|PATH|FILE)\b", line))
    return [shlex.split(line, comments=True)[1:] for line in real]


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
    exec(*blocks("findings.md", "python"), rule)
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
    (folder / "test_from_the_manual.py").write_text(*blocks("operator-tests.md", "python"))
    assert cli.main(["test", ".", "--target", "npu"]) == 0
    assert "2 passed on npu" in capsys.readouterr().out


def test_the_accelerators_machine_file_loads(folder):
    (folder / "mine.toml").write_text(*blocks("npu.md", "toml"))
    assert load_npu("mine.toml").dma.global_in_bytes == 64


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_run(folder, capsys, monkeypatch, page):
    """With few runs, on a small stand-in for each large example."""
    use_avx2(monkeypatch)
    shutil.copytree(ROOT / "resources/examples", examples := folder / "resources/examples")
    for script in (
        folder / "blur.py",
        examples / "blur.py",
        examples / "tile_metric_first_draft.py",
    ):
        script.write_text(SMALL_BLUR)
    (examples / "sharpen.py").write_text(SMALL_BLUR.replace("vectorize(x, 8)", "gpu_blocks(y)"))
    (folder / "sharpen_generator.py").write_text(GENERATOR)
    shutil.copy(examples / "images/coffee.jpg", "photo.png")
    for schedule in ("fast.py", "blur_tuned.py"):
        (folder / schedule).write_text(blocks("schedule-files.md", "python")[0])
    machine = blocks("simulator.md", "toml")[0]
    (folder / "three_loads.toml").write_text(machine.replace('"host"', '"zen3"'))
    for profile in ("old.lanes", "new.lanes"):
        shutil.copy(ROOT / "tests/profiler/formats/samples/version-1.lanes", profile)

    for words in commands(page):
        name = words[0] if words and words[0].isidentifier() else "_ide"
        if TOO_SLOW & {name, *words}:
            application = typer.Typer()
            application.command()(importlib.import_module(f"lanescope.cli.{name}").command)
            typer.main.get_command(application).make_context(name, words[name != "_ide" :])
            paths = (word for word in words if word.startswith(("resources/", "benchmarks/")))
            assert all((ROOT / path).exists() for path in paths)
            continue
        if name == "run":
            words = ["run", "--runs", "2", *("sim:zen3" if w == "sim" else w for w in words[1:])]
        if "--fail-slower" in words:  # the same times on both sides, whatever the machine's load
            shutil.copy("old.lanes", "new.lanes")
        assert cli.main(words) == 0, (words, capsys.readouterr().err)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / (file or page)
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\| \[.*?\]\(docs/(\S+?)\)", PAGES["README.md"].read_text(), re.M))
    assert listed == PAGES.keys() - {"README.md"}


def test_the_readers_limits_are_stated():
    text, limits = PAGES["formats.md"].read_text(), formats.limits
    for name, limit in vars(limits).items():
        if name.isupper() and name not in ("MIB", "GIB", "TICKS"):
            stated = limits.format_bytes(limit) if name.endswith("_BYTES") else f"{limit:,}"
            assert re.search(rf"\| {stated}( times| levels)? \|", text), name
