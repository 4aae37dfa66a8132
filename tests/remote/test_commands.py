import json
import os
import signal
import sqlite3
import subprocess
import sys
import time

import numpy as np
import pytest
from lanescope.profiler import formats
from lanescope.profiler.cases import kept_results
from lanescope.remote.installing import own_build

from tests.support import manual
from tests.support.tuning import PATIENCE, STENCIL

COMMAND = [sys.executable, "-m", "lanescope"]
MAIN = """\
import sys

import halide as hl
import numpy as np
from stages.roots import roots

image = hl.Buffer(np.load("data/input.npy"))
print("largest", np.array(roots(image).realize([128, 32])).max(), *sys.argv[1:])
"""
ROOTS = """\
import halide as hl


def roots(image):
    x, y, f = hl.Var("x"), hl.Var("y"), hl.Func("f")
    f[x, y] = hl.sqrt(image[x, y])
    return f
"""


def lanescope(folder, *words):
    return subprocess.run([*COMMAND, *words], cwd=folder, capture_output=True, text=True)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.fixture
def project(tmp_path):
    folder = tmp_path.resolve() / "café's $project"
    for name in ("stages", "data"):
        (folder / name).mkdir(parents=True)
    (folder / "main.py").write_text(MAIN)
    (folder / "stages/roots.py").write_text(ROOTS)
    (folder / "diary.txt").write_text("not the program's")
    np.save(folder / "data/input.npy", np.full((32, 128), 49, np.float32))
    return folder


def test_nothing_is_installed_until_asked_and_then_without_qt(host):
    assert host.before_installing.returncode == 1
    assert "lanescope doctor --host lab --install" in host.before_installing.stderr
    assert "lab (targets cpu, sim and npu)" in host.installing.stdout
    (package,) = host.worker.glob("lib/*/site-packages/lanescope")
    assert (package / "worker").is_dir() and not (package / "ui").exists()


def test_the_guides_commands_run(host, tmp_path):
    (tmp_path / "blur.py").write_text(STENCIL)
    for _, *words in manual.commands("guides/gpu-or-host.md"):
        if "--host" in words:
            done = lanescope(tmp_path, *("lab" if each == "me@board" else each for each in words))
            assert done.returncode == 0, done.stderr
    assert formats.load(tmp_path / "board.lanes")[0].facts["host"] == "lab"


def test_a_run_sends_what_it_needs_once_and_its_profile_has_local_paths(host, project):
    words = "run", "main.py", "--host", "lab", "--runs", "1", "--save", "out.lanes"
    first = lanescope(project, *words, "--", "a b", "$HOME")
    assert first.returncode == 0, first.stderr
    assert "largest 7.0 a b $HOME" in first.stdout
    assert "Sending 3 files" in first.stderr and "input.npy" in first.stderr
    assert not host.mirrored(project / "diary.txt")
    (recording,) = formats.load(project / "out.lanes")
    assert recording.facts["host"] == "lab"
    assert recording.sources[str(project / "stages/roots.py")] == ROOTS

    (data,) = host.mirrored(project / "data/input.npy")
    sent = data.stat().st_ino
    (project / "stages/roots.py").write_text(ROOTS.replace("hl.sqrt", "missing"))
    second = lanescope(project, *words)
    assert second.returncode == 1 and "Sending 3 files" not in second.stderr
    assert "roots.py:6" in second.stderr and str(host.home) not in second.stderr
    assert data.stat().st_ino == sent
    until(lambda: not host.processes())


def test_json_on_standard_output_holds_nothing_else(host, project):
    done = lanescope(project, "run", "main.py", "--host", "lab", "--runs", "1", "--json", "-")
    assert json.loads(done.stdout)["recordings"][0]["facts"]["host"] == "lab"
    assert "largest" in done.stderr


def test_a_fix_is_measured_there_and_written_here(host, project):
    words = "--target", "sim:zen3", "--threads", "1", "--no-halide", "--finding", "not-vectorized"
    done = lanescope(project, "fix", "main.py", "--host", "lab", "--apply", *words)
    assert done.returncode == 0, done.stderr
    assert "vectorize" in "".join(path.read_text() for path in project.rglob("*.py"))


