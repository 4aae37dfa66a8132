"""Schedules from the space are legal and right, and the lab notices those that are not."""

import itertools
import random
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from lanescope.base.errors import LanescopeError
from lanescope.measure.sizes import Resizer
from lanescope.profiler.executable import Hardware
from lanescope.profiler.recording.compare import Estimate
from lanescope.profiler.replay import Replay
from lanescope.profiler.target_table import counterpart_of
from lanescope.programs import Program
from lanescope.tuner import under_halide
from lanescope.tuner.faults import reproducer
from lanescope.tuner.lab import local
from lanescope.tuner.lab.finals import Verdict, is_far_behind, run_finals
from lanescope.tuner.lab.processes import Deadline
from lanescope.tuner.lab.ties import preferred
from lanescope.tuner.results import describe
from lanescope.tuner.space import Space, written_text
from lanescope.tuner.space.exact import SIZES, abridged
from lanescope.tuner.study import rematches
from lanescope.tuner.trials import Candidate, Trial, TrialOutcome
from lanescope.tuner.under_halide import HalideCheck

from tests.support import tuning
from tests.support.tuning import PATIENCE, attempt, opened


def random_plans(space, count):
    rng = random.Random(1)
    plans = (space.plan({}, lambda key, options: rng.choice(options)) for _ in range(1000))
    return list(itertools.islice((plan for plan in plans if plan.tally.code < 500), count))


def schedule(body):
    return f"import halide as hl\ndef schedule(funcs):\n    {body}\n"


@pytest.mark.parametrize("name", ["STENCIL", "HISTOGRAM", "PRODUCT"])
def test_random_schedules_and_the_written_one_give_the_reference(tmp_path, name):
    with opened(tmp_path, getattr(tuning, name)) as (lab, outline):
        space = Space(outline, Hardware("cpu", "", 2))  # the same plans on every machine
        plans = random_plans(space, 5)
        assert len({plan.text for plan in plans}) == 5
        for plan in plans:
            assert space.plan(plan.genes).text == plan.text
        texts = [written_text(outline), space.plan({}).text, *(plan.text for plan in plans)]
        for text in texts:
            outcome = attempt(lab, text)
            assert outcome.status == "ok", (outcome.detail, text)
    pytest.importorskip("halide")
    with opened(tmp_path, getattr(tuning, name), "halide") as (lab, _):
        for text in texts[:2]:
            outcome = attempt(lab, text)
            assert outcome.status == "ok", (outcome.detail, text)


@pytest.mark.parametrize("name", ["STENCIL", "PRODUCT"])
def test_halide_gets_a_branch_for_the_exact_sizes_and_a_trial_compiles_only_that(tmp_path, name):
    pytest.importorskip("halide")
    with opened(tmp_path, getattr(tuning, name), "halide") as (lab, outline):
        space, call = Space(outline, lab.hardware), lab.job.calls[0]
        text, plain = (space.plan({SIZES: sizes}).text for sizes in ("exact", "any"))
        assert f"== {call.shapes[-1][0].extent})" in text.replace(plain, "")
        assert attempt(lab, text).status == "ok"
        assert lab.problem_with(text, Deadline.after(PATIENCE)) is None
    smaller = Resizer(call).nearly_whole()
    Replay(smaller.rescheduled(text)).call.run_plainly()
    with pytest.raises(LanescopeError, match="another size"):
        Replay(abridged(call.rescheduled(text)).with_arrays(smaller.arrays)).call.run_plainly()


def test_the_space_reaches_each_kind_of_directive(tmp_path):
    text = ""
    for script in (tuning.STENCIL, tuning.PRODUCT):
        with opened(tmp_path, script) as (lab, outline):
            space, rng = Space(outline, lab.hardware), random.Random(0)
        for _ in range(100):
            text += space.plan({}, lambda key, options, rng=rng: rng.choice(options)).text
    wanted = "compute_root compute_at store_at rfactor in_ compute_with reorder_storage atomic fuse"
    assert [name for name in wanted.split() if f".{name}(" not in text] == []


def test_a_wrong_result_is_a_fault_that_its_script_reproduces(tmp_path):
    # As a miscompilation would, this starts the counts at 1.
    wrong = schedule(
        "from lanescope.halide.expressions.expr import to_node;"
        " counts = funcs['counts'].compute_root();"
        " counts._function.stages[0].values = (to_node(1),)"
    )
    with opened(tmp_path, tuning.HISTOGRAM) as (lab, outline):
        outcome = attempt(lab, wrong)
        assert outcome.status == "fault"
        assert "differs from the reference" in outcome.detail
        script = reproducer(
            Program(tmp_path / "script.py"),
            "cpu",
            outline,
            Trial(1, 0, Candidate("test", wrong), outcome),
        )
    path = tuning.write(tmp_path, script, "fault.py")
    shown = subprocess.run([sys.executable, path], capture_output=True, text=True)
    assert "outputs differ" in shown.stdout, shown.stderr


def test_the_lab_outlives_a_crash_a_refusal_and_a_hunger_for_memory(tmp_path):
    with opened(tmp_path, tuning.STENCIL, memory_bytes=1 << 30) as (lab, _):
        crash = schedule(f"import os; os.kill(os.getpid(), {signal.SIGSEGV.value})")
        assert attempt(lab, crash).detail == "it was ended by SIGSEGV"
        assert attempt(lab, schedule("funcs['blur'].parallel(hl.Var('q'))")).status == "refused"
        assert attempt(lab, schedule("bytearray(8 << 30)")).status == "unfinished"
        assert attempt(lab, schedule("pass")).status == "ok"


