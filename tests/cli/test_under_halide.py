import json

import lanescope
import pytest
from lanescope.cli import main
from lanescope.measure import under_halide
from lanescope.profiler.recording.compare import compare_recordings

# Halide divides by a Param one vector lane at a time, and we do not.
MEAN = """\
import halide as hl
import numpy as np
x, y = hl.vars("x y")
sums = hl.Buffer(np.arange(256 * 512).astype(np.uint16).reshape(256, 512))
count = hl.Param(hl.UInt(8), "count", 7)
share, mean = hl.Func("share"), hl.Func("mean")
share[x, y] = sums[x, y] / count
mean[x, y] = share[x, y] + 1
mean.vectorize(x, 16).realize([512, 256])
print("ran")
"""


@pytest.fixture(autouse=True)
def _script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LANESCOPE_NO_HALIDE")
    (tmp_path / "mean.py").write_text(MEAN)


def report(tmp_path, *flags):
    assert main(["run", "mean.py", "--json", "report.json", *flags]) == 0
    (recording,) = json.loads((tmp_path / "report.json").read_text())["recordings"]
    return recording


def test_a_run_says_where_halides_code_is_slower(tmp_path, capsys):
    """On a model of the core, where times do not depend on this machine's load."""
    recording = report(tmp_path, "--target", "sim:zen3", "--save", "ours.lanes")
    (finding,) = (each for each in recording["findings"] if each["rule"] == "slower-under-halide")
    assert recording["under_halide"]["seconds"]["median"] > 3 * recording["seconds"]["median"]
    assert "`mean`" in finding["message"] and "div" in finding["message"] + finding["evidence"]
    assert finding["line"] in (7, 8)
    printed = capsys.readouterr().out
    assert printed.count("ran\n") == 1 and "under Halide (simulated)" in printed

    assert main(["run", "mean.py", "--target", "halide:sim:zen3", "--save", "theirs.lanes"]) == 0
    ours, theirs = (lanescope.load(f"{name}.lanes").recordings[0] for name in ("ours", "theirs"))
    (change,) = compare_recordings(ours, theirs).funcs
    assert ours.under_halide.seconds.basis == "simulated"
    assert change.name == "mean" and change.old.value == pytest.approx(ours.seconds.median, 0.02)


def test_it_can_be_left_out(tmp_path):
    assert report(tmp_path, "--no-halide", "--runs", "2")["under_halide"] is None


def test_without_halide_it_says_once_whose_figures_these_are(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(under_halide, "is_installed", lambda: False)
    (tmp_path / "mean.py").write_text(MEAN + "share.realize([4, 4])\n")
    assert main(["run", "mean.py", "--runs", "2"]) == 0
    assert capsys.readouterr().out.count("figures are of Lanescope's compiler") == 1


def test_our_profile_survives_what_halide_cannot_do(tmp_path, monkeypatch):
    monkeypatch.setattr(under_halide, "_PATIENCE", 0.01)
    recording = report(tmp_path, "--runs", "2")
    assert recording["under_halide"] is None and recording["seconds"]["median"] > 0
    assert any("did not finish" in note for note in recording["notes"])
