"""One compile serves every position of a buffer, and every value of a Param that only shifts."""

import lanescope
import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.ir.expr import Op
from lanescope.engine.ir.stmt import Shift
from lanescope.engine.lower import shifting
from lanescope.engine.lower.shifting import survey_call
from lanescope.engine.runtime.opencl import executable
from lanescope.halide.internal import call_of

from tests.support.lowering import nodes, noise
from tests.support.opencl import OPENCL

x, y, xi, yi = hl.vars("x y xi yi")
PIXELS = noise((90, 120), np.int32) >> 8
POSITIONS = [(0, 0), (32, 0), (7, 13), (-9, -5), (100, 80), (-300, 4000)]


def at(columns, rows):
    """The pixels under `repeat_edge`."""
    return PIXELS[np.clip(rows, 0, 89)[:, None], np.clip(columns, 0, 119)]


def edged():
    return hl.BoundaryConditions.repeat_edge(hl.Buffer(PIXELS))


def tile_at(position, sizes=(32, 16)):
    tile = hl.Buffer(hl.Int(32), list(sizes))
    tile.set_min(list(position))
    return tile


def realized(func, position):
    func.realize(tile := tile_at(position))
    return np.array(tile), np.arange(32) + position[0], np.arange(16) + position[1]


SCHEDULES = {
    "inlined": lambda rows, f: f.vectorize(x, 8),
    "root": lambda rows, f: rows.compute_root().vectorize(x, 8),
    "tiles": lambda rows, f: rows.compute_at(f.tile(x, y, xi, yi, 12, 5).parallel(y), x),
    "sliding": lambda rows, f: rows.store_root().compute_at(f, y),
    "memoized": lambda rows, f: rows.compute_root().memoize(),
}


@pytest.mark.filterwarnings("ignore:.*computed again")
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_tiles_of_a_stencil(compiles, schedule):
    image, rows, f = edged(), hl.Func("rows"), hl.Func("f")
    rows[x, y] = image[x - 1, y] + image[x + 1, y]
    f[x, y] = rows[x, y - 1] - rows[x, y + 1] + x
    SCHEDULES[schedule](rows, f)
    for position in POSITIONS:
        found, i, j = realized(f, position)
        wanted = at(i - 1, j - 1) + at(i + 1, j - 1) - at(i - 1, j + 1) - at(i + 1, j + 1) + i
        assert np.array_equal(found, wanted)
    assert len(compiles) == 1


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    "index", [lambda v: v * 2 + 1, lambda v: v // 2, lambda v: 50 - v, lambda v: v % 7]
)
def test_scaled_indices_with_several_params(compiles, index, is_stored):
    dx, dy = hl.Param(hl.Int(32), "dx"), hl.Param(hl.UInt(8), "dy")
    source, f = hl.Func("source"), hl.Func("f")
    source[x, y] = edged()[x, y] + 1
    f[x, y] = source[index(x + dx), hl.clamp(y + hl.i32(dy) * 3, 2, 70)]
    f.vectorize(x, 8)
    if is_stored:
        source.compute_root()
    for n, position in enumerate(POSITIONS):
        dx.set(5 - 3 * n)
        dy.set(n * n)
        found, i, j = realized(f, position)
        assert np.array_equal(found, at(index(i + 5 - 3 * n), np.clip(j + 3 * n * n, 2, 70)) + 1)
    assert len(compiles) == 1


def test_positions_that_are_too_tangled_to_prove_each_get_their_own_code(compiles, monkeypatch):
    monkeypatch.setattr(shifting, "_MOST_SPLITS", -1)
    image, rows, f = edged(), hl.Func("rows"), hl.Func("f")
    rows[x, y] = image[x - 1, y]
    f[x, y] = rows[x, y - 1] + rows[x, y + 1]
    SCHEDULES["tiles"](rows, f)
    for position in POSITIONS[:3]:
        found, i, j = realized(f, position)
        assert np.array_equal(found, at(i - 1, j - 1) + at(i - 1, j + 1))
    assert len(compiles) == 3


