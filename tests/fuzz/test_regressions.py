"""Each file in regressions/ is a case that once failed, shrunk; its first line says why."""

import ast
import re
from pathlib import Path

import pytest

from tests.support.fuzz.engines import run_script
from tests.support.fuzz.judge import difference
from tests.support.fuzz.model import unscheduled
from tests.support.languages import halide_is

CASES = sorted(Path(__file__).with_name("regressions").glob("*.case"))


@pytest.mark.filterwarnings("ignore:The floating-point value")
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_case_gives_the_reference_result(path):
    script = path.read_text()
    with halide_is("lanescope.halide"):
        wanted = run_script(unscheduled(script), "reference")["results"]
        ran = run_script(script)
    assert difference(ran["results"], wanted) == ""
    for name, allowed in re.findall(r"^# Halide asks (\w+) for (.*)$", script, re.MULTILINE):
        for (low, extent), (first, count) in zip(
            ran["regions"][name], ast.literal_eval(allowed), strict=True
        ):
            assert first <= low <= low + extent <= first + count
