"""Updates that may be reordered, vectorised or factored, and those that may not."""

import lanescope.halide as hl
import numpy as np
import pytest

from tests.support.reference import evaluating

DATA = np.random.default_rng(1).integers(0, 40, 128, np.uint8)


def updated(statement, box="(1, 20)", first="x + 5"):
    x, p = hl.Var("x"), hl.Param(hl.Int(32), "p", 20)
    names = {"hl": hl, "x": x, "p": p, "g": hl.Func("g"), "data": hl.Buffer(DATA)}
    exec(f"g[x] = {first}; r = hl.RDom([{box}]); {statement}", names)
    with evaluating():
        wanted = np.array(names["g"].realize([64]))
    return names["g"], names["r"], wanted


@pytest.mark.parametrize(
    ("statement", "box"),
    [
        ("g[r.x] += g[0]", "(1, p)"),
        ("g[(r.x * 4 + 1) / 2] += r.x", "(0, p)"),
        ("g[r.x + p] += g[p - 1]", "(0, p)"),
        ("g[r.x << 1] += g[(r.x << 1) + 1]", "(0, 32)"),
        ("g[hl.clamp(r.x, 0, 63)] += 1", "(0, 64)"),
        ("g[r.x] += g[r.x / 2 + 30]", "(1, 20)"),
        ("g[2 * r.x] += g[2 * hl.i32(data[r.x] % 8) + 1]", "(1, p)"),
        ("g[r.x + hl.i32(data[hl.Expr(0)] % 8)] += 1", "(1, 20)"),
        (
            "g[hl.scatter([2 * r.x, 2 * r.x + 1])] = hl.gather([g[2 * r.x + 1], g[2 * r.x]])",
            "(0, 9)",
        ),
    ],
)
def test_iterations_that_never_meet_may_be_vectorised(statement, box):
    g, r, wanted = updated(statement, box)
    g.update().vectorize(r.x, 4)
    assert np.array_equal(g.realize([64]), wanted)


@pytest.mark.parametrize(
    ("statement", "box"),
    [
        ("g[(r.x * 2) / 4] += r.x", "(0, p)"),
        ("g[r.x] += g[1]", "(1, p)"),
        ("g[r.x] += g[r.x / 2 + 20]", "(1, 20)"),
        ("g[hl.clamp(r.x, 0, 62)] += 1", "(0, 64)"),
        ("g[hl.min(r.x, 63)] += 1", "(0, p)"),
        ("g[r.x + hl.i32(data[r.x] % 8)] += 1", "(1, 20)"),
        ("g[r.x + g[0] % 8] += 1", "(0, 20)"),
        ("g[hl.scatter([r.x, r.x + 1])] = hl.gather([g[r.x + 1], g[r.x]])", "(0, 9)"),
    ],
)
def test_iterations_that_may_meet_are_a_race(statement, box):
    g, r, _ = updated(statement, box)
    with pytest.raises(hl.HalideError, match="is a race"):
        g.update().vectorize(r.x, 4)


def histogram(value):
    statement = f"at = data[r.x + 10 * r.y] % 7; old, v = g[at], data[r.x]; g[at] = {value}"
    return updated(statement, "(0, 10), (0, 10)", "hl.u8(x + 235)")


@pytest.mark.parametrize(
    "value",
    [
        "hl.saturating_add(old, hl.u8(1))",
        "hl.u8(hl.min(hl.u16(old) + 1, hl.u16(255)))",
        "hl.u8_sat(hl.i32(old) + hl.i32(v % 3))",
        "hl.u8(hl.clamp(hl.u16(old) + v, 0, 255))",
        "v - (3 - old)",
        "old - old * (v * 2)",
        "hl.likely(old) + v",
    ],
)
def test_an_associative_update_may_be_factored_and_atomic(value):
    g, r, wanted = histogram(value)
    partial = g.update().rfactor(r.y, hl.Var("u")).compute_root()
    partial.update().atomic().parallel(r.x)
    assert np.array_equal(g.realize([64]), wanted)


@pytest.mark.parametrize(
    "value",
    [
        "v",
        "v - old",
        "hl.u8_sat(hl.i32(old) + hl.i32(v) - 9)",
        "hl.u8(hl.max(hl.u16(old) * 2 + v, hl.u16(0)))",
        "hl.select(old > 255 - v, hl.u8(255), v)",  # which Halide takes for a saturating sum
        "old + old * old",
    ],
)
def test_an_update_whose_order_matters_keeps_it(value):
    g, r, _ = histogram(value)
    with pytest.raises(hl.HalideError, match="could change its result"):
        g.update().reorder(r.y, r.x)


def test_stores_of_one_value_may_run_in_any_order():
    g, r, wanted = histogram("data[hl.Expr(0)]")
    g.update().reorder(r.y, r.x).atomic().vectorize(r.y, 4).parallel(r.x)
    assert np.array_equal(g.realize([64]), wanted)


@pytest.mark.parametrize("emptied_by", ["tail", "predicate", "scatter"])
def test_a_partial_result_that_saw_no_point_wins_no_tie(emptied_by):
    pixels = hl.Buffer(np.full(8, 255, np.uint8))
    x, r, best = hl.Var("x"), hl.RDom([(0, 5 if emptied_by == "tail" else 8)]), hl.Func()
    if emptied_by == "predicate":
        r.where(hl.i32(pixels[r.x]) > 251 + r.x)
    at = r.x / 4 if emptied_by == "scatter" else x
    best[x] = (hl.u8(255), -1)
    value, index = best[at][0], best[at][1]
    best[at] = (hl.min(value, pixels[r.x]), hl.select(value < pixels[r.x], index, r.x))
    outer, inner = hl.RVar("outer"), hl.RVar("inner")
    best.update().split(r.x, outer, inner, 8).rfactor(inner, hl.Var("u")).compute_root()
    wanted = {"tail": [4, 4, 4], "predicate": [3, 3, 3], "scatter": [3, 7, -1]}[emptied_by]
    assert list(best.realize([3])[1]) == wanted