def test_panning_is_refused_exactly_where_it_leaves_the_input(compiles):
    dx, more, f = hl.Param(hl.Int(32), "dx"), hl.Param(hl.Int(32), "more"), hl.Func("f")
    f[x, y] = hl.Buffer(PIXELS, "im")[x + dx + more, y] * 2
    f.vectorize(x, 8)
    for first, second in [(0, 0), (1, 0), (88, 0), (89, 0), (-1, 0), (200, -150), (2**31 - 9, 0)]:
        dx.set(first)
        more.set(second)
        start = first + second
        if 0 <= start <= 88:
            assert np.array_equal(f.realize([32, 16]), PIXELS[:16, start : start + 32] * 2)
        else:
            cause = rf"over \[{start}, {start + 31}\] x" if start < 100 else "unbounded"
            with pytest.raises(hl.HalideError, match=cause):
                f.realize([32, 16])
    assert len(compiles) == 1


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_fraction_of_a_pixel(compiles, is_stored):
    offset, f = hl.Param(hl.Float(32), "offset"), hl.Func("f")
    source = hl.Func("source")
    source[x, y] = hl.Buffer(PIXELS)[x, y]
    f[x, y] = source[hl.i32(hl.floor(x + offset)), y + hl.i32(offset)]
    if is_stored:
        source.compute_root()
    for value in (0.25, 1.5, 60.75):
        offset.set(value)
        assert np.array_equal(f.realize([32, 16]), PIXELS[int(value) :, int(value) :][:16, :32])
    assert len(compiles) == 1
    for value in (-0.5, 75.0, 1e20):
        offset.set(value)
        with pytest.raises(hl.HalideError, match=r"accessed over|unbounded"):
            f.realize([32, 16])


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.filterwarnings("ignore:.*computed again")
def test_tiles_of_a_resize_by_a_float(compiles, schedule):
    rows, f = hl.Func("rows"), hl.Func("f")
    rows[x, y] = edged()[x, y] * 3
    f[x, y] = rows[hl.i32(hl.floor(x * 0.375)), hl.i32(hl.floor(y * 1.25))]
    SCHEDULES[schedule](rows, f)
    for position in POSITIONS:
        found, i, j = realized(f, position)
        assert np.array_equal(found, at(i * 3 // 8, j * 5 // 4) * 3)
    assert len(compiles) == 1


def test_crops_that_keep_their_coordinates(compiles):
    image, f = hl.ImageParam(hl.Int(32), 2, "image"), hl.Func("f")
    f[x, y] = image[x * 2, y] - image[x * 2 + 1, y + 1]
    f.vectorize(x, 4)
    source, result = hl.Buffer(PIXELS), hl.Buffer(hl.Int(32), [60, 88])
    for j in range(0, 88, 22):
        for i in range(0, 60, 20):
            image.set(source.cropped([(2 * i, 40), (j, 23)]))
            f.realize(result.cropped([(i, 20), (j, 22)]))
    assert np.array_equal(result, PIXELS[:88, ::2] - PIXELS[1:89, 1::2])
    assert len(compiles) == 1
    with pytest.raises(hl.HalideError, match=r"\[78, 117\] x \[66, 88\], but holds \[80, 119\]"):
        f.realize(result.cropped([(39, 20), (66, 22)]))


def test_an_input_that_moves_under_its_boundary_condition(compiles):
    image, f = hl.ImageParam(hl.Int(32), 2, "image"), hl.Func("f")
    r = hl.RDom(image)
    f[x, y] = hl.BoundaryConditions.repeat_edge(image)[x, y] + image.dim(0).min()
    f[0, 0] += image[r.x, r.y] % 2
    f.vectorize(x, 8)
    for i, j in POSITIONS:
        image.set(hl.Buffer(PIXELS).translated([i, j]))
        wanted = at(np.arange(32) - i, np.arange(16) - j) + i
        wanted[0, 0] += (PIXELS % 2).sum()
        assert np.array_equal(f.realize([32, 16]), wanted)
    assert len(compiles) == 1


def test_a_window_that_a_param_places(compiles):
    start, f = hl.Param(hl.Int(32), "start"), hl.Func("f")
    r = hl.RDom([(start, 10)])
    f[y] = hl.sum(hl.Buffer(PIXELS)[r.x, y])
    for value in (0, 3, 110):
        start.set(value)
        assert np.array_equal(f.realize([90]), PIXELS[:, value : value + 10].sum(1))
    assert len(compiles) == 1
    start.set(111)
    with pytest.raises(hl.HalideError, match=r"over \[111, 120\]"):
        f.realize([90])


def test_outputs_that_move_together(compiles):
    shared, pair, other = hl.Func("shared"), hl.Func("pair"), hl.Func("other")
    shared[x, y] = x * y
    pair[x, y] = (shared[x, y], shared[x + 1, y])
    other[x, y] = -shared[x, y]
    shared.compute_root()
    pipeline = hl.Pipeline([pair, other])
    for i, j in POSITIONS:
        pipeline.realize(tiles := [tile_at((i, j)) for _ in range(3)])
        assert [tile[i + 2, j + 1] for tile in tiles] == [
            k * (j + 1) for k in (i + 2, i + 3, -i - 2)
        ]
    assert len(compiles) == 1
    pipeline.realize(tiles := [tile_at((0, 0)), tile_at((0, 0)), tile_at((500, 3))])
    assert (tiles[0][5, 5], tiles[2][500, 3]) == (25, -1500)


def test_bounds_and_constraints_are_still_checked(compiles):
    table, f = hl.Func("table"), hl.Func("f")
    table[x] = x * x
    f[x, y] = table[x] + y
    table.compute_root().bound(x, 0, 100)
    rows = f.output_buffer().dim(1)
    rows.set_min(rows.min() // 8 * 8)
    for position in [(0, 0), (68, 8), (5, -16)]:
        found, i, j = realized(f, position)
        assert np.array_equal(found, i * i + j[:, None])
    assert len(compiles) == 1
    for position, cause in [
        ((69, 0), "do not cover"),
        ((-1, 0), "not cover"),
        ((0, 3), "violated"),
    ]:
        with pytest.raises(hl.HalideError, match=cause):
            realized(f, position)


def test_each_branch_on_a_position_compiles_once(compiles):
    f = hl.Func("f")
    f[x, y] = edged()[x, y]
    f.specialize(f.output_buffer().dim(0).min() % 8 == 0).vectorize(x, 8)
    for position in POSITIONS:
        found, i, j = realized(f, position)
        assert np.array_equal(found, at(i, j))
    assert [bool(nodes(each.program.body, Op.RAMP)) for each in compiles] == [True, False]


def test_what_changes_sizes_stays_a_constant(compiles):
    gap, step, dx = (hl.Param(hl.Int(32), name) for name in ("gap", "step", "dx"))
    source, f = hl.Func("source"), hl.Func("f")
    source[x] = x * x
    f[x] = source[x * step + dx] + source[x * step + dx + gap]
    source.compute_root()
    for values, count in [((1, 1, 0), 1), ((1, 1, 9), 1), ((500, 1, 9), 2), ((500, 3, -4), 3)]:
        for param, value in zip((gap, step, dx), values, strict=True):
            param.set(value)
        i = np.arange(8) * values[1] + values[2]
        assert np.array_equal(f.realize([8]), i**2 + (i + values[0]) ** 2)
        assert len(compiles) == count
    call = call_of(f, [hl.Buffer(hl.Int(32), [8])])
    survey = survey_call(call.pipeline, [array.shape for array in call.arrays], call.values)
    assert {param.name for param in survey.sizing} == {"gap", "step"}


def test_a_whole_image_keeps_constant_code_until_it_moves(compiles):
    f = hl.Func("f")
    f[x, y] = edged()[x - 1, y]
    f.realize([120, 90])
    f.realize(tile_at((1, 1), (118, 89)))
    assert not any(isinstance(p, Shift) for each in compiles for p in each.program.params)
    for i in range(1, 5):
        f.realize(tile := tile_at((i, -i), (120, 90)))
        assert np.array_equal(tile, at(np.arange(120) + i - 1, np.arange(90) - i))
    assert len(compiles) == 3


def test_a_shifted_tail_and_a_clamp_leave_plain_vector_loads(compiles):
    wide, f = hl.Func("wide"), hl.Func("f")
    wide[x, y] = edged()[x, y] * 2
    f[x, y] = wide[x - 3, y] + wide[x + 3, y]
    wide.compute_at(f, y).vectorize(x, 4)
    for position in POSITIONS:
        found, i, j = realized(f, position)
        assert np.array_equal(found, 2 * (at(i - 3, j) + at(i + 3, j)))
    (made,) = compiles
    assert "gather" not in {remark.rule for remark in made.program.remarks}


def test_a_constraint_gives_the_parity_of_a_position(compiles):
    image, f = edged(), hl.Func("f")
    f[x, y] = hl.select(x % 2 == 0, image[x, y], 7)
    columns = f.unroll(x, 2).output_buffer().dim(0)
    columns.set_min(columns.min() // 2 * 2)
    for position in [(0, 0), (-6, 3), (50, 9)]:
        found, i, j = realized(f, position)
        assert np.array_equal(found, np.where(i % 2 == 0, at(i, j), 7))
    (made,) = compiles
    assert not [e for e in nodes(made.program.body, Op.SELECT) if e.reads]
    with pytest.raises(hl.HalideError, match="is 5, and must be 4"):
        realized(f, (5, 0))


def stencil_with_a_shift():
    dx, image = hl.Param(hl.Int(32), "dx", 0), edged()
    rows, f = hl.Func("rows"), hl.Func("f")
    rows[x, y] = image[x, y] + image[x + 1, y]
    f[x, y] = rows[x + dx, y] - rows[x + dx, y + 1]

    def check_each_position(target=None):
        for n, (i, j) in enumerate(POSITIONS):
            dx.set(3 * n)
            f.realize(tile := tile_at((i, j)), target)
            i, j = np.arange(32) + i + 3 * n, np.arange(16) + j
            assert np.array_equal(tile, at(i, j) + at(i + 1, j) - at(i, j + 1) - at(i + 1, j + 1))

    return rows, f, check_each_position


@pytest.mark.parametrize("is_shared", [False, True])
def test_on_a_device(is_shared, monkeypatch):
    built, build = [], executable.DeviceProgram
    monkeypatch.setattr(executable, "DeviceProgram", lambda *a: built.append(a) or build(*a))
    rows, f, check_each_position = stencil_with_a_shift()
    f.gpu_tile(x, y, xi, yi, 8, 8)
    if is_shared:
        rows.compute_at(f, x).gpu_threads(x, y)
    else:
        rows.compute_root().gpu_tile(x, y, xi, yi, 8, 8)
    check_each_position(OPENCL)
    assert len(built) == 1


@pytest.mark.parametrize("target", ["cpu", "sim:zen3"])
def test_under_a_profile(compiles, target):
    rows, _, check_each_position = stencil_with_a_shift()
    rows.compute_root().vectorize(x, 8)
    with lanescope.profile(target=target, runs=1) as profile:
        check_each_position()
    assert len(compiles) == 1
    recording = profile.recordings[0]
    computed = {func.name: func.points_computed for func in recording.funcs}
    assert (computed["f"], computed["rows"]) == (32 * 16, 32 * 17)
