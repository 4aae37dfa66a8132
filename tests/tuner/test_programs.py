"""The tuner leaves the program alone, and what it writes is right on all its calls and sizes."""

import contextlib
import signal
import subprocess
import sys

import pytest
from lanescope.programs import Program, run_program
from lanescope.tuner.checks import problem_with
from lanescope.tuner.session import tune
from lanescope.tuner.settings import TuningSettings
from lanescope.tuner.trials import Candidate

from tests.support import tuning

LANESCOPE = [sys.executable, "-m", "lanescope"]
GAIN = """\
import sys

import halide as hl
import numpy as np

x, y = hl.vars("x y")
image, f = hl.ImageParam(hl.Float(32), 2, "image"), hl.Func("f")
f[x, y] = hl.sqrt(image[x, y]) * 4
with open("results.txt", "a") as results:
    for size in sys.argv[2:]:
        pixels = hl.Buffer(np.ones((int(size), int(size)), np.float32))
        image.set(pixels)
        out = pixels if sys.argv[1] == "in place" else pixels.copy()
        f.realize(out)
        print(size, np.count_nonzero(np.asarray(out) != 4), "wrong", file=results)
"""


def vectorized(tail):
    head = "import halide as hl\n\n\ndef schedule(funcs):\n"
    return head + f'    f = funcs["f"]\n    f.vectorize(f.args()[0], 8, hl.TailStrategy.{tail})\n'


def lanescope(folder, *arguments):
    done = subprocess.run([*LANESCOPE, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("where", ["apart", "in place"])
def test_the_program_runs_once_and_its_schedule_is_right_at_other_sizes(tmp_path, where):
    tuning.write(tmp_path, GAIN)
    options = "--out", "out.py", "--budget", "600", "--max-trials", "3", "--no-halide"
    options += "--target", "sim:zen3"  # so that no clock decides whether vectors win
    lanescope(tmp_path, "tune", "script.py", *options, "--", where, "64", "6")
    assert ".vectorize(" in (tmp_path / "out.py").read_text()
    options = "--schedule", "out.py", "--runs", "1"
    lanescope(tmp_path, "run", "script.py", *options, "--", where, "1", "101")
    lines = (tmp_path / "results.txt").read_text().splitlines()
    assert lines == [f"{size} 0 wrong" for size in (64, 6, 1, 101)]


def tuned_with(folder, text):
    class Offering:
        def __init__(self, *_):
            self._texts = [text]

        def propose(self, progress):
            return Candidate("guess", self._texts.pop()) if self._texts else None

        def observe(self, trial):
            pass

    settings = TuningSettings(600, folder / "trials", "npu", strategy=Offering)
    program = Program(tuning.write(folder, GAIN), arguments=("apart", "64"))
    capture = run_program(program, settings.capture_options, timed=False)
    return capture, tune(capture, settings)


def test_a_schedule_that_fails_only_in_the_finals_does_not_win(tmp_path, monkeypatch):
    monkeypatch.setattr("lanescope.tuner.lab.verifier._SCREENING_SECONDS", -1e9)
    the_second_time = f"""\
    with open({str(tmp_path / "uses")!r}, "a") as uses:
        if uses.write(".") and uses.tell() == 2:
            f.parallel(hl.Var("nowhere"))
"""
    _, result = tuned_with(tmp_path, vectorized("GuardWithIf") + the_second_time)
    assert [trial.outcome.status for trial in result.trials] == ["ok", "ok"]
    assert result.verdict.winner is None and "vectorize" not in result.file_text()
    assert any("Passed over" in note and "nowhere" in note for note in result.notes())


@pytest.mark.parametrize("screening", [0.0, -1e9])
def test_a_faster_schedule_that_is_wrong_at_another_size_does_not_win(
    tmp_path, monkeypatch, screening
):
    """In the search, or else in the finals, where the search had no time to check."""
    if screening:
        monkeypatch.setattr("lanescope.tuner.lab.verifier._SCREENING_SECONDS", screening)
    capture, result = tuned_with(tmp_path, vectorized("ShiftInwards"))
    assert (result.verdict.winner, result.is_measured) == (None, True)
    assert "vectorize" not in result.file_text()
    said = [*result.notes(), *(trial.outcome.detail for trial in result.trials)]
    assert any("at the size of 1 x 1, it is refused" in sentence for sentence in said)

    assert "is refused" in problem_with(capture, None, "cpu", vectorized("ShiftInwards"))
    assert problem_with(capture, None, "cpu", vectorized("GuardWithIf")) is None


@pytest.mark.parametrize(
    ("module", "options", "is_halides"),
    [
        ("halide", [], True),
        ("halide", ["--target", "cpu", "--no-halide"], False),
        ("lanescope.halide", [], False),
    ],
)
def test_the_compiler_that_builds_the_program_judges(tmp_path, module, options, is_halides):
    pytest.importorskip("halide")
    tuning.write(tmp_path, GAIN.replace("import halide", f"import {module}"))
    options = [*options, "--out", "out.py", "--budget", "600", "--max-trials", "1"]
    said = lanescope(tmp_path, "tune", "script.py", *options, "--", "apart", "64")
    assert ("Measured on Halide's code" in said) == is_halides
    assert ("for the halide target" in (tmp_path / "out.py").read_text()) == is_halides


def test_an_endless_program_is_tuned_once_the_user_stops_it(tmp_path):
    endless = "import time\nprint('waiting', flush=True)\nwhile True: time.sleep(1)\n"
    tuning.write(tmp_path, GAIN + endless)
    options = "--out", "out.py", "--budget", "600", "--max-trials", "1", "--no-halide"
    command = [*LANESCOPE, "tune", "script.py", *options, "--", "apart", "64"]
    with contextlib.ExitStack() as stack:
        process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
        stack.enter_context(process)
        stack.callback(process.kill)
        assert "waiting\n" in process.stderr
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert "def schedule(funcs):" in (tmp_path / "out.py").read_text()


def test_a_program_that_outlasts_the_budget_before_its_first_call_still_ends(tmp_path):
    tuning.write(tmp_path, GAIN.replace("    for size", "    input()\n    for size"))
    options = "--out", "out.py", "--budget", "0.01", "--no-halide"
    command = [*LANESCOPE, "tune", "script.py", *options, "--", "apart", "8"]
    pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
        assert "script.py is still running" in process.stderr.readline()
        assert "Traceback" not in process.communicate("\n")[1]
    assert (tmp_path / "results.txt").read_text() == "8 0 wrong\n"
