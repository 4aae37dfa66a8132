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


def guarded_steps(key, *calls):
    def argument(value):
        return LoopArg(value) if isinstance(value, str) else value

    return [guarded(Directive(name, key, 0, tuple(map(argument, args)))) for name, *args in calls]


def cheapened(out, key, *calls, **options):
    directives = Tails(definition_of(out)).cheapened(guarded_steps(key, *calls), **options)
    return [(each.name, bool(each.branch), GUARD in each.args) for each in directives], directives


def test_a_fix_keeps_only_the_guards_that_a_producer_needs():
    calls = ("split", "x", "x", "xi", 32), ("vectorize", "xi", 8), ("unroll", "y", 2)
    out = reading(lambda image: image[x, 0] + y)[1]
    assert [has_guard for _, _, has_guard in cheapened(out, "f", *calls)[0]] == [True, False, False]


def test_an_outputs_vectors_shift_in_a_branch_and_its_strips_stay_guarded():
    out = reading(lambda image: image[x, y])[1]
    calls = ("split", "y", "y", "yi", 32), ("vectorize", "x", 8)
    steps, (fork, *_) = cheapened(out, "out", *calls)
    branch = [("split", True, True), ("vectorize", True, False)]
    assert steps[1:] == [*branch, ("split", False, True), ("vectorize", False, True)]
    assert fork.args[0].operation == "ge"
    # In place, a shift would compute points from their own results.
    assert cheapened(out, "out", *calls, is_in_place=True)[1][0].args[0].operation == "eq"


def test_a_loop_that_the_program_has_split_gets_no_branch():
    out = reading(lambda image: image[x, y])[1]
    out.split(x, x, xi, 12, hl.TailStrategy.GuardWithIf)
    for loop in ("x", "xi"):
        assert cheapened(out, "out", ("vectorize", loop, 8))[0] == [("vectorize", False, True)]
