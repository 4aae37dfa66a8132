"""Where a split may go without a guard."""

import lanescope.halide as hl
import pytest
from lanescope.halide.internal import definition_of
from lanescope.schedule.directive import Directive, EnumArg, LoopArg
from lanescope.schedule.tails import GUARD, ROUND_UP, Tails, guarded

x, y, xi = hl.vars("x y xi")


def tail(out, name, loop, factor=8, stage=0):
    pipeline = definition_of(out)
    func = next(each for each in pipeline.funcs if each.name == name)
    return Tails(pipeline).for_split(func, stage, loop, factor)


def reading(read):
    image, f, out = hl.ImageParam(hl.Int(32), 2), hl.Func("f"), hl.Func("out")
    f[x, y] = read(image)
    out[x, y] = f[x, y] + f[x + 1, y]
    f.compute_root()
    return f, out


@pytest.mark.parametrize(
    ("read", "is_guarded"),
    [
        (lambda image: x + y, False),
        (lambda image: image[x, y], True),
        (lambda image: image[0, y] + x, False),
        (lambda image: image[hl.min(x, image.width() - 1), y], True),
        (lambda image: image[hl.clamp(x, 0, image.width() - 1), y], False),
        (lambda image: image[hl.clamp(x, 0, 999), y], True),  # the input may be narrower
        (lambda image: image[x % image.width(), y], False),
        (lambda image: hl.BoundaryConditions.mirror_interior(image)[x, y], False),
        (lambda image: hl.BoundaryConditions.constant_exterior(image, 0)[x, y], False),
        (lambda image: image[hl.unsafe_promise_clamped(x, 0, image.width() - 1), y], True),
        (lambda image: hl.require(x < 100, x, hl.Expr("too far")), True),
    ],
)
def test_a_producer_needs_a_guard_where_more_points_would_read_more(read, is_guarded):
    assert tail(reading(read)[1], "f", "x") == (GUARD,) * is_guarded


def test_an_output_needs_one_even_under_a_bound():
    _, out = reading(lambda image: x + y)
    out.bound(x, 0, 64)
    assert tail(out, "out", "x") == (GUARD,)


def test_a_split_fixes_the_extent_of_its_inner_loop():
    _, out = reading(lambda image: x + y)
    out.split(x, x, xi, 32, hl.TailStrategy.GuardWithIf)
    assert tail(out, "out", "xi", 8) == ()
    assert tail(out, "out", "xi", 12) == tail(out, "out", "x") == (GUARD,)


def test_storage_of_a_fixed_size_has_no_room():
    f, out = reading(lambda image: x + y)
    f.bound_storage(x, 64)
    assert (tail(out, "f", "x"), tail(out, "f", "y")) == ((GUARD,), ())


def test_each_stage_has_its_own_answer():
    image, f, out = hl.ImageParam(hl.Int(32), 2), hl.Func("f"), hl.Func("out")
    r = hl.RDom([(0, 5)], "r")
    f[x] = 0
    f[x] += image[x, r]
    out[x] = f[x]
    assert (tail(out, "f", "x"), tail(out, "f", "x", stage=1)) == ((), (GUARD,))
    assert tail(out, "f", "r$x", stage=1) == ()  # Halide always guards an RVar


def test_guarding_a_directive():
    loop, device = LoopArg("x"), EnumArg("DeviceAPI", "CUDA")
    for name, before, after in [
        ("vectorize", (loop,), (loop,)),
        ("vectorize", (loop, 8), (loop, 8, GUARD)),
        ("split", (loop, loop, loop, 8, ROUND_UP), (loop, loop, loop, 8, GUARD)),
        ("gpu_tile", (loop, loop, 8, ROUND_UP, device), (loop, loop, 8, GUARD, device)),
        ("fold_storage", (loop, 4), (loop, 4)),
    ]:
        assert guarded(Directive(name, "f", 0, before)).args == after
