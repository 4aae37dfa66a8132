"""A scan keeps its latest values in registers, with the same results."""

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine.ir.stmt import Allocate

from tests.support.lowering import AVX2, lowered, noise, result, statements

x, y = hl.vars("x y")
VALUES = noise((40, 64), np.uint16)


def registers(f):
    allocations = statements(lowered(f, [64, 40], AVX2), Allocate)
    return sum(each.storage.name.endswith(".last") for each in allocations)


def scan(backs, step=1, along_rows=False):
    """Each element gains those that lie `backs` steps behind it. Also gives NumPy's answer."""
    f, wanted = hl.Func("f"), VALUES.copy()
    lines = wanted.T if along_rows else wanted
    r = hl.RDom([(0, (len(lines) - 1) // abs(step) + 1 - max(backs))])

    def place(n):
        return (n + max(backs)) * step + (len(lines) - 1) * (step < 0)

    def at(n):
        return (place(n), y) if along_rows else (x, place(n))

    f[x, y] = hl.Buffer(VALUES)[x, y]
    f[at(r.x)] = f[at(r.x)] + sum(f[at(r.x - back)] * (back + 2) for back in backs)
    for n in range((len(lines) - 1) // abs(step) + 1 - max(backs)):
        lines[place(n)] += sum(lines[place(n - back)] * (back + 2) for back in backs)
    return f, r.x, wanted


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("along_rows", [False, True], ids=["down", "along"])
@pytest.mark.parametrize(("backs", "step"), [([1], 1), ([1], -1), ([1, 2], 1), ([3], -2)])
def test_a_recursive_filter_loads_no_result_again(backs, step, along_rows, lanes):
    f, r, wanted = scan(backs, step, along_rows)
    if lanes > 1:
        var = y if along_rows else x
        inner = hl.Var("inner")
        f.update().split(var, var, inner, lanes).reorder(inner, r, var).vectorize(inner)
    assert registers(f) == max(backs)
    assert np.array_equal(result(f, [64, 40]), wanted)


def test_the_elements_of_a_tuple_each_have_a_register():
    f, r = hl.Func("f"), hl.RDom([(1, 63)])
    f[x, y] = (hl.Buffer(VALUES)[x, y], hl.u16(1))
    f[r.x, y] = (f[r.x - 1, y][1] + f[r.x, y][0], f[r.x - 1, y][0])
    first, second = VALUES.copy(), np.ones_like(VALUES)
    for n in range(1, 64):
        first[:, n], second[:, n] = second[:, n - 1] + first[:, n], first[:, n - 1]
    assert registers(f) == 2
    assert np.array_equal(f.realize([64, 40]), (first, second))


def test_values_that_are_far_back_or_overfill_the_registers_are_loaded():
    far, _, wanted = scan([5])
    assert not registers(far) and np.array_equal(result(far, [64, 40]), wanted)
    wide, r, wanted = scan([1, 2, 3])
    wide.bound(x, 0, 64).update().reorder(x, r).vectorize(x)
    assert not registers(wide) and np.array_equal(result(wide, [64, 40]), wanted)
