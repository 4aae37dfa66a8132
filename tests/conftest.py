"""Keeps tests off the screen and out of the user's own folders, and turns the verifier on."""

import os
import re
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

# Set on import, since test modules load Qt and the compiler while they are collected.
_HOME = tempfile.mkdtemp(prefix="lanescope-tests-")
os.environ.update(
    QT_QPA_PLATFORM="offscreen",
    LANESCOPE_VERIFY="1",
    LANESCOPE_CACHE_DIR=os.path.join(_HOME, "code"),
    XDG_CACHE_HOME=os.path.join(_HOME, "cache"),
    LANESCOPE_NO_HALIDE="1",
    COLUMNS="120",
)
for _name in ("HL_JIT_TARGET", "HL_TARGET", "HL_NUM_THREADS", "LANESCOPE_DEBUG", "FORCE_COLOR"):
    os.environ.pop(_name, None)
for _name in ("HALIDE_ROOT", "Halide_ROOT", "CXXFLAGS", "LDFLAGS"):
    os.environ.pop(_name, None)

# The shim and the precompiled header take long to build, so all workers use the first one's.
_PREBUILT = os.environ.setdefault("LANESCOPE_TESTS_PREBUILT", os.path.join(_HOME, "prebuilt"))
os.makedirs(_PREBUILT, exist_ok=True)
os.makedirs(os.environ["LANESCOPE_CACHE_DIR"])
if os.name == "posix":
    os.symlink(_PREBUILT, os.path.join(os.environ["LANESCOPE_CACHE_DIR"], "cpp-1"))

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def _own_user_folders(monkeypatch):
    """Each test starts with no settings and no saved state. The caches are shared, for speed."""
    home = tempfile.mkdtemp(dir=_HOME)
    for kind in ("config", "data", "state"):
        monkeypatch.setenv(f"XDG_{kind.upper()}_HOME", os.path.join(home, kind))


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="rewrite the golden texts")


@pytest.fixture
def golden(request):
    """`golden(text)` compares it with golden/TEST_FILE/TEST_NAME.txt, beside the test."""
    name = re.sub(r"\W+", "-", request.node.name.removeprefix("test_")).strip("-")
    path = request.path.parent / "golden" / request.path.stem.removeprefix("test_") / f"{name}.txt"

    def compare(text):
        text = str(text).rstrip("\n") + "\n"
        if request.config.getoption("--update-golden"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        if not path.exists():
            pytest.fail(f"{path} is missing. Write it with --update-golden, and read it.")
        assert text == path.read_text(encoding="utf-8"), "if intended, run with --update-golden"

    return compare


def pytest_unconfigure():
    shutil.rmtree(_HOME, ignore_errors=True)
