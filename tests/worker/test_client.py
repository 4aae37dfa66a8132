import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from lanescope.worker.client import Job, Stopped, Worker

from tests.support.processes import is_running
from tests.support.pump import Pump
from tests.support.worker_requests import Evaluate

HOLDS_THE_GIL = "import ctypes; print('ready'); ctypes.PyDLL(None).pause()"
STARTS_A_CHILD = "import subprocess; print(subprocess.Popen(['sleep', '600']).pid)\n"


class Client:
    def __init__(self):
        self.pump, self.output = Pump(), []
        self.worker = Worker(self.pump.post, self.output.append)

    def start(self, code, **callbacks):
        outcomes = []
        job = Job(Evaluate(code), outcomes.append, outcomes.append, **callbacks)
        self.worker.submit(job)
        return job, outcomes

    def outcome(self, code, **callbacks):
        _, outcomes = self.start(code, **callbacks)
        self.pump.until(lambda: outcomes)
        return outcomes[0]


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    client = Client()
    yield client
    client.worker.close()


def test_one_process_serves_requests_in_order_with_output_first(client):
    seen = []
    code = "print('é'); context.progress('half', 0.5); context.publish(7); result = 1"
    callbacks = {"on_progress": lambda *report: seen.append(report), "on_partial": seen.append}
    assert client.outcome(code, **callbacks) == 1
    assert ("".join(client.output), seen) == ("é\n", [("half", 0.5), 7])
    assert client.outcome("import os; result = os.getpid()") == client.worker.process_id

    arrays = client.outcome("import numpy; a = numpy.arange(1e6); result = a, a[::7], a[:0]")
    assert [array.sum() for array in arrays] == [499999500000, np.arange(1e6)[::7].sum(), 0]
    assert arrays[0].flags.writeable


def test_a_crash_names_its_line_and_the_next_request_works(client):
    error = client.outcome("import ctypes\nctypes.string_at(8)")
    assert str(error).startswith("/home/someone/script.py:2: the script crashed: segmentation")
    assert "status 3" in str(client.outcome("import os; os._exit(3)"))
    assert "internal error: KeyError" in str(client.outcome("{}['missing']"))
    assert client.outcome("result = 'well'") == "well"


def test_stop_ends_native_code_and_its_children_and_keeps_the_queue(client):
    job, outcomes = client.start(STARTS_A_CHILD + HOLDS_THE_GIL)
    _, later = client.start("result = 'next'")
    client.pump.until(lambda: "ready" in "".join(client.output))
    victims = client.worker.process_id, int("".join(client.output).split()[0])
    client.worker.cancel(job)
    assert isinstance(outcomes[0], Stopped)
    client.pump.until(lambda: later and not any(map(is_running, victims)))
    assert (len(outcomes), later) == (1, ["next"])


def test_a_module_in_the_current_folder_is_not_run(client, tmp_path, monkeypatch):
    (tmp_path / "socket.py").write_text("raise SystemExit(9)")
    monkeypatch.chdir(tmp_path)
    assert client.outcome("result = 'clean'") == "clean"


def test_the_worker_and_its_children_die_with_a_killed_parent():
    parent_code = f"""
from lanescope.worker.client import Job, Worker
from tests.support.processes import is_running
from tests.support.pump import Pump
from tests.support.worker_requests import Evaluate
pump = Pump()
worker = Worker(pump.post, lambda text: print(text, end="", flush=True))
worker.submit(Job(Evaluate({STARTS_A_CHILD + HOLDS_THE_GIL!r})))
print(worker.process_id, flush=True)
pump.until(lambda: False)
"""
    variables = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-c", parent_code]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=variables) as parent:
        victims = [int(parent.stdout.readline()) for _ in range(2)]
        assert parent.stdout.readline() == b"ready\n"
        assert all(map(is_running, victims))
        parent.kill()
    Pump().until(lambda: not any(map(is_running, victims)))
