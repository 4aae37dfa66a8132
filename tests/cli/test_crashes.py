"""`lanescope run` as a process of its own, whose script crashes or which is killed."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support.processes import is_running

COMMAND = [sys.executable, "-u", "-m", "lanescope", "run", "café.py", "--save", "kept.lanes"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ctypes.string_at(0)", "café.py:2: the script crashed: segmentation fault\n"),
        ("os.kill(os.getpid(), 9)", "lanescope: the script's process was killed\n"),
        ("os._exit(0)", "lanescope: the script ended its process with status 0\n"),
    ],
)
def test_a_sudden_end_is_a_fault_with_a_message(tmp_path, line, message):
    (tmp_path / "café.py").write_text(f"import ctypes, os\n{line}\n")
    (tmp_path / "kept.lanes").write_text("earlier")
    done = subprocess.run(COMMAND, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith(message) and "File " not in done.stderr
    assert (tmp_path / "kept.lanes").read_text() == "earlier"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_script_ends_with_the_command(tmp_path, number):
    (tmp_path / "café.py").write_text("import os, time\nprint(os.getpid())\ntime.sleep(600)\n")
    with subprocess.Popen(COMMAND, cwd=tmp_path, stdout=subprocess.PIPE) as command:
        script = int(command.stdout.readline())
        command.send_signal(number)
        assert command.wait(60) == -number
    deadline = time.monotonic() + 60
    while is_running(script) and time.monotonic() < deadline:
        time.sleep(0.01)
    if is_running(script):
        os.kill(script, signal.SIGKILL)
        pytest.fail("the script outlived the command")
