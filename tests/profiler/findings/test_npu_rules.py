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
