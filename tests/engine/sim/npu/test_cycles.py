"""Each unit's cycles, worked out on paper from the figures of npu_standard.toml."""

from math import ceil

import lanescope.halide as hl
import numpy as np
import pytest

from tests.support.npu import VTCM, blocks, durations, operator, profiled, realized, table

x, y, xi = hl.vars("x y xi")


def vector(steps, factor=1):
    return 23 + ceil(steps * 1.344 * factor)


def dma(size):
    return 100 + size // 32


@pytest.fixture(scope="module")
def swish_pair():
    swish, values = operator("swish")["swish"], np.ones(16 * 4096, np.float32)
    return [profiled(lambda n=slots: swish(values, n))[1] for slots in (1, 2)]


def test_double_buffering_saves_what_paper_predicts(swish_pair):
    single, double = swish_pair
    move = dma(4096 * 4)  # a load or a store
    compute = 2 * vector(64) + 2 * vector(64, factor=2)  # negate and add; exp and divide
    assert (move, compute) == (612, 612)
    # One slot: a load waits for the compute before it. Only the stores overlap.
    on_paper = 16 * (move + compute) + move, move + 16 * max(move, compute) + move
    flags = 16 * 6 + 20  # a cycle for each flag on the slowest path, and the first dispatches
    assert 0 <= single.cycles - on_paper[0] <= flags
    assert 0 <= double.cycles - on_paper[1] <= flags


def test_loads_overlap_compute_only_with_two_slots(swish_pair):
    def overlap(recording):
        loads, sums = blocks(recording, "MTE2", "copy"), blocks(recording, "VECTOR", "v.")
        both = sum(max(0, min(a[1], b[1]) - max(a[0], b[0])) for a in loads for b in sums)
        return both / sum(end - start for start, end in sums)

    assert overlap(swish_pair[0]) == 0
    assert overlap(swish_pair[1]) > 0.9


@pytest.mark.parametrize(
    ("dtype", "lanes", "steps"),
    [("float32", 64, 32), ("float16", 128, 16), ("float32", 8, 256), ("float32", 2048, 32)],
)
def test_a_vector_step_takes_256_bytes_or_the_lanes_asked_for(dtype, lanes, steps):
    source, f = hl.Buffer(np.ones(2048, dtype)), hl.Func("f")
    f[x] = source[x] + source[x]
    _, recording = realized(f.vectorize(x, lanes), [2048])
    assert durations(recording, "VECTOR", "v.") == [vector(steps)]


def test_a_gather_takes_eight_lanes_a_step():
    values, places = hl.Buffer(np.arange(256, dtype=np.float32)), np.arange(128, dtype=np.uint8)
    f = hl.Func("f")
    f[x] = values[hl.i32(hl.Buffer(places[::-1].copy())[x])]
    result, recording = realized(f.vectorize(x, 64), [128])
    assert result.tolist() == places[::-1].tolist()
    assert durations(recording, "VECTOR", "v.gather") == [vector(128 // 8)]


@pytest.mark.parametrize(("width", "blocks_in_row"), [(64, 8), (9, 2)])
def test_a_copy_moves_whole_blocks_of_each_row(width, blocks_in_row):
    source, f = hl.Buffer(np.ones((10, 100), np.float32)), hl.Func("f")
    f[x, y] = source[x, y]
    _, recording = realized(f, [width, 10])
    assert durations(recording, "MTE2", "copy") == [100 + 10 * blocks_in_row]
    assert durations(recording, "MTE3", "copy") == [100 + ceil(10 * width * 4 / 32)]
    moved = table(recording, "Bytes moved")
    assert moved["GM to UB"]["Bytes"] == moved["UB to GM"]["Bytes"] == 10 * width * 4


def test_the_cube_and_its_feeder():
    a, b = np.ones((48, 64), np.float16), np.ones((64, 40), np.float16)
    result, recording = profiled(lambda: operator("matmul_f16")["matmul"](a, b))
    assert (result == 64).all()
    assert durations(recording, "CUBE", "mmad") == [20 + 3 * 4 * 3]
    assert durations(recording, "MTE1", "copy") == [20 + a.nbytes // 512, 20 + b.nbytes // 256]
    assert table(recording, "Bytes moved")["L1 to L0A"]["Bytes"] == a.nbytes


def test_the_scalar_unit_and_flow_control_take_turns():
    source, f = hl.Buffer(np.ones(50, np.float32)), hl.Func("f")
    f[x] = hl.sqrt(source[x]) + 1
    _, recording = realized(f, [50])
    units = table(recording, "Units")
    assert units["Core 0 SCALAR"]["Busy cycles"] == 50 * (40 + 8 + 1 + 40)
    assert units["Core 0 FLOWCTRL"]["Busy cycles"] == 1 + 50
    assert recording.cycles == 50 * 90 + 1


@pytest.mark.parametrize("cores", [2, 4, 8])
def test_cores_share_a_parallel_loop(cores):
    source, f = hl.Buffer(np.ones(80, np.float32)), hl.Func("f")
    f[x] = source[x] + 1
    result, recording = realized(f.parallel(x), [80], cores=cores)
    assert (result == 2).all()
    assert recording.cycles == 100 + 1 + 80 // cores * (40 + 1 + 40 + 1) + 100


def test_scratchpad_use_follows_the_slots():
    def peak(slots):
        source, tile, f = hl.Buffer(np.ones(8192, np.float32)), hl.Func("tile"), hl.Func("f")
        tile[x] = source[x]
        f[x] = tile[x]
        f.split(x, x, xi, 1024)
        tile.compute_at(f, x).store_in(VTCM).hoist_storage_root().ring_buffer(slots)
        (counter,) = realized(f, [8192])[1].counters
        assert (counter.name, counter.values[0], counter.values[-1]) == ("Core 0 UB", 0, 0)
        return counter.values.max()

    assert (peak(1), peak(2)) == (4096, 8192)
