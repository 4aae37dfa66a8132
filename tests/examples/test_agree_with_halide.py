import contextlib
import functools

import halide
import numpy as np
import pytest

from tests.support.languages import load_example, realized
from tests.support.libraries import needs_arm, running_libraries
from tests.support.reference import evaluating
from tests.support.workloads import WORKLOAD_SIZES

SIZES = WORKLOAD_SIZES | {"tile_metric_first_draft": (256, 64)}


@functools.cache
def under_halide(name):
    pipeline, outputs = load_example(name, "halide")["build"]("none", *SIZES[name])
    if name == "pyramid":  # Halide takes far too long to inline all of it
        with contextlib.suppress(halide.HalideError):
            for index in range(100):
                pipeline.get_func(index).compute_root()
    return realized(pipeline, outputs)


def assert_agrees(name, schedule):
    example = load_example(name, "lanescope.halide")
    results = realized(*example["build"](schedule, *SIZES[name]))
    for ours, theirs in zip(results, under_halide(name), strict=True):
        assert ours.dtype == theirs.dtype and np.ptp(theirs) > 0
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5 * np.abs(theirs).max())
        else:
            assert np.abs(ours.astype(int) - theirs).max() <= example.get("TOLERANCE", 0)


@pytest.mark.filterwarnings("ignore:inlining would make")
@pytest.mark.parametrize("schedule", ["cpu", "none"])
@pytest.mark.parametrize("name", SIZES)
def test_the_compiler_agrees_with_halide(name, schedule):
    assert_agrees(name, schedule)


@needs_arm
@pytest.mark.parametrize("name", WORKLOAD_SIZES)
def test_aarch64_code_agrees_with_halide(name):
    with running_libraries("arm-64-linux"):
        assert_agrees(name, "cpu")


@pytest.mark.parametrize("name", ["blur", "column_scan", "equalize", "tile_metric"])
def test_the_reference_evaluator_agrees_with_halide(name):
    with evaluating():
        assert_agrees(name, "none")