def test_a_schedule_is_applied_and_built_there_and_the_files_come_back(host, project):
    (project / "fast.py").write_text(
        'def schedule(f):\n    f["f"].vectorize(f["f"].args()[0], 8)\n'
    )
    words = "apply", "main.py", "--schedule", str(project / "fast.py"), "--host", "lab"
    sources = {path: path.read_bytes() for path in project.rglob("*.py")}
    assert "vectorize" in lanescope(project, *words, "--diff").stdout
    assert sources == {path: path.read_bytes() for path in sources}
    assert lanescope(project, *words).returncode == 0
    assert "vectorize" in (project / "stages/roots.py").read_text()

    words = "--name", "roots", "--out", "new/lib", "--no-halide", "--no-timing"
    done = lanescope(project, "build", "main.py", "--host", "lab", *words)
    assert done.returncode == 0, done.stderr
    assert (project / "new/lib/roots.a").read_bytes().startswith(b"!<arch>")
    assert "int roots(" in (project / "new/lib/roots.h").read_text()

    words = "--to", "halide-cpp", "--out", "roots.cpp"
    assert lanescope(project, "export", "main.py", "--host", "lab", *words).returncode == 0
    assert ".vectorize(" in (project / "roots.cpp").read_text()


def test_cases_run_there_and_their_results_are_kept_here(host, project):
    (project / "test_main.py").write_text(
        "def test_right():\n    import main\n\n\ndef test_wrong():\n    assert 1 == 2\n"
    )
    done = lanescope(project, "test", ".", "--host", "lab", "--runs", "1")
    assert done.returncode == 1, done.stderr
    right, wrong = kept_results(project)
    assert (right.status, wrong.status) == ("passed", "failed")
    assert formats.load(right.profile)[0].facts["host"] == "lab"


def test_a_machine_file_comes_back(host, project):
    assert lanescope(project, "machine", "zen3", "--host", "lab", "--out", "m.toml").returncode == 0
    assert (project / "m.toml").read_text() == lanescope(project, "machine", "zen3").stdout


def test_tuning_goes_on_after_its_connection_is_cut(host, project):
    (project / "blur.py").write_text(STENCIL)
    words = ["tune", "blur.py", "--host", "lab", "--out", "tuned.py", "--no-halide"]

    def trials():
        for path in host.mirrored(project / "*.sqlite"):
            try:
                with sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True) as database:
                    return database.execute("select * from trials").fetchall()
            except sqlite3.Error:
                break
        return []

    command = [*COMMAND, *words, "--budget", "600"]
    with subprocess.Popen(command, cwd=project, stderr=subprocess.PIPE, text=True) as tuning:
        before = until(lambda: len(trials()) > 1 and trials())
        os.kill(host.connections()[-1], signal.SIGKILL)
        assert "the connection to lab was lost" in tuning.communicate()[1]
    until(lambda: not host.processes())
    count = len(trials())

    done = lanescope(project, *words, "--budget", "600", "--max-trials", str(count + 2))
    assert done.returncode == 0, done.stderr
    assert trials()[: len(before)] == before and len(trials()) > count
    assert "def schedule" in (project / "tuned.py").read_text()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("impostor", "its host key has changed"),
        ("stranger", "its host key is not known"),
        ("-oProxyCommand=true", "is not a host"),
    ],
)
def test_a_host_that_is_not_the_known_one_is_sent_nothing(host, project, name, cause):
    done = lanescope(project, "run", "main.py", f"--host={name}")
    assert done.returncode == 1 and cause in done.stderr
    assert not host.mirrored(project)


def test_another_version_is_named_and_never_run(host, project):
    (host.worker / "build").write_text("0.0.9+abc")
    try:
        done = lanescope(project, "run", "main.py", "--host", "lab")
    finally:
        (host.worker / "build").write_text(own_build())
    assert f"lab has Lanescope 0.0.9+abc, not {own_build()}" in done.stderr
    assert done.returncode == 1 and not host.mirrored(project)
