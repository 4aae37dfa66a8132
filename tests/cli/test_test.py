import json
import subprocess
import sys
from pathlib import Path

import lanescope
import pytest
from lanescope.profiler.cases import CaseResult, keep_result, kept_results

from tests.support.languages import EXAMPLES

CASES = """\
import halide as hl
import numpy as np
import pytest


def doubled(size):
    x, f = hl.Var("x"), hl.Func("doubled")
    f[x] = x * 2
    return np.array(f.vectorize(x, 8).realize([size]))


@pytest.mark.parametrize("size", [8, 4096])
def test_right(size):
    np.testing.assert_array_equal(doubled(size), np.arange(size) * 2)


def test_wrong():
    assert doubled(8)[3] == 7


@pytest.mark.skip(reason="not today")
def test_later():
    doubled(8)
"""


def lanescope_test(*arguments, folder=None):
    command = [sys.executable, "-m", "lanescope", "test", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder)


def test_the_examples_pass_on_the_npu(tmp_path):
    done = lanescope_test(EXAMPLES / "npu", "--target", "npu", "--out", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "16 passed on npu." in done.stdout and len(list(tmp_path.glob("*.lanes"))) == 16
    (recording,) = lanescope.load(tmp_path / "test_softmax.test_softmax-1-5.lanes").recordings
    assert recording.name == "softmax" and f"{recording.cycles:,}" in done.stdout


@pytest.mark.parametrize("target", ["cpu", "npu"])
def test_each_case_has_a_result_and_a_profile(tmp_path, target):
    (tmp_path / "test_double.py").write_text(CASES)
    (tmp_path / "test_broken.py").write_text("x = 1\nimport no_such_module\n")
    done = lanescope_test(".", "--target", target, "--runs", 2, folder=tmp_path)
    assert done.returncode == 1
    assert "test_double.py:18: test_wrong: AssertionError: assert np.int32(6) == 7" in done.stdout
    broken, small, large, wrong, later = kept_results(tmp_path.resolve())
    assert (broken.status, broken.span.line) == ("error", 2) and "no_such_module" in broken.message
    assert (small.status, wrong.status, later.status) == ("passed", "failed", "skipped")
    assert (wrong.span.line, later.profile, later.message) == (18, None, "not today")
    for result, size in ((small, 8), (large, 4096), (wrong, 8)):
        (recording,) = lanescope.load(result.profile).recordings
        assert (recording.target, recording.cycles) == (target, result.cycles)
        assert f"[{size}]" in recording.facts["shapes"]
        assert recording.seconds.median == result.seconds


def test_only_a_full_run_forgets_other_cases(tmp_path):
    file = tmp_path.resolve() / "test_double.py"
    file.write_text(CASES)
    keep_result(CaseResult(str(file), "test_gone", "npu"), [])
    keep_result(CaseResult(str(file), "test_gone", "cpu"), [])
    assert lanescope_test(f"{file}::test_right", "--target", "npu").returncode == 0
    assert len(kept_results(file)) == 4
    lanescope_test(file, "--target", "npu")
    assert [each.target for each in kept_results(file) if each.name == "test_gone"] == ["cpu"]


def test_nothing_to_run_is_an_error(tmp_path):
    done = lanescope_test(tmp_path)
    assert done.returncode == 1 and "no test cases were found" in done.stderr
    assert "no such file" in lanescope_test(tmp_path / "missing.py").stderr
    assert lanescope_test(tmp_path, "--target", "tpu").returncode == 2


def test_format_1_stays_readable_and_damage_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    file = str(Path(__file__).resolve())
    keep_result(CaseResult(file, "test_a", "npu"), [])
    (record,) = tmp_path.rglob("*.json")
    case = {"file": file, "name": "test_a", "target": "npu", "status": "failed", "order": 2}
    case |= {"time": 1.5, "cycles": 7, "seconds": 1e-6, "message": "no", "profile": None}
    case |= {"span": [file, 3, 0, 3, 9]}
    record.write_text(json.dumps({"format": 1, "case": case}))
    record.with_stem("later").write_text(json.dumps({"format": 2, "case": case}))
    record.with_stem("cut").write_text('{"format": 1, "ca')
    (result,) = kept_results(Path(file))
    assert (result.status, result.cycles, result.span.line) == ("failed", 7, 3)
