import json
import os
import subprocess
import sys

import pytest
from lanescope.cli import main

SCRIPT = """\
import sys
import halide as hl
x, y = hl.Var("x"), hl.Var("y")
across = hl.Func("across")
across[x, y] = hl.sqrt(hl.f32(x + y))
blur = hl.Func("blur")
blur[x, y] = across[x, y] / (across[x, y + 1] + 1)
across.compute_at(blur.parallel(y), y)
for _ in range(3):
    blur.realize([4000, 16])
print("arguments:", sys.argv[1:])
"""


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HL_NUM_THREADS", "2")
    (tmp_path / "blur.py").write_text(SCRIPT)
    return tmp_path / "blur.py"


def test_the_report_the_trace_and_the_profile(tmp_path, capsys):
    flags = "--runs 20 --threads 3 --json r.json --trace t.json --save p.lanes"
    assert main(["run", "blur.py", *flags.split(), "--", "--runs", "x"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("arguments: ['--runs', 'x']") == 1
    assert "blur on cpu, 20 runs" in printed

    (recording,) = json.loads((tmp_path / "r.json").read_text())["recordings"]
    assert {func["name"]: func["line"] for func in recording["funcs"]} == {"across": 5, "blur": 7}
    assert [lane["name"] for lane in recording["lanes"]] == ["Thread 0", "Thread 1", "Thread 2"]
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    drawn = [event for event in events if event["ph"] == "X"]
    assert len(drawn) == sum(lane["blocks"] for lane in recording["lanes"])
    blocks = [event["args"] for event in drawn if event["name"] != "Descheduled"]
    assert {(block["func"], block["line"]) for block in blocks} == {("across", 5), ("blur", 7)}
    assert all(block["code_line"] >= 1 for block in blocks)
    assert main(["report", "p.lanes"]) == 0


def test_json_on_standard_output_is_not_mixed_with_the_scripts_prints(capsys):
    assert main(["run", "blur.py", "--runs", "1", "--json", "-"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["recordings"][0]["runs"] == 3
    assert "arguments: []" in printed.err


def test_a_fault_in_the_script_is_one_short_message(script, capsys):
    script.write_text("x = 0\nprint(1 / x)\n")
    assert main(["run", "blur.py"]) == 1
    assert capsys.readouterr().err == "blur.py:2: ZeroDivisionError: division by zero\n"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("absent.py", 1, "absent.py"),
        ("absent.cpp", 1, "absent.cpp: cannot read"),
        ("blur.lanes", 1, "lanescope report"),
        ("blur.py --pipeline sharpen", 1, "Choose from blur"),
        ("blur.py --target gpu", 2, "Choose from cpu"),
        ("blur.py --runs 0", 2, "--runs"),
        ("blur.py --set cold", 2, "KEY=VALUE"),
    ],
)
def test_wrong_calls_and_files(capsys, arguments, status, cause):
    assert main(["run", *arguments.split()]) == status
    assert cause in capsys.readouterr().err


def test_a_script_with_no_pipeline_is_told_so(script, capsys):
    script.write_text("print('hello')")
    assert main(["run", "blur.py"]) == 0
    assert "realised no pipeline" in capsys.readouterr().err


def test_the_profile_feature_prints_one_report_and_loads_no_qt():
    program = (
        "import atexit, runpy, sys, lanescope.halide\n"
        "atexit.register(lambda: print('Qt:', 'PySide6' in sys.modules))\n"
        "sys.modules['halide'] = lanescope.halide\n"
        "runpy.run_path('blur.py')"
    )
    environment = os.environ | {"HL_JIT_TARGET": "host-profile"}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True
    )
    assert done.stdout.count("blur on cpu, 3 runs") == 1
    assert "across" in done.stdout
    assert "Qt: False" in done.stdout
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("content", "cause"), [(b"\n# caf\xe9\n", "not valid utf-8"), (b"\n\0\n", "null byte")]
)
def test_a_schedule_file_that_is_no_text_is_named_with_its_line(script, capsys, content, cause):
    script.with_name("fast.py").write_bytes(content)
    assert main(["run", "blur.py", "--schedule", "fast.py"]) == 1
    message = capsys.readouterr().err
    assert message.startswith("fast.py:2: ") and cause in message


@pytest.mark.parametrize(
    ("flags", "status"), [("--schedule fast.py --json fast.py", 2), ("--csv blur.py/tables", 1)]
)
def test_an_output_that_cannot_be_is_refused_before_the_script_runs(capsys, flags, status):
    assert main(["run", "blur.py", *flags.split()]) == status
    assert "arguments" not in capsys.readouterr().out
