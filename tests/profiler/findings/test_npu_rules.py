import pytest

TILES = """
image = data(16384)
loaded, result = hl.Func("loaded"), hl.Func("result")
loaded[x] = image[x]
result[x] = loaded[x] / (1 + hl.exp(-loaded[x])){definition}
f[x] = result[x]
f.split(x, x, xi, {tile})
result{vectors}
for stage in (loaded, result):
    stage.compute_at(f, x).store_in(hl.MemoryType.VTCM){storage}
    stage{slots}
f.realize([{size}])
"""
HERE = "  # here"
DOUBLE = ".hoist_storage_root().ring_buffer(2).async_()"


def tiles(case, **changes):
    usual = {"tile": 2048, "size": 16384, "vectors": ".vectorize(x, 64)"}
    blanks = dict.fromkeys(("definition", "storage", "slots"), "") | usual | changes
    return case(TILES.format(**blanks), "npu")


def test_single_slots_do_not_overlap_and_the_fix_doubles_them(case):
    assert tiles(case, storage=HERE).gain("no-overlap") > 1.3


def test_two_slots_overlap(case):
    assert "no-overlap" not in tiles(case, slots=DOUBLE).rules


def test_one_tile_has_nothing_to_overlap_with(case):
    assert "no-overlap" not in tiles(case, size=2048).rules


def test_short_copies(case):
    found = case(
        TILES.replace("image[x]", "image[x]" + HERE)
        .replace("= result[x]", "= result[x]" + HERE)
        .format(definition="", storage="", slots="", tile=64, size=2048, vectors=".vectorize(x)"),
        "npu",
    )
    assert "256 B at a time" in found.finding("small-transfers").message
    assert found.gain("small-transfers") > 2


def test_long_copies(case):
    assert "small-transfers" not in tiles(case).rules


def test_a_scalar_loop_falls_back_and_the_fix_vectorizes_it(case):
    scalar = tiles(case, definition=HERE, vectors="", size=2048)
    assert scalar.rules[0] == "scalar-fallback"
    assert scalar.gain("scalar-fallback") > 10


def test_a_vector_loop_does_not_fall_back(case):
    assert "scalar-fallback" not in tiles(case, size=2048).rules


ROWS = """
image, gains = data({rows}, 2048), data(2048)
kept = hl.Func("kept")
kept[x] = gains[x]{copy}
f[x, y] = image[x, y] * kept[x]{definition}
f.vectorize(x, 64){schedule}
kept.{place}.store_in(hl.MemoryType.VTCM)
f.realize([2048, {rows}])
"""


def rows(case, **changes):
    usual = {"rows": 16, "place": "compute_at(f, y)"}
    blanks = dict.fromkeys(("copy", "definition", "schedule"), "") | usual | changes
    return case(ROWS.format(**blanks), "npu")


def test_a_serial_loop_leaves_cores_idle_and_the_fix_uses_them(case):
    found = rows(case, definition=HERE)
    assert found.finding("idle-cores").cost == pytest.approx(0.75, abs=0.02)
    assert found.gain("idle-cores") > 3


@pytest.mark.parametrize(("count", "is_found"), [(16, False), (5, True)])
def test_a_parallel_loop_needs_enough_iterations(case, count, is_found):
    assert ("idle-cores" in rows(case, rows=count, schedule=".parallel(y)").rules) == is_found


def test_data_that_each_row_loads_again(case):
    assert "is loaded 16 times" in rows(case, copy=HERE).finding("reloaded").message


def test_data_that_is_loaded_once(case):
    assert "reloaded" not in rows(case, place="compute_root()").rules


@pytest.mark.parametrize(
    ("changes", "limit", "name"),
    [
        ({}, "dependences", "waits between units"),
        ({"slots": DOUBLE, "vectors": ".vectorize(x, 8)"}, "unit", "VECTOR"),
        ({"slots": DOUBLE, "tile": 256}, "memory", "MTE"),
        ({"vectors": "", "size": 512, "tile": 128}, "unit", "SCALAR"),
    ],
)
def test_a_loop_gets_the_verdict_of_its_limit(case, changes, limit, name):
    loop = tiles(case, **changes).recording.loops[0]
    assert (loop.limit, loop.share > 0.9) == (limit, True)
    assert loop.limit_name.startswith(name) or name in loop.verdict


def test_the_gain_without_waits_is_what_two_slots_give(case):
    single, double = tiles(case).recording, tiles(case, slots=DOUBLE).recording
    gain = single.loops[0].gain("dependences")
    assert gain == pytest.approx(1 - double.cycles / single.cycles, abs=0.12)
    assert [lane.name for lane in single.lanes[-3:]] == ["Core 1", "Core 2", "Core 3"]
