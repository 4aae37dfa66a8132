"""A new schedule must be right wherever the user's own is."""

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.runtime import jit
from lanescope.halide.internal import funcs_by_key
from lanescope.measure.correctness import ScheduleCheck
from lanescope.profiler.options import Options
from lanescope.profiler.targets import open_target

GUARD, ROUND_UP = hl.TailStrategy.GuardWithIf, hl.TailStrategy.RoundUp
x, y, c, xi = hl.vars("x y c xi")


def problem(calls, edit):
    """`edit` gets the output and the Funcs by name."""

    def on_pipeline(pipeline):
        (output,) = pipeline.outputs()
        funcs = {name.partition("$")[0]: f for name, f in funcs_by_key(pipeline).items()}
        edit(output, funcs)

    check = ScheduleCheck(calls, open_target(Options()))
    return check.problem_with(lambda call: call.rescheduled(None).edited(on_pipeline))


def gain(width, height, fill=1):
    pixels = hl.Buffer(np.full((height, width), fill, np.float32))
    f = hl.Func("f")
    f[x, y] = hl.sqrt(pixels[x, y]) * 4
    return f, pixels


def test_a_tail_that_needs_a_whole_tile_is_refused_at_a_small_size(calls):
    gain(128, 128)[0].realize([128, 128])
    assert "is refused" in problem(calls, lambda f, _: f.vectorize(x, 2))
    assert "is refused" in problem(calls, lambda f, _: f.split(y, y, xi, 2))
    assert problem(calls, lambda f, _: f.vectorize(x, 64, GUARD).parallel(y, 16, GUARD)) is None


def test_only_sizes_that_the_users_schedule_takes_count(calls):
    gain(128, 128)[0].vectorize(x, 16).realize([128, 128])
    assert problem(calls, lambda f, _: f.vectorize(x, 16)) is None
    assert problem(calls, lambda f, _: f.vectorize(x, 8)) is None
    assert "at the size of 16 x 1" in problem(calls, lambda f, _: f.vectorize(x, 32))
    assert "is refused" in problem(calls, lambda f, _: f.vectorize(x, 16, ROUND_UP))


def test_each_captured_call_counts(calls):
    f, _ = gain(128, 128)
    f.realize([1, 128])
    f.realize([128, 128])
    assert "call of 128 x 128" in problem(calls, lambda f, _: f.bound(x, 0, 1))


@pytest.mark.parametrize("fill", [1, 0])
def test_in_place_no_point_may_be_computed_twice_even_where_the_data_hides_it(calls, fill):
    f, pixels = gain(128, 16, fill)
    f.realize(pixels)
    assert problem(calls, lambda f, _: f.vectorize(x, 8, GUARD)) is None
    twice = problem(calls, lambda f, _: f.split(x, x, xi, 16, GUARD).vectorize(xi, 3))
    assert "in place, it computes" in twice


def test_in_place_a_producer_may_not_read_what_has_been_written(calls):
    pixels = hl.Buffer(np.arange(40 * 64, dtype=np.int32).reshape(40, 64) ** 2)
    edged, kept, f = hl.BoundaryConditions.repeat_edge(pixels), hl.Func("kept"), hl.Func("f")
    kept[x, y] = edged[x, y]
    f[x, y] = kept[x, y - 1] + kept[x, y + 1]
    kept.compute_root()
    f.realize(pixels)
    assert problem(calls, lambda f, funcs: funcs["kept"].compute_root().parallel(y)) is None
    assert "differs" in problem(calls, lambda f, funcs: funcs["kept"].compute_at(f, y))


@pytest.mark.parametrize("width", [128, 125])
def test_where_the_users_own_tail_is_wrong_in_place_another_is_not_blamed(calls, width):
    f, pixels = gain(width, 16)
    f.vectorize(x, 16).realize(pixels)
    assert problem(calls, lambda f, _: f.vectorize(x, 8, GUARD)) is None


@pytest.mark.parametrize("is_clamped", [False, True])
def test_a_producer_may_overrun_only_behind_a_clamp(calls, is_clamped):
    pixels, twice, f = hl.Buffer(np.ones((64, 64), np.int32)), hl.Func("twice"), hl.Func("f")
    twice[x, y] = pixels[hl.clamp(x, 0, 63) if is_clamped else x, y] * 2
    f[x, y] = twice[x, y] + 1
    f.realize([64, 64])
    found = problem(calls, lambda _, funcs: funcs["twice"].compute_root().vectorize(x, 8, ROUND_UP))
    assert (found is None) == is_clamped


def test_constraints_fix_some_dimensions_and_the_others_still_shrink(calls):
    image, f = hl.ImageParam(hl.UInt(8), 3, "image"), hl.Func("f")
    f[c, x, y] = hl.BoundaryConditions.repeat_edge(image)[c, x + 1, y]
    out = f.output_buffer()
    out.dim(0).set_bounds(0, 3).dim(1).set_extent(image.dim(1).extent())
    out.dim(2).set_stride(out.dim(1).extent() * 3)
    image.set(hl.Buffer(np.ones((32, 64, 3), np.uint8)))
    f.realize([3, 64, 32])
    assert problem(calls, lambda f, _: f.unroll(c, 3).vectorize(x, 8, GUARD)) is None
    assert "is refused" in problem(calls, lambda f, _: f.vectorize(x, 8))


def test_one_more_size_is_compiled_to_machine_code(calls, monkeypatch):
    gain(128, 128)[0].realize([128, 128])
    check = ScheduleCheck(calls, open_target(Options()), skips_first=True)
    check.prepare()
    compiles, compile_objects = [], jit.compile_objects
    monkeypatch.setattr(
        jit, "compile_objects", lambda *a: compiles.append(a) or compile_objects(*a)
    )
    assert (
        check.problem_with(lambda call: call.edited(lambda p: p.outputs()[0].parallel(y))) is None
    )
    assert len(compiles) == 1
