"""`lanescope tune`, as a user runs it."""

import contextlib
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest
from lanescope.base.errors import LanescopeError
from lanescope.schedule.file_text import only_schedules
from lanescope.tuner.store import TrialStore

from tests.support import tuning

LANESCOPE = [sys.executable, "-m", "lanescope"]


def command(folder, *options, script=tuning.STENCIL):
    path, out = tuning.write(folder, script), folder / "out.py"
    return [*LANESCOPE, "tune", path, "--out", out, "--budget", "600", "--no-halide", *options]


def tune(folder, *options, **named):
    return subprocess.run(command(folder, *options, **named), capture_output=True, text=True)


def trials(folder):
    path = folder / "out.trials.sqlite"
    if path.exists():
        with contextlib.closing(sqlite3.connect(path)) as base, contextlib.suppress(sqlite3.Error):
            return base.execute("SELECT study, technique, status, schedule FROM trials").fetchall()
    return []


def wait_for_trials(folder, count, process):
    while len(trials(folder)) < count:
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)


@pytest.mark.parametrize("target", ["cpu", "opencl", "sim:zen3", "npu", "halide"])
def test_the_result_runs_on_its_target(tmp_path, target):
    if target == "halide":
        pytest.importorskip("halide")
    done = tune(tmp_path, "--target", target, "--max-trials", "2")
    assert done.returncode == 0, done.stderr
    assert [status for _, _, status, _ in trials(tmp_path)] == ["ok"] * 3
    if target not in ("cpu", "opencl"):
        return
    options = ["--schedule", tmp_path / "out.py", "--runs", "1"]
    subprocess.run(
        [*LANESCOPE, "run", tmp_path / "script.py", "--target", target, *options], check=True
    )


def test_a_kill_loses_nothing_and_an_interrupt_still_writes_the_result(tmp_path):
    with subprocess.Popen(command(tmp_path)) as first:
        wait_for_trials(tmp_path, 4, first)
        first.kill()
    kept = trials(tmp_path)
    with subprocess.Popen(command(tmp_path), stdout=subprocess.PIPE, text=True) as second:
        wait_for_trials(tmp_path, len(kept) + 6, second)
        second.send_signal(signal.SIGINT)
        assert f"{len(kept)} from earlier runs" in second.communicate()[0]
    later = trials(tmp_path)[len(kept) :]
    assert {row[3] for row in later if row[1] not in ("resumed", "start")}.isdisjoint(
        row[3] for row in kept
    )
    assert "def schedule(funcs):" in (tmp_path / "out.py").read_text()

    tune(tmp_path, "--max-trials", "1", script=tuning.STENCIL.replace("// 3", "// 5"))
    assert trials(tmp_path)[-1][0] == 2  # another algorithm is another study


def test_a_pinned_func_keeps_its_schedule(tmp_path):
    assert "Kept as they were: blur." in tune(tmp_path, "--pin", "blur", "--max-trials", "5").stdout
    texts = {row[3] for row in trials(tmp_path)}
    assert len(texts) > 3
    assert all("    blur.split(y, y, yi, 10).vectorize(x, 4)\n" in text for text in texts)


@pytest.mark.parametrize(
    ("options", "script", "status", "message"),
    [
        (["--pin", "nobody"], tuning.STENCIL, 1, "no Func called 'nobody'"),
        (["--pipeline", "nobody"], tuning.STENCIL, 1, "Choose from blur"),
        ([], "1 / 0", 1, "script.py:1: ZeroDivisionError"),
        ([], "", 1, "realised no pipeline"),
        (["--budget", "0"], "", 2, "above 0"),
    ],
)
def test_mistakes_are_named(tmp_path, options, script, status, message):
    done = tune(tmp_path, *options, script=script)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)
    assert message in done.stderr
    assert not (tmp_path / "out.py").exists()


def test_trials_of_format_1_still_open(tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("format-1.trials.sqlite"), tmp_path))
    with contextlib.closing(TrialStore(path)) as store:
        first, *others = store.trials(1)
        store.add(1, first)
        assert store.trials(1) == [first, *others, first]
    assert (first.number, first.candidate.technique, first.outcome.status) == (1, "guess", "ok")
    assert "def schedule(funcs):" in first.candidate.text
    assert all(only_schedules(t.candidate.text) for t in others if t.candidate.genes)
    assert any(trial.candidate.genes for trial in others)

    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(LanescopeError, match="has format 2"):
        TrialStore(path)


def test_a_resumed_schedule_is_run_as_stored_only_if_it_does_nothing_else(tmp_path):
    tune(tmp_path, "--max-trials", "2")
    head = "import halide as hl\n\n\ndef schedule(funcs):\n"
    older = head + '    blur = funcs["blur"]\n    x, _ = blur.args()\n    blur.unroll(x, 5)\n'
    other = head + f"    open({str(tmp_path / 'touched')!r}, 'w')\n"
    with contextlib.closing(sqlite3.connect(tmp_path / "out.trials.sqlite")) as base, base:
        rows = base.execute("SELECT number FROM trials WHERE technique != 'start'").fetchall()
        for text, (number,) in zip((older, other), rows, strict=True):
            base.execute("UPDATE trials SET schedule = ? WHERE number = ?", (text, number))
    assert tune(tmp_path, "--max-trials", "2").returncode == 0
    resumed = [text for _, technique, _, text in trials(tmp_path) if technique == "resumed"]
    assert older in resumed
    assert not (tmp_path / "touched").exists()


def test_another_file_is_not_taken_for_trials(tmp_path):
    path = tuning.write(tmp_path, tuning.STENCIL)
    with pytest.raises(LanescopeError, match="cannot keep trials"):
        TrialStore(path)
    assert path.read_text() == tuning.STENCIL


def test_a_cluster_goes_on_when_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(
            distributed.LocalCluster(
                n_workers=0, host="127.0.0.1", scheduler_port=0, dashboard_address=None
            )
        )
        address, workers = cluster.scheduler_address, []
        for _ in range(2):
            options = ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--host", "127.0.0.1"]
            start = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options]
            workers.append(stack.enter_context(subprocess.Popen(start, **quiet)))
            stack.callback(workers[-1].kill)
        while len(cluster.scheduler.workers) < 2:
            assert all(worker.poll() is None for worker in workers)
            time.sleep(0.05)
        tuner = command(tmp_path, "--cluster", address, "--max-trials", "16")
        with subprocess.Popen(tuner, stderr=subprocess.PIPE, text=True) as process:
            wait_for_trials(tmp_path, 1, process)
            workers[0].kill()
            errors = process.communicate()[1]
        assert process.returncode == 0, errors
    assert len(trials(tmp_path)) == 17  # with the starting schedule; none is lost
    assert (tmp_path / "out.py").exists()
