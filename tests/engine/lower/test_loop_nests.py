"""The loops, allocations and indices that common schedules give, as golden texts."""

import lanescope.halide as hl
import pytest
from lanescope.engine.ir.printer import format_program
from lanescope.engine.lower import build_program
from lanescope.halide.internal import call_of

from tests.support.lowering import lowered

x, y, xi, yi = hl.vars("x y xi yi")


def blur():
    image = hl.ImageParam(hl.Int(32), 2, "image")
    image.set(hl.Buffer(hl.Int(32), [102, 52]))
    rows, out = hl.Func("rows"), hl.Func("out")
    rows[x, y] = image[x, y] + image[x + 2, y]
    out[x, y] = rows[x, y] + rows[x, y + 2]
    return rows, out


SCHEDULES = {
    "inlined": lambda rows, out: None,
    "root": lambda rows, out: rows.compute_root(),
    "tiles": lambda rows, out: rows.compute_at(out.tile(x, y, xi, yi, 32, 8).parallel(y), x),
    "sliding": lambda rows, out: rows.store_root().compute_at(out, y),
    "guarded": lambda rows, out: out.split(x, x, xi, 16, hl.TailStrategy.GuardWithIf),
    "fused": lambda rows, out: out.fuse(x, y, x).parallel(x),
}


def scheduled(func, sizes):
    call = call_of(func, [hl.Buffer(func.type(), sizes)])
    return build_program(call.pipeline, [array.shape for array in call.arrays], call.values)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_blur(schedule, golden):
    rows, out = blur()
    SCHEDULES[schedule](rows, out)
    golden(format_program(scheduled(out, [100, 50])))


def test_a_reduction_under_a_predicate(golden):
    r, total = hl.RDom([(0, 10), (0, 10)], "r"), hl.Func("total")
    r.where(r.x <= r.y)
    total[x] = 0
    total[x] += r.x * x + r.y
    golden(format_program(lowered(total, [8])))


def test_vectors_at_the_edges_and_between_them(golden):
    image = hl.ImageParam(hl.Int(32), 1, "image")
    image.set(hl.Buffer(hl.Int(32), [100]))
    edged, out = hl.BoundaryConditions.repeat_edge(image), hl.Func("out")
    out[x] = edged[x - 1] + edged[x + 1]
    golden(format_program(lowered(out.vectorize(x, 4), [100])))
