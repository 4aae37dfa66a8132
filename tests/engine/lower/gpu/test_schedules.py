"""GPU schedules give the algorithm's results."""

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.base.errors import HalideError

from tests.support.fuzz.gpu_batch import verdicts
from tests.support.fuzz.gpu_loops import loops_case
from tests.support.languages import halide_is, load_example
from tests.support.opencl import OPENCL, assert_right, on_device, opencl_c, planned, text_at

x, y, xi, yi, xv, yv = hl.vars("x y xi yi xv yv")
GUARD = hl.TailStrategy.GuardWithIf
WORKLOADS = {
    "blur": (515, 70),
    "tile_metric": (1024, 128),
    "sharpen": (131, 43),
    "corners": (125, 59),
    "demosaic": (132, 36),
    "pyramid": (520, 136),
    "equalize": (300, 33),
    "column_scan": (128, 41),
    "matmul": (128, 70),
    "conv_relu": (30, 3),
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_agrees_with_its_cpu_schedule(name):
    workload = load_example(name, "lanescope.halide")
    results = []
    for schedule, target in (("gpu", OPENCL), ("cpu", hl.Target("host"))):
        with halide_is("lanescope.halide"):
            pipeline, outputs = workload["build"](schedule, *WORKLOADS[name])
        pipeline.realize(outputs, target)
        results.append([np.array(output) for output in outputs])
    for got, wanted in zip(*results, strict=True):
        slack = (
            1e-5 * np.abs(wanted).max() if got.dtype.kind == "f" else workload.get("TOLERANCE", 0)
        )
        np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol=0, atol=slack)


def noise(*shape):
    return hl.Buffer(np.random.default_rng(1).integers(-99, 99, shape, np.int32))


def stencil():
    image = hl.BoundaryConditions.repeat_edge(noise(40, 70))
    across, blur = hl.Func("across"), hl.Func("blur")
    across[x, y] = image[x - 1, y] * 3 + image[x + 1, y]
    blur[x, y] = across[x - 1, y - 1] * 5 + across[x + 1, y + 1]
    return across, blur


def tiled(blur):
    return blur.gpu_tile(x, y, xi, yi, 16, 4, GUARD)


