"""What the space writes is right at every size, and in place, under both compilers."""

import random
from functools import cache

import lanescope.halide as hl
import numpy as np
import pytest
from lanescope.engine import interception
from lanescope.engine.lower import build_program
from lanescope.halide import internal
from lanescope.profiler.calls import Call
from lanescope.profiler.executable import Hardware
from lanescope.schedule.directive import Directive, LoopArg
from lanescope.schedule.file_text import schedule_file_text
from lanescope.schedule.tails import GUARD, Tails
from lanescope.tuner.analysis import outline_of
from lanescope.tuner.space import Space

from tests.support import any_size
from tests.support.any_size import PIPELINES, realized, under_schedule

CPU = Hardware("cpu", "", 2)
SIZES = [(1, 1), (6, 5), (37, 3), (3, 41), (67, 43), (128, 96)]


class Keeper(list):
    features = frozenset()

    def take(self, launcher, arrays, values):
        self.append(Call(launcher, arrays, values))


def call_of(build, size, is_in_place=False):
    internal.forget_scripts()
    with interception.intercepting(calls := Keeper()):
        realized(hl, build(hl), *size, is_in_place)
    return calls[0]


@cache
def outline_for(build):
    """Only a pipeline that is not pointwise has to be seen in place."""
    return outline_of(call_of(build, (128, 96), build is any_size.blur_in_place))


def random_texts(space, count):
    rng = random.Random(2)
    plans = (space.plan({}, lambda key, options: rng.choice(options)) for _ in range(10 * count))
    return [plan.text for plan in plans if plan.tally.code < 300][:count]


def assert_right(module, build, text, sizes):
    language, scheduled = under_schedule(module, build, text)
    plain = build(hl)
    for size in sizes:
        found = realized(language, scheduled, *size, plain.is_in_place)
        assert np.array_equal(found, realized(hl, plain, *size, False)), (size, text)


@pytest.mark.parametrize("build", PIPELINES)
def test_no_schedule_is_refused_at_another_size(build):
    calls = [call_of(build, size) for size in SIZES[:4]]
    space = Space(outline_for(build), CPU)
    for text in [space.plan({}).text, *random_texts(space, 5)]:
        for call in calls:
            call = call.rescheduled(text)
            build_program(call.pipeline, call.shapes, call.values)


@pytest.mark.parametrize("module", ["lanescope.halide", "halide"])
@pytest.mark.parametrize(
    "build",
    [any_size.gain, any_size.unclamped_blur, any_size.blur_in_place, any_size.accumulated_product],
)
def test_the_first_guess_is_right_at_other_sizes_and_in_place(module, build):
    pytest.importorskip(module)
    sizes = SIZES if module == "halide" else [(6, 5), (67, 43)]  # we compile each size anew
    assert_right(module, build, Space(outline_for(build), CPU).plan({}).text, sizes)


@pytest.mark.parametrize("build", [any_size.clamped_blur, any_size.accumulated_product])
@pytest.mark.parametrize(
    "hardware", [CPU, Hardware("gpu", ""), Hardware("npu", "", 2)], ids=lambda each: each.kind
)
def test_the_first_guess(build, hardware, golden):
    golden(Space(outline_for(build), hardware).plan({}).text)


def test_halide_compiles_a_gpu_schedule_with_guards():
    pytest.importorskip("halide")
    text = Space(outline_for(any_size.unclamped_blur), Hardware("gpu", "")).plan({}).text
    language, scheduled = under_schedule("halide", any_size.unclamped_blur, text)
    assert "GuardWithIf" in text
    scheduled.output.compile_jit(language.Target("host-opencl"))


@pytest.mark.parametrize("build", [any_size.gain, any_size.unclamped_blur])
def test_a_fix_with_cheap_tails_is_right_at_other_sizes_and_in_place(build):
    call = call_of(build, (128, 96))
    (output,) = call.pipeline.outputs
    x, y, xi, yi = map(LoopArg, (*output.args, "xi", "yi"))
    steps = ("tile", (x, y, xi, yi, 16, 2, GUARD)), ("vectorize", (xi,)), ("unroll", (yi,))
    fix = [Directive(name, output.key, 0, args) for name, args in steps]
    cheap = Tails(call.pipeline).cheapened(fix)
    assert cheap[0].name == "specialize"
    text = schedule_file_text(cheap, outline_for(build).signatures)
    assert_right("lanescope.halide", build, text, [(6, 5), (67, 43), (32, 4)])


@pytest.mark.parametrize(
    ("build", "genes", "directive"),
    [
        (any_size.pooled, {}, ".vectorize(lane, 4"),
        (any_size.gradients, {"*/siblings": "fused", "*/stored above": 1}, ".compute_with("),
    ],
)
def test_halides_windows_and_fused_stencils_are_right_at_other_sizes(build, genes, directive):
    pytest.importorskip("halide")
    text = Space(outline_for(build), Hardware("cpu", "", 2, knows_sizes=False)).plan(genes).text
    assert directive in text
    assert_right("halide", build, text, SIZES)
