import lanescope.halide as hl
import numpy as np
import pytest

from tests.support.reference import OutsideInput, Undefined, evaluating

x, y = hl.Var("x"), hl.Var("y")


def values(func, *sizes):
    with evaluating():
        return np.array(func.realize(sizes)).tolist()


def test_integer_division_is_euclidean_and_narrow_types_wrap():
    assert values(hl.lambda_func(x, -7 // (x - 2)), 5) == [4, 7, 0, -7, -4]
    assert values(hl.lambda_func(x, -7 % (x - 2)), 5) == [1, 0, 0, 0, 1]
    assert values(hl.lambda_func(x, hl.i8(x + 126) + 1), 3) == [127, -128, -127]


def test_updates_run_in_order_and_see_their_own_writes():
    f, r = hl.Func(), hl.RDom([(1, 3)])
    f[x, y] = y + 1
    f[r.x, y] = f[r.x - 1, y] * 2 + r.x
    f[0, y] = f[3, y]
    assert values(f, 4, 2) == [[19, 3, 8, 19], [27, 5, 12, 27]]


def test_a_scatter_with_a_predicate():
    data = hl.Buffer(np.array([2, 0, 2, 1, 2], np.uint8))
    counts, r = hl.Func(), hl.RDom([(0, 5)])
    r.where(r.x != 2)
    counts[x] = 0
    counts[hl.i32(data[r.x])] += 1
    assert values(hl.lambda_func(x, counts[x]), 4) == [1, 1, 2, 0]


def test_what_has_no_meaning_is_refused():
    with pytest.raises(Undefined, match="int32 overflows"):
        values(hl.lambda_func(x, (x + 1) * 2**30), 2)
    with pytest.raises(OutsideInput):
        values(hl.lambda_func(x, hl.Buffer(np.zeros(2, np.uint8))[x + 1]), 2)
