"""The timeline of a program's own run, and the shares of its time."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
import threading
import time

import lanescope
import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.base.phases import PROFILING, Phase
from lanescope.cli import main
from lanescope.profiler import formats
from lanescope.profiler.calls import Call
from lanescope.profiler.options import Options
from lanescope.profiler.program import blocks, preemption
from lanescope.profiler.program.log import MOST_LANES, PhaseLog
from lanescope.profiler.program.preemption import Preemptions
from lanescope.profiler.program.summary import summarise
from lanescope.profiler.recorders.threads.descheduled import PREEMPTED, Pause, SwitchRecords
from lanescope.profiler.recording import NONE

from tests.support.programs import parts_of
from tests.support.scripts import profile_script

SCRIPT = """
    import time
    import halide as hl

    x = hl.Var("x")
    ramp, steps = hl.Func("ramp"), hl.Func("steps")
    ramp[x] = x * 3 + 1
    steps[x] = x / 8
    out = hl.Buffer(hl.Int(32), [256])
    for _ in range(5):
        ramp.realize(out)
    time.sleep(0.05)
    steps.realize(out)
    out.copy()
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "two.py").write_text(textwrap.dedent(SCRIPT))
    return tmp_path / "two.py"


@pytest.fixture
def never_descheduled(monkeypatch):
    monkeypatch.setattr(SwitchRecords, "drain", lambda _: iter(()))


def line_of(program, site):
    span = program.sites[site].span
    return program.sources[span.file].split("\n")[span.line - 1].strip()


def ramp_pipeline(name):
    x, func = hl.Var("x"), hl.Func(name)
    func[x] = x + len(name)
    return func


@pytest.mark.parametrize("target", ["cpu", "halide"])
def test_a_script_from_start_to_end(script, target, never_descheduled):
    recordings = profile_script(script, Options(target, runs=1, is_quick=True)).recordings
    program = recordings[0].program
    parts = parts_of(program)
    counted = {name: part.count for name, part in parts.items() if part.count}
    assert counted == {
        "Calls of ramp": 5,
        "Calls of steps": 1,
        "Compilation of ramp": 1,
        "Compilation of steps": 1,
        "Copying a Buffer": 1,
    }
    assert parts["Defining"].seconds > 0
    assert parts["The program's own code"].seconds >= 0.05
    assert sum(part.share for part in program.parts) == pytest.approx(1)
    assert program.seconds + program.profiling == pytest.approx(program.length / 1e9)
    assert line_of(program, parts["Calls of steps"].site) == "steps.realize(out)"

    (lane,) = program.lanes
    assert lane.starts[0] == 0 and lane.durations.sum() == program.length
    assert np.array_equal(lane.starts[1:], (lane.starts + lane.durations)[:-1])
    led = [recordings[program.leads[k]].name for k in lane.kinds if program.leads[k] != NONE]
    assert led == ["ramp"] * 5 + ["steps"]


def test_our_own_work_does_not_pass_for_the_programs(monkeypatch):
    kept, pause = Call.kept, 0.3
    monkeypatch.setattr(Call, "kept", lambda call: time.sleep(pause) or kept(call))
    with lanescope.profile(runs=1) as profile:
        started = time.perf_counter()
        ramp_pipeline("ramp").realize([64])
        elapsed = time.perf_counter() - started
    program = profile.recordings[0].program
    assert program.profiling >= pause
    assert (
        sum(part.seconds for part in program.parts if part.category != "script") < elapsed - pause
    )


def test_calls_of_two_threads_overlap_on_their_own_lanes(monkeypatch, never_descheduled):
    funcs = {name: ramp_pipeline(name) for name in ("heavy", "lighter")}
    both, launcher = threading.Barrier(2, timeout=60), lanescope.engine.launcher.Launcher
    run_timed = launcher.run_timed

    def meeting(*arguments):
        both.wait()
        return run_timed(*arguments)

    with lanescope.profile(runs=1) as profile, monkeypatch.context() as patches:
        for func in funcs.values():
            func.realize([64])
        patches.setattr(launcher, "run_timed", meeting)
        threads = [threading.Thread(None, f.realize, name, [[64]]) for name, f in funcs.items()]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
    program, calls = profile.recordings[0].program, []
    for lane in program.lanes[1:]:
        (block,) = [n for n, k in enumerate(lane.kinds) if program.kinds[k].category == "call"]
        assert program.kinds[lane.kinds[block]].name == lane.name
        calls.append((lane.starts[block], lane.starts[block] + lane.durations[block]))
    assert len(calls) == 2
    assert max(start for start, _ in calls) < min(end for _, end in calls)


def test_threads_that_work_at_once_share_each_moment():
    log = PhaseLog()
    log.begin("program", is_here=False)
    for thread, start, end, phase in (
        (0, 0, 400, Phase("call", "a")),
        (0, 400, 700, PROFILING),
        (1, 200, 600, Phase("call", "b")),
        (1, 900, 1000, Phase("call", "b")),
    ):
        log.add(log.other_thread(thread), log.began + start * 10**6, log.began + end * 10**6, phase)
    log.end(log.began + 1100 * 10**6)
    program = summarise(log, lambda _: NONE)
    assert (program.seconds, program.profiling) == pytest.approx((1.0, 0.1))
    assert {
        name: (round(p.seconds, 6), round(p.share, 6)) for name, p in parts_of(program).items()
    } == {
        "Calls of a": (0.4, 0.3),
        "Calls of b": (0.5, 0.4),
        "The program's own code": (0.3, 0.3),
    }


