"""Whatever is simplified or proved about an index must hold at every point."""

import itertools
import operator

from hypothesis import given, settings
from hypothesis import strategies as st
from lanescope.engine.ir import build
from lanescope.engine.ir.build import add, clamp, div, index, minimum, mod, mul, sub
from lanescope.engine.ir.expr import Op, const, postorder
from lanescope.engine.ir.intervals import Interval, IntervalScope
from lanescope.engine.ir.linear import highest, lowest
from lanescope.engine.ir.ranges import alignment, bounds
from lanescope.engine.ir.stmt import Variable
from lanescope.engine.ir.types import I32, U8

X, Y = Variable("x", -4, 5), Variable("y", 0, 6)
POINTS = [{X: x, Y: y} for x, y in itertools.product(range(-4, 6), range(7))]


def remainder(a, b):
    return a % abs(b) if b else 0


def quotient(a, b):
    return (a - remainder(a, b)) // b if b else 0


MEANINGS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": quotient,
    "mod": remainder,
    "minimum": min,
    "maximum": max,
}
constants = st.integers(-9, 9)
trees = st.recursive(
    st.sampled_from([X, Y]) | constants,
    lambda tree: (
        st.tuples(st.sampled_from(["add", "sub", "minimum", "maximum"]), tree, tree)
        | st.tuples(st.sampled_from(["mul", "div", "mod"]), tree, constants | st.just(Y))
        | st.tuples(st.just("select"), tree, tree, tree)
    ),
    max_leaves=9,
)


def meaning(tree, point):
    if not isinstance(tree, tuple):
        return point.get(tree, tree)
    values = [meaning(branch, point) for branch in tree[1:]]
    if tree[0] == "select":
        return values[1] if values[0] < 1 else values[2]
    return MEANINGS[tree[0]](*values)


def built(tree):
    if not isinstance(tree, tuple):
        return index(tree) if isinstance(tree, Variable) else const(I32, tree)
    args = [built(branch) for branch in tree[1:]]
    if tree[0] == "select":
        return build.select(build.lt(args[0], 1), *args[1:])
    return getattr(build, tree[0])(*args)


def value_at(root, point):
    """Evaluates the simplified nodes without the simplifier."""
    by_op = {Op.MUL: operator.mul, Op.DIV: quotient, Op.MOD: remainder, Op.MIN: min, Op.MAX: max}
    by_op |= {Op.LT: operator.lt, Op.SELECT: lambda c, a, b: a if c else b}
    values = {}
    for e in postorder([root]):
        args = [values[arg] for arg in e.args]
        if e.op is Op.LINEAR:
            values[e] = e.linear.constant + sum(map(operator.mul, e.linear.factors, args))
        else:
            values[e] = by_op[e.op](*args) if args else point.get(e.payload, e.payload)
    return values[root]


@settings(max_examples=300)
@given(trees)
def test_simplified_indices_keep_their_value_and_their_facts(tree):
    e = built(tree)
    values = [meaning(tree, point) for point in POINTS]
    assert [value_at(e, point) for point in POINTS] == values
    assert bounds(e)[0] <= lowest(e) <= min(values)
    assert max(values) <= highest(e) <= bounds(e)[1]
    modulus, rest = alignment(e)
    assert all((value % modulus if modulus else value) == rest for value in values)


@settings(max_examples=200)
@given(trees)
def test_a_symbolic_interval_holds_every_value(tree):
    over_x = Interval(const(I32, -4), minimum(index(Y), 5))
    low, high = IntervalScope({X: over_x}).interval(built(tree))
    for point in POINTS:
        if point[X] <= point[Y]:
            assert value_at(low, point) <= meaning(tree, point) <= value_at(high, point)


def test_correlated_clamps_and_divisions_cancel():
    x = index(Variable("x", 0, 1000))
    assert highest(sub(clamp(add(x, 8), 3, 900), clamp(x, 3, 900))) == 8
    assert highest(sub(div(add(x, 7), 2), div(x, 2))) == 4
    assert mod(add(mul(x, 2), 1), 2) is const(I32, 1)


def test_a_sum_that_may_wrap_is_given_no_range():
    narrow = build.cast(U8, index(Y))
    assert bounds(add(narrow, 200)) == (200, 206)
    assert bounds(add(narrow, 252)) == (0, 255)