def test_an_endless_schedule_is_cut_short(tmp_path):
    script = tuning.HISTOGRAM.replace("96", "1920").replace("120", "2400")
    with opened(tmp_path, script) as (lab, _):
        lab._budget = 0
        assert attempt(lab, schedule("pass")).status == "slow"


def test_a_slower_finalist_leaves_the_starting_schedule_standing(tmp_path):
    with opened(tmp_path, tuning.STENCIL, "npu") as (lab, outline):
        fast, slow = written_text(outline), schedule("pass")
        if attempt(lab, fast).seconds > attempt(lab, slow).seconds:
            fast, slow = slow, fast
        assert run_finals(lab, [slow], fast, None, Deadline.after(PATIENCE)).winner is None
        verdict = run_finals(lab, [slow, fast], slow, None, Deadline.after(PATIENCE))
    assert verdict.winner == 1
    assert verdict.gain[0] == verdict.start_seconds / verdict.seconds > 1


@pytest.mark.parametrize("start", ["pass", "while True: pass"])
def test_halide_compiles_during_the_search_and_never_waits_for_an_endless_start(tmp_path, start):
    pytest.importorskip("halide")
    winner, is_endless = schedule("funcs['blur'].compute_root()"), start != "pass"
    best = Trial(1, 0, Candidate("test", winner), TrialOutcome("ok", 1, 1))
    with tuning.unopened(tmp_path, tuning.STENCIL, "halide") as lab:
        check = HalideCheck(lab, schedule(start), budget=1 if is_endless else PATIENCE)
        deadline = Deadline.after(PATIENCE)
        check.advance(0.5, best, deadline)
        assert len(lab.host.workers) == 2
        while any(worker.is_working for worker in lab.host.workers) and deadline.left:
            time.sleep(0.02)
            check.advance(0.5, best, deadline)
        verdict = check.measure(winner, deadline)
        assert len(lab.host.workers) == 2  # nothing was compiled again
    assert (verdict.gain is None, "still compiling" in verdict.problem) == (is_endless,) * 2
    assert verdict.seconds > 0


@pytest.mark.parametrize(("lost", "wins"), [(2, True), (3, False)])
def test_a_challenger_must_win_nearly_every_round(monkeypatch, lost, wins):
    lab = local.LocalLab(None, None, 60)
    best, challenger = SimpleNamespace(is_alive=True), object()
    lab._champion = local._Champion(best, 1, 1, time.monotonic(), 1)
    turns = iter([1.05] * lost + [0.95] * 9)
    monkeypatch.setattr(lab, "time", lambda worker, *_: 1 if worker is best else next(turns))
    _, score = lab._score(challenger, 0.95, Deadline.after(PATIENCE))
    assert (score < 1) == wins


def test_former_bests_get_a_rematch():
    scores = {"a": 5, "b": 6, "c": 4, "d": 3}
    trials = [
        Trial(0, 0, Candidate("guess", t), TrialOutcome("ok", s, s)) for t, s in scores.items()
    ]
    assert [each.text for each in rematches(trials)] == ["c", "a"]
    assert rematches(trials[:1]) == []


STEADY, NOISY = [1.0] * 12, [0.9, 1.1, 1.0, 0.94, 1.06, 1.0] * 2


@pytest.mark.parametrize(
    ("slower", "noise", "winner"),
    [(1.05, NOISY, "plain"), (1.05, STEADY, "fast"), (1.09, NOISY, "fast"), (1.0, STEADY, "plain")],
)
def test_where_the_noise_hides_the_difference_the_quicker_to_compile_wins(slower, noise, winner):
    fast = SimpleNamespace(text="fast", compile_seconds=1.5, turns=STEADY)
    plain = SimpleNamespace(text="plain", compile_seconds=0.2, turns=[slower * n for n in noise])
    assert preferred([fast, plain], is_exact=False).text == winner


@pytest.mark.parametrize(("is_exact", "seconds"), [(False, 0.3), (True, 9)])
def test_of_equals_the_shorter_wins_and_a_model_ignores_the_compile_time(is_exact, seconds):
    long = SimpleNamespace(text="with branches", compile_seconds=0.2, turns=STEADY)
    short = SimpleNamespace(text="without", compile_seconds=seconds, turns=STEADY)
    assert preferred([long, short], is_exact) is short


def test_a_loss_under_halide_is_reported_with_the_winners_own_time(monkeypatch):
    lost = Verdict(None, 2e-3, 2e-3, gain=Estimate(0.4, 0.3, 0.5))
    monkeypatch.setattr(under_halide, "run_finals", lambda *_: lost)
    verdict = HalideCheck(None, None, 60).measure("", Deadline.after(1))
    line = "Halide: 5.00 ms, 0.40x (0.30 to 0.50) the speed of the starting schedule's 2.00 ms."
    assert describe(verdict, "Halide", is_final=False) == line
    assert counterpart_of("opencl:2") == "halide:opencl:2"


def test_a_far_slower_trial_is_no_stand_in_for_the_best():
    def trial(seconds, score):
        return Trial(0, 0, Candidate("guess", ""), TrialOutcome("ok", seconds, score))

    assert is_far_behind(trial(3.5, 3.9), trial(1, 1))
    assert not is_far_behind(trial(0.9, 2), trial(1, 1))  # one bad duel may have buried it
