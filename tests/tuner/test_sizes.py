"""Tuning for several sizes, and what the result says of noise and of time limits."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from lanescope.base.errors import LanescopeError
from lanescope.profiler.options import Options
from lanescope.programs import Program, run_program
from lanescope.tuner.lab import finals
from lanescope.tuner.report import json_text
from lanescope.tuner.session import tune
from lanescope.tuner.settings import TuningSettings
from lanescope.tuner.sizes import sizes_of
from lanescope.tuner.trials import Candidate, Trial, TrialOutcome

from tests.support import tuning

SCRIPT = """\
import sys

import halide as hl
import numpy as np

x, y = hl.vars("x y")
image, f = hl.ImageParam(hl.Float(32), 2, "image"), hl.Func("f")
f[x, y] = image[x, y] * 4
f.vectorize(x, 4, hl.TailStrategy.GuardWithIf)
for size in map(int, sys.argv[1:]):
    image.set(hl.Buffer(np.ones((size, size), np.float32)))
    f.realize([size, size])
"""
HEAD = """\
import halide as hl


def schedule(funcs):
    f = funcs["f"]
    x, guard = f.args()[0], hl.TailStrategy.GuardWithIf
"""
WIDE = HEAD + "    f.vectorize(x, 64, guard)\n"
LOPSIDED = (
    HEAD
    + """\
    large = f.specialize(f.output_buffer().width() > 100)
    large.vectorize(x, 256, guard).parallel(f.args()[1], 32, guard)
    f.vectorize(x, 2, guard)
"""
)


def captured(folder, *sizes):
    program = Program(tuning.write(folder, SCRIPT), arguments=tuple(map(str, sizes)))
    return run_program(program, TuningSettings(1, folder, "npu").capture_options, timed=False)


def tuned(folder, *texts):
    class Offering:
        def __init__(self, *_):
            self._texts = list(texts)

        def propose(self, progress):
            return Candidate("guess", self._texts.pop(0)) if self._texts else None

        def observe(self, trial):
            pass

    settings = TuningSettings(600, folder / "trials", "npu", strategy=Offering, uses_halide=False)
    return tune(captured(folder, 96, 256, 96), settings)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return tuned(tmp_path_factory.mktemp("sizes"), WIDE)


def test_the_gain_is_given_at_each_size(result):
    large, small = result.at_sizes
    assert (large.label, small.label) == ("256 x 256", "96 x 96")
    assert large.seconds > 2 * small.seconds
    assert result.verdict.seconds == pytest.approx((large.seconds * small.seconds) ** 0.5)
    assert "geometric mean over 2 sizes" in result.headline()
    assert result.notes()[1].startswith("At 96 x 96: ")
    gains = [size["gain"]["median"] for size in json.loads(json_text(result))["sizes"]]
    assert gains == [each.start_seconds / each.seconds for each in result.at_sizes]


def test_a_schedule_that_is_much_worse_at_one_size_does_not_win(tmp_path, monkeypatch):
    """It comes before the start, so the search cannot know, and its mean is the better."""
    monkeypatch.setattr("lanescope.tuner.lab.local.LocalLab.compilers", 1)
    monkeypatch.setattr("lanescope.tuner.sizes._TRIFLE", 0)
    result = tuned(tmp_path, LOPSIDED, LOPSIDED + "    pass\n")
    first, start, second = result.trials
    assert first.score < start.score
    assert "much slower than the starting schedule" in second.outcome.detail
    assert result.verdict.winner is None
    assert result.dropped[0].startswith("at 96 x 96, it has 0.")


def test_many_sizes_are_thinned_and_named_ones_join_them(tmp_path):
    calls = captured(tmp_path, *range(8, 17)).calls_of()
    sizes = sizes_of(calls, ["40x30", "16x16"])
    assert (sizes.labels[0], sizes.labels[2]) == ("40 x 30", "8 x 8")
    assert (len(sizes.labels), sizes.untimed, len(sizes.calls)) == (
        9,
        len(calls) - 8,
        len(calls) + 1,
    )
    assert (sizes.has_one_region, sizes_of(calls[:1] * 2).has_one_region) == (False, True)
    with pytest.raises(LanescopeError, match="cannot tune f at the size 'wide'"):
        sizes_of(calls, ["wide"])


def test_the_command_takes_sizes_and_writes_json(tmp_path):
    options = "--out", "out.py", "--budget", "600", "--max-trials", "1", "--target", "npu"
    command = [sys.executable, "-m", "lanescope", "tune", tuning.write(tmp_path, SCRIPT), *options]
    command += ["--no-halide", "--size", "200x100", "--json", "-", "--", "64"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert [size["size"] for size in json.loads(done.stdout)["sizes"]] == ["200 x 100", "64 x 64"]
    assert "At 200 x 100: " in done.stderr


def test_noise_is_told_only_where_the_turns_vary(result):
    def noise(turns):
        verdict = replace(result.verdict, unsteadiness=finals._unsteadiness(turns))
        return replace(result, verdict=verdict).noise

    assert noise([1, 1.02] * 5 + [9]) == result.noise == ""
    assert noise([1, 1.5] * 5) == "one schedule's time varied by 50%"


def test_trials_that_timed_out_are_listed(result):
    outcomes = [
        TrialOutcome("unfinished", detail="it was still compiling after 5 s"),
        TrialOutcome("unfinished", detail="it needs more memory than a trial may take"),
        TrialOutcome("slow", 1, detail="it was stopped after 1 s"),
    ]
    trials = [Trial(n, 0, Candidate("guess", ""), each) for n, each in enumerate(outcomes, 1)]
    notes = [note for note in replace(result, trials=trials).notes() if "Timed out" in note]
    assert notes == ["Timed out while compiling: trial 1.", "Timed out while running: trial 3."]


def test_an_input_behind_a_boundary_condition_grows_with_a_named_size(tmp_path):
    script = SCRIPT.replace("image[x, y]", "hl.BoundaryConditions.repeat_edge(image)[2 * x, y]")
    script = script.replace("np.ones((size, size)", "np.ones((size, 2 * size)")
    program = Program(tuning.write(tmp_path, script), arguments=("8",))
    calls = run_program(program, Options("npu"), timed=False).calls_of()
    image, _ = sizes_of(calls, ["40x30"]).calls[0].shapes
    assert [dim.extent for dim in image] == [80, 30]