def test_time_without_a_core_is_cut_out_of_its_blocks():
    log = PhaseLog()
    log.begin("program", is_here=False)
    thread, began = log.other_thread(0), log.began
    log.add(thread, began + 100, began + 900, Phase("call", "a", subject="a"))
    thread.preemptions = Preemptions(threading.get_native_id())
    log.end(began + 1000)
    times = (-50, 20), (80, 110), (300, 700), (2000, 3000)
    thread.preemptions.pauses = [Pause(began + a, began + b, PREEMPTED) for a, b in times]
    program = summarise(log, lambda subject: 0 if subject else NONE)
    (lane,), own = program.lanes, "The program's own code"
    names = [program.kinds[kind].name for kind in lane.kinds]
    assert names == ["Descheduled", own, "Descheduled", "a", "Descheduled", "a (resumed)", own]
    assert lane.durations.tolist() == [20, 60, 30, 190, 400, 200, 100]
    assert [program.leads[kind] for kind in lane.kinds] == [NONE] * 3 + [0, NONE, 0, NONE]
    assert parts_of(program)["Calls of a"].count == 1
    assert program.notes == ["Its threads were descheduled for 450 ns in all."]


SHARES_A_CORE = """
import os, resource
import lanescope, lanescope.halide as hl

def preemptions():
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw

x, f = hl.Var("x"), hl.Func("f")
f[x] = x
with lanescope.profile(runs=1) as profile:
    f.realize([8])
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    parent = os.getpid()
    if not (rival := os.fork()):
        while os.getppid() == parent:
            pass
        os._exit(0)
    enough = preemptions() + 20
    while preemptions() < enough:
        pass
    os.kill(rival, 9)
program = profile.recordings[0].program
print(sum(program.kinds[kind].name == "Descheduled" for kind in program.lanes[0].kinds))
"""


def test_a_thread_that_shares_its_core_with_its_own_child_is_seen_to_wait():
    with contextlib.ExitStack() as cleanup:
        try:
            SwitchRecords(cleanup, os.getpid())
        except OSError:
            pytest.skip("needs perf_event_open")
    printed = subprocess.check_output([sys.executable, "-c", SHARES_A_CORE])
    assert int(printed) > 0


def test_a_thread_that_a_fork_waits_for_can_still_mark_its_phases():
    watcher = Preemptions(threading.get_native_id())
    preemption._before_fork()
    try:
        (marking := threading.Thread(target=watcher.poll, args=[2**62], daemon=True)).start()
        marking.join(60)
        assert not marking.is_alive()
    finally:
        preemption._in_parent()
        watcher.stop()


def test_very_many_calls_are_merged_and_still_add_up():
    log, calls = PhaseLog(), 100_000
    log.begin("program", is_here=False)
    thread, at = log.other_thread(0), log.began
    for number in range(calls):
        length = 10**9 if number == 777 else 300 + number % 2
        log.add(thread, at, at + length, Phase("call", "ab"[number % 2]))
        at += length + 100
    log.end(at)
    assert len(thread.blocks.rows()) <= blocks.MOST_BLOCKS
    program = summarise(log, lambda _: NONE)
    parts, (lane,) = parts_of(program), program.lanes
    assert (parts["Calls of a"].count, parts["Calls of b"].count) == (calls // 2, calls // 2)
    assert parts["Calls of a"].seconds == pytest.approx(calls // 2 * 300e-9, rel=1e-9)
    assert np.array_equal(lane.starts[1:], (lane.starts + lane.durations)[:-1])
    assert program.kinds[lane.kinds[lane.durations.argmax()]].name == "b"  # the long one stays


def test_a_thread_for_each_request_does_not_get_a_lane_each():
    func = ramp_pipeline("served")
    with lanescope.profile(runs=1) as profile:
        for _ in range(100):
            (thread := threading.Thread(target=func.realize, args=[[8]])).start()
            thread.join()
    program = profile.recordings[0].program
    assert len(program.lanes) == MOST_LANES
    assert parts_of(program)["Calls of served"].count == 100


def test_it_is_in_the_terminal_the_report_and_the_saved_profile(script, capsys):
    saved, report = script.with_suffix(".lanes"), script.with_suffix(".json")
    assert (
        main(["run", str(script), "--runs", "1", "--save", str(saved), "--json", str(report)]) == 0
    )
    table = capsys.readouterr().out.partition("from start to end")[2]
    assert "Calls of ramp" in table and "two.py:11" in table
    assert main(["report", str(saved)]) == 0
    assert capsys.readouterr().out.partition("from start to end")[2] == table
    data = json.loads(report.read_text())
    (calls,) = [part for part in data["program"]["parts"] if part["name"] == "Calls of steps"]
    assert data["recordings"][calls["recording"]]["name"] == "steps"

    first, second = formats.load(saved)
    assert second.program is first.program
    (alone,) = formats.decode(formats.encode([second]))
    parts = formats.json_report([alone])["program"]["parts"]
    assert {p["name"]: p["recording"] for p in parts if p["category"] == "call"} == {
        "Calls of ramp": None,
        "Calls of steps": 0,
    }
