"""`lanescope.profile`: what adds up to a recording, and that repeats leave no trace."""

import re
from pathlib import Path

import lanescope
import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.profiler import session

x, y = hl.Var("x"), hl.Var("y")


def ramp(name="ramp", step=1):
    f = hl.Func(name)
    f[x] = x * step
    return f


def test_a_loop_of_calls_is_one_recording(tmp_path):
    f, output = ramp(), hl.Buffer(hl.Int(32), [4096])
    with lanescope.profile(target="cpu") as profile:
        for _ in range(100):
            f.realize(output)
    (recording,) = profile.recordings
    seconds = recording.seconds
    assert (recording.name, recording.target, recording.runs) == ("ramp", "cpu", 100)
    assert 0 < seconds.min <= seconds.interval[0] <= seconds.median <= seconds.interval[1]
    assert seconds.compile > 0
    assert seconds.first_run == seconds.samples[0]

    profile.save(tmp_path / "ramp.lanes")
    (loaded,) = lanescope.load(str(tmp_path / "ramp.lanes")).recordings
    assert loaded.funcs == recording.funcs
    assert "f[x] = x * step" in loaded.sources[__file__]


def test_the_manuals_example(tmp_path, monkeypatch, capsys):
    manual = (Path(__file__).parents[2] / "docs/reference/profiles.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert capsys.readouterr().out.endswith(" 262144\n")


def test_each_pipeline_and_shape_has_its_own_recording():
    first, second = ramp("first"), ramp("second")
    with lanescope.profile(runs=3) as profile:
        for size in (10, 20, 10, 10, 10):
            first.realize([size])
        second.realize([10])
    found = [(r.name, r.runs, r.funcs[0].points_needed) for r in profile.recordings]
    assert found == [("first", 4, 10), ("first", 3, 20), ("second", 3, 10)]


def test_a_pipeline_that_is_built_again_adds_up():
    with lanescope.profile(runs=1) as profile:
        for step in (2, 2, 3, 2):
            ramp(step=step).realize([16])
    assert [recording.runs for recording in profile.recordings] == [3, 1]


def test_one_pipeline_can_be_picked():
    with lanescope.profile(runs=1, pipeline="b") as profile:
        results = [ramp(name).realize([3]) for name in "ab"]
    assert [recording.name for recording in profile.recordings] == ["b"]
    assert [np.array(result).tolist() for result in results] == [[0, 1, 2]] * 2
    with (
        pytest.raises(lanescope.LanescopeError, match="Choose from a"),
        lanescope.profile(pipeline="c"),
    ):
        ramp("a").realize([3])


def test_an_output_that_is_updated_in_place_is_updated_once():
    f, values = hl.Func("f"), np.arange(100, dtype=np.int32)
    f[x] = hl.undef(hl.Int(32))
    f[x] += 5
    with lanescope.profile(runs=20, images=True) as profile:
        f.realize(hl.Buffer(values))
    assert np.array_equal(values, np.arange(100) + 5)
    assert np.array_equal(profile.recordings[0].images["f"], values)


def test_an_input_that_is_also_the_output_is_changed_once():
    values = np.arange(100, dtype=np.int32)
    buffer, f = hl.Buffer(values, "source"), hl.Func("f")
    f[x] = buffer[x] * 2
    with lanescope.profile(runs=20, images=True) as profile:
        f.realize(buffer)
    images = profile.recordings[0].images
    assert values.tolist() == images["f"].tolist() == list(range(0, 200, 2))
    assert images["source"].tolist() == list(range(100))


def test_repeats_use_the_data_of_the_call_and_leave_later_edits_alone():
    source, result = np.arange(60, dtype=np.int16).reshape(6, 10), np.zeros((6, 10), np.int16)
    image, f = hl.Buffer(source[::-1], "source"), hl.Func("f")
    f[x, y] = image[x, y] + 1
    expected = source[::-1] + 1
    with lanescope.profile(runs=5, images=True) as profile:
        f.realize(hl.Buffer(result))
        source[...] = result[...] = -1
    assert (result == -1).all()
    assert np.array_equal(profile.recordings[0].images["f"], expected)


def test_repeats_print_nothing(capsys):
    f = hl.Func("f")
    f[x] = hl.print(x)
    with lanescope.profile(runs=10):
        f.realize([2])
    assert capsys.readouterr().out == "0\n1\n"


def test_the_digest_follows_the_outputs_and_not_the_schedule():
    with lanescope.profile(runs=1) as profile:
        for f in (ramp(), ramp().vectorize(x, 8), ramp(step=2)):
            f.realize([50])
    plain, vectorised, other = (recording.output_digest for recording in profile.recordings)
    assert plain == vectorised != other


def test_a_call_that_fails_is_not_recorded():
    f = hl.Func("f")
    f[x] = hl.require(x < 2, x, "no")
    with lanescope.profile() as profile, pytest.raises(hl.HalideError):
        f.realize([3])
    assert profile.recordings == []


def test_a_profile_inside_a_profile_reaches_both():
    with lanescope.profile(runs=1) as outer:
        with lanescope.profile(runs=2) as inner:
            ramp().realize([4])
        ramp("after").realize([4])
    assert [recording.runs for recording in inner.recordings] == [2]
    assert {recording.name for recording in outer.recordings} == {"ramp", "after"}


def test_the_number_of_recordings_is_bounded(monkeypatch):
    monkeypatch.setattr(session, "MAX_RECORDINGS", 1)
    with lanescope.profile(runs=1) as profile:
        last = [ramp().realize([size]) for size in (1, 2, 3)][-1]
    (recording,) = profile.recordings
    assert any("2 later calls" in note for note in recording.notes)
    assert last[2] == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "gpu"}, "no target 'gpu'"),
        ({"runs": 0}, "at least 1"),
        ({"settings": {"caches": "cold"}}, "no setting 'caches'"),
    ],
)
def test_wrong_options_are_named(options, cause):
    with pytest.raises(lanescope.LanescopeError, match=cause), lanescope.profile(**options):
        pass
