"""Times the IDE's window: start-up, F5, stalls of the event loop, and memory over many runs.

    xvfb-run -s "-screen 0 1920x1080x24" python benchmarks/window.py [PART...]

The parts are start, f5, stalls, tuning, memory, cpp and remote. It keeps its own saved state and
its own cache of compiled code, in a temporary folder. `remote` needs what scripts/test sets up.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lanescope.profiler.recording.machine import machine_facts
from lanescope.ui.app import open_window
from lanescope.ui.features.tuning import Tuning
from lanescope.ui.window import MainWindow
from lanescope.worker.restarts import resident_bytes
from lanescope.workspace.examples import EXAMPLES
from lanescope.workspace.schedules import create_schedule
from PySide6.QtCore import QEvent, QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QApplication

TUNING_SECONDS = 20
# The real command, which says when its window has first been painted.
LAUNCH = """
import os, sys
from lanescope.cli import main
from lanescope.ui.window import MainWindow
from PySide6.QtCore import QTimer

def painted(window, event):
    QTimer.singleShot(0, lambda: (print(flush=True), os._exit(0)))

MainWindow.paintEvent = painted
main()
"""


class Driver:
    """The real window on blur, with a timer that notices when the event loop is held up."""

    def __init__(self) -> None:
        self.window: MainWindow = open_window(EXAMPLES / "blur.py")
        self.workspace = self.window.workspace
        self.longest_gap = 0.0
        self._last_tick = time.perf_counter()
        self._edits = 0
        self._timeline: Any = self.window.show_pane("Parallel Analysis")
        self._ticks = QTimer(interval=10, timerType=Qt.TimerType.PreciseTimer)
        self._ticks.timeout.connect(self._tick)
        self._ticks.start()
        began, worker = time.perf_counter(), self.workspace.worker
        self.wait(lambda: worker.process_id and worker.is_idle)
        print(f"The worker was idle {time.perf_counter() - began:.1f} s after the window opened")

    def wait(self, condition: Callable[[], object]) -> None:
        while not condition():
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)  # as exec() would

    def pause(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        self.wait(lambda: time.perf_counter() > end)

    def edit(self) -> None:
        """Changes the algorithm, so that no compiled code can be reused."""
        self._edits += 1
        document = self.workspace.documents.current
        assert document
        original = (EXAMPLES / "blur.py").read_text()
        document.replace(original.replace("y]) // 3", f"y] + {self._edits}) // 3"))

    def until_drawn(self, begin: Callable[[], object]) -> float:
        """The seconds from `begin` until a new recording's timeline has been painted."""
        before, started = self.workspace.selection.recording, time.perf_counter()
        begin()
        self.wait(lambda: all(task.job.is_background for task in self.workspace.tasks.active))
        if self.workspace.selection.recording is before:
            sys.exit("the run failed: try it in the IDE")
        self.wait(lambda: self._timeline.is_ready)
        QApplication.processEvents()  # which paints it
        return time.perf_counter() - started

    def profile(self) -> float:
        return self.until_drawn(self.window.commands["Run & Profile"].trigger)

    def _tick(self) -> None:
        now = time.perf_counter()
        self.longest_gap, self._last_tick = max(self.longest_gap, now - self._last_tick), now


def spread(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds):.2f} s, {min(seconds):.2f} to {max(seconds):.2f} s"


def time_start() -> None:
    for title, arguments in (("the welcome page", []), ("blur.py", [str(EXAMPLES / "blur.py")])):
        seconds = []
        for _ in range(5):
            started = time.perf_counter()
            command = [sys.executable, "-c", LAUNCH, *arguments]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                assert process.stdout
                if not process.stdout.readline():
                    sys.exit("the window did not open")
                seconds.append(time.perf_counter() - started)
        print(f"Launch to the first paint of {title} (target 1 s): {spread(seconds)}")


def time_f5(driver: Driver) -> None:
    seconds = []
    for _ in range(11):
        driver.edit()
        driver.pause(0.4)
        seconds.append(driver.profile())
    print(f"F5 to a timeline, the session's first: {seconds[0]:.2f} s")
    print(f"F5 to a timeline, after each of 10 edits (target 0.5 s): {spread(seconds[1:])}")


def time_remote(driver: Driver, folder: Path) -> None:
    """The host is this machine, through OpenSSH on loopback, so a line's delay is left out."""
    sys.path.append(str(Path(__file__).parents[1]))
    from tests.support.host import Host

    workspace, seconds = driver.workspace, {"": list[float](), "lab": list[float]()}
    workspace.workers.confirm = lambda _: True
    with contextlib.closing(Host(folder)) as host:
        os.environ.update(host.variables)
        for _ in range(12):
            for name, taken in seconds.items():
                workspace.change_settings(EXAMPLES / "blur.py", host=name, under_halide=False)
                driver.edit()
                driver.pause(0.4)
                taken.append(driver.profile())
    here, there = (taken[2:] for taken in seconds.values())
    print(f"F5 after an edit, in turn: here {spread(here)}; on the host {spread(there)}")
    added = statistics.median(there) - statistics.median(here)
    print(f"The host adds {added:.2f} s (target 0.3 s)")


