"""Which calls add up to one recording, and which are only summarised."""

import lanescope
import lanescope.halide as hl
import numpy as np
from lanescope.profiler.call_log import MOST_SHAPES

x, y = hl.Var("x"), hl.Var("y")
PIXELS = np.arange(64 * 64, dtype=np.int32).reshape(64, 64)


def test_tiles_and_a_param_that_only_shifts_make_one_recording():
    shift, f, tile = hl.Param(hl.Int(32), "shift"), hl.Func("f"), hl.Buffer(hl.Int(32), [8, 8])
    f[x, y] = hl.Buffer(PIXELS)[x + shift, y] * 2
    with lanescope.profile(runs=1) as profile:
        for step in range(12):
            tile.set_min([step * 2, step * 3])
            shift.set(step)
            f.realize(tile)
            assert np.asarray(tile)[0, 0] == PIXELS[step * 3, step * 3] * 2
    assert [recording.runs for recording in profile.recordings] == [12]


def test_a_param_that_changes_the_work_makes_another_recording():
    count, gain, f = hl.Param(hl.Int(32), "count"), hl.Param(hl.Int(32), "gain"), hl.Func("f")
    f[x] = hl.sum(hl.Buffer(PIXELS)[x, hl.RDom([(0, count)])]) * gain
    with lanescope.profile(runs=1) as profile:
        for step, rows in enumerate((2, 9, 2, 2)):
            count.set(rows)
            gain.set(step)
            f.realize([8])
    found = [(each.facts["params"], each.runs) for each in profile.recordings]
    assert found == [("count = 2, gain = 0", 3), ("count = 9, gain = 1", 1)]


def test_many_shapes_give_one_recording_of_the_costliest_and_a_summary():
    def doubled(pixels):
        """Built again for each input, with that input's size as a constant."""
        f, column = hl.Func(), hl.Var()
        f[column] = hl.Buffer(pixels)[hl.min(column, len(pixels) - 1)] * 2
        return f.realize([len(pixels)])

    sizes = [*range(10, 10 + MOST_SHAPES + 2), 500, 30]
    with lanescope.profile(runs=1, images=True) as profile:
        for size in sizes:
            assert doubled(np.full(size, size, np.int32))[3] == size * 2
    (recording,) = profile.recordings
    assert recording.images["f"].tolist() == [1000] * 500
    rows = recording.tables[0].rows
    assert "[500]" in rows[0][0] and len(rows) == 6
    assert sum(row[1] for row in rows) == len(sizes)


def test_a_large_input_that_all_crops_share_does_not_pick_the_costliest():
    f = hl.Func("f")
    f[x, y] = hl.Buffer(PIXELS)[x, y] * 2
    with lanescope.profile(runs=1) as profile:
        for size in [1, 1, 1, *range(2, MOST_SHAPES + 1), 40]:
            f.realize([size, size])
    (recording,) = profile.recordings
    assert "f int32[40" in recording.facts["shapes"]


def test_many_schedules_at_one_shape_each_keep_their_recording():
    with lanescope.profile(runs=1) as profile:
        for factor in range(2, MOST_SHAPES + 3):
            f = hl.Func("f")
            f[x] = x
            f.unroll(x, factor).realize([64])
    assert len(profile.recordings) == MOST_SHAPES + 1