SCHEDULES = {
    "host feeds device": lambda a, b: (a.compute_root().parallel(y), tiled(b)),
    "device feeds host": lambda a, b: (tiled(a.compute_root()), b.vectorize(x, 8).parallel(y)),
    "launched from a parallel loop": lambda a, b: (
        b.split(y, y, yi, 8).parallel(y),
        a.compute_at(b, y).gpu_tile(x, xi, 16),
    ),
    "slides on the host between launches": lambda a, b: (
        b.gpu_tile(x, xi, 16),
        a.store_root().compute_at(b, y),
    ),
    "slides in local memory": lambda a, b: (
        b.split(x, x, xi, 16).reorder(xi, y, x).gpu_blocks(x).gpu_threads(xi),
        a.store_at(b, x).compute_at(b, y).gpu_threads(x),
    ),
    "one thread for the group": lambda a, b: a.compute_at(tiled(b), x),
    "shared by a row of threads": lambda a, b: a.compute_at(tiled(b), yi).gpu_threads(x),
    "between two block loops": lambda a, b: a.compute_at(tiled(b), y).gpu_threads(x),
    "blocks inside a block": lambda a, b: a.compute_at(tiled(b), y).gpu_tile(x, xi, 8),
    "blocks and no threads": lambda a, b: a.compute_at(
        b.tile(x, y, xi, yi, 8, 4).gpu_blocks(x, y), x
    ),
    "in global scratch": lambda a, b: (
        a.compute_at(tiled(b), x).gpu_threads(x, y).store_in(hl.MemoryType.Heap)
    ),
    "single thread": lambda a, b: (b.gpu_single_thread(), a.compute_at(b, y)),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule(name):
    across, blur = stencil()
    SCHEDULES[name](across, blur)
    assert_right(blur, [70, 22])


def test_a_tiled_product_keeps_its_sums_in_registers():
    left, right = noise(32, 24), noise(24, 32)
    a, b, sums, out = (hl.Func(name) for name in ("a", "b", "sums", "out"))
    k, ko, ki = hl.RDom([(0, 24)]), hl.RVar("ko"), hl.RVar("ki")
    a[x, y], b[x, y] = left[x, y], right[x, y]
    sums[x, y] += a[k.x, y] * b[x, k.x]
    out[x, y] = sums[x, y]
    out.tile(x, y, xv, yv, 2, 2).unroll(xv).unroll(yv).gpu_tile(x, y, xi, yi, 8, 4)
    sums.compute_at(out, x).tile(x, y, xv, yv, 2, 2).unroll(xv).unroll(yv).gpu_threads(x, y)
    sums.update().tile(x, y, xv, yv, 2, 2).split(k.x, ko, ki, 8).reorder(xv, yv, ki, x, y, ko)
    sums.update().unroll(xv).unroll(yv).gpu_threads(x, y)
    for staged in (a, b):
        staged.compute_at(sums, ko).split(x, x, xi, 8).gpu_threads(xi)
    (kernel,) = planned(out, [32, 32]).kernels
    assert [(storage.name, storage.size) for storage in kernel.private] == [("sums", 4)]
    assert {storage.name for storage in kernel.local} == {"a", "b"}
    assert_right(out, [32, 32])


def test_a_histogram_is_gathered_in_local_memory():
    image, counts = noise(9, 300), hl.Func("counts")
    r, block, thread = hl.RDom(image), hl.RVar("block"), hl.RVar("thread")
    counts[x] = 0
    counts[hl.clamp(image[r.x, r.y], 0, 79)] += 1
    counts.update().atomic().split(r.x, block, thread, 32).gpu_blocks(block, r.y).gpu_threads(
        thread
    )
    assert "atomic_add(counts_in_group" in opencl_c(counts, [80])
    assert_right(counts, [80])


def test_a_tuple_is_read_before_it_is_written():
    pair, r = hl.Func("pair"), hl.RDom([(1, 37)])
    pair[x, y] = (hl.u32(x), hl.u32(y + 1))
    pair[x, r.x] = (pair[x, r.x - 1][1] + pair[x, r.x][0], pair[x, r.x][0] + pair[x, r.x - 1][0])
    pair.gpu_tile(x, xi, 8).update().gpu_tile(x, xi, 8)
    assert_right(pair, [16, 38])


def test_an_atomic_update_that_needs_a_lock_is_refused():
    data, best, r = noise(64), hl.Func("best"), hl.RDom([(0, 64)])
    best[()] = (0, 0)
    best[()] = (
        hl.max(best[()][0], data[r.x]),
        hl.select(data[r.x] < best[()][0], best[()][1], r.x),
    )
    best.update().atomic(True).gpu_tile(r.x, hl.RVar("block"), hl.RVar("thread"), 8)
    with pytest.raises(HalideError, match="needs a lock"):
        planned(best, [])


def test_kernels_print_and_fail(capsys):
    limit, f = hl.Param(hl.Int(32), "limit", 100), hl.Func("f")
    value = hl.print_when(x == 5, x * 2, "at", hl.f32(x) / 2, hl.i8(-x))
    f[x] = hl.require(x < limit, value, "too far:", x)
    f.gpu_tile(x, xi, 4)
    assert on_device(f, [8])[0].tolist() == list(range(0, 16, 2))
    assert capsys.readouterr().out == "10 at 2.500000 -5\n"
    limit.set(7)
    with pytest.raises(HalideError, match="too far: 7") as error:
        on_device(f, [8])
    assert "hl.require" in text_at(error.value.span)
    limit.set(8)
    assert on_device(f, [8])[0][7] == 14


def test_random_schedules():
    found = list(verdicts(range(0, 64, 8)))
    assert [(seed, why) for seed, status, why in found if status == "failed"] == []
    assert sum(status == "passed" for _, status, _ in found) >= 5


def test_a_random_scan_product_and_reduction():
    found = list(verdicts(range(3), make_case=loops_case))
    assert [(seed, why) for seed, status, why in found if status != "passed"] == []
