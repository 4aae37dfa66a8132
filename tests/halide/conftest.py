import importlib

import lanescope.halide
import numpy as np
import pytest

HALIDE_ROUNDS_FLOAT_LITERALS = "ignore:The floating-point value:RuntimeWarning"


def pytest_collection_modifyitems(items):
    for item in items:
        if "same_as_halide" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.filterwarnings(HALIDE_ROUNDS_FLOAT_LITERALS))


@pytest.fixture
def wheel():
    return importlib.import_module("halide")


def _flattened(result):
    if isinstance(result, tuple | list):
        return [array for each in result for array in _flattened(each)]
    return [np.array(result)]


@pytest.fixture
def same_as_halide(wheel):
    """Runs `program(hl)` under both modules, and compares the Buffers or values that it returns."""

    def compare(program, tolerance=1e-5):
        expected = _flattened(program(wheel))
        found = _flattened(program(lanescope.halide))
        assert expected
        for index, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            assert (index, ours.dtype, ours.shape) == (index, theirs.dtype, theirs.shape)
            if ours.dtype.kind == "f":
                np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=f"{index}")
            else:
                np.testing.assert_array_equal(ours, theirs, err_msg=f"result {index}")

    return compare
