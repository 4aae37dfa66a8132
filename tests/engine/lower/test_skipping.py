"""A Func that only feeds arms of selects that are not taken is not computed."""

import lanescope.halide as hl
import numpy as np
import pytest

x, y, xi = hl.vars("x y xi")


def computed(capfd):
    """The numbers that the run printed."""
    printed = capfd.readouterr()
    return sorted(set(map(int, (printed.out + printed.err).split())))


def test_a_param_skips_a_chain_of_stages_and_their_requirements():
    p, (f, g, h) = hl.Param(hl.Int(32), "p", 0), (hl.Func() for _ in range(3))
    f[x] = hl.require(p > 0, x * 2)
    g[x] = f[x] + 1
    h[x] = hl.select((p != 0) & (x % 2 == 0), g[x] + 0, 7)
    f.compute_root()
    g.compute_root()
    assert list(h.realize([4])) == [7, 7, 7, 7]
    p.set(1)
    assert list(h.realize([4])) == [1, 7, 5, 7]
    p.set(-1)
    with pytest.raises(hl.HalideError, match="equire"):
        h.realize([4])


@pytest.mark.parametrize("value", range(4))
def test_a_func_is_computed_if_any_of_its_uses_is_taken(value, capfd):
    p, f, g = hl.Param(hl.Int(32), "p", value), hl.Func(), hl.Func()
    f[x] = hl.print(x + 1)
    g[x] = hl.select(p == 1, f[x] * 2, 0) + hl.select(p < 3, 0, f[x] * 3)
    f.compute_root()
    assert list(g.realize([1])) == [[0, 2, 0, 3][value]]
    assert computed(capfd) == [1] * (value % 2)


@pytest.mark.parametrize(
    ("condition", "tiles"), [("x < 6", [0, 1]), ("mask[x / 4] > 0", [1, 3]), ("x > 99", [])]
)
def test_a_tile_is_skipped_by_its_place_or_by_a_mask(condition, tiles, capfd):
    mask, f, g = hl.Func(), hl.Func(), hl.Func()
    mask[x] = hl.Buffer(np.array([0, 1, 0, 1], np.uint8))[x]
    f[x] = hl.print(x / 4) + 1
    g[x] = hl.select(eval(condition), f[x] + 0, 0)
    g.split(x, x, xi, 4)
    mask.compute_root()
    f.compute_at(g, x)
    found = np.array(g.realize([16]))
    assert computed(capfd) == tiles == sorted(set(found[found > 0] - 1))


def test_a_sliding_window_skips_no_row():
    f, g = hl.Func(), hl.Func()
    f[x, y] = x + 10 * y
    g[x, y] = hl.select(y % 3 == 0, f[x, y - 1] + f[x, y + 1], 0)
    f.store_root().compute_at(g, y)
    rows, columns = np.mgrid[:7, :4]
    assert np.array_equal(g.realize([4, 7]), (2 * columns + 20 * rows) * (rows % 3 == 0))


def test_a_promised_index_is_always_computed(capfd):
    p, index, g = hl.Param(hl.Bool(), "p", False), hl.Func(), hl.Func()
    index[x] = 0
    index[x] += hl.print(x)
    table = hl.Buffer(np.arange(2, dtype=np.int32))
    g[x] = hl.select(p, table[hl.unsafe_promise_clamped(index[x], 0, 1)], 7)
    index.compute_root()
    assert list(g.realize([2])) == [7, 7] and computed(capfd) == [0, 1]
