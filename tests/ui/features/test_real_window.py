"""The installed command on an X server of its own, driven from outside by real key presses."""

import contextlib
import os
import shutil
import subprocess
import sys
import time

import pytest
from lanescope.workspace.store import read_record, state_folder

from tests.support.ide import SMOOTH

pytestmark = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture
def display(monkeypatch):
    command = (
        "Xvfb",
        "-displayfd",
        "1",
        "-noreset",
        "-nolisten",
        "tcp",
        "-screen",
        "0",
        "1366x768x24",
    )
    with running(*command, stdout=subprocess.PIPE, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{int(server.stdout.readline())}")
        monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
        yield


def xdotool(*arguments):
    return subprocess.run(["xdotool", *arguments], capture_output=True, text=True).stdout.strip()


def wait_for(ide, find):
    deadline = time.monotonic() + 180
    while not (found := find()):
        assert ide.poll() is None, "the IDE ended"
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def focus(ide, title):
    window = wait_for(ide, lambda: xdotool("search", "--onlyvisible", "--name", f"^{title}$"))
    xdotool("windowfocus", "--sync", window)
    return window


def recovered_texts():
    return [read_record(copy).get("text") for copy in state_folder().glob("recovery/*/*.json")]


def test_a_run_and_unsaved_text_survive_a_kill(display, tmp_path, capfd):
    script = tmp_path / "smooth.py"
    script.write_text(SMOOTH)
    command = sys.executable, "-m", "lanescope"
    with running(*command, os.fspath(script)) as ide:
        focus(ide, "smooth.py - Lanescope")
        xdotool("key", "F5")
        [run] = wait_for(ide, lambda: list(state_folder().glob("runs/*.json")))
        assert (read_record(run)["name"], read_record(run)["seconds"] > 0) == ("pairs", True)
        xdotool("type", "# mine")
        xdotool("key", "Return")
        wait_for(ide, lambda: recovered_texts() == ["# mine\n" + SMOOTH])
        ide.kill()
    assert script.read_text() == SMOOTH

    with running(*command) as ide:
        window = focus(ide, r"smooth.py\* - Lanescope")
        xdotool("key", "ctrl+s")
        wait_for(ide, lambda: xdotool("getwindowname", window) == "smooth.py - Lanescope")
        xdotool("key", "ctrl+q")
        assert ide.wait(timeout=180) == 0
    assert (script.read_text(), recovered_texts()) == ("# mine\n" + SMOOTH, [])
    assert "Traceback" not in capfd.readouterr().err
