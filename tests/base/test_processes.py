import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from lanescope.base.errors import HalideError
from lanescope.base.processes import Child, ChildFailed, call_in_child

from tests.support.processes import is_running
from tests.support.pump import Pump


def run(code, timeout=60):
    return call_in_child(exec, code, {}, name="the child", timeout=timeout)


def test_the_answer_comes_back_from_another_process():
    assert call_in_child(os.getppid, name="the child", timeout=60) == os.getpid()


def test_a_users_error_is_raised_as_it_was():
    with pytest.raises(HalideError, match="no such loop\nName another"):
        run("import lanescope.base.errors as e\n"
            "raise e.HalideError('no such loop', None, 'Name another.')")  # fmt: skip


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import os; print('gave up'); os.abort()", "the child was ended by SIGABRT: gave up"),
        ("1 / 0", "the child exited with status 1: ZeroDivisionError: division by zero"),
        ("raise SystemExit", "the child exited with status 0"),
    ],
)
def test_a_crash_is_described(code, message):
    with pytest.raises(ChildFailed) as failure:
        run(code)
    assert str(failure.value) == message


def test_a_child_that_hangs_is_stopped():
    with pytest.raises(ChildFailed, match=r"the child did not finish in 0\.1 s"):
        run("import time; time.sleep(600)", timeout=0.1)


def test_nothing_is_imported_from_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "colorsys.py").write_text("raise SystemExit('it ran')\n")
    monkeypatch.chdir(tmp_path)
    assert run("import colorsys") is None


def test_a_child_outlives_the_thread_that_started_it():
    started = []
    thread = threading.Thread(target=lambda: started.append(Child(["sleep", "600"])))
    thread.start()
    thread.join()
    with started[0] as child:
        time.sleep(0.1)
        assert child.poll() is None
    assert child.returncode == -signal.SIGKILL


def test_a_stopped_child_dies_with_its_parent_although_a_fork_lives_on():
    parent_code = """
import os, signal, sys, time
from lanescope.base.processes import PythonChild
child = PythonChild(time.sleep, 600)
child.send_signal(signal.SIGSTOP)
if os.fork():
    print(child.pid, flush=True)
sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", parent_code], **pipes) as parent:
        child = int(parent.stdout.readline())
        assert is_running(child)
        parent.kill()
        Pump().until(lambda: not is_running(child))
