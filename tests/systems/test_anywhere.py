"""What must work on every system. `scripts/try-system` runs it as Windows and as ARM Linux."""

import json
import subprocess
import sys
import time

import lanescope
import pytest
from lanescope.base import system
from lanescope.base.processes import ChildCall, PythonChild
from lanescope.cli import main
from lanescope.workspace.document import Document
from lanescope.workspace.examples import EXAMPLES
from lanescope.workspace.recovery import Recovery

from tests.support.findings import Case

SCRIPT = """\
import halide as hl
import numpy as np

pixels = np.random.default_rng(1).random((258, 512), np.float32)
image, (x, y, yi) = hl.Buffer(pixels), hl.vars("x y yi")
wave, edge = hl.Func("wave"), hl.Func("edge")
wave[x, y] = hl.asin(image[x, y])
edge[x, y] = wave[x, y + 2] - wave[x, y]
edge.split(y, y, yi, 16).parallel(y).vectorize(x, 8)
wave.compute_root()
expected = np.arcsin(pixels)
assert np.allclose(edge.realize([512, 256]), expected[2:] - expected[:-2], atol=1e-5)
"""


def command(folder, *words):
    (folder / "edge.py").write_text(SCRIPT)
    words = [sys.executable, "-m", "lanescope", *words]
    return subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace")


def test_a_script_is_right_and_profiled_and_its_files_open_again(tmp_path):
    words = "--threads", "2", "--runs", "3", "--save", "a.lanes", "--trace", "a.json"
    done = command(tmp_path, "run", "edge.py", *words)
    assert done.returncode == 0, done.stderr
    (recording,) = lanescope.load(tmp_path / "a.lanes").recordings
    shares = {func.name: func.share for func in recording.funcs}
    assert shares["wave"] > shares["edge"] > 0
    assert "not-parallel" in [finding.rule for finding in recording.findings]
    assert [lane.name for lane in recording.lanes] == ["Thread 0", "Thread 1"]
    if system.IS_LINUX:  # the time in libm goes to the instruction that calls it
        assembly = recording.listings["assembly"]
        calls = [line.endswith(" asinf") for line in assembly.text.split("\n")]
        assert assembly.shares[calls].sum() > 0.05
    (traced,) = lanescope.load(tmp_path / "a.json").recordings
    assert sum(len(lane.starts) for lane in traced.lanes) >= 2


def test_findings_need_no_counts_of_instructions(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "CAN_SIMULATE", False)
    text = "f[x, y] = data(64, 256, type=np.uint8)[x, y] + 3\nf.realize([256, 64])"
    recording = Case(tmp_path, text, "cpu").recording
    assert recording.account.instructions == "estimated"
    assert "not-vectorized" in [finding.rule for finding in recording.findings]


def test_the_accelerator_is_simulated(tmp_path):
    example = EXAMPLES / "npu" / "swish.py"
    done = command(tmp_path, "run", str(example), "--target", "npu", "--json", "-")
    assert json.loads(done.stdout)["recordings"][0]["cycles"] > 0, done.stderr


@pytest.mark.parametrize(
    ("lacking", "words", "cause"),
    [
        ("CAN_SIMULATE", "run edge.py --target sim", "models x86-64 only"),
        ("CAN_SIMULATE", "machine", "models x86-64 only"),
        ("IS_LINUX", "run edge.py --target halide", "needs Linux"),
        ("IS_LINUX", "run edge.cpp --target cpu", "needs Linux"),
        ("CAN_FORK", "tune edge.py --out tuned.py --no-halide", "tuning does not work on"),
    ],
)
def test_what_cannot_work_says_so(tmp_path, monkeypatch, capsys, lacking, words, cause):
    (tmp_path / "edge.py").write_text(SCRIPT)
    (tmp_path / "edge.cpp").write_text("int main() {}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(system, lacking, False)
    assert main(words.split()) == 1
    assert cause in capsys.readouterr().err.splitlines()[0]


def test_the_doctor_ends_well(tmp_path):
    done = command(tmp_path, "doctor")
    assert done.returncode == 0 and "LLVM" in done.stdout, done.stderr


def test_a_child_reads_an_inherited_file_and_ends_when_it_is_closed(tmp_path):
    (tmp_path / "data").write_bytes(b"0123456789")
    with open(tmp_path / "data", "rb") as file:
        number = file.fileno()
        with ChildCall(system.read_at, number, 9, 7, name="it", pass_fds=[number]) as call:
            assert call.result() == b"789"
    assert PythonChild(time.sleep, 999).close() == system.KILLED


def test_unsaved_text_is_offered_only_once_its_ide_has_gone(tmp_path, monkeypatch):
    monkeypatch.setattr("lanescope.workspace.recovery.state_folder", lambda: tmp_path)
    first, second, document = Recovery(), Recovery(), Document(tmp_path / "new.py", None)
    document.edit("unsaved")
    first.keep([document])
    assert second.adopt_orphans() == []
    first.close()
    assert [each.text for each in second.adopt_orphans()] == ["unsaved"]
    second.close()


@pytest.fixture
def ide(qtbot, tmp_path):
    from tests.support.ide import Ide

    yield (ide := Ide(qtbot, tmp_path.resolve()))
    ide.close()


def test_the_window_runs_stops_and_outlives_a_crash(ide):
    path = ide.open(SCRIPT + "print('ran')\n")
    recording = ide.profile()
    ide.choose(ide.right_click_block(lambda kind: kind.name == "wave"), "Go to Source")
    assert (ide.page.document.path, ide.selected_text) == (path, "wave[x, y]")
    assert "ran\n" in ide.console

    ide.replace("print('ran')", "print('asleep'), __import__('time').sleep(999)")
    ide.press("F5")
    ide.wait(lambda: "asleep\n" in ide.console)
    ide.press("Shift+F5")  # which keeps the call that it has made
    ide.settle()
    assert ide.recording is not recording

    ide.replace("__import__('time').sleep(999)", "__import__('faulthandler')._sigsegv()")
    ide.press("F5")
    ide.settle()
    assert "the script crashed" in ide.console or "ended its process" in ide.console
    ide.press("Ctrl+Z")
    ide.press("Ctrl+Z")
    assert ide.profile().seconds.median > 0
