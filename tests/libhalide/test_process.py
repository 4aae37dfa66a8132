import os
import time

import pytest
from lanescope.base.errors import HalideError
from lanescope.base.processes import ChildFailed
from lanescope.libhalide import installation
from lanescope.libhalide.process import HalideJob, in_halide
from lanescope.libhalide.recipes import Exported

from tests.support.processes import is_running

SURROUNDINGS = "pipeline = hl.Func('f').name(), os.getcwd(), os.environ.get('GREETING')"


def job(text):
    """The warm process cannot import a test's functions, but it can build a recipe."""
    return Exported("", f"import os, time\n{text}", (), (), ()).build


def run(text):
    return in_halide(job(text)).pipeline


def test_each_job_has_a_fresh_halide_and_this_process_s_surroundings(tmp_path, monkeypatch):
    assert run(SURROUNDINGS) == ("f", os.getcwd(), None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GREETING", "héllo")
    assert run(SURROUNDINGS) == ("f", str(tmp_path), "héllo")


def test_an_abort_or_an_error_costs_one_job():
    with pytest.raises(ChildFailed, match="Halide was ended by SIGABRT: Internal Error: at Lower"):
        run("print('Internal Error: at Lower.cpp'); os.abort()")
    with pytest.raises(HalideError, match=r"^Can't realize undefined Func"):
        run("hl.Func('empty').realize([1])")
    assert run(SURROUNDINGS)[0] == "f"


def test_a_job_ends_when_its_asker_leaves():
    with HalideJob(job("print(os.getpid()); time.sleep(600)")) as sleeper:
        while not (process := sleeper.printed()).endswith("\n"):
            time.sleep(0.01)
    deadline = time.monotonic() + 60
    while is_running(int(process)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("header", "said"),
    [
        ("#define HALIDE_VERSION_MAJOR 22\n#define HALIDE_VERSION_MINOR 1\n", "is Halide 22.1"),
        (None, "does not say which version"),
    ],
)
def test_another_version_is_named_and_refused(tmp_path, monkeypatch, header, said):
    assert installation.is_installed()
    (folder := tmp_path / "halide" / "include").mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    if header:
        (folder / "HalideRuntime.h").write_text(header)
    monkeypatch.syspath_prepend(tmp_path)
    assert not installation.is_installed()
    with pytest.raises(HalideError, match=f"works with Halide 21.*{said}.*\n.*pip install"):
        run(SURROUNDINGS)
