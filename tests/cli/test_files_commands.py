"""`lanescope`, `report` and `compare`: statuses, messages and outputs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from lanescope.cli import main
from lanescope.profiler import formats

from tests.support.sample_recordings import blocks, full_recording


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_profile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    formats.save([full_recording()], "old.lanes")


def save_slower(factor):
    recording = full_recording()
    timing = recording.seconds
    timing.median, timing.samples = timing.median * factor, timing.samples * factor
    timing.interval = tuple(bound * factor for bound in timing.interval)
    formats.save([recording], "new.lanes")


def test_report_prints_and_writes_every_output(capsys):
    outputs = ["--save", "b.lanes", "--json", "b.json", "--trace", "t.json", "--csv", "tables"]
    assert main(["report", "old.lanes", *outputs]) == 0
    assert "blur on cpu, 4 runs" in capsys.readouterr().out
    assert Path("b.lanes").read_bytes() == Path("old.lanes").read_bytes()
    assert json.loads(Path("b.json").read_text())["recordings"][0]["runs"] == 4
    assert blocks(formats.load("t.json")[0]) == blocks(full_recording())
    assert Path("tables/blur-funcs.csv").is_file()


def test_a_pipe_in_and_json_out_with_neither_qt_nor_llvm():
    done = subprocess.run(
        [sys.executable, "-Ximporttime", "-m", "lanescope", "report", "/dev/stdin", "--json", "-"],
        input=Path("old.lanes").read_bytes(),
        capture_output=True,
        check=True,
    )
    assert json.loads(done.stdout)["recordings"][0]["name"] == "blur"
    assert b"numpy" in done.stderr
    assert b"PySide6" not in done.stderr and b"llvmlite" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("report absent.lanes", 1, "absent.lanes: cannot read: No such file"),
        ("report old.lanes --save no/folder.lanes", 1, "no/folder.lanes: cannot write"),
        ("report old.lanes --json old.lanes", 2, "--json and the input are the same file"),
        ("report old.lanes --json a --trace ./a", 2, "--trace and --json are the same file"),
        ("report", 2, "Missing argument"),
        ("report old.lanes --fast", 2, "--fast"),
        ("reprot old.lanes", 2, "Did you mean `lanescope report`?"),
        ("absent.py", 1, "absent.py: cannot read"),
        ("compare old.lanes", 2, "Missing argument"),
        ("compare old.lanes old.lanes --fail-slower -3", 2, "--fail-slower"),
        ("compare old.lanes old.lanes --fail-slower nan", 2, "--fail-slower"),
    ],
)
def test_statuses_and_messages(capsys, arguments, status, message):
    assert main(arguments.split()) == status
    error = capsys.readouterr().err
    assert message in error and "Traceback" not in error


def test_one_full_disk_does_not_cost_the_other_outputs(capsys):
    assert main(["report", "old.lanes", "--save", "/dev/full", "--json", "b.json"]) == 1
    shown = capsys.readouterr()
    assert "/dev/full: cannot write: No space left" in shown.err
    assert "blur on cpu" in shown.out and Path("b.json").is_file()


def test_our_own_fault_shows_no_traceback(capsys, monkeypatch):
    monkeypatch.setattr(formats, "load", lambda *_: {}["oops"])
    assert main(["report", "old.lanes"]) == 1
    assert capsys.readouterr().err.startswith("lanescope: internal error: KeyError")


def test_help_lists_the_commands(capsys):
    assert main(["--help"]) == 0
    assert {"report", "compare"} <= set(capsys.readouterr().out.split())


def test_with_no_display_it_names_the_terminal_command(capsys, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    assert main(["old.lanes"]) == 1
    assert "`lanescope report old.lanes`" in capsys.readouterr().err
    Path("blur.cpp").touch()
    assert main(["blur.cpp"]) == 1
    assert "`lanescope run blur.cpp`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("factor", "flags", "status", "words"),
    [
        (2, [], 0, "2.00 ms -> 4.00 ms, +100.0% (+63.6% to +144.4%): slower"),
        (2, ["--fail-slower", "10"], 1, "slower"),
        (2, ["--fail-slower", "150"], 0, "slower"),
        (1.15, ["--fail-slower", "10"], 0, "+15.0% (-5.9% to +40.6%): within the noise"),
        (0.5, ["--fail-slower", "0"], 0, "faster"),
    ],
)
def test_compare_fails_only_beyond_the_noise(capsys, factor, flags, status, words):
    save_slower(factor)
    assert main(["compare", "old.lanes", "new.lanes", *flags]) == status
    shown = capsys.readouterr()
    assert words in shown.out and "The outputs match." in shown.out
    assert ("the limit is 10%" in shown.err) == bool(status)


def test_compare_says_by_how_much_the_outputs_differ(capsys):
    recording = full_recording()
    recording.output_digest = "other"
    recording.images["blur"][1, :2] -= 3
    formats.save([recording], "new.lanes")
    assert main(["compare", "old.lanes", "new.lanes"]) == 0
    assert "blur: 2 of 12 values differ, by up to 3" in capsys.readouterr().out


def test_a_json_report_serves_as_a_baseline():
    save_slower(2)
    formats.write_json_report([full_recording()], "old.json")
    assert main(["compare", "old.json", "old.lanes", "--fail-slower", "0"]) == 0
    assert main(["compare", "old.json", "new.lanes", "--fail-slower", "10"]) == 1


def test_a_gate_with_nothing_to_compare_does_not_pass(capsys):
    formats.save([], "new.lanes")
    assert main(["compare", "old.lanes", "new.lanes", "--fail-slower", "10"]) == 1
    assert "no timed pipeline in common" in capsys.readouterr().err


def test_a_damaged_json_report_is_called_one(capsys):
    Path("bad.json").write_text('{"format": 1, "recordings": [{"name": 3, "target": "cpu"}]}')
    assert main(["report", "bad.json"]) == 1
    assert "as a JSON report: recordings[0].name: expected text" in capsys.readouterr().err