def time_cpp(driver: Driver, folder: Path) -> None:
    workspace, source = driver.workspace, folder / "sharpen_generator.cpp"
    original = (EXAMPLES / "cpp" / source.name).read_text()
    source.write_text(original)
    workspace.open(source)
    print(f"F5 on a C++ Generator, with the shim and the header to build: {driver.profile():.1f} s")
    for target in ("halide", "cpu"):
        workspace.change_settings(source, target=target)
        seconds = []
        for edit in range(5):
            assert workspace.documents.current
            changed = original.replace("right + 2)", f"right + {len(target) * 10 + edit})")
            workspace.documents.current.replace(changed)
            driver.pause(0.4)
            seconds.append(driver.profile())
        print(
            f"F5 to a timeline on {target}, after each of 5 edits (target 4 s): {spread(seconds)}"
        )
    workspace.change_settings(source, target="halide")
    seconds = []
    for lanes in (8, 16, 32):
        text = f"def schedule(funcs):\n f = funcs['output']\n f.vectorize(f.args()[0], {lanes})\n"
        create_schedule(source, f"lanes {lanes}", text)
        workspace.change_settings(source, schedule=f"lanes {lanes}")
        seconds.append(driver.profile())
    print(
        f"The same after a change of the named schedule, with no C++ to compile: {spread(seconds)}"
    )


def time_stalls(driver: Driver, folder: Path) -> None:
    workspace, script = driver.workspace, driver.workspace.script
    assert script
    trace, flood = folder / "trace.json", folder / "flood.py"
    events = [
        {"ph": "X", "name": f"block {n % 50}", "ts": n, "dur": 7, "pid": 1, "tid": n % 8}
        for n in range(1_000_000)
    ]
    trace.write_text(json.dumps(events))
    del events
    flood.write_text("while True: print('a line of output')")

    def profile_on(target: str) -> None:
        workspace.change_settings(script, target=target)
        driver.profile()
        workspace.change_settings(script, target="cpu")

    def print_without_end() -> None:
        workspace.runner.run(flood)
        driver.window.show_pane("Console")
        driver.pause(2)
        workspace.tasks.stop_all()
        driver.window.show_pane("Parallel Analysis")

    work: dict[str, Callable[[], object]] = {
        "running blur on cpu": lambda: profile_on("cpu"),
        "running blur on sim": lambda: profile_on("sim:zen3"),
        "loading a trace of 1 M events": lambda: driver.until_drawn(lambda: workspace.open(trace)),
        "a script prints without end": print_without_end,
    }
    for title, do in work.items():
        report_stall(driver, title, do)


def time_tuning(driver: Driver) -> None:
    tuning = driver.window.feature(Tuning)

    def tune() -> None:
        tuning.pane.budget.setValue(TUNING_SECONDS)
        driver.window.commands["Tune"].trigger()
        driver.wait(lambda: not driver.workspace.tasks.active)

    report_stall(driver, f"tuning blur for {TUNING_SECONDS} s", tune)
    if not tuning.tuner.rows:
        sys.exit("tuning failed: try it in the IDE")
    print(f"It made {len(tuning.tuner.rows)} trials.")
    driver.window.show_pane("Parallel Analysis")


def report_stall(driver: Driver, title: str, do: Callable[[], object]) -> None:
    driver.pause(0.1)
    driver.longest_gap = 0
    do()
    driver.pause(1)  # the history is written meanwhile
    print(f"Longest stall while {title} (target 100 ms): {driver.longest_gap * 1e3:.0f} ms")


def watch_memory(driver: Driver, runs: int) -> None:
    assert driver.workspace.script
    driver.workspace.change_settings(driver.workspace.script, runs=10)
    print("Resident MB, the highest in each stretch of runs:\n  runs  window  worker")
    window = worker = 0
    for number in range(1, runs + 1):
        driver.edit()
        driver.profile()
        window = max(window, resident_bytes(os.getpid()))
        worker = max(worker, resident_bytes(driver.workspace.worker.process_id or 0))
        if number % max(runs // 10, 1) == 0:
            print(f"{number:6} {window / 1e6:7.0f} {worker / 1e6:7.0f}", flush=True)
            window = worker = 0


def main() -> None:
    parts = ["start", "f5", "stalls", "tuning", "memory", "cpp", "remote"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}")
    parser.add_argument("--runs", type=int, default=500, help="for the memory part")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part called {min(unknown)}")
    print(*machine_facts().values(), sep=", ")
    application = QApplication(["lanescope"])  # now, or Xvfb would restart between launches
    with tempfile.TemporaryDirectory() as name:
        for variable in ("XDG_STATE_HOME", "XDG_DATA_HOME", "LANESCOPE_CACHE_DIR"):
            os.environ[variable] = f"{name}/{variable}"
        if "start" in options.parts:
            time_start()
        if options.parts == ["start"]:
            return
        driver = Driver()
        if "f5" in options.parts:
            time_f5(driver)
        if "stalls" in options.parts:
            time_stalls(driver, Path(name))
        if "tuning" in options.parts:
            time_tuning(driver)
        if "memory" in options.parts:
            watch_memory(driver, options.runs)
        if "remote" in options.parts:
            time_remote(driver, Path(name))
        if "cpp" in options.parts:
            time_cpp(driver, Path(name))
        driver.window.shut_down()
        application.quit()


if __name__ == "__main__":
    main()
